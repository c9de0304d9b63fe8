"""`plausibility.html`: the table, and each clip's severity over time."""

import math
from collections.abc import Iterable
from importlib import resources

import jinja2
import numpy as np

from mjx_eval.analysis.plausibility.moments import describe_moment
from mjx_eval.scorer.plausibility.scores import METRICS, ClipScore
from mjx_eval.support.tables import Table, number

_TIMELINE_BARS = 400


def render_page(table: Table, named_scores: Iterable[tuple[str, ClipScore]]) -> str:
    own = resources.files(__package__)
    source, style = (own.joinpath(name).read_text("utf-8") for name in ("page.html", "page.css"))
    return jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        style=style,
        table=table,
        clips=sorted(named_scores, key=lambda named: _overall_or_last(named[1])),
        metrics=METRICS,
        bars=_bars,
        describe_moment=describe_moment,
        number=number,
    )


def _overall_or_last(score: ClipScore) -> float:
    overall = score.scores.overall
    return math.inf if overall is None else overall


def _bars(timeline: np.ndarray) -> tuple[str, str]:
    """SVG paths in a 1000 x 100 box: the severity, and where there is none. No peak is lost."""
    count = min(len(timeline), _TIMELINE_BARS)
    edges = np.linspace(0, len(timeline), count + 1).astype(int)
    peaks = np.fmax.reduceat(timeline, edges[:-1])
    heights = np.nan_to_num(np.round(100 * peaks.clip(0, 1)), nan=-1)
    starts = np.flatnonzero(np.r_[True, np.diff(heights) != 0])
    x = 1000 * edges[np.r_[starts, count]] / len(timeline)
    runs = list(zip(x, x[1:], heights[starts], strict=False))
    return (
        "".join(f"M{a:.1f} 100v-{h:.0f}H{b:.1f}V100z" for a, b, h in runs if h > 0),
        "".join(f"M{a:.1f} 100V0H{b:.1f}V100z" for a, b, h in runs if h < 0),
    )
