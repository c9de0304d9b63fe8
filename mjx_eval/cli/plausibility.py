from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from mjx_eval.cli.options.motions import ClipOptions


@dataclass(frozen=True, kw_only=True)
class Args(ClipOptions):
    """Score how humanly possible motions are, with no reference."""

    inputs: Annotated[Positional[tuple[str, ...]], arg(metavar="INPUT")]
    """Runs, G1 clips, .mot, .bvh, .trc or .npz files, videos, or folders of them."""
    out: Path | None = None
    """The folder for plausibility.json, .csv and .html (the timelines)."""
    variant: Literal["revised", "paper"] = "revised"
    """The authors' revised rules, or the formulas as the paper prints them."""
    pose_model: Path | None = None
    """For videos: a MediaPipe Pose Landmarker .task file."""
    knee_flexion: Literal["positive", "negative"] | None = None
    """Its sign in .mot files; by default the sign that most of a file's frames have."""
    min_score: float | None = None
    """List the clips that have a metric below this, and exit with 1 if there are any."""
    skip_invalid: bool = False
    """Go on without the clips that cannot be read, and name them."""


def main(args: Args) -> int:
    from rich.console import Console

    from mjx_eval.analysis.plausibility import score_plausibility
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.support.tables import Table, number

    with progress_bar("plausibility", "clips") as progress:
        result = score_plausibility(
            args.inputs,
            args.out,
            variant=args.variant,
            pose_model=args.pose_model,
            knee_flexion=args.knee_flexion,
            skip_invalid=args.skip_invalid,
            progress=progress,
            **args.clip_options(),
        )
    # Squeezed into 80 columns, the paper's table would have its numbers cut in two.
    Console(width=max(Console().width, 150)).print(result.table(), result.worst_table())
    if low := [] if args.min_score is None else result.below(args.min_score):
        rows = [[clip.name, number(clip.lowest, 1)] for clip in low]
        show(Table(["Clip", "Lowest score"], rows, f"Below {args.min_score:g}"))
    if args.out:
        show(f"Scores and timelines are in {args.out}")
    return 1 if low else 0
