"""Write clips as the reference harness reads them."""

import io
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import FAMILIES, NO_FAMILY, Clip, Motion
from mjx_eval.data.motions.find import Motions, find_motions
from mjx_eval.data.motions.listing import MANIFEST_NAME, family_named
from mjx_eval.data.motions.manifest import Listed, manifest_entry
from mjx_eval.data.motions.own_output import record_conversion
from mjx_eval.data.motions.sources import without_suffix
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import remove_drafts, replacing, sync_folder, user_path
from mjx_eval.support.threads import in_threads

log = logging.getLogger(__name__)


def convert_motions(
    motions: Motions,
    out: str | Path,
    *,
    default_family: str = NO_FAMILY,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Write `out/FAMILY/NAME.npz` for each clip, then their manifest, and return its path."""
    motions, out = find_motions(motions), user_path(out)
    families = [
        family_named(default_family) if m.family == NO_FAMILY else m.family for m in motions
    ]
    paths = _file_names(motions, families)
    rows = []
    for motion, family, path in zip(motions, families, paths, strict=True):
        row = manifest_entry(Listed(path, family, motion.description, motion.source))
        rows.append(row | {"frames": motion.frames})
    manifest = manifest_bytes(rows)
    refuse_to_replace(out / MANIFEST_NAME, manifest)

    def write(job: tuple[Motion, str]) -> int:
        write_new(out / job[1], _npz_bytes(job[0].load()))
        return job[0].frames

    # Files that are already there go first, so that a clash stops this before anything is written.
    jobs = list(zip(motions, paths, strict=True))
    new = [job for job in jobs if not (out / job[1]).exists()]
    done, to_do = sum(in_threads(write, set(jobs) - set(new))), sum(m.frames for m in motions)
    record_conversion(out, [path for _, path in new])
    remove_drafts(out / path for path in [*paths, MANIFEST_NAME])
    for frames in in_threads(write, new):
        done += frames
        if progress:
            progress(done, to_do)
    # The manifest says that the clips are whole, so they must be on the disk before it is.
    for folder in {out, *((out / path).parent for path in paths)}:
        sync_folder(folder)
    write_new(out / MANIFEST_NAME, manifest)
    if others := sorted(set(families) - set(FAMILIES)):
        log.warning(
            "the reference harness knows only the families %s, not %s; for it, name one of those"
            " in a manifest or with `default_family=`",
            *(", ".join(names[:10]) for names in (FAMILIES, others)),
        )
    return out / MANIFEST_NAME


def manifest_bytes(rows: Sequence[dict]) -> bytes:
    return f"{json.dumps(rows, indent=1)}\n".encode()


def refuse_to_replace(path: Path, content: bytes) -> None:
    if path.exists() and path.read_bytes() != content:
        raise InputError(f"{path} exists and holds something else; choose another `out=`")


def write_new(path: Path, content: bytes) -> None:
    """The same content may be there already, so that a command can be run again."""
    if path.exists():
        return refuse_to_replace(path, content)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, tidy=False) as file:
        file.write(content)


def _npz_bytes(clip: Clip) -> bytes:
    """Not compressed: that would take four times as long as all the rest, and save little."""
    qpos = clip.qpos.copy()
    qpos[:, :2] -= clip.qpos[0, :2]
    arrays = clip._replace(qpos=qpos, foot_contact=clip.foot_contact.astype(bool))._asdict()
    content = io.BytesIO()
    np.savez(content, **arrays, gv2wrd_pose=rotations.heading_frame(qpos))
    return content.getvalue()


def _safe(text: str) -> str:
    """One plain file name on any system."""
    text = re.sub(r'[\x00-\x1f/\\:*?"<>|#]', "_", text).strip(". ")
    return text.encode(errors="replace")[:180].decode(errors="ignore") or "_"


def _file_names(motions: Sequence[Motion], families: Sequence[str]) -> list[str]:
    """A clip keeps its name. Clips that would share one get their folders, and then a number."""
    names = [PurePosixPath(without_suffix(motion.name)) for motion in motions]
    short = [f"{_safe(f)}/{_safe(name.name)}" for f, name in zip(families, names, strict=True)]
    sharing, taken = Counter(path.casefold() for path in short), set()
    paths, numbers = [], Counter[str]()
    for path, family, name in zip(short, families, names, strict=True):
        if sharing[path.casefold()] > 1:
            folders = [part for part in name.parts[:-1] if family_named(part) != family]
            path = f"{_safe(family)}/{_safe('_'.join([*folders, name.name]))}"
        unique = path
        while unique.casefold() in taken:
            numbers[path] += 1
            unique = f"{path}_{numbers[path] + 1}"
        taken.add(unique.casefold())
        paths.append(f"{unique}.npz")
    return paths
