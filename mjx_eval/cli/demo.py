import dataclasses
from dataclasses import dataclass
from pathlib import Path

from mjx_eval.cli.options.evaluator import EvaluatorOptions


@dataclass(frozen=True, kw_only=True)
class Args(EvaluatorOptions):
    """Compare the built-in trackers on generated clips. Needs no files and no network."""

    scorer: str = "proxy"
    """A HumanScore checkpoint, none, or proxy for the built-in stand-in."""
    out: Path = Path("runs/demo")
    """The folder for the results."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.data.motions.find import demo_list
    from mjx_eval.runner.evaluator import evaluate
    from mjx_eval.viz.report import write_report

    runs, motions = [], demo_list()
    keywords = dataclasses.replace(args, save_rollouts=True).evaluator_keywords()
    for name in ("pd", "mini"):
        with progress_bar(name) as progress:
            runs.append(evaluate(name, motions, out=args.out / name, progress=progress, **keywords))
        show(runs[-1].table())
    show(f"Results are in {args.out}. Open {write_report(runs, args.out)} to watch them.")
