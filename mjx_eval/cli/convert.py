from dataclasses import dataclass
from pathlib import Path

from mjx_eval.cli.options.motions import MotionOptions, SourceArgument


@dataclass(frozen=True, kw_only=True)
class Args(MotionOptions):
    """Write clips as the benchmark's NPZs, with a test.json. Nothing is overwritten."""

    motions: SourceArgument
    out: Path
    """The folder to write to."""
    default_family: str = "Other"
    """The family of clips that have none from a manifest or a sub-folder."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.data.datasets.convert import convert_motions

    motions = args.find_motions()
    with progress_bar("convert") as progress:
        manifest = convert_motions(
            motions, args.out, default_family=args.default_family, progress=progress
        )
    frames = sum(motion.frames for motion in motions)
    show(f"Wrote {len(motions):,} clip(s) of {frames:,} frames in all, listed in {manifest}")
