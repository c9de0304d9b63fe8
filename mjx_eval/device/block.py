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
from mjx_eval.device.tally import Tally, add_frames, empty_tally, outcome_of, where
from mjx_eval.device.windows import Logits, Windows, WindowScorer
from mjx_eval.engines.interface import Drive, Dynamics, Engine, checked_advance
from mjx_eval.metrics import SCORE
from mjx_eval.protocols import Outcome, Protocol
from mjx_eval.support.arrays import Array
from mjx_eval.trackers import Observation, Tracker

BLOCK_FRAMES = 25


class Episode(NamedTuple):
    """What stays the same while a lane follows one clip."""

    length: Array  # () frames; 0 in an idle lane
    start_state: Array  # in the engine's form
    start_qpos: Array
    start_qvel: Array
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
    sensor_noise: Array  # (BLOCK_FRAMES, nq + nv)
    kicks: Array  # (BLOCK_FRAMES, 3)


class Shared(NamedTuple):
    """Inputs common to all lanes. As arguments, changing them compiles nothing."""

    weights: Any  # stacked: the lanes are split evenly, in order, among these checkpoints
    scorer_weights: Any


class LaneState(NamedTuple):
    state: Array
    qpos: Array
    qvel: Array
    memory: Any  # the tracker's
    queued: Array  # (MAX_ACTION_DELAY + 1, joints) targets, newest first
    target: Array  # (joints,) the last one applied
    diverged: Array
    overflowed: Array


class Lanes(NamedTuple):
    """What the device keeps from block to block, lanes first."""

    lane: LaneState
    tally: Tally
    windows: Windows | None


class BlockOutput(NamedTuple):
    """A block's output, lanes first."""

    outcome: Outcome
    overflowed: Array
    logits: Logits | None
    trace: Trace  # (BLOCK_FRAMES, ...)


@dataclass(frozen=True)
class Block:
    tracker: Tracker
    protocol: Protocol
    engine: Engine
    window_scorer: WindowScorer | None

    @functools.cached_property
    def _empty_tally(self) -> Tally:
        return empty_tally(self.protocol)

    def blank_lanes(self, feed: Feed) -> Lanes:
        """Lanes to give the first block, which starts each of them afresh."""
        lane, tally = jax.vmap(lambda feed: (self._start(feed), self._empty_tally))(feed)
        scorer = self.window_scorer
        return Lanes(lane, tally, scorer.empty(len(feed.first_frame)) if scorer else None)

    def block(
        self, shared: Shared, number: Array, lanes: Lanes, feed: Feed
    ) -> tuple[Lanes, BlockOutput]:
        """Advance every lane through the run's block number `number`."""

        def begin(lane: LaneState, tally: Tally, feed: Feed) -> tuple[LaneState, Tally]:
            return where(
                feed.first_frame == 0, (self._start(feed), self._empty_tally), (lane, tally)
            )

        def frame(lane: LaneState, offset: Array) -> tuple[LaneState, tuple[Trace, Array]]:
            return self._frame(shared.weights, lane, feed, offset)

        lane, tally = jax.vmap(begin)(lanes.lane, lanes.tally, feed)
        lane, frames = jax.lax.scan(frame, lane, jnp.arange(BLOCK_FRAMES))
        trace, live = jax.tree.map(lambda array: array.swapaxes(0, 1), frames)

        reference = jax.tree.map(lambda array: array[:, :-1], feed.reference)
        upcoming = jax.tree.map(lambda array: array[:, 1:], feed.reference)
        judged_against = upcoming if self.protocol.lead else reference
        add = functools.partial(add_frames, self.protocol)
        tally = jax.vmap(add)(tally, trace, judged_against, live)
        outcome = jax.vmap(functools.partial(outcome_of, self.protocol))(tally)
        windows, logits = lanes.windows, None
        if self.window_scorer and windows:
            rows = jax.vmap(self.window_scorer.rows_of)(trace, reference, upcoming)
            ended = lane.diverged | (tally.frames >= feed.episode.length)
            windows, logits = self.window_scorer.advance(
                shared.scorer_weights, windows, rows, number, feed.first_frame, tally.frames, ended
            )
            outcome.metrics[SCORE.key] = windows.total / tally.frames
        return Lanes(lane, tally, windows), BlockOutput(outcome, lane.overflowed, logits, trace)

    def _start(self, feed: Feed) -> LaneState:
        qpos, qvel, no = feed.episode.start_qpos, feed.episode.start_qvel, jnp.array(False)
        memory = self.tracker.init(self._observe(qpos, qvel, feed, 0))
        queued = jnp.tile(qpos[7:], (MAX_ACTION_DELAY + 1, 1))
        return LaneState(feed.episode.start_state, qpos, qvel, memory, queued, qpos[7:], no, no)

    def _observe(self, qpos: Array, qvel: Array, feed: Feed, offset: Array | int) -> Observation:
        length = feed.episode.length.clip(min=1)
        qpos = qpos + feed.sensor_noise[offset, : len(qpos)]
        return Observation(
            qpos=jnp.concatenate([qpos[:3], qpos[3:7] / jnp.linalg.norm(qpos[3:7]), qpos[7:]]),
            qvel=qvel + feed.sensor_noise[offset, len(qpos) :],
            frame=jnp.minimum(feed.first_frame + offset, length - 1),
            length=length,
            tables={name: table[offset] for name, table in feed.tables.items()},
            nearby=feed.nearby,
            nearby_start=feed.first_frame + self.tracker.reach[0],
            reach=self.tracker.reach,
        )

    def _act(
        self, weights: Any, lane: LaneState, feed: Feed, offset: Array
    ) -> tuple[LaneState, Array]:
        """The robot with its new target and memory, and the `action` feature."""
        observation = self._observe(lane.qpos, lane.qvel, feed, offset)
        action, memory = self.tracker.checked_step(weights, lane.memory, observation)
        # Written so that the neutral values change no bit.
        episode = feed.episode
        scaled = action.target + (episode.action_scale - 1) * (action.target - action.centre)
        queued = jnp.concatenate([scaled[None], lane.queued[:-1]])
        delayed = queued[episode.action_delay]
        target = delayed + episode.action_smoothing * (lane.target - delayed)
        feature = jnp.append(action.output, jnp.zeros(ACTION_FEATURE_WIDTH))[:ACTION_FEATURE_WIDTH]
        sound = jnp.isfinite(scaled).all() & jnp.isfinite(feature).all()
        diverged = lane.diverged | (~sound & (feed.first_frame + offset < episode.length))
        return lane._replace(
            memory=memory, queued=queued, target=target, diverged=diverged
        ), feature

    def _frame(
        self, weights: Any, lane: LaneState, feed: Feed, offset: Array
    ) -> tuple[LaneState, tuple[Trace, Array]]:
        checkpoints = max((len(array) for array in jax.tree.leaves(weights)), default=1)
        grouped = jax.tree.map(lambda a: a.reshape(checkpoints, -1, *a.shape[1:]), (lane, feed))
        act = jax.vmap(functools.partial(self._act, offset=offset), (None, 0, 0))
        # A loop, where a batched product would round differently from a run of one checkpoint.
        acted = jax.lax.map(lambda group: act(*group), (weights, *grouped))
        lane, action = jax.tree.map(lambda a: a.reshape(len(lane.qpos), *a.shape[2:]), acted)

        live = (feed.first_frame + offset < feed.episode.length) & ~lane.diverged
        drive = Drive(live, jnp.where(live[:, None], lane.target, 0), feed.kicks[:, offset])
        state, reading, diverged, overflowed = checked_advance(
            self.engine, lane.state, feed.episode.dynamics, drive
        )
        lane = lane._replace(
            state=state,
            qpos=reading.qpos,
            qvel=reading.qvel,
            diverged=lane.diverged | (live & diverged),
            # A blow-up can fill any buffer, so only a sound frame's overflow counts.
            overflowed=lane.overflowed | (live & overflowed & ~diverged),
        )
        return lane, (Trace(reading, lane.target, action), live & ~diverged)
