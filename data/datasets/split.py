"""Split a dataset so that no source motion is on both sides."""

import dataclasses
import os
from pathlib import Path

from mjx_eval.data.clip import Motion
from mjx_eval.data.datasets.balanced_split import held_out_groups
from mjx_eval.data.datasets.convert import manifest_bytes, refuse_to_replace, write_new
from mjx_eval.data.motions.find import MotionList, Motions, find_motions
from mjx_eval.data.motions.manifest import manifest_entry
from mjx_eval.data.motions.sources import Lineage, source_motions
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import remove_drafts, user_path


def split_motions(
    motions: Motions, out: str | Path, *, test_fraction: float = 0.2, seed: int = 0
) -> dict[str, list[Motion]]:
    """Write the manifests `out/train.json` and `out/test.json`, and return the clips of each."""
    motions, out = find_motions(motions), user_path(out)
    if not all(motion.name in motions.entries for motion in motions):
        raise InputError("these clips are not in files; write them with `mjx-eval convert` first")
    groups = source_motions(Lineage(m.name, m.family, m.source, m.digest) for m in motions)
    held = held_out_groups(groups, [[motion.family] for motion in motions], test_fraction, seed)
    sides: dict[str, list[Motion]] = {"train": [], "test": []}
    for motion, group in zip(motions, groups, strict=True):
        sides["test" if group in held else "train"].append(motion)
    if not all(sides.values()):
        raise InputError("too few source motions to split; a family needs at least two")
    manifests = {
        out / f"{side}.json": manifest_bytes([_row(motions, clip, out) for clip in clips])
        for side, clips in sides.items()
    }
    remove_drafts(manifests)
    for step in (refuse_to_replace, write_new):
        for path, content in manifests.items():
            step(path, content)
    return sides


def _row(motions: MotionList, motion: Motion, out: Path) -> dict:
    entry = motions.entries[motion.name]
    path = Path(os.path.relpath(entry.file, out.resolve())).as_posix()
    path += f"#{entry.part}" if entry.part else ""
    listed = dataclasses.replace(entry.listed, path=path, family=motion.family)
    return manifest_entry(listed) | {"frames": motion.frames}
