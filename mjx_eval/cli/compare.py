import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from mjx_eval.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Args:
    """Say whether runs are better or worse than the first, on the same clips."""

    runs: Positional[tuple[Path, ...]]
    """Run folders or result files, the reference harness's too. The first is the baseline."""
    shared: bool = False
    """If the runs differ in clips, failure rule or scorer, compare only what they share."""
    figures: tuple[str, ...] = ()
    """Keys of a summary to compare in place of the paper's figures, such as MPJVE foot_slip."""
    clips: bool = False
    """List every clip that newly passes or newly fails, in place of the figures."""
    format: Literal["text", "markdown", "latex", "csv"] = "text"
    """How the tables are printed."""


def main(args: Args) -> None:
    if len(args.runs) < 2:
        raise InputError("give two runs or more: the baseline, and then those to compare with it")

    from mjx_eval.analysis.comparison import compare
    from mjx_eval.cli.console import show
    from mjx_eval.support.tables import csv_text, one_line

    baseline, *others = args.runs
    found = [compare(baseline, run, shared=args.shared, figures=args.figures) for run in others]
    tables = [each.flipped_table() if args.clips else each.table() for each in found]
    if args.format == "csv":
        rows = [[c.run, *row] for c, table in zip(found, tables, strict=True) for row in table.rows]
        print(csv_text(["Compared", *tables[0].header], rows), end="")
        for note in (note for each in found for note in each.notes):
            print(one_line(note), file=sys.stderr)
    elif args.format != "text":
        print("\n".join(getattr(table, args.format)() for table in tables), end="")
    elif args.clips:
        show(*tables)
    else:
        for each in found:
            show(one_line(each.title), "")
            show(*each.narrow_tables(), *map(one_line, [*each.remarks(), repr(each)]), "")
