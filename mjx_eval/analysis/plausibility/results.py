"""Plausibility scores as tables, and as `plausibility.json`, `.csv` and `.html`."""

import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from mjx_eval.analysis.plausibility.inputs import OUTPUT_STEM
from mjx_eval.analysis.plausibility.moments import describe_moment
from mjx_eval.analysis.plausibility.page import render_page
from mjx_eval.scorer.plausibility.body import Variant
from mjx_eval.scorer.plausibility.scores import METRICS, TIERS, ClipScore, Scores, mean_scores
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import write_text
from mjx_eval.support.names import first_few
from mjx_eval.support.tables import Table, csv_text, number

FORMAT_VERSION = 1


class ScoredClip(NamedTuple):
    name: str
    group: str
    score: ClipScore

    @property
    def lowest(self) -> float | None:
        return min(self.score.scores.by_metric.values(), default=None)


@dataclass(frozen=True)
class Plausibility:
    clips: Sequence[ScoredClip] = field(repr=False)
    variant: Variant
    skipped: Mapping[str, str]  # why, by name
    warnings: tuple[str, ...] = ()

    @functools.cached_property
    def _members(self) -> dict[str, list[ScoredClip]]:
        members = defaultdict(list)
        for clip in self.clips:
            members[clip.group].append(clip)
        return dict(members)

    @property
    def groups(self) -> dict[str, Scores]:
        return {group: _mean(clips) for group, clips in self._members.items()}

    @property
    def all_clips(self) -> Scores:
        return _mean(self.clips)

    def below(self, score: float) -> list[ScoredClip]:
        """The clips with any metric under `score`, or with no metric at all."""
        return [clip for clip in self.clips if clip.lowest is None or clip.lowest < score]

    def table(self) -> Table:
        """The paper's table."""
        rows = []
        for name, clips in self._table_rows():
            scores = _mean(clips)
            figures = [number(value, 1) for value in _figures(scores).values()]
            rows.append([name, str(len(clips)), *figures, scores.covers or "nothing"])
        header = ["", "Clips", *(metric.numeral for metric in METRICS.values())]
        header += [*map(str.title, TIERS), "Overall", "Means of"]
        legend = ", ".join(f"{m.numeral} {m.title.lower()}" for m in METRICS.values())
        notes = [f"{legend}. A dash is a metric that the input cannot support.", *self._caveats()]
        return Table(header, rows, f"Plausibility ({self.variant} rules)", notes)

    def _repr_html_(self) -> str:
        return self.table().html()

    def _table_rows(self) -> list[tuple[str, list[ScoredClip]]]:
        overall = [("All", list(self.clips))] if len(self._members) > 1 else []
        return [*self._members.items(), *overall]

    def _caveats(self) -> Iterator[str]:
        for group, clips in self._table_rows():
            counts = _clips_with(clips).items()
            if some := [
                f"{METRICS[k].numeral} covers {n}" for k, n in counts if 0 < n < len(clips)
            ]:
                yield f"{group}: of {len(clips)} clips, {', '.join(some)}."
        yield from self.warnings
        if self.skipped:
            yield f"Left out, since they cannot be read: {first_few(list(self.skipped))}."

    def worst_table(self) -> Table:
        """For each group and metric, the worst moment of the clip that scores lowest."""
        rows = []
        for clips in self._members.values():
            for key, metric in METRICS.items():
                having = [(c.name, c.score.metrics[key]) for c in clips if key in c.score.metrics]
                if having:
                    name, found = min(having, key=lambda it: (it[1].score, -it[1].worst.load))
                    title = f"{metric.numeral} {metric.title}"
                    rows.append([name, title, number(found.score, 1), describe_moment(found.worst)])
        clips_by_note = defaultdict(list)
        for clip in self.clips:
            for note in clip.score.notes:
                clips_by_note[note].append(clip.name)
        notes = [f"{first_few(names, 3)}: {note}" for note, names in clips_by_note.items()]
        return Table(["Clip", "Metric", "Score", "Worst"], rows, "Worst moments", notes)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "mjx_eval": metadata.version("mjx-eval"),
            "variant": self.variant,
            "all_clips": _summary(self.clips),
            "groups": {group: _summary(clips) for group, clips in self._members.items()},
            "clips": [_clip_json(clip) for clip in self.clips],
            "skipped": dict(self.skipped),
            "warnings": list(self.warnings),
        }

    def save(self, folder: Path) -> None:
        check_output(folder)
        rows = [_clip_row(clip) for clip in self.clips]
        texts = {
            "json": json.dumps(self.to_json(), indent=1, allow_nan=False),
            "csv": csv_text(list(rows[0]), (list(row.values()) for row in rows)),
            "html": render_page(self.table(), ((clip.name, clip.score) for clip in self.clips)),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for suffix, text in texts.items():
            write_text(folder / f"{OUTPUT_STEM}.{suffix}", text)


def check_output(folder: Path) -> None:
    """Earlier scores are replaced, and nothing else is."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder as `out=`")
    if not any((folder / f"{OUTPUT_STEM}.{suffix}").exists() for suffix in ("json", "csv", "html")):
        return
    try:
        document = json.loads((folder / f"{OUTPUT_STEM}.json").read_bytes())
        ours = "mjx_eval" in document and document["format_version"] <= FORMAT_VERSION
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        ours = False
    if not ours:
        raise InputError(
            f"{folder} holds {OUTPUT_STEM} files from another program or a newer mjx-eval;"
            " choose another `out=`"
        )


def _mean(clips: Sequence[ScoredClip]) -> Scores:
    return mean_scores(clip.score for clip in clips)


def _figures(scores: Scores) -> dict[str, float | None]:
    figures = {key: scores.by_metric.get(key) for key in METRICS}
    return figures | {tier: scores.tier(tier) for tier in TIERS} | {"overall": scores.overall}


def _clips_with(clips: Sequence[ScoredClip]) -> dict[str, int]:
    return {key: sum(key in clip.score.metrics for clip in clips) for key in METRICS}


def _summary(clips: Sequence[ScoredClip]) -> dict[str, Any]:
    scores, counts = _mean(clips), _clips_with(clips)
    return {"clips": len(clips), **_figures(scores), "covers": scores.covers, "clips_with": counts}


def _clip_head(clip: ScoredClip) -> dict[str, Any]:
    score = clip.score
    head = {"clip": clip.name, "group": clip.group, "frames": score.frames, "fps": score.fps}
    return head | _figures(score.scores) | {"covers": score.scores.covers}


def _clip_json(clip: ScoredClip) -> dict[str, Any]:
    details = {
        key: {name: value for name, value in vars(metric).items() if name != "timeline"}
        | {"worst": dataclasses.asdict(metric.worst)}
        for key, metric in clip.score.metrics.items()
    }
    return _clip_head(clip) | {"details": details, "notes": list(clip.score.notes)}


def _clip_row(clip: ScoredClip) -> dict[str, Any]:
    row = _clip_head(clip)
    for key in METRICS:
        metric = clip.score.metrics.get(key)
        row[f"{key}_worst_part"] = metric and metric.worst.part
        row[f"{key}_worst_time"] = metric and metric.worst.time
    return row | {"notes": " ".join(clip.score.notes)}
