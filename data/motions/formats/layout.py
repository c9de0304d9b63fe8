"""What a reader is, and what it returns."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.motions.formats.source import Source
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.errors import InputError
from mjx_eval.support.text_table import letters_of

_LEG = re.compile("hip|knee|ankle", re.IGNORECASE)
_BODY_PART = re.compile("hip|knee|ankle|waist|torso|shoulder|elbow|wrist|neck|head", re.IGNORECASE)


class Joints(NamedTuple):
    angles: np.ndarray  # the robot's, or a 23-joint G1's if they are nameless
    named: bool = False  # then they are in our order
    missing: tuple[str, ...] = ()  # of the named ones; their angles are zero


@dataclass(frozen=True)
class Recording:
    """One clip's frames as its file has them, in metres and radians. None means unknown."""

    position: np.ndarray  # (3,)
    quat: np.ndarray  # (4,)
    joints: Joints
    fps: float | None
    quat_order: str | None = "wxyz"  # or "xyzw", or "named" once put in wxyz order by name
    joint_order: str | None = "mujoco"  # of 29 nameless joints; or "isaac"
    order_of_23: str | None = None  # "asap23" or "unitree23"
    bodies: np.ndarray | None = None  # (any, 3) world positions: evidence for the two orders
    usual_fps: float | None = None  # if neither the file nor the user gives one
    stored: Mapping[str, np.ndarray] = field(default_factory=dict)  # more of `Clip`'s arrays

    def __post_init__(self) -> None:
        per_frame = [self.position, self.quat, self.joints.angles, self.bodies]
        per_frame += self.stored.values()
        lengths = sorted({len(array) for array in per_frame if array is not None})
        if len(lengths) > 1:
            raise InputError(f"has arrays of different lengths, {lengths}; export it again")


@dataclass(frozen=True)
class Layout:
    name: str
    matches: Callable[[Source], bool]
    read: Callable[[Source], Recording]
    parts: Callable[[Source], Mapping[str, Source]] | None = None  # if a file holds several clips
    # If a folder stands for a clip: its main file, one that must be beside it, and any others.
    folder: tuple[str, ...] = ()
    # For a new kind of file: its suffix, and how to load its named arrays.
    loaders: Mapping[str, Callable[[Path], Mapping[str, Any]]] = field(default_factory=dict)


def nameless_widths(robot: Robot) -> tuple[int, ...]:
    return (len(JOINTS), 23, 43) if robot.joints == JOINTS else (len(robot.joints),)


def nameless_joints(angles: np.ndarray, robot: Robot) -> Joints:
    if (width := angles.shape[1]) not in nameless_widths(robot):
        raise InputError(
            f"has {width} joints where the robot {robot.name} has"
            f" {' or '.join(map(str, nameless_widths(robot)))}; retarget it to that robot"
        )
    return Joints(_without_fingers(angles) if width > len(robot.joints) else angles)


def _without_fingers(angles: np.ndarray) -> np.ndarray:
    """GMR's G1 has seven finger joints after each arm; others have all fourteen last."""
    first, second = angles[:, 22:29], angles[:, 29:36]
    lead = _likeness_to_left_hand(first) - _likeness_to_left_hand(second)
    if lead == 0 and not np.array_equal(first, second, equal_nan=True):
        raise InputError(
            "has 43 nameless joints, and their motion does not show which are the fingers;"
            " save it with joint_names"
        )
    return np.hstack([angles[:, :22], second if lead > 0 else first])


def _likeness_to_left_hand(seven: np.ndarray) -> int:
    """Fingers are left at zero, or held, or curl one way, where an arm's elbow would be."""
    curled = (seven[:, 3:] < 0.02).all()
    return int(not seven.any()) + int((seven == seven[:1]).all()) + int(curled)


def stored_joints(source: Source, angles: np.ndarray) -> Joints:
    """By name, if the file has the robot's names beside them."""
    for key in filter(source.has, ("joint_names", "dof_names")):
        names = source.names(key) if source.shape(key) == angles.shape[1:] else None
        if names and any(joint_named(name, source.robot) in source.robot.joints for name in names):
            return joints_by_name(angles, names, source.robot)
    return nameless_joints(angles, source.robot)


def joint_named(name: str, robot: Robot) -> str:
    """The robot's name for a joint that may be written `Left Knee`, or `left_knee_joint_dof`."""
    return _by_letters(robot).get(_letters(name), name)


def _letters(joint: str) -> str:
    return letters_of(joint).removesuffix("dof").removesuffix("joint")


@functools.cache
def _by_letters(robot: Robot) -> dict[str, str]:
    return {_letters(joint): joint for joint in robot.joints}


def joints_by_name(angles: np.ndarray, names: Sequence[str], robot: Robot) -> Joints:
    """Other joints, such as fingers or an object's, are dropped. Missing ones are locked."""
    if len(names) != angles.shape[1]:
        raise InputError(f"has {len(names)} names for {angles.shape[1]} joints; export it again")
    names = [joint_named(name, robot) for name in names]
    missing = tuple(joint for joint in robot.joints if joint not in names)
    # A joint that is missing may be there under another name, as another robot's would be.
    strangers = [name for name in names if name not in robot.joints and _BODY_PART.search(name)]
    wrong = [joint for joint in robot.joints if names.count(joint) > 1]
    if wrong := wrong or [joint for joint in missing if strangers or _LEG.search(joint)]:
        instead = f", and has {strangers[0]}" if strangers else ""
        raise InputError(
            f"lacks or repeats {len(wrong)} of the joints of the robot {robot.name}, such as"
            f" {wrong[0]}{instead}; retarget it to that robot"
        )
    columns = [names.index(joint) if joint in names else -1 for joint in robot.joints]
    return Joints(np.pad(angles, ((0, 0), (0, 1)))[:, columns], True, missing)


def pelvis_among(positions: np.ndarray, names: Sequence[str] | None = None) -> int:
    """The named body, or else the first that is not an all-zero row for the world."""
    if names is None:
        return int(positions.shape[1] > 1 and not positions[:, 0].any())
    if "pelvis" not in names or len(names) != positions.shape[1]:
        raise InputError("has no pelvis among its body names, or too few names; export it again")
    return list(names).index("pelvis")
