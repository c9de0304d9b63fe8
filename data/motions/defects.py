"""Flaws of a motion that can still be tracked, and that a policy should not be blamed for."""

from collections.abc import Iterator, Sequence

import numpy as np

from mjx_eval.data.clip import Defect
from mjx_eval.data.robots.kinematics import lowest_point, spread_frames
from mjx_eval.data.robots.robot import Robot


def find_defects(
    robot: Robot, qpos: np.ndarray, fps: float, converted: bool = False
) -> list[Defect]:
    """`qpos` is at its file's own rate. A `converted` clip has some defects repaired on reading."""
    repaired = " (repaired)" if converted else ""
    return [
        *_floor(robot, qpos),
        *_joints(robot, qpos[:, 7:], fps),
        *_root(qpos[:, :3], fps, repaired),
        *_quaternions(qpos[:, 3:7], repaired),
    ]


def _worst(
    kind: str, sizes: np.ndarray, most: float, text: str, joints: Sequence[str] = ()
) -> Iterator[Defect]:
    """`sizes` has a row for each frame, and may have a column for each joint."""
    frame, *joint = np.unravel_index(sizes.argmax(), sizes.shape)
    if (size := float(sizes.max())) > most:
        yield Defect(kind, int(frame), size, text.format(size, *(joints[int(j)] for j in joint)))


def _steps(values: np.ndarray) -> np.ndarray:
    return np.diff(values, axis=0, prepend=values[:1])


def _floor(robot: Robot, qpos: np.ndarray) -> Iterator[Defect]:
    frames = spread_frames(len(qpos), 65)
    height = lowest_point(robot, qpos[frames])
    yield from _worst("airborne start", height[:1], 0.1, "{:.2f} m above the floor")
    yield from _worst("sunken start", -height[:1], 0.1, "{:.2f} m below the floor")
    middle = height.argsort()[len(height) // 2]
    frame, size = int(frames[middle]), float(abs(height[middle]))
    if height[middle] > 0.08:
        yield Defect("floating", frame, size, f"{size:.2f} m above the floor, as a median")
    if height[middle] < -0.04:
        yield Defect("sunken", frame, size, f"{size:.2f} m below the floor, as a median")


def _joints(robot: Robot, joints: np.ndarray, fps: float) -> Iterator[Defect]:
    # The G1's quickest motors reach 37 rad/s.
    yield from _worst(
        "joint jump", abs(_steps(joints)) * fps, 40, "{:.0f} rad/s at {}", robot.joints
    )
    beyond = abs(joints - joints.clip(*robot.joint_limits))
    yield from _worst("joint limit", beyond, 0.1, "{:.2f} rad beyond it at {}", robot.joints)


def _root(position: np.ndarray, fps: float, repaired: str) -> Iterator[Defect]:
    yield from _worst("root jump", np.linalg.norm(_steps(position), axis=1) * fps, 15, "{:.0f} m/s")
    distance = np.linalg.norm(position[:1, :2], axis=1)
    yield from _worst("distant start", distance, 0.5, "{:.1f} m from the origin" + repaired)


def _quaternions(quat: np.ndarray, repaired: str) -> Iterator[Defect]:
    error = abs(np.linalg.norm(quat, axis=1) - 1)
    yield from _worst("quaternion norm", error, 0.01, "off by {:.1%} (repaired)")
    if len(flips := np.flatnonzero(sign_flips(quat))):
        yield Defect(
            "quaternion sign", int(flips[0]), len(flips), f"{len(flips)} flip(s){repaired}"
        )


def sign_flips(quat: np.ndarray) -> np.ndarray:
    """(frames,) True where a quaternion has the opposite sign to the one before."""
    return np.append(False, (quat[1:] * quat[:-1]).sum(axis=1) < 0)
