"""The host's side of a lane: what it feeds the device, and what it keeps of the answers."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from mjx_eval.conditions import Conditions, Disturbance
from mjx_eval.data.clip import Clip, Motion, Trace
from mjx_eval.device.block import BLOCK_FRAMES, Episode, Feed
from mjx_eval.device.program import Program
from mjx_eval.engines.interface import Dynamics, new_state
from mjx_eval.protocols import Outcome
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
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

    def __init__(self, job: Job, clip: Clip, program: Program) -> None:
        self.job, self.clip = job, clip
        self.next_frame = 0
        self.logits: list[float] = []
        self._trace: list[np.ndarray] = []

        tracker, robot = program.tracker, program.protocol.robot
        if (clip.qpos.shape[1], clip.kpt2gv_pose.shape[1]) != (robot.nq, len(robot.keypoints)):
            raise InputError(f"{job.motion.name} is not a clip of the robot {robot.name}")
        conditions, (kp, kd, limit) = job.conditions, np.asarray(tracker.gains)
        self.disturbance = _disturbance(job, clip, program)
        self.tables = tracker.tables(self.disturbance.seen)
        start = self.disturbance.qpos, self.disturbance.qvel
        dynamics = Dynamics(
            kp * conditions.kp_scale,
            kd * conditions.kd_scale,
            limit * conditions.torque_limit_scale,
            np.array(conditions.friction),
            np.array(conditions.payload),
        )
        self.episode = Episode(
            np.array(job.motion.frames),
            program.engine.pack(new_state(*start)),
            *start,
            dynamics,
            np.array(conditions.action_scale),
            np.array(conditions.action_delay),
            np.array(conditions.action_smoothing),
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


def tables_now(job: Job, program: Program) -> str:
    """The digest that this job would finish with."""
    return tables_digest(program.tracker.tables(_disturbance(job, job.motion.load(), program).seen))


def _disturbance(job: Job, clip: Clip, program: Program) -> Disturbance:
    seen = program.tracker.sees_clip_offset
    return Disturbance.draw(job.conditions, program.protocol, clip, job.motion.digest, seen)


def _blank(row: Array, *counts: int) -> np.ndarray:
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
    sensed = example.clip.qpos.shape[1] + example.clip.qvel.shape[1]
    noise, kicks = (np.zeros((count, BLOCK_FRAMES, n), np.float32) for n in (sensed, 3))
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
        for array, drawn in ((noise, disturbance.sensor_noise), (kicks, disturbance.kicks)):
            if drawn is not None:
                array[lane] = drawn[frames]
    seen = Clip._make(map(nearby.get, Clip._fields))
    return Feed(episode, first_frame, Clip(*reference), seen, tables, noise, kicks)
