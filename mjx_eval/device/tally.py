"""One clip's running metrics and verdict, brought up to date a block of frames at a time."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import Clip, Reading, Trace
from mjx_eval.metrics import Frame, History, Metric
from mjx_eval.protocols import Outcome, Protocol
from mjx_eval.protocols.failure import NO_FAILURE, Failure, first_failure
from mjx_eval.support.arrays import Array, Value

_NO_HISTORY = np.zeros(0, np.float32)


class Tally(NamedTuple):
    frames: Array  # counted so far
    totals: dict[str, Array]
    failure: Failure
    first_error: Array  # (keypoints, 4, 4)
    origin: Array  # see `Frame`
    histories: dict[str, Array]  # each metric's, up to the last frame counted


def where(condition: Array, yes: Any, no: Any) -> Any:
    """Choose between two pytrees of one robot."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def frames_of(trace: Trace, reference: Clip, origin: Array) -> Frame:
    """Several at once, and with no history."""
    error = rotations.compose(rotations.inverse(trace.robot.kpt_pose), reference.kpt2gv_pose)
    origins = origin.__array_namespace__().broadcast_to(origin, (len(error), 2))
    return Frame(
        trace.robot, reference, error, trace.target, origins, np.zeros((len(error), 0), np.float32)
    )


def blank_frame(protocol: Protocol) -> Frame:
    sizes = len(protocol.robot.joints), len(protocol.robot.keypoints)
    reading = Reading.blank(*sizes)
    return Frame(
        reading, Clip.blank(*sizes), reading.kpt_pose, reading.torque, reading.qpos[:2], _NO_HISTORY
    )


def empty_tally(protocol: Protocol) -> Tally:
    """Each metric is tried on a blank frame, for the shape of what it gives."""
    blank = blank_frame(protocol)
    recent: dict[str, Array] = {
        h.name: np.zeros((h.frames + 1, *jax.eval_shape(h.of, blank).shape), np.float32)
        for h in _histories(protocol)
    }
    shapes = jax.eval_shape(lambda *inputs: _measure(protocol, *inputs), blank, recent)
    totals = jax.tree.map(lambda value: np.zeros(value.shape, np.float32), shapes)
    histories = {name: rows[1:] for name, rows in recent.items()}
    return Tally(np.array(0, np.int32), totals, NO_FAILURE, blank.error, blank.origin, histories)


def add_frames(
    protocol: Protocol, tally: Tally, trace: Trace, reference: Clip, live: Array
) -> Tally:
    """Count the next frames of the clip. `live` marks those that are real, which come first."""
    origin = jnp.where(
        (tally.frames == 0) & protocol.starts_at_origin, reference.qpos[0, :2], tally.origin
    )
    numbers, frames = tally.frames + jnp.arange(len(live)), frames_of(trace, reference, origin)
    first_error = jnp.where(tally.frames == 0, frames.error[0], tally.first_error)
    found = first_failure(protocol.rule.excess(protocol.robot, frames, first_error), numbers, live)
    failure = where(found.frame < tally.failure.frame, found, tally.failure)
    values, histories = _per_frame(protocol, tally, frames)

    def add(metric: Metric) -> Array:
        total = tally.totals[metric.key]
        counted = live & (numbers <= failure.frame) if metric.until_failure else live
        if metric.skip or not metric.until_failure:  # a needless mask changes how XLA rounds
            counted &= numbers >= metric.skip
        counted = counted.reshape(-1, *[1] * total.ndim)
        kept = jnp.where(counted, values[metric.key].astype(jnp.float32), 0)
        return total + kept.sum(0) if metric.total == "sum" else jnp.maximum(total, kept.max(0))

    totals = {metric.key: add(metric) for metric in protocol.metrics}
    return Tally(tally.frames + live.sum(), totals, failure, first_error, origin, histories)


def _histories(protocol: Protocol) -> list[History]:
    return list(dict.fromkeys(metric.history for metric in protocol.metrics if metric.history))


def _measure(protocol: Protocol, frame: Frame, recent: dict[str, Array]) -> dict[str, Array]:
    @functools.cache  # metrics that differ only in their pooling share one value
    def value(per_frame: Callable[[Frame], Value], history: History | None) -> Array:
        seen = frame._replace(recent=recent[history.name]) if history else frame
        return jnp.asarray(per_frame(seen))

    return {metric.key: value(metric.per_frame, metric.history) for metric in protocol.metrics}


def _per_frame(
    protocol: Protocol, tally: Tally, frames: Frame
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each metric's value in each of these frames, and the histories after them."""
    count = len(frames.error)
    histories: dict[str, Array] = {}
    recent: dict[str, Array] = {}
    for history in _histories(protocol):
        new = jax.vmap(history.of)(frames).astype(jnp.float32)
        joined = jnp.concatenate([tally.histories[history.name], new])
        histories[history.name] = joined[count:]
        recent[history.name] = joined[np.arange(count)[:, None] + np.arange(history.frames + 1)]
    return jax.vmap(lambda *inputs: _measure(protocol, *inputs))(frames, recent), histories


def outcome_of(protocol: Protocol, tally: Tally) -> Outcome:
    tracked = jnp.minimum(tally.failure.frame, tally.frames - 1) + 1

    def finished(metric: Metric) -> Array:
        frames = tracked if metric.until_failure else tally.frames
        value = metric.finish(tally.totals[metric.key], frames - metric.skip)
        return jnp.where(frames >= max(metric.min_frames, metric.skip + 1), value, jnp.nan)

    return Outcome(tally.frames, {m.key: finished(m) for m in protocol.metrics}, tally.failure)
