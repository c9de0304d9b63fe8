"""Which files a path stands for, and the name and family of each. No motion is read here."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from mjx_eval.data.clip import FAMILIES, NO_FAMILY
from mjx_eval.data.motions.formats import files_of_clip_folder, files_read_for, motion_suffixes
from mjx_eval.data.motions.formats.pose_table import holds_poses
from mjx_eval.data.motions.manifest import Listed, is_manifest, read_manifest
from mjx_eval.data.motions.own_output import converted_in, results_in
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.text_table import letters_of

log = logging.getLogger(__name__)

MANIFEST_NAME = "test.json"
_BENCHMARK_FAMILIES = {letters_of(family): family for family in FAMILIES}


@dataclass(frozen=True)
class Entry:
    """A file to read, or one clip of a file that holds several."""

    file: Path
    part: str | None  # None for all of the file's clips
    name: str
    family: str
    listed: Listed = Listed("")  # noqa: RUF009 (frozen)


def family_named(label: str) -> str:
    """Every spelling of a benchmark family is that family. Any other label is kept."""
    return _BENCHMARK_FAMILIES.get(letters_of(label), label)


def list_entries(path: Path, manifest: Path | None = None, robot: Robot = G1) -> list[Entry]:
    """With `manifest`, `path` is the folder that the manifest's paths start from."""
    path = Path(os.path.abspath(path))
    if manifest:
        return _from_manifest(manifest, path)
    if (path / MANIFEST_NAME).is_file():
        return _from_manifest(path / MANIFEST_NAME, path)
    if path.is_dir():
        return [_entry(file, path) for file in _search(path, robot)]
    return _from_manifest(path, path.parent) if is_manifest(path) else [_entry(path, path.parent)]


def list_together(paths: Sequence[Path], robot: Robot) -> list[Entry]:
    """Each clip is named by its path below the folder that holds them all."""
    entries = [entry for path in paths for entry in list_entries(path, None, robot)]
    root = Path(os.path.commonpath([entry.file.parent for entry in entries] or [Path()]))
    return [_entry(entry.file, root, entry.part, entry.listed) for entry in entries]


def _entry(file: Path, root: Path, part: str | None = None, listed: Listed | None = None) -> Entry:
    listed = listed or Listed("")
    # Where a folder stands for the clip, its files have the same names as every other clip's.
    clip = file.parent if len(files_read_for(file)) > 1 else file
    below = clip.name if clip == root else clip.relative_to(root).as_posix()
    # A file's name need not be UTF-8, but a clip's is printed, hashed and saved.
    name = PurePosixPath(below.encode(errors="backslashreplace").decode())
    folders = name.parts[:-1] or (clip.parent.name,)
    known = [family for family in map(family_named, folders) if family in FAMILIES]
    by_folder = known[0] if known else name.parts[0] if len(name.parts) > 1 else NO_FAMILY
    return Entry(file, part, str(name), family_named(listed.family) or by_folder, listed)


def _search(folder: Path, robot: Robot) -> list[Path]:
    """Converted clips are most likely copies of the others, so they count only where alone."""
    converted: set[Path] = set()
    files = [f for f in _files_below(folder, set(), set(), converted) if _may_be_a_clip(f, robot)]
    originals = [file for file in files if file not in converted]
    if 0 < len(originals) < len(files):
        copies = os.path.commonpath([file.parent for file in files if file in converted])
        log.info("left out what `convert` wrote in %s; give that folder to use it", copies)
    return originals or files


def _files_below(
    folder: Path, visited: set[Path], results: set[Path], converted: set[Path]
) -> Iterator[Path]:
    """In order of name. Links are followed, except back into a folder above. Fills the last two."""
    if folder.resolve() in visited:
        return
    results |= results_in(folder)
    converted |= converted_in(folder)
    clip_files = files_of_clip_folder(folder)
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")) or path in clip_files[1:] or path in results:
            continue
        if path.is_dir():
            yield from _files_below(path, visited | {folder.resolve()}, results, converted)
        else:
            yield path


def _may_be_a_clip(path: Path, robot: Robot) -> bool:
    suffix, readable = path.suffix.lower(), path.is_file() and os.access(path, os.R_OK)
    if suffix == ".txt" or suffix not in motion_suffixes():  # in a folder, text files are notes
        return False
    if suffix == ".npy":  # and so are means, weights and other such arrays
        return readable and holds_poses(path, robot)
    if readable and is_manifest(path):
        log.warning("%s is a manifest, and is not used unless you give its path", path)
        return False
    return True


def _from_manifest(manifest: Path, folder: Path) -> list[Entry]:
    rows, folder = read_manifest(manifest), folder.resolve()  # `..` leads out of the real folder
    places = [_locate(folder, row.path) for row in rows]
    if not all(file.is_relative_to(folder) for file, _ in places):
        folder = Path(os.path.commonpath([file.parent for file, _ in places]))
    return [_entry(file, folder, part, row) for (file, part), row in zip(places, rows, strict=True)]


def _locate(folder: Path, written: str) -> tuple[Path, str | None]:
    """`file#part` names one of a file's clips."""
    # macOS and other systems spell accented letters differently.
    spellings = [written, normalize("NFC", written), normalize("NFD", written)]
    written = next((text for text in spellings if os.path.exists(folder / text)), written)
    path = Path(os.path.normpath(folder / written))
    file, _, part = written.rpartition("#")
    if file and not os.path.exists(path) and os.path.isfile(folder / file):
        return Path(os.path.normpath(folder / file)), part
    clip_files = files_of_clip_folder(path) if os.path.isdir(path) else []
    return clip_files[0] if clip_files else path, None
