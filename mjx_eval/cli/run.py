import dataclasses
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from mjx_eval.cli.options.evaluator import EvaluatorOptions
from mjx_eval.cli.options.harness import HarnessOptions
from mjx_eval.cli.options.hosts import HostOptions
from mjx_eval.cli.options.motions import MotionOptions
from mjx_eval.cli.options.tracker import TrackerOptions
from mjx_eval.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Args(HarnessOptions, HostOptions, EvaluatorOptions, MotionOptions, TrackerOptions):
    """Evaluate a tracker on clips. Run the same command again to resume."""

    out: Path | None = None
    """The folder for the results; by default runs/TRACKER."""
    repeats: int = 0
    """Run each clip this many more times from starts moved by 1e-5 rad, and show the spread."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.studies.repeats import repeat
    from mjx_eval.support.files import write_text
    from mjx_eval.support.program_cache import cache_compiled_programs

    args = dataclasses.replace(args, **args.as_settings(args.engine))
    _refuse_to_replace(args.output_json)
    args.join_hosts()
    cache_compiled_programs()
    tracker, motions = args.load_tracker(), args.find_motions()
    evaluator = args.evaluator(tracker)
    out = args.out or _default_out(args.output_json, tracker.name)
    with progress_bar(tracker.name) as progress:
        if args.repeats:
            repeats = repeat(evaluator, motions, args.repeats, out=out, progress=progress)
            results, more = repeats.runs[0], list(repeats.tables())
        else:
            results, more = evaluator.run(motions, out=out, progress=progress), []
    if args.is_first_host():
        show(results.table(), *more, f"Results are in {out}")
        if args.output_json:
            _refuse_to_replace(args.output_json)
            args.output_json.parent.mkdir(parents=True, exist_ok=True)
            write_text(args.output_json, (out / "results.json").read_text(encoding="utf-8"))
        if args.rollout_dir:
            from mjx_eval.preferences.export import export_rollouts

            export = args.rollout_dir / f"{tracker.name}_{datetime.now():%Y%m%d_%H%M%S}"
            export_rollouts([results], export)
            show(f"Rollouts are in {export}")


def _refuse_to_replace(output_json: Path | None) -> None:
    """Earlier results are replaced, as the reference harness does, and nothing else is."""
    from mjx_eval.results.run import Results

    if output_json and output_json.exists():
        try:
            Results.load(output_json)
        except InputError as error:
            raise InputError(
                f"{output_json} exists and holds no results; choose another --output-json"
            ) from error


def _default_out(output_json: Path | None, tracker: str) -> Path:
    return output_json.with_suffix(".run") if output_json else Path("runs", tracker)
