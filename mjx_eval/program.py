"""The block, compiled and spread over this process's devices."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mjx_eval.data.files import cache_dir
from mjx_eval.data.rotations import Array
from mjx_eval.data.threads import cores, require_own_process
from mjx_eval.engines.interface import Engine
from mjx_eval.rollout import BLOCK_FRAMES, Feed, Lanes, Report, Rollout, Shared
from mjx_eval.scorer.model import Scorer
from mjx_eval.trackers import Tracker
from mjx_eval.windows import WindowScorer

_NATIVE_LANES_PER_CORE = 16
_MAX_LANES = 8192  # MJX gains nothing from more
_BYTES_PER_LANE = 3 * 2**20  # a feature ring, two blocks of input and output, and MJX's buffers


def cache_compiled_programs() -> None:
    """Keep compiled programs on disk, unless JAX has already been told where to."""
    require_own_process()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = cache_dir() / "programs"
        with contextlib.suppress(OSError):  # a cache that cannot be written is done without
            _remove_damaged_programs(folder)
        compilation_cache.set_cache_dir(str(folder))
        compilation_cache.reset_cache()
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def _remove_damaged_programs(folder: Path) -> None:
    """JAX writes an entry in place and never replaces it, so one that was cut short would stay."""
    from jax._src.compilation_cache import decompress_executable

    stamp, began = folder / ".checked", time.time()
    checked = stamp.stat().st_mtime if stamp.exists() else 0
    for entry in folder.glob("*-cache"):
        if entry.stat().st_ctime >= checked - 2:  # some file systems count in steps of 2 s
            try:
                decompress_executable(entry.read_bytes())
            except Exception:  # zlib and the two Zstandard modules each have their own
                entry.unlink(missing_ok=True)
    stamp.touch()
    os.utime(stamp, (began, began))


class Program:
    def __init__(self, tracker: Tracker, engine: Engine, scorer: Scorer | None) -> None:
        self.tracker, self.engine, self.scorer = tracker, engine, scorer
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
        self._blank = jax.jit(self._rollout(1).blank_lanes, out_shardings=self._by_lane)

    def _rollout(self, lanes: int) -> Rollout:
        # About a tenth of the lanes finish a window in a block. A CPU gains nothing from batches.
        batch = 1 if self._on_cpu else min(64, math.ceil(lanes / 8))
        windows = WindowScorer(self.scorer, BLOCK_FRAMES, batch) if self.scorer else None
        return Rollout(self.tracker, self.engine, windows)

    def _block(self, shared: Shared, number: Array, lanes: Lanes, feed: Feed) -> Any:
        self.compilations += 1
        # JAX would otherwise multiply in TF32 on recent GPUs and in bfloat16 on TPUs.
        with jax.default_matmul_precision("highest"):
            return self._rollout(len(feed.first_frame)).block(shared, number, lanes, feed)

    @functools.cached_property
    def roomier(self) -> "Program":
        return Program(self.tracker, self.engine.roomier(), self.scorer)

    @property
    def narrows(self) -> bool:
        """Where idle lanes are free there is no need, and one width keeps results exact."""
        return not self.engine.skips_idle_lanes

    def batches(self, lanes: int) -> int:
        """How many parts of the lanes advance independently.

        On `native`, one part's physics fills the cores that the other's policy leaves idle.
        """
        return 2 if not self.narrows and lanes >= 32 and lanes % 2 == 0 else 1

    def default_lanes(self, lengths: Sequence[int], checkpoints: int, settings: int = 1) -> int:
        """Lanes for each checkpoint on each device, for jobs of these lengths."""
        device, devices = self.devices[0], len(self.devices)
        # The longest clip sets the time. More lanes than can stay busy that long only slow a step.
        busy = sum(lengths) / max(lengths) / devices
        if not self.narrows:
            lanes = _NATIVE_LANES_PER_CORE * max(1, cores() // devices)
            # More lanes spread a frame's fixed costs further, if there are clips to fill them.
            # One setting's clips decide, so that a sweep rounds as a run does.
            if busy / settings >= 8 * lanes:
                lanes *= 4
            elif len(lengths) / settings / devices >= 2 * lanes:
                lanes *= 2
            return min(256, lanes)
        useful = busy / checkpoints
        memory = (device.memory_stats() or {}).get("bytes_limit", 2**28)
        fitting = min(_MAX_LANES, memory // 2 // _BYTES_PER_LANE) / checkpoints
        return 2 ** max(0, min(math.ceil(math.log2(useful)), math.floor(math.log2(fitting))))

    def share(self, shared: Shared) -> Shared:
        return jax.device_put(shared, self._everywhere)

    def step(
        self, shared: Shared, number: int, lanes: Lanes | None, feed: Feed
    ) -> tuple[Lanes, Report]:
        """Start a block. `lanes` is None for a run's first."""
        with jax.enable_x64(False):
            feed = jax.device_put(feed, self._by_lane)
            return self._compiled(shared, np.int32(number), lanes or self._blank(feed), feed)

    def trace(self, shared: Shared, feed: Feed) -> jax.stages.Traced:
        """The block for these inputs, to lower or compile it for devices that are not there."""

        def on(sharding: NamedSharding, tree: Any) -> Any:
            shapes = jax.eval_shape(lambda arrays: arrays, tree)
            return jax.tree.map(lambda shape: shape.update(sharding=sharding), shapes)

        lanes = jax.eval_shape(self._rollout(1).blank_lanes, feed)
        inputs = *on(self._everywhere, (shared, np.int32(0))), *on(self._by_lane, (lanes, feed))
        return self._compiled.trace(*inputs)

    def take(self, lanes: Lanes, chosen: np.ndarray) -> Lanes:
        return jax.jit(_take, out_shardings=self._by_lane)(lanes, chosen)


def _take(lanes: Lanes, chosen: Array) -> Lanes:
    return jax.tree.map(lambda array: array[chosen], lanes)
