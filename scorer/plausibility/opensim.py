"""OpenSim's text files: joint angles in .mot and .sto, and 3D points in .trc."""

import dataclasses
import re
from pathlib import Path
from typing import Literal

import numpy as np

from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.clock import even_frames
from mjx_eval.scorer.plausibility.keypoints import from_keypoints, known_points
from mjx_eval.scorer.plausibility.metrics import wrap_degrees
from mjx_eval.scorer.plausibility.movement import Movement, stacked
from mjx_eval.scorer.plausibility.names import find_joints
from mjx_eval.support.errors import InputError
from mjx_eval.support.text_table import (
    DELIMITERS,
    Line,
    cells_of,
    read_lines,
    read_number_table,
    to_number,
)

KneeFlexion = Literal["positive", "negative"]
_KNEES = [body.COORDINATES.index(f"knee_angle_{side}") for side in body.SIDES]


def read_mot(path: Path, knee_flexion: KneeFlexion | None = None) -> Movement:
    table = read_number_table(path)
    # A states file has /jointset/knee_r/knee_angle_r/value.
    names = [name.lower().removesuffix("/value").rpartition("/")[2] for name in table.header]
    known = [name for name in names if name in body.LIMITS]
    if "time" not in names or not known:
        raise InputError(
            f"{path} has no column `time`, or none such as `knee_angle_r`, in the line above its"
            " numbers; give joint angles under the names of OpenSim's Rajagopal or gait models"
        )
    if repeated := [name for name in known if known.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}; remove one")
    columns = dict(zip(names, table.values.T, strict=True))
    angles = stacked(columns, body.COORDINATES).astype(float)
    angles[np.isinf(angles)] = np.nan
    if not _in_degrees("\n".join(table.above), angles, path):
        angles = np.degrees(angles)
    for column in angles.T:  # in case they are interpolated
        column[np.isfinite(column)] = np.unwrap(column[np.isfinite(column)], period=360)

    notes = _unjudged(angles)
    if knee_flexion is None and "knee_angle_r_beta" not in names:  # only Rajagopal's has that
        knees = angles[:, _KNEES]
        if (knees < -body.RANGE_TOLERANCE).sum() > (knees > body.RANGE_TOLERANCE).sum():
            knee_flexion = "negative"
            notes.append("Negative knee angles were read as flexion, as in gait2392.")
    if knee_flexion == "negative":
        angles[:, _KNEES] *= -1
    angles, fps, start, gaps = even_frames(columns["time"], angles, path)
    return Movement(
        fps, len(angles), start, np.asarray(wrap_degrees(angles)), notes=(*notes, *gaps)
    )


def _unjudged(angles: np.ndarray) -> list[str]:
    """A column that is misspelt or holds text would otherwise go missing in silence."""
    absent = np.isnan(angles).all(axis=0) & np.isfinite(body.ranges("revised")[0])
    names = ", ".join(np.array(body.COORDINATES)[absent])
    return [f"Not judged, as no column of numbers has their name: {names}."] if names else []


def _in_degrees(header: str, angles: np.ndarray, path: Path) -> bool:
    if stated := re.search(r"inDegrees\W*(yes|no)|Angles are in (degrees|radians)", header, re.I):
        return (stated[1] or stated[2]).lower() in ("yes", "degrees")
    if (abs(angles) > 2 * np.pi).any():
        return True
    raise InputError(f"{path} does not give its unit; add `inDegrees=yes` or `no` to its header")


def read_trc(path: Path) -> Movement:
    lines = read_lines(path)
    top = next((i for i, (_, text) in enumerate(lines) if "frame#" in text.lower()), None)
    if top is None:
        raise InputError(f"{path} has no line of names that starts with Frame#; export it again")
    delimiter = max(DELIMITERS, key=lines[top][1].count)
    names = [name for name in cells_of(lines[top][1], delimiter) if name][2:]
    found = find_joints(names, path)
    columns = [1, *(2 + 3 * index + axis for index in found.values() for axis in range(3))]
    rows = [row for row in lines[top + 1 :] if not re.search(r"X1\W+Y1", row[1][:40], re.I)]
    if not rows:
        raise InputError(f"{path} holds no frames; export it again")
    table = np.array([_numbers(row, delimiter, columns, 2 + 3 * len(names), path) for row in rows])
    seen = np.hstack([known_points(p) for p in np.split(table[:, 1:], len(found), axis=1)])
    values, fps, start, notes = even_frames(table[:, 0], seen, path)
    points = dict(zip(found, np.split(values, len(found), axis=1), strict=True))
    header = [cells_of(text.lower(), delimiter) for _, text in lines[max(0, top - 2) : top]]
    unit = dict(zip(*header, strict=False)).get("units") if len(header) == 2 else None
    movement = from_keypoints(points, fps, path, unit or None)
    return dataclasses.replace(movement, start=start).noting(*notes)


def _numbers(line: Line, delimiter: str, columns: list[int], width: int, path: Path) -> list[float]:
    """An unseen marker leaves its cells empty, or ends the line early."""
    cells = cells_of(line[1], delimiter)
    if any(cells[width:]) or sum(map(bool, cells)) % 3 != 2:
        raise InputError(
            f"{path}, line {line[0]} is not a frame, a time and three numbers for each marker;"
            " complete or remove it"
        )
    cells += [""] * (width - len(cells))
    numbers = []
    for cell in (cells[column] for column in columns):
        if (number := to_number(cell or "nan")) is None:
            raise InputError(f"{path}, line {line[0]}: {cell[:40]!r} is not a number; correct it")
        numbers.append(number)
    return numbers
