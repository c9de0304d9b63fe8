from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mjx_eval.cli.options.evaluator import EvaluatorOptions
from mjx_eval.cli.options.motions import MotionOptions
from mjx_eval.data.downloads.catalogue import cached_path
from mjx_eval.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Args(EvaluatorOptions, MotionOptions):
    """Evaluate several trackers on the same clips. Run the same command again to resume."""

    trackers: tuple[str, ...] = ()
    """Each as NAME or NAME=WEIGHTS; by default those of the paper that have been fetched."""
    out: Path = Path("runs/leaderboard")
    """The folder that gets a run folder for each tracker."""
    format: Literal["text", "markdown", "latex", "csv"] = "text"
    """How the table is printed."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.studies.leaderboard import run_leaderboard
    from mjx_eval.studies.published import PAPER_TRACKERS

    trackers = args.trackers or [name for name in PAPER_TRACKERS if cached_path(name)]
    if not trackers:
        raise InputError(
            "none of the paper's trackers is cached; name some with --trackers, or run"
            f" `mjx-eval fetch {' '.join(PAPER_TRACKERS)}`"
        )
    motions, keywords = args.find_motions(), args.evaluator_keywords()
    with progress_bar("leaderboard") as progress:
        board = run_leaderboard(trackers, motions, out=args.out, progress=progress, **keywords)
    if args.format == "text":
        show(*board.narrow_tables(), f"Results are in {args.out}")
    else:
        print(getattr(board.table(published=args.format != "csv"), args.format)(), end="")
