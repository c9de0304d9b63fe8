"""How much of a result is chance: the same run again from starts that barely differ."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import jax

from mjx_eval.conditions import Conditions
from mjx_eval.data.clip import family_label, in_paper_order
from mjx_eval.data.motions.find import Motions
from mjx_eval.results.run import Results
from mjx_eval.runner.evaluator import Evaluator, Progress, Variant
from mjx_eval.studies.sweep_plan import MOST_SETTINGS
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import user_path, write_text
from mjx_eval.support.tables import Table

FORMAT_VERSION = 1
START_NOISE = 1e-5  # rad


@dataclass(frozen=True)
class Repeats:
    runs: Sequence[Results] = field(repr=False)  # the first is the unperturbed one

    def spread(self) -> list[dict[str, Any]]:
        """Each headline figure over all the runs, by family and then overall (category None)."""
        rows = []
        for family in [*in_paper_order(self.runs[0].families), None]:
            summaries = [
                run.overall if family is None else run.families[family] for run in self.runs
            ]
            for key in (figure.key for figure in self.runs[0].headline):
                values = [s.figures[key] for s in summaries if s.figures[key] is not None]
                if len(values) > 1:
                    extent = {"min": min(values), "max": max(values)}
                    centre = {"mean": mean(values), "std": stdev(values)}
                    rows.append({"category": family, "figure": key, **centre, **extent})
        return rows

    def unstable(self) -> dict[str, int]:
        """The clips whose verdict changes between runs, with how many runs each passed."""
        by_clip = zip(*(run.clips for run in self.runs), strict=True)
        passes = {rows[0].clip: sum(row.success for row in rows) for rows in by_clip}
        return {clip: count for clip, count in passes.items() if 0 < count < len(self.runs)}

    def tables(self) -> tuple[Table, Table]:
        figures, rows = {figure.key: figure for figure in self.runs[0].headline}, []
        for row in self.spread():
            figure = figures[row["figure"]]
            # The spread is often below the last digit that other tables show.
            precise = dataclasses.replace(figure, decimals=figure.decimals + 1)
            cells = (precise.text(row[key]) for key in ("mean", "std", "min", "max"))
            rows.append([family_label(row["category"]), figure.label, *cells])
        runs = len(self.runs)
        unstable = [[clip, f"{count} of {runs}"] for clip, count in self.unstable().items()]
        return (
            Table(
                ["Family", "Figure", "Mean", "SD", "Min", "Max"],
                rows,
                f"Spread over {runs} runs",
                self.runs[0].score_notes,
            ),
            Table(["Clip", "Passed"], unstable, f"Unstable verdicts: {len(unstable)}"),
        )


def repeat(
    evaluator: Evaluator,
    motions: Motions,
    repeats: int,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Repeats:
    """The ordinary run, in `out`, and `repeats` more in `out/repeats`."""
    if not 1 <= repeats < MOST_SETTINGS:
        raise InputError(f"`repeats=` is {repeats}; give 1 to {MOST_SETTINGS - 1}")
    variants = [Variant(out=out)] + [
        Variant(
            Conditions(start_noise=START_NOISE, seed=seed),
            out=None if out is None else Path(out, "repeats", f"{seed:03d}"),
        )
        for seed in range(1, repeats + 1)
    ]
    found = Repeats(evaluator.run_many(motions, variants, progress=progress))
    if out is not None and jax.process_index() == 0:
        document = {
            "format_version": FORMAT_VERSION,
            "runs": len(found.runs),
            "spread": found.spread(),
            "unstable": found.unstable(),
        }
        write_text(user_path(out) / "repeats.json", json.dumps(document, indent=1))
    return found
