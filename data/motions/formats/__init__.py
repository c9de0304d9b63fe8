"""The layouts that motion files come in. To add one, write its module and name it below."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from pathlib import Path

from mjx_eval.data.motions.formats.layout import Layout
from mjx_eval.data.motions.formats.source import SUFFIXES, Source, open_source
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.array_files import reading_as
from mjx_eval.support.errors import InputError

# The first that matches a file reads it, so the more particular come first.
_MODULES = (
    "sonic_deploy",
    "bones_seed",
    "pose_table",
    "hdmi",
    "holosoma",
    "beyondmimic",
    "isaaclab_amp",
    "opentrack",
    "omniretarget",
    "benchmark",
    "gmr",
    "mimickit",
    "asap",
)


@functools.cache
def layouts() -> list[Layout]:
    return [importlib.import_module(f"{__name__}.{name}").LAYOUT for name in _MODULES]


def motion_suffixes() -> tuple[str, ...]:
    return (*SUFFIXES, *(suffix for layout in layouts() for suffix in layout.loaders))


@contextlib.contextmanager
def open_motion(path: Path, fps: float | None, robot: Robot) -> Iterator[Source]:
    for layout in layouts():
        if load := layout.loaders.get(path.suffix.lower()):
            with reading_as(path, f"a {layout.name} file", "export it again"):
                arrays = load(path)
            yield Source(path, robot, arrays, given_fps=fps)
            return
    with open_source(path, fps, robot) as source:
        yield source


def layout_of(source: Source) -> Layout:
    for layout in layouts():
        if layout.matches(source):
            return layout
    keys = ", ".join(str(key)[:40] for key in list(source.arrays)[:8]) or "no named arrays"
    raise InputError(
        f"holds no G1 joint angles in a known layout (it has {keys}); retarget it to the G1"
        " and save qpos, or root_pos, root_rot and dof_pos"
    )


def files_of_clip_folder(folder: Path) -> list[Path]:
    """The files of the clip that this folder stands for, the main one first. Often none."""
    for layout in layouts():
        if layout.folder and all((folder / name).is_file() for name in layout.folder[:2]):
            return [folder / name for name in layout.folder if (folder / name).is_file()]
    return []


def files_read_for(path: Path) -> list[Path]:
    """The file, and the others that hold parts of the same clip."""
    if any(layout.folder[:1] == (path.name,) for layout in layouts()):
        files = files_of_clip_folder(path.parent)
        return files if files[:1] == [path] else [path]
    return [path]
