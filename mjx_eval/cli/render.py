from dataclasses import dataclass
from pathlib import Path

import tyro


@dataclass(frozen=True)
class Args:
    """Make MP4s of the rollouts that a run scored, with the reference as a ghost."""

    run: tyro.conf.Positional[Path]
    """A run's folder."""
    worst: int | None = None
    """How many of the worst clips to film; 5 unless --clip is given."""
    clip: tuple[str, ...] = ()
    """The names of clips to film."""
    out: Path | None = None
    """The folder for the videos; by default RUN/videos."""
    meshes: Path | None = None
    """MuJoCo Menagerie's unitree_g1/assets, to draw in place of the collision shapes."""
    size: tuple[int, int] = (640, 480)
    """Width and height in pixels."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.viz.video import render_videos

    with progress_bar("rendering") as progress:
        paths = render_videos(
            args.run,
            args.out,
            worst=args.worst,
            clips=args.clip,
            meshes=args.meshes,
            size=args.size,
            progress=progress,
        )
    show(*(f"Wrote {path}" for path in paths))
