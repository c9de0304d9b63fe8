"""Score HumanScore's windows as lanes finish them.

Each lane keeps its latest features in a ring. A window is ready once the frame after it exists,
which `foot_acc` needs, or once its clip has ended. Ready windows are gathered from all lanes into
small batches, so the Transformer runs only on those.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjx_eval.data.clip import Clip, Trace
from mjx_eval.scorer.humanscore import features
from mjx_eval.scorer.humanscore.model import Scorer
from mjx_eval.support.arrays import Array


class Windows(NamedTuple):
    """Lanes first."""

    ring: Array  # (rows, width); every lane writes a block to the same rows
    scored: Array  # () windows of this clip
    total: Array  # () their scores, weighted by frames


class Logits(NamedTuple):
    """The windows that each lane scored in one block, in order."""

    values: Array  # (slots,)
    filled: Array  # () how many of the slots


@dataclass(frozen=True)
class WindowScorer:
    scorer: Scorer
    block_frames: int
    batch: int

    @property
    def _rows(self) -> int:
        # The oldest row needed is the one before a window that ended a block ago.
        needed = self.scorer.config.window + self.block_frames + 1
        return math.ceil(needed / self.block_frames) * self.block_frames

    @property
    def _stored(self) -> tuple[str, ...]:
        """The blocks in a ring's row: the scorer's, then what `foot_acc` is made from."""
        return tuple(dict.fromkeys([*self.scorer.config.blocks, "foot_vel"]))

    def empty(self, lanes: int) -> Windows:
        width = sum(features.BLOCK_WIDTHS[name] for name in self._stored)
        ring = jnp.zeros((lanes, self._rows, width))
        return Windows(ring, jnp.zeros(lanes, jnp.int32), jnp.zeros(lanes))

    def rows_of(self, trace: Trace, reference: Clip, upcoming: Clip) -> Array:
        blocks = features.frame_blocks(trace, reference, upcoming)
        blocks["foot_acc"] = jnp.zeros_like(blocks["foot_vel"])
        return jnp.concatenate([blocks[name] for name in self._stored], axis=1)

    def advance(
        self,
        weights: Any,
        windows: Windows,
        rows: Array,
        block: Array,
        first_frame: Array,
        frames: Array,
        ended: Array,
    ) -> tuple[Windows, Logits]:
        """Store block number `block`, after which each lane has `frames` real ones, and score."""
        size, slots = self.scorer.config.window, self.block_frames // self.scorer.config.window + 2
        head = block % (self._rows // self.block_frames) * self.block_frames
        ring = jax.lax.dynamic_update_slice_in_dim(windows.ring, rows, head, axis=1)
        scored = jnp.where(first_frame == 0, 0, windows.scored)
        complete = jnp.where(ended, -(-frames // size), (frames - 1) // size)
        count = complete - scored
        ready = jnp.arange(slots) < count[:, None]
        starts = (scored[:, None] + jnp.arange(slots)) * size
        queue = jnp.flatnonzero(ready, size=ready.size + self.batch, fill_value=ready.size)

        def logit(position: Array) -> Array:
            lane, start = position // slots, starts.ravel()[position]
            window = self._window(ring, lane, head - first_frame[lane], start, frames[lane])
            return self.scorer.logit(weights, window, frames[lane] - start)

        def score_batch(number: Array, logits: jax.Array) -> jax.Array:
            positions = jax.lax.dynamic_slice_in_dim(queue, number * self.batch, self.batch)
            return logits.at[positions].set(jax.vmap(logit)(positions), mode="drop")

        batches = -(-ready.sum() // self.batch)
        logits = jax.lax.fori_loop(0, batches, score_batch, jnp.zeros(ready.size))
        logits = logits.reshape(ready.shape)
        weighted = jax.nn.sigmoid(logits) * jnp.minimum(size, frames[:, None] - starts)
        total = jnp.where(first_frame == 0, 0, windows.total) + weighted.sum(axis=1, where=ready)
        return Windows(ring, complete, total), Logits(logits, count)

    def _window(
        self, ring: Array, lane: Array, origin: Array, start: Array, frames: Array
    ) -> Array:
        """The lane's features from frame `start` on. Its frame 0 went to ring row `origin`."""
        config, columns = self.scorer.config, features.columns(self._stored)
        numbers = start + jnp.arange(config.window)
        window = ring[lane, (origin + numbers) % self._rows]
        if "foot_acc" in columns:
            before, after = features.neighbours(numbers, frames)
            velocities = (
                ring[lane, (origin + n) % self._rows, columns["foot_vel"]] for n in (before, after)
            )
            acceleration = features.foot_acc(next(velocities), next(velocities), after - before)
            window = window.at[:, columns["foot_acc"]].set(acceleration)
        return window[:, : config.feature_width]
