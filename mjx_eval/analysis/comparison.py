"""Is one run better than another? Paired differences on the clips that both ran."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from mjx_eval.analysis.matching import match_clips
from mjx_eval.data.clip import family_label, in_paper_order
from mjx_eval.figures import Statistic
from mjx_eval.metrics import MetricSpec
from mjx_eval.results.harness_results import ENGINE as HARNESS
from mjx_eval.results.intervals import Interval, joined_sources, paired
from mjx_eval.results.rows import ClipResult, plain
from mjx_eval.results.run import Results, as_results, caveats_of
from mjx_eval.results.summary import Column, columns, means, members_by_family, terms
from mjx_eval.scorer.labels import PUBLISHED_LABEL
from mjx_eval.support.errors import InputError
from mjx_eval.support.names import first_few
from mjx_eval.support.tables import Table

type Verdict = Literal["better", "worse", "not distinguishable"]
type Pair = tuple[ClipResult, ClipResult]  # the baseline's, then the other run's

_SET_BY_FAILURE_RULE = ("success_rate", "avg_traj_length")


@dataclass(frozen=True)
class Difference:
    """One figure of one family, over the clips that have a value for it in both runs."""

    family: str | None  # None for all clips
    figure: Statistic
    clips: int
    baseline: float | None
    value: float | None
    interval: Interval | None  # of `change`; None with too few clips

    @property
    def change(self) -> float | None:
        return None if self.value is None or self.baseline is None else self.value - self.baseline

    @property
    def verdict(self) -> Verdict:
        if self.interval is None or self.interval[0] <= 0 <= self.interval[1]:
            return "not distinguishable"
        return "better" if (self.interval[0] > 0) == (self.figure.better == "higher") else "worse"

    def cells(self) -> list[str]:
        """The two values, the change, and its interval's ends."""
        finer = replace(self.figure, decimals=self.figure.decimals + (self.figure.scale == 1))
        changes = [self.change, *(self.interval or (None, None))]
        values = [self.figure.text(value) for value in (self.baseline, self.value)]
        return values + [finer.text(change, "+") for change in changes]


@dataclass(frozen=True, repr=False)
class Comparison:
    baseline: str
    run: str
    differences: Sequence[Difference]
    flipped: Sequence[Pair]  # clips that succeed in only one of the runs
    notes: Sequence[str]

    def __getitem__(self, key: str | tuple[str, str]) -> Difference:
        """By figure for all clips, as in `["MPJPE"]`, or by figure and family."""
        wanted = (key, None) if isinstance(key, str) else key
        return {(d.figure.key, d.family): d for d in self.differences}[wanted]

    @property
    def title(self) -> str:
        return f"{self.run} against {self.baseline}"

    @property
    def newly_passing(self) -> list[str]:
        return [clip.clip for _, clip in self.flipped if clip.success]

    @property
    def newly_failing(self) -> list[str]:
        return [clip.clip for _, clip in self.flipped if not clip.success]

    def __repr__(self) -> str:
        overall = (f"{d.figure.label}: {d.verdict}" for d in self.differences if d.family is None)
        return f"{self.title}. {'; '.join(overall)}."

    def _repr_html_(self) -> str:
        return self.table().html()

    def remarks(self) -> list[str]:
        lists = {"Newly passing": self.newly_passing, "Newly failing": self.newly_failing}
        found = [
            f"{k} ({len(names)}): {first_few(names, 10)}." for k, names in lists.items() if names
        ]
        return [*found, *self.notes]

    def table(self) -> Table:
        """Every difference, one number a cell."""
        header = ["Figure", "Family", "Clips", "Baseline", "Run", "Change", "95% low", "95% high"]
        rows = [
            [d.figure.label, family_label(d.family), str(d.clips), *d.cells(), d.verdict]
            for d in self.differences
        ]
        return Table([*header, "Verdict"], rows, self.title, self.remarks())

    def narrow_tables(self) -> list[Table]:
        """The same as a table for each figure, to fit a terminal."""
        rows: dict[str, list[list[str]]] = {}
        for d in self.differences:
            *values, low, high = d.cells()
            span = f"{low} to {high}" if d.interval else "too few clips"
            row = [family_label(d.family), *values, span, d.verdict]
            rows.setdefault(d.figure.label, []).append(row)
        header = ["Base", "Run", "Change", "95% interval", "Verdict"]
        return [Table([label, *header], its_rows) for label, its_rows in rows.items()]

    def flipped_table(self) -> Table:
        def ending(clip: ClipResult) -> str:
            word = "fails" if clip.valid else "diverges"
            return "passes" if clip.success else f"{word} at {clip.failure_time:.2f} s"

        pairs = sorted(self.flipped, key=lambda pair: pair[1].success)
        rows = [[b.clip, b.category, ending(a), ending(b)] for a, b in pairs]
        return Table(["Clip", "Family", "Baseline", "Run"], rows, self.title, self.notes)


def compare(
    baseline: Results | str | Path,
    run: Results | str | Path,
    *,
    shared: bool = False,
    figures: Sequence[str] = (),
) -> Comparison:
    """How `run` differs from `baseline`, in the paper's figures or those with these summary keys.

    Runs with different clips, failure rules or scorers are refused, unless `shared` says to use
    the clips and figures that they have in common.
    """
    old, new = as_results(baseline), as_results(run)
    names = _name(baseline), _name(run)
    setups = [(run.provenance.protocol, run.provenance.robot.name) for run in (old, new)]
    if setups[0] != setups[1]:
        said = " and ".join(f"{robot} under {protocol.name}" for protocol, robot in setups)
        raise InputError(f"{' and '.join(names)} cannot be compared: they are of {said}")
    pairs = [(rows[0], rows[1]) for rows in match_clips([old, new]) if len(rows) == 2]
    mismatches = _mismatches(old, new, pairs)
    if not pairs:
        raise InputError(f"{' and '.join(names)} share no clip; run both on the same `motions=`")
    unlike = f"{' and '.join(names)} have {' and '.join(mismatches.values())}"
    if mismatches and not shared:
        raise InputError(f"{unlike}; add `shared=True` to compare only what they share")
    notes = [f"{unlike}, so only what they share is compared."] if mismatches else []
    left_out = [*(_SET_BY_FAILURE_RULE if "rule" in mismatches else ())]
    if "rule" in mismatches:
        notes.append("That leaves out success, and which clips newly pass or fail.")
    if figures:
        left_out += _never_measured(old) + _never_measured(new)
    if "scorer" in mismatches:
        left_out.append("score")
    elif (
        old.score_label
        and new.score_label
        and "score" not in figures
        and not _scorer_is_known_equal(old, new)
    ):
        left_out.append("score")
        notes.append(
            "The harness's file names no scorer. If it is the same, name the score in `figures=`."
        )
    chosen = _choose(figures, old, new, left_out)
    runs = dict(zip(names, (old, new), strict=True))
    notes += [f"{name}: It stopped before its last clip." for name in runs if runs[name].partial]
    notes += caveats_of(runs)
    flipped = [] if "rule" in mismatches else [(a, b) for a, b in pairs if a.success != b.success]
    return Comparison(*names, _differences(pairs, old.metrics, chosen), flipped, notes)


def _name(run: Results | str | Path) -> str:
    return str(run.folder or run.title) if isinstance(run, Results) else str(run)


def _from_harness(results: Results) -> bool:
    return results.provenance.engine == HARNESS


def _mismatches(old: Results, new: Results, pairs: Sequence[Pair]) -> dict[str, str]:
    found = {}
    paired_up = {id(clip) for pair in pairs for clip in pair}
    alone = [clip.clip for clip in (*old.clips, *new.clips) if id(clip) not in paired_up]
    if alone:
        found["clips"] = (
            f"different clips ({len(pairs)} in common of {len(old.clips)} and {len(new.clips)};"
            f" missing or changed: {first_few(list(dict.fromkeys(alone)), 3)})"
        )
    rules = [results.provenance.settings.termination for results in (old, new)]
    if rules[0] != rules[1]:
        found["rule"] = f"different failure rules ({' and '.join(rules)})"
    scorers = [
        (results.provenance.scorer and results.provenance.scorer.sha256) for results in (old, new)
    ]
    if all(scorers) and scorers[0] != scorers[1]:
        found["scorer"] = "different scorers"
    return found


def _scorer_is_known_equal(old: Results, new: Results) -> bool:
    """The harness is taken to have used the released scorer, which is its default."""
    ours = [results for results in (old, new) if not _from_harness(results)]
    return len(ours) != 1 or ours[0].score_label == PUBLISHED_LABEL


def _never_measured(results: Results) -> list[str]:
    """The harness has no diagnostics, for one."""
    overall = results.overall
    return [key for key in results.statistics if overall.valid and overall.figures[key] is None]


def _choose(
    keys: Sequence[str], old: Results, new: Results, left_out: list[str]
) -> list[Statistic]:
    usual = [statistic.key for statistic in new.headline]
    known = {k: s for k, s in new.statistics.items() if k in old.statistics and k not in left_out}
    for key in keys:
        if key not in known:
            raise InputError(f"these runs share no figure {key!r}; choose from {', '.join(known)}")
    return [known[key] for key in dict.fromkeys(keys or usual) if key in known]


def _differences(
    pairs: Sequence[Pair], metrics: Sequence[MetricSpec], figures: Sequence[Statistic]
) -> list[Difference]:
    baseline, run = zip(*pairs, strict=True)
    before, after = columns(baseline, metrics), columns(run, metrics)
    members, sources = members_by_family(baseline), joined_sources(baseline, run)
    groups = {name: members[name] for name in in_paper_order(members)}
    found = []
    for family, rows in [*groups.items(), (None, list(range(len(pairs))))]:
        both = {}
        for figure in figures:
            a, b = before[figure.key], after[figure.key]
            weights = np.minimum(a.weights[rows], b.weights[rows])
            both[figure] = Column(a.values[rows], weights), Column(b.values[rows], weights)
        intervals = paired(
            {f.key: Column(b.values - a.values, a.weights) for f, (a, b) in both.items()},
            sources[rows],
        )
        for figure, (a, b) in both.items():
            old, new = plain(means(terms([a, b]).sum(axis=0)))
            count = int(np.count_nonzero(a.weights))
            found.append(Difference(family, figure, count, old, new, intervals[figure.key]))
    return sorted(found, key=lambda difference: figures.index(difference.figure))
