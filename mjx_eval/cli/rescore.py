from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mjx_eval.settings import Termination


@dataclass(frozen=True, kw_only=True)
class Args:
    """Apply another scorer or failure rule to a run's rollouts. The run itself is not changed."""

    run: Positional[Path]
    """A run's folder."""
    scorer: str | None = None
    """The scorer to apply, as `run` takes it. The run must have had --save-rollouts."""
    termination: Termination | None = None
    """The failure rule to apply."""
    out: Path | None = None
    """A new folder for the results; by default RUN-rescored."""


def main(args: Args) -> None:
    from mjx_eval.analysis.rescoring import rescore
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.results.run import with_rollouts

    run = with_rollouts(args.run)
    out = args.out or Path(f"{Path(str(run.folder)).resolve()}-rescored")
    with progress_bar("rescore") as progress:
        results = rescore(
            run, out, scorer=args.scorer, termination=args.termination, progress=progress
        )
    show(results.table(), f"Results are in {out}")
