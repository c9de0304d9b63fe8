"""Score how humanly possible motions are: human captures, videos, G1 clips and runs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from mjx_eval.analysis.plausibility.inputs import Finder, Item
from mjx_eval.analysis.plausibility.results import Plausibility, ScoredClip, check_output
from mjx_eval.data.motions.selection import Selection
from mjx_eval.results.run import Results
from mjx_eval.scorer.plausibility.body import Variant
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.scorer.plausibility.opensim import KneeFlexion
from mjx_eval.scorer.plausibility.readers import Reader
from mjx_eval.scorer.plausibility.scoring import score_movements
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import user_path
from mjx_eval.support.limits import checked_rate

log = logging.getLogger(__name__)

Input = str | Path | Results


def score_plausibility(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    variant: Variant = "revised",
    pose_model: str | Path | None = None,
    knee_flexion: KneeFlexion | None = None,
    skip_invalid: bool = False,
    progress: Callable[[int, int], None] | None = None,
    fps: float | None = None,
    manifest: str | Path | None = None,
    quat_order: str | None = None,
    joint_order: str | None = None,
    **selection: Any,
) -> Plausibility:
    """Score files, folders or runs. With `out`, also write the results and timelines there.

    `fps` and the keywords after it are those of `find_motions`; `families` names table rows.
    """
    inputs = [inputs] if isinstance(inputs, Input) else list(inputs)
    if not inputs:
        raise InputError("nothing to score; give a file, a folder or a run")
    if knee_flexion not in (None, *get_args(KneeFlexion)):
        raise InputError(f"knee_flexion is {knee_flexion!r}; give 'positive' or 'negative'")
    if out is not None:
        check_output(out := user_path(out))
    finder = Finder(
        Reader(None if fps is None else checked_rate(fps, "`fps=`"), knee_flexion, pose_model),
        {"fps": fps, "manifest": manifest, "quat_order": quat_order, "joint_order": joint_order},
    )
    items = _select(finder.find(inputs), Selection(**selection))
    read: list[Item] = []
    skipped: dict[str, str] = {}

    def movements() -> Iterator[Movement]:
        for done, item in enumerate(items):
            if progress:
                progress(done, len(items))
            try:
                yield item.read()
                read.append(item)
            except InputError as error:
                if not skip_invalid:
                    rest = (
                        "; or add `skip_invalid=True` to score the rest" if len(items) > 1 else ""
                    )
                    raise InputError(f"{error}{rest}") from error
                log.warning("skipping: %s", error)
                skipped[item.name] = str(error)

    scores = score_movements(movements(), variant)
    if not scores:
        raise InputError("no clip could be read; mend the causes above")
    clips = [ScoredClip(i.name, i.group, score) for i, score in zip(read, scores, strict=True)]
    result = Plausibility(clips, variant, skipped, tuple(finder.warnings))
    if out is not None:
        result.save(user_path(out))
    return result


def _select(items: list[Item], selection: Selection) -> list[Item]:
    groups = selection.wanted_families(item.group for item in items)
    wanted = [item for item in items if item.group in groups and selection.wants(item.name)]
    if not wanted:
        raise InputError("no clip is selected; loosen `match=`, `families=` or `skip_flipped=`")
    return wanted[: selection.limit]
