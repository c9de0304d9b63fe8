"""Read the result files of the benchmark's reference harness."""

from collections.abc import Mapping
from typing import Any

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.results.provenance import (
    ClipsRecord,
    Provenance,
    ScorerRecord,
    SettingsRecord,
    TrackerRecord,
)
from mjx_eval.results.rows import ClipResult

ENGINE = "reference harness"


def read_harness_results(
    document: Mapping[str, Any], name: str
) -> tuple[list[ClipResult], Provenance]:
    """Its clips, and what it says of their provenance. It names no tracker, so `name` stands in."""
    rule = document["termination_metric"]
    clips = [_clip(row, rule) for row in document["per_trajectory"]]
    scored = any(clip.metrics.get("score") is not None for clip in clips)
    return clips, Provenance(
        tracker=TrackerRecord(name=name),
        scorer=ScorerRecord(label="Score") if scored else None,
        clips=ClipsRecord(count=len(clips)),
        settings=SettingsRecord(termination=rule),
        engine=ENGINE,
    )


def _clip(row: Mapping[str, Any], rule: str) -> ClipResult:
    # A clip on which the harness raised has an `error` and no frame counts.
    counts = {
        key: row.get(key) or 0 for key in ("termination_step", "total_frames", "score_frames")
    }
    broken = "error" in row or row.get("nonfinite_frame") is not None
    ending = "diverged" if broken else "finished" if row["length_ratio"] >= 1 else "lost_track"
    return ClipResult.from_json(
        {key: value for key, value in row.items() if key != "error"}
        | counts
        | {
            "clip": f"{row['category']}/{row['file_name']}",
            "ending": ending,
            "termination_metric": rule,
            "failure_time": None
            if ending == "finished"
            else counts["termination_step"] / BENCHMARK_RATE,
        }
    )
