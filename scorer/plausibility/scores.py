"""What scoring returns."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Metric(NamedTuple):
    numeral: str
    title: str
    tier: str


METRICS = {
    "extra_limbs": Metric("I", "Extra limbs", "anatomy"),
    "bone_length": Metric("II", "Bone length", "anatomy"),
    "joint_range": Metric("III", "Joint range", "kinematics"),
    "self_collision": Metric("IV", "Self-collision", "kinematics"),
    "extremes": Metric("V", "Extremes", "kinetics"),
    "smoothness": Metric("VI", "Smoothness", "kinetics"),
}
TIERS = tuple(dict.fromkeys(metric.tier for metric in METRICS.values()))


@dataclass(frozen=True)
class Worst:
    """Where a clip is furthest past a limit, or nearest to one."""

    part: str  # a coordinate, a body part or a pair of them
    time: float  # s, by the input's clock
    value: float
    unit: str
    load: float  # 1 at the limit, and more beyond it

    @property
    def past_limit(self) -> bool:
        """It can be so with a score of 100, since V and VI take means over joints."""
        return self.load > 1

    def __str__(self) -> str:
        apart = self.unit == "cm deep" and self.value < 0  # the nearest two parts do not touch
        size, unit = (-self.value, "cm apart") if apart else (self.value, self.unit)
        value = f"{size:,.0f}" if abs(size) >= 100 else f"{size:.3g}"
        return f"{self.part} at {self.time:.2f} s ({value} {unit})"


@dataclass(frozen=True)
class MetricScore:
    score: float  # 0 to 100
    worst: Worst
    frames: int  # those that could be judged
    timeline: np.ndarray = field(repr=False, compare=False)  # each frame's severity, or NaN
    frequency: float | None = None  # None for bone length, as are the next two
    severity: float | None = None
    persistence: float | None = None


@dataclass(frozen=True)
class Scores:
    """Scores by metric. One that the input cannot support is absent, and no mean includes it."""

    by_metric: Mapping[str, float]

    def tier(self, tier: str) -> float | None:
        return _mean(score for key, score in self.by_metric.items() if METRICS[key].tier == tier)

    @property
    def overall(self) -> float | None:
        return _mean(self.by_metric.values())

    @property
    def covers(self) -> str:
        """The metrics that the means are of, such as "III IV V VI"."""
        return " ".join(metric.numeral for key, metric in METRICS.items() if key in self.by_metric)


@dataclass(frozen=True)
class ClipScore:
    metrics: Mapping[str, MetricScore]  # only those that the input supports
    fps: float
    frames: int
    start: float  # s
    notes: tuple[str, ...]

    @property
    def scores(self) -> Scores:
        return Scores({key: metric.score for key, metric in self.metrics.items()})


def mean_scores(clips: Iterable[ClipScore]) -> Scores:
    """Each metric's mean over the clips that have it."""
    clips = list(clips)
    means = {key: _mean(c.metrics[key].score for c in clips if key in c.metrics) for key in METRICS}
    return Scores({key: mean for key, mean in means.items() if mean is not None})


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return statistics.fmean(values) if values else None
