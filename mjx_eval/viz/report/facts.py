"""The page's words: what the runs are called, where they came from, and how they differ.

A report gets passed around, so none of this holds a path on the machine that wrote it.
"""

from collections.abc import Sequence
from dataclasses import replace

from mjx_eval.analysis.comparison import Comparison, Difference, compare
from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.results.provenance import Provenance
from mjx_eval.results.run import Results, caveats_of
from mjx_eval.support.errors import InputError
from mjx_eval.support.names import counted, distinct_names, first_few
from mjx_eval.support.tables import Table
from mjx_eval.viz.report.clips import Entry


def run_names(runs: Sequence[Results]) -> list[str]:
    """Each run's tracker. Namesakes go by their folders, or failing that by their numbers."""
    folders = [run.folder.resolve().name if run.folder else run.title for run in runs]
    return distinct_names(
        [
            [
                run.title,
                run.title if folder == run.title else f"{run.title} [{folder}]",
                f"{run.title} [{number}]",
            ]
            for number, (run, folder) in enumerate(zip(runs, folders, strict=True), 1)
        ]
    )


def title(names: Sequence[str]) -> str:
    return " vs ".join(names) if len(names) < 3 else first_few(names, 4)


def subtitle(entries: Sequence[Entry], family: str | None) -> str:
    entries = [entry for entry in entries if family in (None, entry.first.category)]
    minutes = sum(entry.frames for entry in entries) / BENCHMARK_RATE / 60
    clips = counted(len(entries), "clip")
    return f"mjx-eval report on {clips}, {minutes:,.1f} minutes of motion"


def caveats(runs: Sequence[Results], names: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    found = caveats_of(dict(zip(names, runs, strict=True)))
    shared = sum(len(entry.results) == len(runs) for entry in entries)
    if shared < len(entries):
        found.append(
            f"These runs have different clips ({shared:,} of {len(entries):,} are in all),"
            " so their leaderboard rows cannot be compared."
        )
    scorers = {(run.provenance.scorer and run.provenance.scorer.sha256) for run in runs}
    if len(scorers - {None}) > 1:
        found.append("These runs have different scorers, so their scores cannot be compared.")
    return found


def comparisons(runs: Sequence[Results], names: Sequence[str]) -> list[Comparison]:
    """Each later run against the first, on what they share."""
    baseline, *others = (replace(run, folder=None) for run in runs)
    found = []
    for run, name in zip(others, names[1:], strict=True):
        try:
            comparison = compare(baseline, run, shared=True)
        except InputError:  # no clip in common, which `caveats` says
            continue
        found.append(replace(comparison, baseline=names[0], run=name))
    return found


def verdicts(comparison: Comparison, family: str | None) -> tuple[str, Table]:
    """A line of verdicts on one family or on all clips, and the table behind it."""
    shown = replace(
        comparison,
        differences=[d for d in comparison.differences if family in (None, d.family)],
        flipped=[pair for pair in comparison.flipped if family in (None, pair[0].category)],
    )
    line = "; ".join(
        f"{d.figure.label}: {_verdict(d)}" for d in shown.differences if d.family == family
    )
    table = shown.table()
    rows = [[*row[:-1], _verdict(d)] for row, d in zip(table.rows, shown.differences, strict=True)]
    return f"{shown.title}. {line or 'Nothing in common to compare'}.", replace(table, rows=rows)


def _verdict(difference: Difference) -> str:
    return difference.verdict if difference.interval else "too few clips to tell"


def provenance(runs: Sequence[Results], names: Sequence[str]) -> Table:
    columns = [_provenance(run.provenance) for run in runs]
    rows = [[key, *(column[key] or "-" for column in columns)] for key in columns[0]]
    return Table(["", *names], rows)


def _provenance(of: Provenance) -> dict[str, str | None]:
    def digest(name: str | None, sha256: str | None) -> str:
        return " ".join(filter(None, [name, sha256 and f"sha256 {sha256[:12]}"]))

    return {
        "Weights": ", ".join(digest(*file) for file in of.tracker.files.items()),
        "Scorer": digest(of.scorer.label, of.scorer.sha256) if of.scorer else None,
        "Clips": digest(f"{of.clips.count:,}", of.clips.sha256),
        "Failure rule": of.settings.termination,
        "Engine": of.engine,
        "Device": f"{of.device.count} x {of.device.kind}" if of.device else None,
        "Versions": ", ".join(f"{name} {version}" for name, version in of.versions.items()),
        "Date": of.date,
    }
