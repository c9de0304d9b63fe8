"""The jitted block: every lane observes, acts and is simulated for BLOCK_FRAMES, then measured.

A lane is one robot following one clip. Clips start only at the start of a block, and an episode
always runs to its last frame, so the host can plan the blocks without waiting for the device.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mjx_eval.conditions import MAX_ACTION_DELAY
from mjx_eval.data.clip import ACTION_FEATURE_WIDTH, Clip, Trace
from mjx_eval.data.g1 import NQ, NV
from mjx_eval.data.rotations import Array
from mjx_eval.engines.interface import Drive, Dynamics, Engine, checked_advance
from mjx_eval.tally import Outcome, Tally, add_frames, empty_tally, outcome_of, where
from mjx_eval.trackers import Observation, Tracker
from mjx_eval.windows import Logits, Windows, WindowScorer

BLOCK_FRAMES = 25


class Episode(NamedTuple):
    """What stays the same while a lane follows one clip."""

    length: Array  # () frames; 0 in an idle lane
    start_state: Array  # in the engine's form
    start_qpos: Array  # (36,)
    dynamics: Dynamics
    action_scale: Array
    action_delay: Array
    action_smoothing: Array


class Feed(NamedTuple):
    """A block's input, lanes first."""

    episode: Episode
    first_frame: Array  # () of this block; 0 starts the lane afresh
    reference: Clip  # BLOCK_FRAMES + 1 frames, the clip's last repeated past its end
    nearby: Clip  # see `Observation.nearby`
    tables: Mapping[str, Array]  # (BLOCK_FRAMES, ...)
    sensor_noise: Array  # (BLOCK_FRAMES, 71)
    kicks: Array  # (BLOCK_FRAMES, 3)


class Shared(NamedTuple):
    """Inputs common to all lanes. As arguments, changing them compiles nothing."""

    weights: Any  # stacked: the lanes are split evenly, in order, among these checkpoints
    scorer_weights: Any
    watched: Array  # the failure rule


class Robot(NamedTuple):
    state: Array
    qpos: Array
    qvel: Array
    memory: Any  # the tracker's
    queued: Array  # (MAX_ACTION_DELAY + 1, 29) targets, newest first
    target: Array  # (29,) the last one applied
    diverged: Array
    overflowed: Array


class Lanes(NamedTuple):
    """What the device keeps from block to block, lanes first."""

    robot: Robot
    tally: Tally
    windows: Windows | None


class Report(NamedTuple):
    """A block's output, lanes first."""

    outcome: Outcome
    overflowed: Array
    logits: Logits | None
    trace: Trace  # (BLOCK_FRAMES, ...)


@dataclass(frozen=True)
class Rollout:
    tracker: Tracker
    engine: Engine
    window_scorer: WindowScorer | None

    def blank_lanes(self, feed: Feed) -> Lanes:
        """Lanes to give the first block, which starts each of them afresh."""
        robot, tally = jax.vmap(lambda feed: (self._start(feed), empty_tally()))(feed)
        scorer = self.window_scorer
        return Lanes(robot, tally, scorer.empty(len(feed.first_frame)) if scorer else None)

    def block(
        self, shared: Shared, number: Array, lanes: Lanes, feed: Feed
    ) -> tuple[Lanes, Report]:
        """Advance every lane through the run's block number `number`."""

        def begin(robot: Robot, tally: Tally, feed: Feed) -> tuple[Robot, Tally]:
            return where(feed.first_frame == 0, (self._start(feed), empty_tally()), (robot, tally))

        def frame(robot: Robot, offset: Array) -> tuple[Robot, tuple[Trace, Array]]:
            return self._frame(shared.weights, robot, feed, offset)

        robot, tally = jax.vmap(begin)(lanes.robot, lanes.tally, feed)
        robot, frames = jax.lax.scan(frame, robot, jnp.arange(BLOCK_FRAMES))
        trace, live = jax.tree.map(lambda array: array.swapaxes(0, 1), frames)

        reference = jax.tree.map(lambda array: array[:, :-1], feed.reference)
        tally = jax.vmap(add_frames, (0, 0, 0, 0, None))(
            tally, trace, reference, live, shared.watched
        )
        outcome = jax.vmap(outcome_of)(tally)
        windows, logits = lanes.windows, None
        if self.window_scorer and windows:
            upcoming = jax.tree.map(lambda array: array[:, 1:], feed.reference)
            rows = jax.vmap(self.window_scorer.rows_of)(trace, reference, upcoming)
            ended = robot.diverged | (tally.frames >= feed.episode.length)
            windows, logits = self.window_scorer.advance(
                shared.scorer_weights, windows, rows, number, feed.first_frame, tally.frames, ended
            )
            outcome.metrics["score"] = windows.total / tally.frames
        return Lanes(robot, tally, windows), Report(outcome, robot.overflowed, logits, trace)

    def _start(self, feed: Feed) -> Robot:
        qpos, qvel, no = feed.episode.start_qpos, jnp.zeros(NV), jnp.array(False)
        memory = self.tracker.init(self._observe(qpos, qvel, feed, 0))
        queued = jnp.tile(qpos[7:], (MAX_ACTION_DELAY + 1, 1))
        return Robot(feed.episode.start_state, qpos, qvel, memory, queued, qpos[7:], no, no)

    def _observe(self, qpos: Array, qvel: Array, feed: Feed, offset: Array) -> Observation:
        length = feed.episode.length.clip(min=1)
        qpos = qpos + feed.sensor_noise[offset, :NQ]
        return Observation(
            qpos=jnp.concatenate([qpos[:3], qpos[3:7] / jnp.linalg.norm(qpos[3:7]), qpos[7:]]),
            qvel=qvel + feed.sensor_noise[offset, NQ:],
            frame=jnp.minimum(feed.first_frame + offset, length - 1),
            length=length,
            tables={name: table[offset] for name, table in feed.tables.items()},
            nearby=feed.nearby,
            nearby_start=feed.first_frame + self.tracker.reach[0],
            reach=self.tracker.reach,
        )

    def _act(self, weights: Any, robot: Robot, feed: Feed, offset: Array) -> tuple[Robot, Array]:
        """The robot with its new target and memory, and the `action` feature."""
        observation = self._observe(robot.qpos, robot.qvel, feed, offset)
        action, memory = self.tracker.checked_step(weights, robot.memory, observation)
        # Written so that the neutral values change no bit.
        episode = feed.episode
        scaled = action.target + (episode.action_scale - 1) * (action.target - action.centre)
        queued = jnp.concatenate([scaled[None], robot.queued[:-1]])
        delayed = queued[episode.action_delay]
        target = delayed + episode.action_smoothing * (robot.target - delayed)
        feature = jnp.append(action.output, jnp.zeros(ACTION_FEATURE_WIDTH))[:ACTION_FEATURE_WIDTH]
        sound = jnp.isfinite(scaled).all() & jnp.isfinite(feature).all()
        diverged = robot.diverged | (~sound & (feed.first_frame + offset < episode.length))
        return robot._replace(
            memory=memory, queued=queued, target=target, diverged=diverged
        ), feature

    def _frame(
        self, weights: Any, robot: Robot, feed: Feed, offset: Array
    ) -> tuple[Robot, tuple[Trace, Array]]:
        checkpoints = max((len(array) for array in jax.tree.leaves(weights)), default=1)
        grouped = jax.tree.map(lambda a: a.reshape(checkpoints, -1, *a.shape[1:]), (robot, feed))
        act = jax.vmap(functools.partial(self._act, offset=offset), (None, 0, 0))
        # A loop, where a batched product would round differently from a run of one checkpoint.
        acted = jax.lax.map(lambda group: act(*group), (weights, *grouped))
        robot, action = jax.tree.map(lambda a: a.reshape(len(robot.qpos), *a.shape[2:]), acted)

        live = (feed.first_frame + offset < feed.episode.length) & ~robot.diverged
        drive = Drive(live, jnp.where(live[:, None], robot.target, 0), feed.kicks[:, offset])
        state, reading, diverged, overflowed = checked_advance(
            self.engine, robot.state, feed.episode.dynamics, drive
        )
        robot = robot._replace(
            state=state,
            qpos=reading.qpos,
            qvel=reading.qvel,
            diverged=robot.diverged | (live & diverged),
            # A blow-up can fill any buffer, so only a sound frame's overflow counts.
            overflowed=robot.overflowed | (live & overflowed & ~diverged),
        )
        return robot, (Trace(reading, robot.target, action), live & ~diverged)
