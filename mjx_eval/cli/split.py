from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mjx_eval.cli.options.motions import MotionOptions, SourceArgument


@dataclass(frozen=True, kw_only=True)
class Args(MotionOptions):
    """Write train.json and test.json: balanced by family, with each source motion on one side."""

    motions: SourceArgument
    out: Path
    """The folder for the two manifests. The clips stay where they are."""
    test_fraction: float = 0.2
    """The share of each family's clips to hold out."""
    seed: int = 0
    """Another seed gives another split."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import show
    from mjx_eval.data.clip import in_paper_order
    from mjx_eval.data.datasets.split import split_motions
    from mjx_eval.support.tables import Table

    motions = args.find_motions()
    sides = split_motions(motions, args.out, test_fraction=args.test_fraction, seed=args.seed)
    counts = [Counter(motion.family for motion in clips) for clips in sides.values()]
    rows = [
        [family, *(f"{count[family]:,}" for count in counts)]
        for family in in_paper_order({motion.family for motion in motions})
    ]
    show(Table(["Clips", *sides], rows), f"Wrote train.json and test.json in {args.out}")
