from dataclasses import dataclass

from mjx_eval.cli.options.tracker import TrackerOptions


@dataclass(frozen=True, kw_only=True)
class Args(TrackerOptions):
    """Load and check a tracker, and show its observation layout, joints and gains."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import show
    from mjx_eval.trackers.inspection import describe_tracker, observation_tables
    from mjx_eval.trackers.policy.widths import WidthMismatch

    try:
        tables = describe_tracker(args.load_tracker())
    except WidthMismatch as error:
        show(*observation_tables(error.policy))
        raise
    show(*tables)
