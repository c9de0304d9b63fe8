import dataclasses
from dataclasses import dataclass
from pathlib import Path

from mjx_eval.cli.scorer.pair_options import PairOptions
from mjx_eval.scorer.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Args(Recipe, PairOptions):
    """Train a scorer with the paper's recipe. Run the same command again to resume."""

    out: Path
    """The folder for the checkpoint, which --scorer then takes."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.scorer.training.train import train_scorer

    recipe = {field.name: getattr(args, field.name) for field in dataclasses.fields(Recipe)}
    with progress_bar("train", "steps") as progress:
        training = train_scorer(args.pairs, args.out, progress=progress, **recipe)
    show(f"Epoch {training.best_epoch} was the best. It and the learning curves are in {args.out}")
