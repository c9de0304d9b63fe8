"""95% intervals: of a run's figures, and of the difference between two runs.

A clip and its mirrored copy are one observation, not two, so what is resampled is source motions.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mjx_eval.data.motions.sources import source_motions
from mjx_eval.metrics import MetricSpec
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.summary import Column, columns, means, members_by_family, terms
from mjx_eval.support.resampling import bootstrap_sums, sums_by_group, weighted_sums

type Interval = tuple[float, float]
type Intervals = dict[str | None, dict[str, Interval]]  # family (None: all clips), figure

RESAMPLES = 2000
_TAIL = 0.025


def bootstrap(clips: Sequence[ClipResult], metrics: Iterable[MetricSpec]) -> Intervals:
    """Percentile intervals. Each family is resampled on its own, so its share stays as it is.

    A figure that fewer than two clips have a value for is left out, but for the success rate.
    """
    scalars = {
        key: column for key, column in columns(clips, metrics).items() if column.values.ndim == 1
    }
    table, random = terms(scalars.values()), np.random.default_rng(0)

    def resampled(rows: np.ndarray) -> np.ndarray:
        # One draw fewer than there are rows undoes the bootstrap's narrowness in small families.
        return bootstrap_sums(rows, RESAMPLES, random, max(1, len(rows) - 1))

    def intervals(rows: np.ndarray, sums: np.ndarray) -> dict[str, Interval]:
        sizes = np.count_nonzero(rows[:, len(scalars) :], axis=0)
        ranked = np.sort(means(sums), axis=0)  # a resample without a value goes last
        last = np.isfinite(ranked).sum(axis=0) - 1
        tail = (_TAIL * last).astype(int)
        ends = np.take_along_axis(ranked, np.stack([tail, last - tail]), axis=0).T.tolist()
        found = {}
        for key, size, estimate, (low, high) in zip(
            scalars, sizes, means(rows.sum(axis=0)), ends, strict=True
        ):
            if key == "success_rate" and size:
                found[key] = _allow_for_unseen((low, high), estimate, size, lowest=0)
            elif size > 1:
                found[key] = low, high
        return found

    sources, members = joined_sources(clips), members_by_family(clips)
    families: Intervals = {}
    strata = []
    for name, own in members.items():
        rows = sums_by_group(table[own], sources[own])
        strata.append((rows, resampled(rows)))
        families[name] = intervals(*strata[-1])
    everything = sums_by_group(table, sources)
    if len(everything) < sum(len(rows) for rows, _ in strata):
        # Some source motion has clips in two families. It moves whole, with its first clip's.
        homes = np.array([c.category for c in clips])[np.unique(sources, return_index=True)[1]]
        parts = [everything[homes == name] for name in members if name in homes]
        strata = [(rows, resampled(rows)) for rows in parts]
    overall = sum(
        (sums for rows, sums in strata if len(rows) > 1), np.zeros((RESAMPLES, table.shape[1]))
    )
    # A family of one shows no spread, so these are resampled as one family.
    if alone := [rows for rows, _ in strata if len(rows) == 1]:
        overall = overall + resampled(np.vstack(alone))
    return {None: intervals(everything, overall)} | families


def joined_sources(*runs: Sequence[ClipResult]) -> np.ndarray:
    """For each of the clips that these runs list alike, its source motion's number, from 0."""
    # A harness's file knows less of a clip than our row does, so all that is known is joined.
    count = len(runs[0])
    lineages = [
        clip.lineage._replace(digest=next(filter(None, (c.sha256 for c in same)), str(i)))
        for run in runs
        for i, (clip, same) in enumerate(zip(run, zip(*runs, strict=True), strict=True))
    ]
    numbers: dict[str, int] = {}
    labels = source_motions(lineages)[:count]
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], int)


def paired(differences: Mapping[str, Column], sources: np.ndarray) -> dict[str, Interval | None]:
    """Intervals for the weighted means of per-clip differences; None with under six sources.

    They come from the means of halves of the source motions (Hartigan's subsampling). That inverts
    the sign-flip test, so with any number of them, equal runs exclude 0 at most 5% of the time.
    """
    halves, rank = _halves(sums_by_group(terms(differences.values()), sources))
    found: dict[str, Interval | None] = {}
    for (key, (values, weights)), half in zip(differences.items(), halves.T, strict=True):
        # An empty half is evidence against no difference, of any size.
        low, high = (s * np.sort(np.nan_to_num(s * half, nan=-np.inf))[rank] for s in (1, -1))
        size = len(np.unique(sources[weights > 0]))
        if 0.5**size > _TAIL or not np.isfinite(low):
            found[key] = None
        elif key == "success_rate":
            found[key] = _allow_for_unseen((low, high), values.mean(), size, lowest=-1)
        else:
            found[key] = float(low), float(high)
    return found


def _halves(table: np.ndarray) -> tuple[np.ndarray, int]:
    """The means of subsets of the rows, and the place among them of an interval's end."""
    if (count := 2 ** len(table)) <= RESAMPLES:  # so few that all can be taken
        subsets = np.arange(count)[:, None] >> np.arange(len(table)) & 1
        return means(subsets @ table), int(_TAIL * count)
    random = np.random.default_rng(0)
    sums = weighted_sums(table, RESAMPLES, lambda shape: random.integers(2, size=shape, dtype=bool))
    # The empty subset, which stands for the signs as they were seen, counts as one more draw.
    return means(sums), int(_TAIL * (RESAMPLES + 1)) - 1


def _allow_for_unseen(interval: Interval, rate: float, clips: int, lowest: int) -> Interval:
    """Resampling cannot show an outcome that no clip had, so 3 of 3 would read as exactly 100%.

    Such an outcome may still have this share, which is the exact binomial bound for 0 of n.
    """
    share = 1 - _TAIL ** (1 / clips)
    low, high = (rate + share * (extreme - rate) for extreme in (lowest, 1))
    return float(min(interval[0], low)), float(max(interval[1], high))
