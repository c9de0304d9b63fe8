"""Several trackers on the same clips, in the form of the paper's Table 2."""

import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mjx_eval.data.clip import family_label, in_paper_order
from mjx_eval.data.motions.find import Motions, find_motions
from mjx_eval.figures import Statistic
from mjx_eval.protocols import HUMANTRACKER
from mjx_eval.results.run import Results, caveats_of
from mjx_eval.runner.evaluator import Evaluator, Progress, ScorerSource, as_tracker
from mjx_eval.studies.published import SPREAD, is_test_split, published_figures
from mjx_eval.support.errors import InputError
from mjx_eval.support.names import distinct_names
from mjx_eval.support.tables import Table, number
from mjx_eval.trackers import Tracker

log = logging.getLogger(__name__)

_MARKS = (
    "* Further from the published figure than the authors' own second run: over {success_rate}"
    " points of Succ, {MPJPE} rad or {score} of HumanScore."
).format(**SPREAD)
_NOT_PUBLISHED = (
    "Published figures are shown only for the paper's weights, under its protocol and scorer."
)


@dataclass(frozen=True)
class Leaderboard:
    runs: Mapping[str, Results]  # by label, all on the same clips and with the same scorer

    @property
    def _first(self) -> Results:
        return next(iter(self.runs.values()))

    def table(self, *, published: bool = True) -> Table:
        """A row for each tracker. Without `published`, every cell is one of our numbers."""
        title = f"Trackers on {len(self._first.clips)} clips"
        return self._table(self._first.headline, title, published, self._notes(published))

    def narrow_tables(self) -> list[Table]:
        """The same with a table for each figure, to fit a terminal."""
        *others, last = self._first.headline
        tables = [self._table([figure], figure.label, True, []) for figure in others]
        return [*tables, self._table([last], last.label, True, self._notes(True))]

    def _notes(self, published: bool) -> list[str]:
        notes = []
        if published and is_test_split(self._first):
            shown = [published_figures(run) for run in self.runs.values()]
            whole = len(SPREAD) * len(self._first.families)
            notes += [_MARKS] if any(shown) else []
            notes += [_NOT_PUBLISHED] if any(len(each) < whole for each in shown) else []
        return notes + caveats_of(self.runs)

    def _table(
        self, figures: Sequence[Statistic], title: str, published: bool, notes: list[str]
    ) -> Table:
        families = [*in_paper_order(self._first.families), None]
        columns = [(family, figure) for family in families for figure in figures]
        rows = []
        for label, run in self.runs.items():
            paper: Mapping[Any, float] = published_figures(run) if published else {}
            theirs = [paper.get((family, figure.key)) for family, figure in columns]
            cells = list(zip(columns, theirs, strict=True))
            rows.append([label, *(_cell(run, *column, value) for column, value in cells)])
            if any(value is not None for value in theirs):
                rows.append(["(published)", *(number(v, f.decimals) for (_, f), v in cells)])
        header = [family_label(f) + (f" {g.label}" if figures[1:] else "") for f, g in columns]
        groups = ["", *(family_label(family) for family, _ in columns)] if figures[1:] else []
        return Table(["Tracker", *header], rows, title, notes, groups)

    def _repr_html_(self) -> str:
        return self.table().html()


def _cell(run: Results, family: str | None, figure: Statistic, published: float | None) -> str:
    value = (run.overall if family is None else run.families[family]).figures[figure.key]
    text = figure.text(value)
    if published is None:
        return text
    # The spread was read from rounded figures, so ours is compared as it is printed.
    near = value is not None and round(abs(float(text) - published), 6) <= SPREAD[figure.key]
    return text if near else f"{text}*"


def run_leaderboard(
    trackers: Sequence[str | Tracker],
    motions: Motions,
    *,
    scorer: ScorerSource = "auto",
    out: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Leaderboard:
    """Each tracker is loaded, or named as NAME or NAME=WEIGHTS, and gets a run folder in `out`.

    The other keywords are those of `Settings`.
    """
    if not trackers or isinstance(trackers, str):
        raise InputError("a leaderboard needs a list of trackers")
    # All are loaded first, so that a wrong name is not found hours into the job.
    protocol = settings.get("protocol", HUMANTRACKER).adapted(settings.get("robot"))
    motions = find_motions(motions, robot=protocol.robot, rate=protocol.rate)
    entries = _entries(trackers)
    frames, runs = sum(motion.frames for motion in motions), {}

    def advance(before: int, done: int, to_do: int) -> None:
        if progress:
            progress((before + 1) * frames - min(to_do - done, frames), len(entries) * frames)

    for position, (label, tracker) in enumerate(entries.items()):
        log.info("%s (%d of %d)", label, position + 1, len(entries))
        evaluator = Evaluator(tracker, scorer, **settings)
        scorer, folder = evaluator.scorer, None if out is None else Path(out, label)
        runs[label] = evaluator.run(
            motions, out=folder, progress=functools.partial(advance, position)
        )
    return Leaderboard(runs)


def _entries(trackers: Sequence[str | Tracker]) -> dict[str, Tracker]:
    """By labels that differ from each other, since each names a folder."""
    loaded = [_load(entry) for entry in trackers]
    files = [tracker.source.weights if tracker.source else None for tracker in loaded]
    choices = [
        [tracker.name, f"{tracker.name}-{Path(file).stem}" if file else tracker.name]
        for tracker, file in zip(loaded, files, strict=True)
    ]
    return dict(zip(distinct_names(choices), loaded, strict=True))


def _load(entry: str | Tracker) -> Tracker:
    if isinstance(entry, Tracker):
        return entry
    name, _, weights = str(entry).partition("=")
    if not weights or Path(entry).is_file():  # a policy file's path may hold "=" too
        return as_tracker(str(entry), None)
    return as_tracker(name, weights)
