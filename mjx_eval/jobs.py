"""The host's side of a lane: what it feeds the device, and what it keeps of the answers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from mjx_eval.conditions import Conditions, Disturbance
from mjx_eval.data.clip import Clip, Motion, Trace
from mjx_eval.data.g1 import NQ, NV
from mjx_eval.engines.interface import Dynamics, Engine, at_rest
from mjx_eval.rollout import BLOCK_FRAMES, Episode, Feed
from mjx_eval.tally import Outcome
from mjx_eval.trackers import Tracker


@dataclass(frozen=True)
class Job:
    """One clip under one setting."""

    motion: Motion
    index: int  # of the clip in its dataset
    setting: int = 0
    conditions: Conditions = Conditions()  # noqa: RUF009 (frozen)
    checkpoint: int = 0


@dataclass(frozen=True)
class Finished:
    job: Job
    clip: Clip
    outcome: Outcome
    overflowed: bool
    logits: list[float]
    tables_sha256: str
    trace: Trace  # fields that were not asked for are None


class Running:
    """A job in a lane."""

    def __init__(self, job: Job, clip: Clip, tracker: Tracker, engine: Engine) -> None:
        self.job, self.clip = job, clip
        self.next_frame = 0
        self.logits: list[float] = []
        self._trace: list[np.ndarray] = []

        conditions, (kp, kd, limit) = job.conditions, np.asarray(tracker.gains)
        self.disturbance = Disturbance.draw(
            conditions, clip, job.motion.digest, tracker.sees_clip_offset
        )
        self.tables = tracker.tables(self.disturbance.seen)
        start = self.disturbance.start
        dynamics = Dynamics(
            kp * conditions.kp_scale,
            kd * conditions.kd_scale,
            limit * conditions.torque_limit_scale,
            conditions.friction,
            conditions.payload,
        )
        self.episode = Episode(
            job.motion.frames,
            engine.pack(at_rest(start[None]))[0],
            start,
            dynamics,
            conditions.action_scale,
            conditions.action_delay,
            conditions.action_smoothing,
        )
        self.episode_values = jax.tree.leaves(self.episode)

    @property
    def frames_left(self) -> int:
        return self.job.motion.frames - self.next_frame

    def keep(self, first_frame: int, trace: Sequence[np.ndarray], lane: int) -> int:
        """Copy this lane's part of a block's trace, and return how many frames were real."""
        if not self._trace:
            self._trace = [_blank(array[0, 0], self.job.motion.frames) for array in trace]
        count = min(BLOCK_FRAMES, self.job.motion.frames - first_frame)
        for kept, array in zip(self._trace, trace, strict=True):
            kept[first_frame : first_frame + count] = array[lane, :count]
        return count

    def finish(self, outcome: Outcome, overflowed: bool, trace_structure: Any) -> Finished:
        trace = trace_structure.unflatten(array[: outcome.frames] for array in self._trace)
        return Finished(
            self.job, self.clip, outcome, overflowed, self.logits, tables_digest(self.tables), trace
        )


def tables_digest(tables: Mapping[str, np.ndarray]) -> str:
    """NumPy code cannot be traced, so only its results show that it has not changed."""
    digest = hashlib.sha256()
    for name in sorted(tables):
        digest.update(name.encode() + np.asarray(tables[name]).tobytes())
    return digest.hexdigest() if tables else ""


def tables_now(job: Job, tracker: Tracker) -> str:
    """The digest that this job would finish with."""
    motion = job.motion
    seen = Disturbance.draw(job.conditions, motion.load(), motion.digest, tracker.sees_clip_offset)
    return tables_digest(tracker.tables(seen.seen))


def _blank(row: np.ndarray, *counts: int) -> np.ndarray:
    return np.zeros((*counts, *row.shape), jax.dtypes.canonicalize_dtype(row.dtype))


def _frames(first: int, count: int, length: int, *, wrap: bool = False) -> slice | np.ndarray:
    """Frames past the clip's ends repeat its last, or wrap around. A slice saves a copy."""
    if 0 <= first <= length - count:
        return slice(first, first + count)
    numbers = np.arange(first, first + count)
    return numbers % length if wrap else np.minimum(numbers, length - 1)


def next_feed(lanes: Sequence[Running | None], tracker: Tracker) -> Feed:
    """The next block's input. Idle lanes get zeros; at least one lane must be running."""
    example, count = next(running for running in lanes if running), len(lanes)
    nearby_count = BLOCK_FRAMES + tracker.reach[1] - tracker.reach[0]
    episode = jax.tree.map(lambda value: _blank(np.asarray(value), count), example.episode)
    reference = [_blank(array[0], count, BLOCK_FRAMES + 1) for array in example.clip]
    nearby = {f: _blank(getattr(example.clip, f)[0], count, nearby_count) for f in tracker.reads}
    tables = {name: _blank(table[0], count, BLOCK_FRAMES) for name, table in example.tables.items()}
    noise, kicks = (np.zeros((count, BLOCK_FRAMES, n), np.float32) for n in (NQ + NV, 3))
    first_frame, episode_arrays = np.zeros(count, np.int32), jax.tree.leaves(episode)

    for lane, running in enumerate(lanes):
        if running is None:
            continue
        first = first_frame[lane] = running.next_frame
        length, disturbance = running.job.motion.frames, running.disturbance
        for array, value in zip(episode_arrays, running.episode_values, strict=True):
            array[lane] = value
        frames = _frames(first, BLOCK_FRAMES + 1, length)
        for array, source in zip(reference, running.clip, strict=True):
            array[lane] = source[frames]
        wrapped = _frames(first + tracker.reach[0], nearby_count, length, wrap=True)
        frames = _frames(first, BLOCK_FRAMES, length)
        for name, array in nearby.items():
            array[lane] = getattr(disturbance.seen, name)[wrapped]
        for name, array in tables.items():
            array[lane] = running.tables[name][frames]
        for array, source in ((noise, disturbance.sensor_noise), (kicks, disturbance.kicks)):
            if source is not None:
                array[lane] = source[frames]
    seen = Clip(*(nearby.get(name) for name in Clip._fields))
    return Feed(episode, first_frame, Clip(*reference), seen, tables, noise, kicks)
