from dataclasses import dataclass
from typing import TYPE_CHECKING

from mjx_eval.cli.flags import with_flags
from mjx_eval.cli.options.motions import ClipOptions, SourceArgument

if TYPE_CHECKING:
    from mjx_eval.data.datasets.coverage import Coverage
    from mjx_eval.support.tables import Table


@dataclass(frozen=True, kw_only=True)
class Args(ClipOptions):
    """List each clip's defects, and what each family covers. Exits with 2 if a clip is invalid."""

    motions: SourceArgument


def main(args: Args) -> int:
    from mjx_eval.cli.console import show
    from mjx_eval.data.datasets.coverage import coverage
    from mjx_eval.data.motions.find import defects_by_clip, survey_motions

    motions = survey_motions(args.motions, **args.clip_options())
    defects = defects_by_clip(motions)
    for name, found in defects.items():
        for defect in found:
            print(f"{name}: {defect.kind}, frame {defect.frame}: {defect.text}")
    for name, cause in motions.skipped.items():
        print(f"{name}: invalid: {with_flags(cause)}")
    if motions:
        show(_coverage_table(coverage(motions)))
    flawed, invalid = sum(map(bool, defects.values())), len(motions.skipped)
    show(f"{len(motions):,} usable, {flawed:,} of them with defects; {invalid:,} invalid")
    return 2 if motions.skipped else 0


def _coverage_table(families: dict[str, "Coverage"]) -> "Table":
    from mjx_eval.data.clip import in_paper_order
    from mjx_eval.support.tables import Table

    rows = []
    for family in in_paper_order(families):
        hours, clips, *spreads = families[family]
        rows.append([family, f"{hours:.3f}", f"{clips:,}", *(f"{s.median:.2f}" for s in spreads)])
        rows.append(["", "", "", *(f"[{s.lower:.2f}, {s.upper:.2f}]" for s in spreads)])
    measures = ["Root path (m)", "Height range (m)", "Joint p95 (rad/s)"]
    return Table(["Family", "Hours", "Clips", *measures], rows, "Median [quartiles] over clips")
