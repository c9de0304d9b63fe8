"""The benchmark's reference arrays, derived from `qpos` as Humanoid-GPT's converter does."""

import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import FRAME_SHAPES, Clip
from mjx_eval.data.g1 import FEET, FPS, KEYPOINTS
from mjx_eval.data.kinematics import body_ids, forward


def derive_clip(qpos: np.ndarray, **stored: np.ndarray) -> Clip:
    """Complete a 50 Hz motion. Arrays given by their `Clip` name are kept, and built upon."""
    arrays = dict(stored, qpos=qpos)
    if len(arrays) < len(Clip._fields):
        arrays = _completed(arrays)
    return Clip(**{name: np.asarray(array, np.float32) for name, array in arrays.items()})


def _completed(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    qpos = np.asarray(arrays["qpos"], dtype=float)
    heading = rotations.heading_of(rotations.quat_to_matrix(qpos[:, 3:7]))
    if "qvel" not in arrays:
        arrays["qvel"] = _velocities(qpos)
    if "kpt2gv_pose" not in arrays or "kpt_cvel_in_gv" not in arrays:
        poses, cvel = _keypoints_in_heading_frame(qpos, arrays["qvel"], heading)
        arrays = {"kpt2gv_pose": poses, "kpt_cvel_in_gv": cvel} | arrays
    if "gv_vel" not in arrays:
        arrays["gv_vel"] = heading_velocity(qpos)
    if "foot_contact" not in arrays:
        arrays["foot_contact"] = _foot_contact(arrays["kpt2gv_pose"], arrays["gv_vel"])
    return arrays


def keypoint_poses(qpos: np.ndarray) -> np.ndarray:
    """Each frame's (14, 4, 4) poses in its heading frame."""
    return rotations.keypoints_in_heading_frame(qpos, *keypoints_in_world(qpos))[0]


def keypoints_in_world(
    qpos: np.ndarray, qvel: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's (14, 3) positions, (14, 4) quaternions and (14, 6) `cvel`."""
    position, quat, cvel = forward(qpos, qvel, ("xpos", "xquat", "cvel"), body_ids(KEYPOINTS))
    return position, quat, cvel


def _keypoints_in_heading_frame(
    qpos: np.ndarray, qvel: np.ndarray, heading: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Moving the root into that frame first is much quicker than moving each keypoint after."""
    qpos, qvel = qpos.copy(), np.array(qvel, float)
    half_yaw = rotations.yaw_of(heading)[:, None] / 2
    quat = qpos[:, 3:7]
    qpos[:, 3:7] = np.cos(half_yaw) * quat + np.sin(half_yaw) * quat[:, ::-1] * [1, 1, -1, -1]
    qpos[:, :2] = 0
    qvel[:, :3] = rotations.unrotate(heading, qvel[:, :3])
    position, rotation, cvel = forward(qpos, qvel, ("xpos", "xmat", "cvel"), body_ids(KEYPOINTS))
    poses = np.zeros((len(qpos), *FRAME_SHAPES.kpt2gv_pose), np.float32)
    poses[..., :3, :3] = rotation.reshape(*position.shape, 3)
    poses[..., :3, 3], poses[..., 3, 3] = position, 1
    return poses, cvel


def _velocities(qpos: np.ndarray) -> np.ndarray:
    # Quirk: the angular velocity is in the world frame, where MuJoCo expects the body's.
    step = np.diff(qpos, axis=0)
    qvel = np.hstack([step[:, :3], _turns(qpos[:-1, 3:7], qpos[1:, 3:7]), step[:, 7:]]) * FPS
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


def heading_velocity(qpos: np.ndarray) -> np.ndarray:
    heading = rotations.heading_of(rotations.quat_to_matrix(qpos[:, 3:7]))
    step = rotations.unrotate(heading[:-1], np.diff(qpos[:, :3], axis=0))
    step[:, 2] = rotations.wrap_angle(np.diff(rotations.yaw_of(heading)))
    return np.vstack([np.zeros(3), step * FPS])


def _foot_contact(poses: np.ndarray, gv_vel: np.ndarray) -> np.ndarray:
    """A foot is in the air while it overtakes the pelvis, walking or turning."""
    feet = poses[:, FEET].astype(float)
    speed = np.diff(feet[..., 0, 3], axis=0) * FPS
    turn = rotations.yaw_of(feet[:-1, :, :3, :3].mT @ feet[1:, :, :3, :3]) * FPS
    swings = (abs(speed) > 0.03) & (speed * gv_vel[1:, :1] > 0)
    turns = (abs(turn) > 0.1) & (turn * gv_vel[1:, 2:] > 0)
    return np.vstack([np.ones(2, bool), ~(swings | turns)])
