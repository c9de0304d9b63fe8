"""Pool clips into families. Every summary, wherever it is shown, comes from `columns`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mjx_eval.metrics import MetricSpec
from mjx_eval.results.rows import ClipResult, plain
from mjx_eval.support.errors import InputError


@dataclass(frozen=True)
class Summary:
    category: str | None  # None for all clips
    total: int
    valid: int
    success_count: int
    figures: Mapping[str, Any]  # under the keys of `results.json`; None where there is no value

    @property
    def success_rate(self) -> float:
        return self.figures["success_rate"]

    @property
    def diverged(self) -> int:
        return self.total - self.valid

    @property
    def mpjpe(self) -> float | None:
        return self.figures["MPJPE"]

    @property
    def score(self) -> float | None:
        return self.figures["score"]

    def to_json(self) -> dict[str, Any]:
        head: dict[str, Any] = {"category": self.category} if self.category is not None else {}
        head |= {"total": self.total, "valid": self.valid}
        if not self.valid:
            return head  # as the reference harness writes it
        errors = {"error_count": self.total - self.valid} if self.category is None else {}
        return head | {"success_count": self.success_count, **self.figures, **errors}


class Column(NamedTuple):
    """What each clip gives to one figure, which is a weighted mean."""

    values: np.ndarray  # (clips, ...); 0 where there is none
    weights: np.ndarray  # the same shape; 0 where there is no value


def refuse_taken_keys(metrics: Iterable[MetricSpec]) -> None:
    """A metric would overwrite a field of that name in a row or a summary."""
    counts = {"total", "valid", "success_count", "error_count"}
    taken = ClipResult.own_keys() | counts | columns([], ()).keys()
    for key in (key for metric in metrics for key in (metric.key, metric.pooled_key)):
        if key in taken:
            raise InputError(f"results already have a field {key!r}; give the metric another key")


def columns(clips: Sequence[ClipResult], metrics: Iterable[MetricSpec]) -> dict[str, Column]:
    valid = np.array([clip.valid for clip in clips], float)
    weights = {
        "clips": valid,
        "total_frames": valid * [clip.total_frames for clip in clips],
        "score_frames": valid * [clip.score_frames for clip in clips],
    }

    def column(values: list[Any], weight: np.ndarray) -> Column:
        shape = next((np.shape(value) for value in values if value is not None), ())
        missing = np.full(shape, np.nan).tolist()
        array = np.array([missing if value is None else value for value in values], float)
        known = np.isfinite(array)
        return Column(np.where(known, array, 0), (known.T * weight).T)

    def metric(key: str, weight: str) -> Column:
        return column([clip.metrics.get(key) for clip in clips], weights[weight])

    return {
        "success_rate": column([clip.success for clip in clips], np.ones(len(clips))),
        "avg_traj_length": column([clip.length_ratio for clip in clips], valid),
        **{m.pooled_key: metric(m.key, m.weight) for m in metrics if m.weight},
    }


def terms(figures: Iterable[Column]) -> np.ndarray:
    """(clips, 2 x figures) whose sums over any clips `means` turns into their figures."""
    values, weights = (np.column_stack(arrays) for arrays in zip(*figures, strict=True))
    return np.hstack([values * weights, weights])


def means(sums: np.ndarray) -> np.ndarray:
    """(..., figures); NaN is no value."""
    weighted, weights = np.split(sums, 2, axis=-1)
    with np.errstate(invalid="ignore"):
        return weighted / weights


def _pooled(column: Column, counts: np.ndarray) -> np.ndarray:
    return means(counts @ terms([column])).reshape(counts.shape[:-1] + column.values.shape[1:])


def members_by_family(clips: Sequence[ClipResult]) -> dict[str, list[int]]:
    """Positions in `clips`, with the families in name order."""
    members: dict[str, list[int]] = {}
    for position, clip in enumerate(clips):
        members.setdefault(clip.category, []).append(position)
    return dict(sorted(members.items()))


def summarise(
    clips: Sequence[ClipResult], metrics: Iterable[MetricSpec]
) -> tuple[Summary, dict[str, Summary]]:
    """The summary of all clips, and of each family in name order."""
    found = columns(clips, metrics)

    def summary(name: str | None, members: list[int]) -> Summary:
        once = np.ones(len(members))
        figures = {
            key: plain(_pooled(Column(values[members], weights[members]), once))
            for key, (values, weights) in found.items()
        }
        valid = sum(clips[i].valid for i in members)
        return Summary(name, len(members), valid, sum(clips[i].success for i in members), figures)

    families = {name: summary(name, members) for name, members in members_by_family(clips).items()}
    return summary(None, list(range(len(clips)))), families
