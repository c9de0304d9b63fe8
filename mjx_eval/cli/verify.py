from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from mjx_eval.cli.options.motions import ClipOptions
from mjx_eval.cli.options.tracker import TrackerOptions


@dataclass(frozen=True, kw_only=True)
class Args(ClipOptions, TrackerOptions):
    """Run some of a run's clips again on C MuJoCo. Exits with 1 if they do not agree."""

    run: Positional[Path]
    """A run's folder."""
    clips: int = 24
    """How many clips to run again."""
    seed: int = 0
    """Chooses them."""
    tracker: str = ""
    """The run's tracker, if it is not a built-in one."""
    motions: str | None = None
    """The run's clips, if they have moved."""
    scorer: str = "auto"
    """The run's scorer if it has moved, or none to leave the score unchecked."""
    scene: Path | None = None
    """The run's own scene, if it has moved."""


def main(args: Args) -> int:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.results.run import with_rollouts
    from mjx_eval.studies.verification import verify

    run = with_rollouts(args.run)
    with progress_bar("verify") as progress:
        found = verify(
            run,
            tracker=args.load_tracker() if args.tracker else None,
            weights=None if args.tracker else args.weights,
            motions=args.motions,
            scorer=args.scorer,
            scene=args.scene,
            clips=args.clips,
            seed=args.seed,
            progress=progress,
            **args.clip_options(),
        )
    show(found.table())
    return 0 if found.agrees else 1
