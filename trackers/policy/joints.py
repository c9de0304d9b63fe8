"""Joints as users name them: with or without `_joint`, by pattern, or as a whole order."""

import difflib
import re
from collections.abc import Iterable, Sequence

import numpy as np

from mjx_eval.data.g1 import ISAAC_INDEX, JOINTS, per_joint
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.errors import InputError

# Unitree's ratings, which most trackers are trained with.
TORQUE_LIMITS = per_joint([88, 139, 88, 139, 50, 50], [88, 50, 50], [25] * 5 + [5, 5])


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    known = list(known)
    close = difflib.get_close_matches(name, known, cutoff=0.7)
    remedy = f"did you mean {' or '.join(close)}?" if close else f"choose from {', '.join(known)}"
    return InputError(f"unknown {kind} {name!r}; {remedy}")


def joint_indices(joints: str | Sequence[str], robot: Robot = G1) -> list[int]:
    """Where each of these joints is in the robot's own order."""
    if isinstance(joints, str):
        orders = {"mujoco": [*range(len(robot.joints))]}
        if robot.joints == JOINTS:
            orders["isaac"] = np.argsort(ISAAC_INDEX).tolist()
        if joints not in orders:
            raise unknown("joint order", joints, orders)
        return orders[joints]
    names = [joint if joint in robot.joints else joint.removesuffix("_joint") for joint in joints]
    if not names:
        raise InputError("a list of joints is empty; name at least one")
    for name in names:
        if name not in robot.joints:
            raise unknown(f"{robot.name.upper()} joint", name, robot.joints)
        if names.count(name) > 1:
            raise InputError(f"the joint {name} is listed twice; list each once")
    return [robot.joints.index(name) for name in names]


def matching(pattern: str, robot: Robot = G1) -> np.ndarray:
    """(joints,) True where the regular expression occurs in the joint's name."""
    try:
        mask = [any(re.search(pattern, j + end) for end in ("", "_joint")) for j in robot.joints]
    except re.error as error:
        raise InputError(
            f"{pattern!r} is not a regular expression ({error}); write one like '.*_knee'"
        ) from error
    if not any(mask):
        raise unknown(f"{robot.name.upper()} joint", pattern, robot.joints)
    return np.array(mask)
