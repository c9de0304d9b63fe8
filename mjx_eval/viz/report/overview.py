"""What the page says of whole runs, or of one family in them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.figures import Statistic
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.viz.replay.playback import cause_of


def survival(clips: Sequence[ClipResult]) -> list[tuple[float, float]]:
    """The Kaplan-Meier curve's corners: (seconds, share still tracking from then on).

    A clip that ends well says nothing of later times, so it leaves the count without a step.
    """
    steps = np.sort([clip.termination_step for clip in clips])
    failed = [clip.termination_step for clip in clips if not clip.success]
    times, failures = np.unique(failed, return_counts=True)
    shares = np.cumprod(1 - failures / (len(steps) - np.searchsorted(steps, times)))
    corners = [
        (0.0, 1.0),
        *zip((times / BENCHMARK_RATE).tolist(), shares.round(4).tolist(), strict=True),
    ]
    return [*corners, (int(steps[-1]) / BENCHMARK_RATE, corners[-1][1])]


def family_view(
    run: Results, family: str | None, figures: Sequence[Statistic]
) -> dict[str, Any] | None:
    """None if the run has no clip of the family."""
    summary = run.overall if family is None else run.families.get(family)
    if summary is None:
        return None
    clips = [clip for clip in run.clips if family in (None, clip.category)]
    return {
        "clips": summary.total,
        "figures": [
            [summary.figures.get(figure.key), *run.intervals[family].get(figure.key, ())]
            if has_figure(run, figure)
            else [None]
            for figure in figures
        ],
        "survival": survival(clips),
        "causes": Counter(cause_of(clip) for clip in clips if not clip.success),
        "joints": summary.figures.get("per_joint_error"),
    }


def has_figure(run: Results, figure: Statistic) -> bool:
    """One scorer's column is not filled with another's scores."""
    return run.statistics.get(figure.key) == figure
