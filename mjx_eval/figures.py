"""How tables show the pooled metrics of a summary."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.metrics import MetricSpec, diagnostics
from mjx_eval.support.tables import number


@dataclass(frozen=True)
class Statistic:
    key: str  # in a summary
    label: str
    decimals: int
    scale: float = 1
    better: Literal["lower", "higher"] = "lower"

    def text(self, value: float | None, sign: str = "") -> str:
        return number(value, self.decimals, self.scale, sign)


def statistics_of(metrics: Iterable[MetricSpec]) -> list[Statistic]:
    """Those that are one number in a summary."""
    return [
        Statistic(
            m.pooled_key,
            m.label or f"{m.pooled_key} {m.unit}".strip(),
            m.decimals,
            m.scale,
            m.better,
        )
        for m in metrics
        if m.weight and not m.per_joint
    ]


SUCCESS = Statistic("success_rate", "Succ %", 1, 100, "higher")
TRACKED = Statistic("avg_traj_length", "Tracked %", 1, 100, "higher")
DIAGNOSTICS = statistics_of(diagnostics.metrics(BENCHMARK_RATE))
