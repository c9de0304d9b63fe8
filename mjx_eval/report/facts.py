"""The page's words: what the runs are called, where they came from, and how they differ.

A report gets passed around, so none of this holds a path on the machine that wrote it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mjx_eval.comparison import compare
from mjx_eval.data.errors import InputError
from mjx_eval.data.g1 import FPS
from mjx_eval.report.clips import Entry
from mjx_eval.results import Results, caveats_of
from mjx_eval.tables import Table, first_few


def run_names(runs: Sequence[Results]) -> list[str]:
    """Each run's tracker. Namesakes go by their folders, or failing that by their numbers."""
    names = [run.title for run in runs]
    for by_folder in (True, False):
        counts = Counter(names)
        for number, run in enumerate(runs):
            if counts[names[number]] > 1:
                mark = run.folder.resolve().name if by_folder and run.folder else number + 1
                names[number] = run.title if mark == run.title else f"{run.title} [{mark}]"
    return names


def title(names: Sequence[str]) -> str:
    return " vs ".join(names) if len(names) < 3 else first_few(names, 4)


def subtitle(entries: Sequence[Entry]) -> str:
    minutes = sum(entry.frames for entry in entries) / FPS / 60
    clips = f"{len(entries):,} clip{'s' * (len(entries) > 1)}"
    return f"mjx-eval report on {clips}, {minutes:,.1f} minutes of motion"


def caveats(runs: Sequence[Results], names: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    found = caveats_of(dict(zip(names, runs, strict=True)))
    shared = sum(len(entry.results) == len(runs) for entry in entries)
    if shared < len(entries):
        found.append(
            f"These runs have different clips ({shared:,} of {len(entries):,} are in all),"
            " so their leaderboard rows cannot be compared."
        )
    scorers = {(run.provenance.get("scorer") or {}).get("sha256") for run in runs}
    if len(scorers - {None}) > 1:
        found.append("These runs have different scorers, so their scores cannot be compared.")
    return found


def comparisons(runs: Sequence[Results], names: Sequence[str]) -> list[tuple[str, Table]]:
    """Each later run against the first, on what they share: a verdict and its table."""
    baseline, *others = (replace(run, folder=None) for run in runs)
    found = []
    for run, name in zip(others, names[1:], strict=True):
        try:
            comparison = compare(baseline, run, shared=True)
        except InputError:  # no clip in common, which `caveats` says
            continue
        comparison = replace(comparison, baseline=names[0], run=name)
        found.append((repr(comparison), comparison.table()))
    return found


def provenance(runs: Sequence[Results], names: Sequence[str]) -> Table:
    columns = [_provenance(run.provenance) for run in runs]
    rows = [[key, *(column[key] or "-" for column in columns)] for key in columns[0]]
    return Table(["", *names], rows)


def _provenance(of: Mapping[str, Any]) -> dict[str, str | None]:
    def digest(name: str | None, sha256: str | None) -> str:
        return " ".join(filter(None, [name, sha256 and f"sha256 {sha256[:12]}"]))

    scorer, device = of.get("scorer") or {}, of.get("device")
    return {
        "Weights": ", ".join(digest(*file) for file in of["tracker"].get("files", {}).items()),
        "Scorer": digest(scorer.get("label"), scorer.get("sha256")),
        "Clips": digest(f"{of['clips']['count']:,}", of["clips"].get("sha256")),
        "Failure rule": of["settings"]["termination"],
        "Engine": of.get("engine"),
        "Device": device and f"{device['count']} x {device['kind']}",
        "Versions": ", ".join(f"{k} {v}" for k, v in of.get("versions", {}).items()),
        "Date": of.get("date"),
    }
