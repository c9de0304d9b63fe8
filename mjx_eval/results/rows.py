"""One clip's result, and its row in `results.json`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np

from mjx_eval.data.clip import Motion
from mjx_eval.data.motions.sources import Lineage
from mjx_eval.metrics import SCORE, MetricSpec
from mjx_eval.protocols import Outcome, Protocol

type Ending = Literal["finished", "lost_track", "diverged"]


@dataclass(frozen=True)
class ClipResult:
    traj_id: int  # the clip's place in its dataset
    clip: str
    file_name: str
    category: str
    ending: Ending
    length_ratio: float
    termination_step: int
    total_frames: int
    termination_metric: str
    metrics: Mapping[str, Any]  # None where there is no value
    failure_time: float | None = None  # s
    failure_body: str | None = None
    failure_rule: str | None = None  # the test that failed: height or rotation
    score_frames: int = 0
    nonfinite_frame: int | None = None
    window_logits: list[float | None] = dataclasses.field(default_factory=list)
    sha256: str = ""
    description: str = ""
    source: str = ""

    @property
    def valid(self) -> bool:
        return self.ending != "diverged"

    @property
    def success(self) -> bool:
        return self.ending == "finished"

    @property
    def lineage(self) -> Lineage:
        return Lineage(self.clip, self.category, self.source, self.sha256)

    def to_json(self) -> dict[str, Any]:
        row = dict(vars(self))
        metrics = row.pop("metrics")
        return row | dict(metrics)

    def to_flat(self, metrics: Iterable[MetricSpec], joints: Sequence[str]) -> dict[str, Any]:
        """The row for a spreadsheet: one value a column."""
        row = self.to_json() | {"success": self.success}
        del row["window_logits"]
        for key in (metric.key for metric in metrics if metric.per_joint):
            values: Any = row.pop(key, None)
            row |= {f"{key}.{j}": value for j, value in zip(joints, values or (), strict=False)}
        return row

    @classmethod
    def own_keys(cls) -> set[str]:
        """Those of a row that are not metrics."""
        return {field.name for field in dataclasses.fields(cls)} | {"success"}

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "ClipResult":
        names = {field.name for field in dataclasses.fields(cls)}
        metrics = {key: value for key, value in row.items() if key not in names}
        return cls(metrics=metrics, **{key: row[key] for key in row.keys() & names})

    @classmethod
    def from_outcome(
        cls,
        index: int,
        motion: Motion,
        protocol: Protocol,
        outcome: Outcome,
        logits: Sequence[float | None],
    ) -> "ClipResult":
        sound, failed_at = int(outcome.frames), int(outcome.failure.frame)
        diverged = sound < motion.frames
        step = min(failed_at + 1, sound + 1, motion.frames)
        failed = failed_at < (sound - 1 if protocol.last_frame_may_fail else sound)
        ending: Ending = "diverged" if diverged else "lost_track" if failed else "finished"
        lost = ending != "finished" and failed_at < sound
        metrics = {
            m.key: plain(outcome.metrics.get(m.key))
            if m.outlives_divergence or not diverged
            else None
            for m in (SCORE, *protocol.metrics)
        }
        return cls(
            traj_id=index,
            clip=motion.name,
            file_name=PurePosixPath(motion.name).name,
            category=motion.family,
            ending=ending,
            length_ratio=step / motion.frames,
            termination_step=step,
            total_frames=motion.frames,
            termination_metric=protocol.rule.name,
            metrics=dict(sorted(metrics.items())),
            failure_time=None if ending == "finished" else step / protocol.rate,
            failure_body=[*protocol.robot.keypoints][int(outcome.failure.keypoint)]
            if lost
            else None,
            failure_rule=protocol.rule.tests[int(outcome.failure.test)] if lost else None,
            score_frames=sound if logits else 0,
            nonfinite_frame=sound if diverged else None,
            window_logits=plain(logits),
            sha256=motion.digest,
            description=motion.description,
            source=motion.source,
        )


def plain(value: Any) -> Any:
    """A number or an array as JSON holds it, with None for what is not finite."""
    array = np.asarray(value, float)
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()
