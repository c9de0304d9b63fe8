"""Several trackers on the same clips, in the form of the paper's Table 2."""

import functools
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mjx_eval.data.errors import InputError
from mjx_eval.data.motions import Motions, find_motions
from mjx_eval.evaluator import Evaluator, Progress, ScorerSource, as_tracker
from mjx_eval.figures import Figure
from mjx_eval.provenance import describe_command
from mjx_eval.published import SPREAD, is_test_split, published_figures
from mjx_eval.results import Results, caveats_of
from mjx_eval.tables import Table, family_label, in_paper_order, number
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
        self, figures: Sequence[Figure], title: str, published: bool, notes: list[str]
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


def _cell(run: Results, family: str | None, figure: Figure, published: float | None) -> str:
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
    motions, entries = find_motions(motions), _entries(trackers)
    frames, runs = sum(motion.frames for motion in motions), {}

    def advance(before: int, done: int, to_do: int) -> None:
        if progress:
            progress((before + 1) * frames - min(to_do - done, frames), len(entries) * frames)

    named_scorer = scorer
    for position, (label, (tracker, command)) in enumerate(entries.items()):
        log.info("%s (%d of %d)", label, position + 1, len(entries))
        evaluator = Evaluator(tracker, scorer, **settings)
        evaluator.command = describe_command(**command, scorer=named_scorer)
        scorer, folder = evaluator.scorer, None if out is None else Path(out, label)
        runs[label] = evaluator.run(
            motions, out=folder, progress=functools.partial(advance, position)
        )
    return Leaderboard(runs)


def _entries(trackers: Sequence[str | Tracker]) -> dict[str, tuple[Tracker, dict[str, Any]]]:
    """By labels that differ from each other, since each names a folder. Each with its origin."""
    commands = [_command(entry) for entry in trackers]
    loaded = [as_tracker(**command) for command in commands]
    names = Counter(tracker.name for tracker in loaded)
    entries: dict[str, tuple[Tracker, dict[str, Any]]] = {}
    for tracker, command in zip(loaded, commands, strict=True):
        name = tracker.name
        if command["weights"] and names[name] > 1:
            name += f"-{Path(command['weights']).stem}"
        label, copies = name, 1
        while label.casefold() in map(str.casefold, entries):
            copies += 1
            label = f"{name}-{copies}"
        entries[label] = tracker, command
    return entries


def _command(entry: str | Tracker) -> dict[str, Any]:
    if not isinstance(entry, Tracker):
        name, _, weights = str(entry).partition("=")
        if weights and not Path(entry).is_file():  # a policy file's path may hold "=" too
            return {"tracker": name, "weights": weights}
    return {"tracker": entry, "weights": None}
