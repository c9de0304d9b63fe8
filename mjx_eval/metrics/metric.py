"""A metric says what it takes from one frame, and how frames and clips are pooled."""

import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

from mjx_eval.data.clip import Clip, Reading
from mjx_eval.support.arrays import Array, Value


class Frame(NamedTuple):
    """What a metric sees of one frame."""

    robot: Reading
    reference: Clip
    error: Array  # (keypoints, 4, 4) from each simulated keypoint to the reference's
    target: Array  # (joints,)
    origin: Array  # (2,) m: the clip's first x and y if the robot started without them, else 0
    recent: Array  # the metric's `history`, oldest first and ending with this frame


@dataclass(frozen=True)
class History:
    """A value that is kept for some earlier frames. It is 0 before the clip's first."""

    name: str
    of: Callable[[Frame], Array]
    frames: int


@dataclass(frozen=True)
class MetricSpec:
    """All but how it is computed. A run stores this, so its results need no code to be read."""

    key: str  # in a clip's row
    unit: str
    _: KW_ONLY
    better: Literal["lower", "higher"] = "lower"
    weight: Literal["clips", "total_frames", "score_frames"] | None = "clips"  # None: not pooled
    summary_key: str = ""  # in a summary, if it is not `key`
    per_joint: bool = False  # then a clip's value is a list
    outlives_divergence: bool = False  # a clip that diverged keeps its value so far
    label: str = ""  # in a table, if it is not the key and the unit
    decimals: int = 3
    scale: float = 1.0  # from a row's value to a table's

    @property
    def pooled_key(self) -> str:
        return self.summary_key or self.key

    @property
    def spec(self) -> "MetricSpec":
        return MetricSpec(**{f.name: getattr(self, f.name) for f in dataclasses.fields(MetricSpec)})


def mean(total: Array, frames: Array) -> Array:
    return total / frames


@dataclass(frozen=True)
class Metric(MetricSpec):
    per_frame: Callable[[Frame], Value]
    finish: Callable[[Array, Array], Array] = mean  # (total over frames, how many) -> value
    _: KW_ONLY
    total: Literal["sum", "max"] = "sum"  # either starts from 0
    history: History | None = None
    skip: int = 0  # leading frames that have no value
    min_frames: int = 1  # shorter clips have no value
    until_failure: bool = False  # count only up to the first failing frame, and that one


# A scorer computes it from windows of frames, and gives it its label.
SCORE = MetricSpec(
    "score",
    "",
    better="higher",
    weight="score_frames",
    outlives_divergence=True,
    decimals=1,
    scale=100,
)
