"""The block, compiled and spread over this process's devices."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mjx_eval.device.block import BLOCK_FRAMES, Block, BlockOutput, Feed, Lanes, Shared
from mjx_eval.device.windows import WindowScorer
from mjx_eval.engines.interface import Engine
from mjx_eval.protocols import Protocol
from mjx_eval.scorer.humanscore.model import Scorer
from mjx_eval.support.arrays import Array
from mjx_eval.trackers import Tracker


class Program:
    def __init__(
        self, tracker: Tracker, protocol: Protocol, engine: Engine, scorer: Scorer | None
    ) -> None:
        self.tracker, self.protocol, self.engine, self.scorer = tracker, protocol, engine, scorer
        self.devices = engine.devices
        self._on_cpu = engine.platform == "cpu"
        self.compilations = 0
        mesh = Mesh(np.array(self.devices), "lanes")
        by_lane, everywhere = PartitionSpec("lanes"), PartitionSpec()
        self._by_lane, self._everywhere = (
            NamedSharding(mesh, by_lane),
            NamedSharding(mesh, everywhere),
        )
        block: Any = self._block
        if len(self.devices) > 1:
            # Lanes never exchange anything, so each device runs the whole block on its own.
            inputs = everywhere, everywhere, by_lane, by_lane
            block = jax.shard_map(
                block, mesh=mesh, in_specs=inputs, out_specs=by_lane, check_vma=False
            )
        # XLA stops at 256-bit vectors unless told; a CPU without wider ones ignores this.
        options = {"xla_cpu_prefer_vector_width": 512} if self._on_cpu else None
        self._compiled = jax.jit(
            block, donate_argnums=2, out_shardings=self._by_lane, compiler_options=options
        )
        self._blank = jax.jit(self._block_of(1).blank_lanes, out_shardings=self._by_lane)

    def _block_of(self, lanes: int) -> Block:
        # About a tenth of the lanes finish a window in a block. A CPU gains nothing from batches.
        batch = 1 if self._on_cpu else min(64, math.ceil(lanes / 8))
        windows = WindowScorer(self.scorer, BLOCK_FRAMES, batch) if self.scorer else None
        return Block(self.tracker, self.protocol, self.engine, windows)

    def _block(self, shared: Shared, number: Array, lanes: Lanes, feed: Feed) -> Any:
        self.compilations += 1
        # JAX would otherwise multiply in TF32 on recent GPUs and in bfloat16 on TPUs.
        with jax.default_matmul_precision("highest"):
            return self._block_of(len(feed.first_frame)).block(shared, number, lanes, feed)

    @functools.cached_property
    def roomier(self) -> "Program":
        return Program(self.tracker, self.protocol, self.engine.roomier(), self.scorer)

    def share(self, shared: Shared) -> Shared:
        return jax.device_put(shared, self._everywhere)

    def step(
        self, shared: Shared, number: int, lanes: Lanes | None, feed: Feed
    ) -> tuple[Lanes, BlockOutput]:
        """Start a block. `lanes` is None for a run's first."""
        with jax.enable_x64(False):
            feed = jax.device_put(feed, self._by_lane)
            return self._compiled(shared, np.int32(number), lanes or self._blank(feed), feed)

    def trace(self, shared: Shared, feed: Feed) -> jax.stages.Traced:
        """The block for these inputs, to lower or compile it for devices that are not there."""

        def on(sharding: NamedSharding, tree: Any) -> Any:
            shapes = jax.eval_shape(lambda arrays: arrays, tree)
            return jax.tree.map(lambda shape: shape.update(sharding=sharding), shapes)

        lanes = jax.eval_shape(self._block_of(1).blank_lanes, feed)
        inputs = *on(self._everywhere, (shared, np.int32(0))), *on(self._by_lane, (lanes, feed))
        return self._compiled.trace(*inputs)

    def take(self, lanes: Lanes, chosen: np.ndarray) -> Lanes:
        return jax.jit(_take, out_shardings=self._by_lane)(lanes, chosen)


def _take(lanes: Lanes, chosen: Array) -> Lanes:
    return jax.tree.map(lambda array: array[chosen], lanes)
