"""The benchmark's reference arrays, derived from `qpos` as Humanoid-GPT's converter does."""

import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import BENCHMARK_RATE, Clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.kinematics import forward
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.arrays import Array, absolute


def derive_clip(
    qpos: np.ndarray, robot: Robot = G1, rate: float = BENCHMARK_RATE, **stored: np.ndarray
) -> Clip:
    """Complete a motion. Arrays given by their `Clip` name are kept, and built upon."""
    arrays = dict(stored, qpos=qpos)
    if len(arrays) < len(Clip._fields):
        arrays = _completed(arrays, robot, rate)
    return Clip(**{name: np.asarray(array, np.float32) for name, array in arrays.items()})


def _completed(arrays: dict[str, np.ndarray], robot: Robot, rate: float) -> dict[str, np.ndarray]:
    qpos = np.asarray(arrays["qpos"], dtype=float)
    heading = rotations.heading_of(rotations.quat_to_matrix(qpos[:, 3:7]))
    if "qvel" not in arrays:
        arrays["qvel"] = _velocities(qpos, rate)
    if "kpt2gv_pose" not in arrays or "kpt_cvel_in_gv" not in arrays:
        poses, cvel = _keypoints_in_heading_frame(robot, qpos, arrays["qvel"], heading)
        arrays = {"kpt2gv_pose": poses, "kpt_cvel_in_gv": cvel} | arrays
    if "gv_vel" not in arrays:
        arrays["gv_vel"] = heading_velocity(qpos, rate)
    if "foot_contact" not in arrays:
        arrays["foot_contact"] = _foot_contact(
            arrays["kpt2gv_pose"][:, robot.foot_keypoints], arrays["gv_vel"], rate
        )
    return arrays


def _keypoints_in_heading_frame(
    robot: Robot, qpos: np.ndarray, qvel: np.ndarray, heading: Array
) -> tuple[np.ndarray, np.ndarray]:
    """Moving the root into that frame first is much quicker than moving each keypoint after."""
    qpos, qvel = qpos.copy(), np.array(qvel, float)
    half_yaw = rotations.yaw_of(heading)[:, None] / 2
    quat = qpos[:, 3:7]
    qpos[:, 3:7] = np.cos(half_yaw) * quat + np.sin(half_yaw) * quat[:, ::-1] * [1, 1, -1, -1]
    qpos[:, :2] = 0
    qvel[:, :3] = rotations.unrotate(heading, qvel[:, :3])
    position, rotation, cvel = forward(
        robot, qpos, qvel, ("xpos", "xmat", "cvel"), robot.keypoint_bodies
    )
    poses = np.zeros((*position.shape[:2], 4, 4), np.float32)
    poses[..., :3, :3] = rotation.reshape(*position.shape, 3)
    poses[..., :3, 3], poses[..., 3, 3] = position, 1
    return poses, cvel


def _velocities(qpos: np.ndarray, rate: float) -> np.ndarray:
    # Quirk: the angular velocity is in the world frame, where MuJoCo expects the body's.
    step = np.diff(qpos, axis=0)
    qvel = np.hstack([step[:, :3], _turns(qpos[:-1, 3:7], qpos[1:, 3:7]), step[:, 7:]]) * rate
    return np.vstack([qvel[:1], qvel])


def _turns(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """World-frame rotation vectors. SciPy's take a tenth of a conversion, and long to import."""
    (w, x, y, z), (a, b, c, d) = end.T, start.T
    cos = w * a + x * b + y * c + z * d
    axis = np.array(
        [
            x * a - w * b + z * c - y * d,
            y * a - w * c + x * d - z * b,
            z * a - w * d + y * b - x * c,
        ]
    )
    sin = np.sqrt((axis * axis).sum(axis=0))
    angle = np.copysign(2 * np.arctan2(sin, abs(cos)), cos)
    return (axis * angle / np.where(sin > 0, sin, 1)).T


def heading_velocity(qpos: np.ndarray, rate: float) -> np.ndarray:
    heading = rotations.heading_of(rotations.quat_to_matrix(qpos[:, 3:7]))
    step = rotations.unrotate(heading[:-1], np.diff(qpos[:, :3], axis=0))
    step[:, 2] = rotations.wrap_angle(np.diff(rotations.yaw_of(heading)))
    return np.vstack([np.zeros(3), step * rate])


def _foot_contact(feet: np.ndarray, gv_vel: np.ndarray, rate: float) -> np.ndarray:
    """A foot is in the air while it overtakes the pelvis, walking or turning."""
    feet = feet.astype(float)
    speed = np.diff(feet[..., 0, 3], axis=0) * rate
    turn = rotations.yaw_of(feet[:-1, :, :3, :3].mT @ feet[1:, :, :3, :3]) * rate
    swings = (abs(speed) > 0.03) & (speed * gv_vel[1:, :1] > 0)
    turns = (absolute(turn) > 0.1) & (turn * gv_vel[1:, 2:] > 0)
    return np.vstack([np.ones(2, bool), ~(swings | turns)])
