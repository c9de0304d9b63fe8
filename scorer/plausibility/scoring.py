"""Score movements of any number and length with a few compiled programs.

Clips are laid end to end with masked frames between them, and judged in blocks of one size.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

import jax
import numpy as np
from scipy.ndimage import maximum_filter1d

from mjx_eval.scorer.plausibility import body, metrics
from mjx_eval.scorer.plausibility.body import Variant
from mjx_eval.scorer.plausibility.metrics import REACH, Verdicts
from mjx_eval.scorer.plausibility.movement import Movement, median
from mjx_eval.scorer.plausibility.scores import ClipScore, MetricScore, Worst
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError

_BLOCK = 2048  # frames in one call
_HELD = 32 * _BLOCK  # frames read before any are scored


class _Test(NamedTuple):
    """One way to measure a metric."""

    metric: str
    judge: Callable[..., Verdicts]
    arguments: Callable[[Movement], Sequence[np.ndarray] | None]  # frames first
    channels: Sequence[tuple[str, str]]  # the part and the unit
    scale: float = 1  # from the value to the unit
    step: Callable[[Movement], int] = lambda _: 1  # frames from one sample to the next


def score_movements(movements: Iterable[Movement], variant: Variant = "revised") -> list[ClipScore]:
    """One score for each movement, in order. A generator is read a little at a time."""
    if variant not in get_args(Variant):
        raise InputError(f"unknown variant {variant!r}; choose {' or '.join(get_args(Variant))}")
    scores = []
    for batch in _batches(movements):
        found: list[dict[str, MetricScore]] = [{} for _ in batch]
        for test in _tests(variant):
            given = {i: arrays for i, m in enumerate(batch) if (arrays := test.arguments(m))}
            steps = [test.step(batch[i]) for i in given]
            judged = _judge_in_steps(test.judge, list(given.values()), steps)
            for i, verdicts in zip(given, judged, strict=True):
                if np.isfinite(np.asarray(verdicts.severity)).any():
                    found[i][test.metric] = _score(test, verdicts, batch[i], variant)
        scores += [
            ClipScore(scored, movement.fps, movement.frames, movement.start, movement.notes)
            for scored, movement in zip(found, batch, strict=True)
        ]
    return scores


def _batches(movements: Iterable[Movement]) -> Iterator[list[Movement]]:
    batch, frames = [], 0
    for movement in movements:
        batch.append(movement)
        if (frames := frames + movement.frames) >= _HELD:
            yield batch
            batch, frames = [], 0
    yield batch


def _tests(variant: Variant) -> list[_Test]:
    def each(names: Iterable[str], unit: str) -> list[tuple[str, str]]:
        return [(name, unit) for name in names]

    joints = functools.partial(each, body.COORDINATES)
    pairs = each(map(" and ".join, body.APART), "cm deep")
    joint_range = functools.partial(metrics.joint_range, variant=variant)
    return [
        _Test("extra_limbs", metrics.extra_limbs, lambda m: _column(m.limb_confidence),
              [("extra limb", "confidence")]),
        _Test("bone_length", metrics.bone_length, _bones,
              each(body.BONES, "% off its median"), 100),
        _Test("joint_range", joint_range, lambda m: None if m.angles is None else [m.angles],
              joints("deg")),
        _Test("self_collision", metrics.capsule_collision, _capsules,
              pairs, 100),
        _Test("self_collision", metrics.mesh_collision, lambda m: _column(m.intersecting_faces),
              [("mesh", "% of faces")], 100),
        _Test("extremes", metrics.extremes, _angles_and_centres,
              joints("deg/s") + each(body.PARTS, "m/s")),
        _Test("smoothness", metrics.smoothness,
              lambda m: _angles_and_rate(m, _acceleration_step(m)),
              joints("deg/s^2") + joints("deg/s^3"), step=_acceleration_step),
    ]  # fmt: skip


def _column(values: np.ndarray | None) -> list[np.ndarray] | None:
    return None if values is None else [values[:, None]]


def _bones(movement: Movement) -> list[np.ndarray] | None:
    if (lengths := movement.bone_lengths) is None or movement.frames < 2:
        return None
    typical = median(lengths)
    return [lengths, np.broadcast_to(np.where(typical > 0, typical, np.nan), lengths.shape)]


def _capsules(movement: Movement) -> list[np.ndarray] | None:
    if movement.capsules is None or movement.radii is None:
        return None
    return [movement.capsules, np.broadcast_to(movement.radii, movement.capsules.shape[:2])]


def _acceleration_step(movement: Movement) -> int:
    """The odd number of frames that is nearest the paper's 1/24 s.

    Over a shorter time, a capture's noise alone passes the limits. An even number would hide
    a zigzag.
    """
    ideal = movement.fps / body.PAPER_FPS
    longest = max(1, min(movement.frames // 3, round(ideal) + 1))
    return min(range(1, longest + 1, 2), key=lambda step: abs(math.log(step / ideal)))


def _angles_and_rate(movement: Movement, step: int) -> list[np.ndarray] | None:
    angles = movement.angles if movement.smooth_angles is None else movement.smooth_angles
    rate = np.broadcast_to(movement.fps / step, (movement.frames, 1))
    return None if angles is None else [angles, rate]


def _angles_and_centres(movement: Movement) -> list[np.ndarray] | None:
    if not (arrays := _angles_and_rate(movement, 1)):
        return None
    if movement.capsules is None:
        centres = np.broadcast_to(np.nan, (movement.frames, len(body.PARTS), 3))
    else:
        centres = (movement.capsules[:, :, 0] + movement.capsules[:, :, 1]) / 2
    return [arrays[0], centres, arrays[1]]


def _judge_in_steps(
    judge: Callable[..., Verdicts], clips: Sequence[Sequence[np.ndarray]], steps: Sequence[int]
) -> Iterator[Verdicts]:
    """Deal each clip's frames out to `step` slower clips, so that every frame is judged."""
    dealt = []
    for arrays, step in zip(clips, steps, strict=True):
        if step > 1:  # widen each gap until none of them can step over it
            gaps = [maximum_filter1d(np.isnan(array), step, axis=0) for array in arrays]
            arrays = [np.where(gap, np.nan, a) for gap, a in zip(gaps, arrays, strict=True)]
        dealt += [[array[first::step] for array in arrays] for first in range(step)]
    verdicts = iter(_judge(judge, dealt))
    for arrays, step in zip(clips, steps, strict=True):
        order = np.argsort(np.arange(len(arrays[0])) % step, kind="stable").argsort()
        fields = zip(*itertools.islice(verdicts, step), strict=True)
        yield Verdicts(*(np.concatenate(field)[order] for field in fields))


def _judge(judge: Callable[..., Verdicts], clips: Sequence[Sequence[np.ndarray]]) -> list[Verdicts]:
    if not clips:
        return []
    lengths = np.array([len(arrays[0]) for arrays in clips])
    ends = np.cumsum(lengths + REACH)
    spans = [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]
    starts = range(0, ends[-1], _BLOCK)
    size = len(starts) * _BLOCK + 2 * REACH
    packed = [np.full((size, *array.shape[1:]), np.nan, np.float32) for array in clips[0]]
    for span, arrays in zip(spans, clips, strict=True):
        for whole, array in zip(packed, arrays, strict=True):
            whole[REACH:][span] = array
    blocks = [judge(*(whole[at : at + _BLOCK + 2 * REACH] for whole in packed)) for at in starts]
    fields = [
        np.concatenate([block[REACH:-REACH] for block in field])
        for field in zip(*jax.device_get(blocks), strict=True)
    ]
    return [Verdicts(*(field[span] for field in fields)) for span in spans]


def _score(test: _Test, verdicts: Verdicts, movement: Movement, variant: Variant) -> MetricScore:
    frame = int(verdicts.load.argmax())
    part, unit = test.channels[int(verdicts.channel[frame])]
    worst = Worst(
        part,
        time=movement.start + frame / movement.fps,
        value=test.scale * float(verdicts.value[frame]),
        unit=unit,
        load=float(verdicts.load[frame]),
    )
    severity = _padded(verdicts.severity, np.nan)
    if test.metric == "bone_length":
        rating = {"score": float(metrics.rate_bones(severity))}
    else:
        flags = (_padded(flags, False) for flags in (verdicts.flagged, verdicts.counted))
        rated = metrics.rate(severity, *flags, variant=variant)
        rating = {name: float(value) for name, value in rated._asdict().items()}
    judged = int(np.isfinite(np.asarray(verdicts.severity)).sum())
    return MetricScore(worst=worst, frames=judged, timeline=np.asarray(verdicts.severity), **rating)


def _padded(values: Array, filler: float) -> np.ndarray:
    """Longer by up to eight times, so that a few sizes serve all clips."""
    size = _BLOCK
    while size < len(values):
        size *= 8
    return np.concatenate([values, np.full(size - len(values), filler, values.dtype)])
