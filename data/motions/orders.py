"""Tell from the motion itself in what order a file has its quaternions and its joints.

Stored body positions settle both. Without them, the slower foot moves least under the right
quaternion order, and the joints keep to their limits and their usual angles under the right
joint order.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.g1 import ISAAC_INDEX, JOINTS, per_joint, symmetric_pose
from mjx_eval.data.motions.formats.layout import Recording
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.kinematics import (
    forward,
    keypoint_poses,
    spread_frames,
)
from mjx_eval.data.robots.reference import heading_velocity
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.errors import InputError

QUAT_COLUMNS = {"wxyz": [0, 1, 2, 3], "xyzw": [3, 0, 1, 2]}
# For each of our joints, its column in the file; -1 for one that the file's robot lacks.
_OF_29 = {"mujoco": np.arange(len(JOINTS)), "isaac": ISAAC_INDEX}
_OF_23 = {
    "asap23": np.array([*range(19), -1, -1, -1, *range(19, 23), -1, -1, -1]),
    "unitree23": np.array([*range(13), -1, -1, *range(13, 18), -1, -1, *range(18, 23), -1, -1]),
}
JOINT_COLUMNS = _OF_29 | _OF_23

# Files that were saved together share one order, so another of them may settle these.
UNSETTLED_QUAT = (
    "does not say whether its quaternions are wxyz or xyzw, and its feet do not show it;"
    " give `quat_order=`"
)
UNSETTLED_23 = (
    "has 23 nameless joints, and its motion does not show which G1 that is; give `joint_order=`"
    " as asap23 (ASAP's and GMT's: no wrists) or unitree23 (wrist roll; no waist roll or pitch)"
)

_CLEAR_FOOT_RATIO = 1.4  # real files show 1.5 or more
_SURE_FOOT_RATIO = 3  # enough to doubt a layout's own order
_LEAST_FOOT_SPEED = 0.01  # m/s; below this a ratio is noise
_ANKLE_HEIGHTS = (-0.05, 0.25)  # m; real files sink by 0.05 and float by 0.14
_PLANTED_SPEED = 0.2  # m/s, which a foot must stay under for a fifth of the time
_MOST_TILT = 0.7  # rad; real files show up to 0.54
_BODY_REACH = 0.05  # m; a body farther than this from all of the G1's is simply not matched
_BODIES_FIT = 0.02  # m; Unitree's 23-joint model has its torso and hands a little elsewhere
_ROUNDING = 1e-3
_KEYPOINTS_FIT = 0.03  # of a pose's entries, on average; the G1's variants differ by less

# Roughly where retargeted motion keeps the waist and arms, in radians.
_USUAL_ANGLES = symmetric_pose([0] * 6, [0, 0, 0.05], [0, 0.4, 0, 0.6, 0, 0, 0])
_USUAL_SPREAD = per_joint([1] * 6, [1, 0.12, 0.2], [0.5, 0.3, 0.45, 0.55, 0.45, 1, 1])
# The lead in `_oddness` that shows each G1. No cut of LAFAN1 gave the wrong one so much, of 2,400.
_CLEAR_LEAD = {"asap23": 2, "unitree23": 7}


class Orders(NamedTuple):
    quat: str | None = None
    joint: str | None = None


class Choice(NamedTuple):
    order: str
    reason: str = ""  # none if the layout says so
    doubt: str = ""  # evidence against what the user gave
    shown: bool = False  # by the motion alone, so that it is evidence for files beside it


def choose_orders(
    robot: Robot, recording: Recording, fps: float, given: Orders, borrowed: Orders
) -> tuple[Choice, Choice]:
    """The quaternion order and the joint order. `borrowed` is what the files beside it show."""
    if robot.joints != JOINTS:  # the other joint orders are the G1's
        joint, named = Choice("mujoco"), recording.quat_order == "named"
        quat = (
            Choice("wxyz")
            if named
            else _quat_order(robot, recording, "mujoco", fps, given.quat, borrowed.quat)
        )
    elif "kpt2gv_pose" in recording.stored:
        quat, joint = _fit_to_keypoints(robot, recording, fps, given)
    else:
        fitted = _fit_to_bodies(recording) if recording.bodies is not None else Orders()
        if recording.joints.named:
            joint = Choice("mujoco")
        elif fitted.joint:
            joint = Choice(fitted.joint, "from body positions", shown=True)
        elif recording.joints.angles.shape[1] == len(JOINTS):
            joint = _order_of_29(recording, given.joint if given.joint in _OF_29 else None)
        else:
            joint = _order_of_23(recording, given.joint, borrowed.joint)
        if recording.quat_order == "named":
            quat = Choice("wxyz")
        elif fitted.quat:
            quat = Choice(fitted.quat, "from body positions", shown=True)
        else:
            quat = _quat_order(robot, recording, joint.order, fps, given.quat, borrowed.quat)
    return _despite(quat, given.quat, "`quat_order=`"), _despite(
        joint, given.joint, "`joint_order=`"
    )


def _despite(choice: Choice, given: str | None, option: str) -> Choice:
    """An option is for files that cannot tell, but one that is passed over must be seen to be."""
    if given in (None, choice.order):
        return choice
    return choice._replace(reason=f"{choice.reason or 'as the file shows'}; {option} is not used")


def qpos_of(
    recording: Recording, frames: np.ndarray | slice, quat_order: str, joint_order: str
) -> np.ndarray:
    quat, joints = (
        recording.quat[frames][:, QUAT_COLUMNS[quat_order]],
        recording.joints.angles[frames],
    )
    if joint_order != "mujoco":
        joints = np.where(JOINT_COLUMNS[joint_order] < 0, 0, joints[:, JOINT_COLUMNS[joint_order]])
    return np.hstack([recording.position[frames], quat, joints])


def _fit_to_keypoints(
    robot: Robot, recording: Recording, fps: float, given: Orders
) -> tuple[Choice, Choice]:
    """The benchmark's files are wxyz in MuJoCo's order. One that is not contradicts itself."""
    frames = spread_frames(len(recording.position), 8)
    stored = recording.stored["kpt2gv_pose"][frames]

    def misfit(orders: tuple[str, str]) -> float:
        return abs(keypoint_poses(robot, qpos_of(recording, frames, *orders)) - stored)[
            ..., :3, :
        ].mean()

    def whole_misfit(orders: tuple[str, str]) -> float:
        """In the wrong order an upright robot only faces about, which its velocity shows."""
        if "gv_vel" not in recording.stored:
            return misfit(orders)
        velocity = heading_velocity(qpos_of(recording, slice(100), *orders), fps)
        return misfit(orders) + abs(velocity - recording.stored["gv_vel"][:100])[1:].mean()

    usual = "wxyz", "mujoco"
    if (usual_misfit := whole_misfit(usual)) < _ROUNDING:
        return Choice("wxyz"), Choice("mujoco")
    best = min(itertools.product(QUAT_COLUMNS, _OF_29), key=whole_misfit)
    if whole_misfit(best) > usual_misfit / 3:
        doubt = "its stored keypoints are not where its qpos puts them"
        return Choice("wxyz"), Choice("mujoco", "", doubt if misfit(usual) > _KEYPOINTS_FIT else "")
    options = zip(("quat_order", "joint_order"), best, usual, given, strict=True)
    if needed := [
        f"`{name}='{fit}'`" for name, fit, ours, said in options if fit not in (ours, said)
    ]:
        raise InputError(
            "has keypoints that contradict its qpos, unless that is in another order than the"
            f" benchmark's; save it again, or give {' '.join(needed)}"
        )
    return Choice(best[0], "from its keypoints"), Choice(best[1], "from its keypoints")


def _fit_to_bodies(recording: Recording) -> Orders:
    """The bodies' own order is unknown too, so each is matched to the nearest of the G1's."""
    assert recording.bodies is not None
    frames = spread_frames(len(recording.position), 8)
    stored, whole = recording.bodies[frames, :128, None], recording.joints.angles.shape[1] > 23
    misfit = {}
    joint_orders = ["mujoco"] if recording.joints.named else list(_OF_29 if whole else _OF_23)
    for orders in itertools.product(QUAT_COLUMNS, joint_orders):
        qpos = qpos_of(recording, frames, *orders)
        (ours,) = forward(G1, qpos, None, ("xpos",), range(1, len(JOINTS) + 2))
        nearest = np.linalg.norm(stored - ours[:, None], axis=-1).min(axis=-1)
        misfit[orders] = np.fmin(nearest, _BODY_REACH).mean()
    best = min(misfit, key=misfit.__getitem__)
    if not whole and misfit[best] > _BODIES_FIT:
        raise InputError(
            "has 23 nameless joints that do not put its bodies where it says they are; save it"
            " with joint_names"
        )

    def if_clear(axis: int) -> str | None:
        rival = min((m for key, m in misfit.items() if key[axis] != best[axis]), default=np.inf)
        return best[axis] if rival > 1.5 * misfit[best] + 0.002 else None

    return Orders(if_clear(0), if_clear(1))


def _sampled_angles(recording: Recording) -> np.ndarray:
    return recording.joints.angles[spread_frames(len(recording.position), 256)]


def _order_of_29(recording: Recording, given: str | None) -> Choice:
    sample, (low, high) = _sampled_angles(recording), G1.joint_limits
    beyond = {
        order: abs(sample[:, columns] - sample[:, columns].clip(low, high)).mean()
        for order, columns in _OF_29.items()
    }
    usual = recording.joint_order
    if given and given != usual and (not usual or beyond[given] <= beyond[usual]):
        return Choice(given, "`joint_order=`")
    if not usual:
        raise InputError(
            "names no joints, and its body positions do not settle their order;"
            " give `joint_order=` as mujoco or isaac"
        )
    for other in _OF_29 if not given else ():
        if beyond[usual] > 0.002 + 10 * beyond[other]:
            raise InputError(
                f"breaks the joint limits in this layout's {usual} order, and keeps them in"
                f" {other} order; give `joint_order=` to say which it is"
            )
    return Choice(usual)


def _oddness(angles: np.ndarray, order: str) -> float:
    """How unlikely the waist and arms are in this order: Student's t, and a price on the limits."""
    ours = np.flatnonzero(_OF_23[order] >= 0)[13:]
    angles, spread = angles[:, 13:], _USUAL_SPREAD[ours]
    unusual = 2.5 * np.log1p(((angles - _USUAL_ANGLES[ours]) / spread) ** 2 / 4) + np.log(spread)
    beyond = abs(angles - angles.clip(*G1.joint_limits[:, ours]))
    return (unusual + 30 * beyond).sum(axis=1).mean()


def _order_of_23(recording: Recording, given: str | None, borrowed: str | None) -> Choice:
    sample, usual = _sampled_angles(recording), recording.order_of_23
    (least, best), (most, _) = sorted((_oddness(sample, order), order) for order in _OF_23)
    clear, evidence = most - least > _CLEAR_LEAD[best], f"its waist and arms move like {best}'s"
    if given in _OF_23 and not (usual and usual != given and clear and best == usual):
        return Choice(given, "`joint_order=`", evidence if clear and given != best else "")
    if usual and clear and best != usual:
        raise InputError(f"{evidence}, though this layout has {usual}; give `joint_order=`")
    if usual:
        return Choice(usual, "as in this layout")
    if clear:
        return Choice(best, "from the arms", shown=True)
    if borrowed in _OF_23:
        return Choice(borrowed, "as the files beside it show")
    raise InputError(UNSETTLED_23)


def _footings(
    robot: Robot, recording: Recording, joint_order: str, fps: float
) -> Iterator[tuple[float, bool, str]]:
    """The slower foot's mean speed, and whether the robot stands, for each quaternion order."""
    starts = spread_frames(len(recording.position) - 1, 40)
    frames = np.concatenate([starts, starts + 1])
    unturned = qpos_of(recording, frames, "wxyz", joint_order)
    unturned[:, :7] = 0, 0, 0, 1, 0, 0, 0
    ankles = [robot.keypoint_bodies[foot] for foot in robot.foot_keypoints]
    offsets, soles = forward(robot, unturned, None, ("xpos", "xmat"), ankles)
    normals = soles.reshape(-1, 2, 3, 3)[..., 2]
    for order, columns in QUAT_COLUMNS.items():
        turn = rotations.quat_to_matrix(recording.quat[frames][:, columns]).mT
        feet = recording.position[frames, None] + offsets @ turn
        steps = feet[len(starts) :] - feet[: len(starts)]
        lower = np.arange(len(frames)), feet[..., 2].argmin(axis=1), 2
        height, flatness = np.median([feet[lower], (normals @ turn)[lower]], axis=1)
        stands = _ANKLE_HEIGHTS[0] < height < _ANKLE_HEIGHTS[1] and flatness > np.cos(_MOST_TILT)
        speeds = np.linalg.norm(steps, axis=-1).min(axis=1) * fps
        yield speeds.mean(), stands and np.sort(speeds)[len(speeds) // 5] < _PLANTED_SPEED, order


def _quat_order(
    robot: Robot,
    recording: Recording,
    joint_order: str,
    fps: float,
    given: str | None,
    borrowed: str | None,
) -> Choice:
    footings = sorted(_footings(robot, recording, joint_order, fps))
    (speed, stands, best), (other_speed, _, worst) = footings
    ratio = other_speed / max(speed, _LEAST_FOOT_SPEED)
    # Only a robot that is on its feet has a reason to keep one still.
    clear = stands and ratio >= _CLEAR_FOOT_RATIO
    sure = clear and ratio >= _SURE_FOOT_RATIO
    usual, evidence = recording.quat_order, f"its feet slide far less with {best} quaternions"
    if usual and not (usual == worst and (sure or (clear and given == best))):
        return Choice(usual, "as in this layout")
    if given:
        return Choice(given, "`quat_order=`", evidence if clear and given == worst else "")
    if usual:
        raise InputError(f"{evidence}, though this layout has {usual}; give `quat_order=`")
    if clear:
        return Choice(best, "from the feet", shown=True)
    # A robot that is on its feet only in the other order speaks against its neighbours.
    standing = {order for _, upright, order in footings if upright}
    if borrowed and (borrowed in standing or not standing):
        return Choice(borrowed, "as the files beside it show")
    raise InputError(UNSETTLED_QUAT)
