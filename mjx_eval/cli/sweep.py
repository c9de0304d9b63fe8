from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from mjx_eval.cli.options.evaluator import EvaluatorOptions
from mjx_eval.cli.options.hosts import HostOptions
from mjx_eval.cli.options.motions import MotionOptions
from mjx_eval.cli.options.tracker import TrackerOptions
from mjx_eval.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Args(HostOptions, EvaluatorOptions, MotionOptions, TrackerOptions):
    """Evaluate many settings at once. Run the same command again to resume."""

    axes: Annotated[list[str], UseAppendAction, arg(name="set", metavar="AXIS=A,B")] = field(
        default_factory=list
    )
    """An axis and its values, or LOW:HIGH with --samples. Axes: weights, kp_scale, kd_scale,
    torque_limit_scale, action_scale, action_delay, action_smoothing, friction, payload,
    sensor_noise, reference_delay, reference_noise, push, start_noise, seed."""
    config: Path | None = None
    """A TOML file of axes. --set overrides it."""
    samples: int | None = None
    """Run this many random settings in place of the whole grid."""
    sample_seed: int = 0
    """Which random settings."""
    out: Path = Path("runs/sweep")
    """The folder for the results."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.studies.sweep_plan import parse_axis, read_axes
    from mjx_eval.studies.sweeps import sweep

    given = dict(map(parse_axis, args.axes))
    if len(given) < len(args.axes):
        raise InputError("an axis is --set twice; list all its values in one --set")
    axes = (read_axes(args.config) if args.config else {}) | given
    args.join_hosts()
    with progress_bar("sweep") as progress:
        found = sweep(
            args.load_tracker() if args.encoder or args.decoder else args.tracker,
            args.find_motions(),
            axes,
            weights=args.weights,
            samples=args.samples,
            sample_seed=args.sample_seed,
            out=args.out,
            progress=progress,
            **args.evaluator_keywords(),
        )
    if args.is_first_host():
        show(found.table(), f"Results are in {args.out}")
