"""Keypoints, meshes and a limb detector's confidences in NPZ files, and confidences in CSV."""

import dataclasses
import functools
import math
from pathlib import Path

import numpy as np

from mjx_eval.data.motions.formats.source import Source, open_source
from mjx_eval.scorer.plausibility.body import PAPER_FPS
from mjx_eval.scorer.plausibility.keypoints import from_keypoints
from mjx_eval.scorer.plausibility.mesh import intersecting_shares
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.scorer.plausibility.names import find_joints
from mjx_eval.support.errors import InputError
from mjx_eval.support.limits import checked_rate
from mjx_eval.support.text_table import read_lines, read_number_table, to_number

_KEYPOINTS = ("keypoints", "keypoints3d", "keypoints_3d", "joints3d", "joints_3d")
_ALSO_KEYPOINTS = ("joints", "positions")  # if they are 3D: a robot's angles go by these too
_NAMES = ("joint_names", "keypoint_names", "names")
_VERTICES = ("vertices", "verts")
_CONFIDENCE = "extra_limb_confidence"
_CLOCKS = ("time", "frame")


def holds_a_human(path: Path) -> bool:
    with open_source(path) as file:
        return bool(_keypoints_key(file) or _first(file, (*_VERTICES, _CONFIDENCE)))


def read_npz(path: Path, fps: float | None = None) -> Movement:
    """Any of keypoints, a mesh and confidences. `fps` is for a file that stores none."""
    parts = []
    with open_source(path) as file:
        fps = file.rate() or fps
        if key := _keypoints_key(file):
            parts.append(_keypoints(file, key, fps))
        if key := _first(file, _VERTICES):
            shares = intersecting_shares(_points(file, key), file.numbers("faces"), path)
            parts.append(Movement(fps or PAPER_FPS, len(shares), intersecting_faces=shares))
        if file.has(_CONFIDENCE):
            parts.append(_confidences(file.numbers(_CONFIDENCE), fps, path))
    if not parts:
        raise InputError(f"{path} holds no `keypoints`, `vertices` or `{_CONFIDENCE}`; add one")
    return functools.reduce(functools.partial(combined, source=path), parts)


def read_confidences(path: Path, fps: float | None = None) -> Movement:
    """A row for each frame, and a column for each kind of limb or for the top confidence."""
    if (only := _only_column(path)) is not None:
        return _confidences(only, fps, path)
    table = read_number_table(path)
    clocks = [i for i, name in enumerate(table.header) if name.lower().startswith(_CLOCKS)]
    for column in clocks:
        steps = np.diff(table.values[:, column])
        if not len(steps) or not 0 < steps.max() < 1.75 * steps.min():
            raise InputError(
                f"{path}: `{table.header[column]}` does not rise evenly; give one row for every"
                " frame, with 0 where nothing was detected"
            )
        if table.header[column].lower().startswith("time"):
            fps = checked_rate(1 / steps.mean(), f"{path}: its rate")
    return _confidences(np.delete(table.values, clocks, axis=1), fps, path)


def _only_column(path: Path) -> np.ndarray | None:
    """None if the table has more, as `read_number_table` needs."""
    lines = [(number, text.strip(' \t",;')) for number, text in read_lines(path)]
    start = next((i for i, (_, text) in enumerate(lines) if to_number(text) is not None), None)
    if start is None or to_number(lines[-1][1]) is None:
        return None
    if start and "," in lines[start - 1][1]:  # below "frame,hand", 3,1 is two numbers
        return None
    # A first frame that is a word or blank must not pass for a header or the space below one.
    top = max(0, start - 1)
    if top and lines[top][0] == lines[top - 1][0] + 1 and not lines[top - 1][1].startswith("#"):
        top -= 1
    steps = np.diff([number for number, _ in lines[top:]])
    for step, (number, text) in zip(steps, lines[top + 1 :], strict=True):
        if step > steps.min() or to_number(text) is None:
            raise InputError(
                f"{path}, near line {number}: give one header, then one number for every frame,"
                " or nan"
            )
    return np.array([to_number(text) for _, text in lines[start:]])


def combined(movement: Movement, extra: Movement, source: object) -> Movement:
    """With the mesh and the confidences of `extra`, which is of the same frames."""
    if extra.frames != movement.frames:
        raise InputError(
            f"{source} has {extra.frames} frames of meshes or confidences for a motion of"
            f" {movement.frames}; give one for every frame, with NaN where there is none"
        )
    if extra.intersecting_faces is not None:
        movement = dataclasses.replace(movement, intersecting_faces=extra.intersecting_faces)
    if extra.limb_confidence is not None:
        movement = dataclasses.replace(movement, limb_confidence=extra.limb_confidence)
    return movement


def _first(file: Source, keys: tuple[str, ...]) -> str | None:
    return next(filter(file.has, keys), None)


def _keypoints_key(file: Source) -> str | None:
    likely = (key for key in _ALSO_KEYPOINTS if file.has(key) and len(file.shape(key)) == 3)
    return _first(file, _KEYPOINTS) or next(likely, None)


def _points(file: Source, key: str) -> np.ndarray:
    if (shape := file.shape(key))[2:] != (3,) or 0 in shape:
        raise InputError(f"{file.path}: `{key}` has the shape {shape}; give (frames, points, 3)")
    return file.numbers(key)


def _keypoints(file: Source, key: str, fps: float | None) -> Movement:
    points, names = _points(file, key), next(filter(None, map(file.names, _NAMES)), [])
    if len(names) != points.shape[1]:
        raise InputError(
            f"{file.path} has {points.shape[1]} keypoints and {len(names)} names; give each one's"
            " name in `joint_names`"
        )
    if fps is None:
        raise InputError(f"{file.path} stores no `fps`; add it, or give `fps=`")
    unit = None
    if file.has("units") and math.prod(file.shape("units")) == 1:
        unit = np.asarray(file.arrays["units"]).astype(str).item().lower()
    named = {joint: points[:, i] for joint, i in find_joints(names, file.path).items()}
    return from_keypoints(named, fps, file.path, unit)


def _confidences(values: np.ndarray, fps: float | None, path: Path) -> Movement:
    if not values.ndim or not values.size or ((values < 0) | (values > 1)).any():
        raise InputError(f"{path}: give confidences from 0 to 1, a row for each frame")
    top = np.fmax.reduce(values.reshape(len(values), -1), axis=1)
    return Movement(fps or PAPER_FPS, len(top), limb_confidence=top)
