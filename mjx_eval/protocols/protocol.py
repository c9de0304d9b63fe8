"""What a benchmark fixes about an evaluation."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mjx_eval.data.clip import Clip
from mjx_eval.data.robots.robot import Robot
from mjx_eval.metrics import SCORE, Metric
from mjx_eval.protocols.failure import Failure, FailureRule
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Protocol:
    name: str
    robot: Robot
    rate: float  # frames a second, at which states are judged
    physics_step: float  # s, unless the tracker has its own
    start: Callable[[Clip], tuple[np.ndarray, np.ndarray]]  # qpos and qvel, as MuJoCo has them
    starts_at_origin: bool = False  # `start` drops the clip's x and y
    # A tracker that saw the clip's frame t is judged against frame t + lead.
    lead: Literal[0, 1] = 0
    rules: tuple[FailureRule, ...]  # the first applies
    last_frame_may_fail: bool = False  # and the clip still counts as finished
    metrics: tuple[Metric, ...]  # each says how it is pooled
    headline: tuple[str, ...]  # the summary's keys in the benchmark's own table

    def __post_init__(self) -> None:
        keys = [key for m in (SCORE, *self.metrics) for key in {m.key, m.pooled_key}]
        if twice := sorted({key for key in keys if keys.count(key) > 1}):
            raise InputError(f"two metrics have the key {twice[0]!r}; give each its own")

    @property
    def rule(self) -> FailureRule:
        return self.rules[0]

    def adapted(
        self, robot: Robot | None = None, rule: str | None = None, metrics: Iterable[Metric] = ()
    ) -> "Protocol":
        """For another robot, with another of its rules first, and with more metrics."""
        if rule not in (None, *(names := [known.name for known in self.rules])):
            raise InputError(f"unknown termination {rule!r}; choose one of {', '.join(names)}")
        rules = tuple(sorted(self.rules, key=lambda known: known.name != rule))
        all_metrics = (*self.metrics, *metrics)
        return dataclasses.replace(
            self, robot=robot or self.robot, rules=rules, metrics=all_metrics
        )


class Outcome(NamedTuple):
    """A clip's metrics and verdict, if it ended now. NaN stands for no value."""

    frames: Array  # before any divergence
    metrics: dict[str, Array]
    failure: Failure
