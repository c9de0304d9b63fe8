"""Unitree, LAFAN1 and Kimodo: a row of position, quaternion and 29 joints for each frame."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mjx_eval.data.motions.formats.layout import (
    Layout,
    Recording,
    joint_named,
    joints_by_name,
    nameless_joints,
    nameless_widths,
)
from mjx_eval.data.motions.formats.source import Source
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.array_files import npy_shape
from mjx_eval.support.errors import InputError

_FINGER = re.compile("hand|finger|thumb|(left|right|[lr]).(index|middle|ring|pinky)", re.IGNORECASE)


def check_even_steps(clock: np.ndarray, name: str) -> None:
    """Rows that were dropped, repeated or sorted would pass for a different motion."""
    steps = np.diff(clock)
    if len(steps) and (uneven := ~(abs(steps - np.median(steps)) < np.median(steps) / 2)).any():
        row = uneven.argmax()
        raise InputError(
            f"its {name} goes from {clock[row]:g} to {clock[row + 1]:g}; give rows that are"
            " in order and evenly spaced"
        )


def _rate(clock: np.ndarray, name: str) -> float | None:
    """From a column of seconds. Rounded times must not turn 30 Hz into 29.998."""
    check_even_steps(clock, name)
    if len(clock) < 2 or not re.fullmatch(
        r"(t|time|timestamp)[ _(\[]*(s|sec)?[)\]]?", name.lower()
    ):
        return None
    span, steps = clock[-1] - clock[0], np.diff(clock)
    fps = len(steps) / span
    if fps < 5:  # not seconds, then
        return None
    return round(fps) if abs(len(steps) / round(fps) - span) <= np.ptp(steps) + 1e-9 else fps


def _root_columns(names: Sequence[str]) -> tuple[list[int], str | None]:
    """Where the position and the quaternion are, by the axes that the seven names end in."""
    axes = "".join(name.lower()[-1:] or " " for name in names)
    turn = {axes[i]: i for i, name in enumerate(names) if re.search("q|rot|ori", name.lower())}
    position = {axis: i for i, axis in enumerate(axes) if i not in turn.values()}
    if turn.keys() == set("wxyz") and position.keys() == set("xyz"):
        order = "".join(turn)
        known = order in ("wxyz", "xyzw")  # these stay as they are, for the feet to confirm
        quat = [turn[axis] for axis in (order if known else "wxyz")]
        return [position[axis] for axis in "xyz"] + quat, order if known else "named"
    if sorted(axes) == sorted("xyzwxyz") and axes not in ("xyzwxyz", "xyzxyzw"):
        raise InputError(f"has root columns {', '.join(names)}; put x, y, z before the quaternion")
    return list(range(7)), {"xyzwxyz": "wxyz", "xyzxyzw": "xyzw"}.get(axes)


def _clocks(values: np.ndarray, header: Sequence[str]) -> list[int]:
    """The columns that count time or frames."""
    if header:
        return [i for i, x in enumerate(header) if re.match(r"t$|time|frame|index", x.lower())]
    return [0] if (np.diff(values[:, 0]) > 0).all() else []


def _read(source: Source) -> Recording:
    assert source.table
    values, header, fps = source.table.values, source.table.header, None
    joints = [
        i for i, name in enumerate(header) if joint_named(name, source.robot) in source.robot.joints
    ]
    # Fingers are left out. Without named joints, they are known by the table's width.
    fingers = [i for i, name in enumerate(header) if joints and _FINGER.search(name)]
    others = [i for i in range(values.shape[1]) if i not in joints + fingers]
    expected = [7] if joints else _widths(source.robot)
    # Without a header, a steady walk along x looks like a clock, so only one column too many is.
    spare = len(others) not in expected if header else len(others) - 1 in expected
    for clock in _clocks(values, header) if spare else ():
        others.remove(clock)
        fps = _rate(values[:, clock], header[clock] if header else "first column") or fps
    named = joints_by_name(values, header, source.robot) if joints else None
    if len(others) not in expected:
        raise InputError(
            f"has {values.shape[1]} columns where a pose of the robot {source.robot.name} has"
            f" {source.robot.nq} (position, quaternion and joints); remove other columns, or"
            " retarget it to that robot"
        )
    columns, quat_order = _root_columns([header[i] for i in others[:7]] if header else [])
    root = values[:, [others[i] for i in columns]]
    angles = named or nameless_joints(values[:, others[7:]], source.robot)
    return Recording(root[:, :3], root[:, 3:], angles, fps, quat_order)


def _widths(robot: Robot) -> list[int]:
    return [7 + joints for joints in nameless_widths(robot)]


def holds_poses(npy: Path, robot: Robot) -> bool:
    try:
        shape = npy_shape(npy)
    except InputError:  # whoever reads it will say why
        return True
    return len(shape) == 2 and shape[1] in _widths(robot)


LAYOUT = Layout("Unitree or Kimodo table", lambda source: source.table is not None, _read)
