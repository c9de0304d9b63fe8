from dataclasses import dataclass
from pathlib import Path

import tyro


@dataclass(frozen=True)
class Args:
    """Write one web page, which works offline, with the plots and replays of runs."""

    runs: tyro.conf.Positional[tuple[Path, ...]]
    """Folders of runs, or result files of the reference harness. The first is the baseline."""
    out: Path | None = None
    """The HTML file; by default report.html in the first run's folder."""
    worst: int = 24
    """How many of the worst clips get a replay."""
    clip: tuple[str, ...] = ()
    """The names of other clips that get one."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import show
    from mjx_eval.support.program_cache import cache_compiled_programs
    from mjx_eval.viz.report import write_report

    cache_compiled_programs()  # plausibility is jitted
    show(f"Wrote {write_report(args.runs, args.out, worst=args.worst, clips=args.clip)}")
