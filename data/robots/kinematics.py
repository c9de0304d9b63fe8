"""Where a robot's bodies are in many poses at once."""

import copy
import threading
from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from mjx_eval.data import rotations
from mjx_eval.data.robots.robot import Robot, geoms_on_floor

_FRAMES_PER_CALL = 512
_ROUND = int(mujoco.mjtGeom.mjGEOM_SPHERE), int(mujoco.mjtGeom.mjGEOM_CAPSULE)
_this_thread = threading.local()  # a Batch is slow to make, and cannot be shared


def forward(
    robot: Robot,
    qpos: np.ndarray,
    qvel: np.ndarray | None,
    fields: tuple[str, ...],
    ids: Sequence[int],
) -> list[np.ndarray]:
    """The named `MjData` fields in each frame, for the bodies or geoms with these ids."""
    batches = vars(_this_thread).setdefault("batches", {})
    if (robot, fields) not in batches:
        model = copy.copy(robot.model)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        batch = Batch(model, _FRAMES_PER_CALL, nthread=1)
        batches[robot, fields] = batch, [batch.bind(name) for name in fields]
    batch, bound = batches[robot, fields]
    stage = mujoco.mjtStage.mjSTAGE_VEL if "cvel" in fields else mujoco.mjtStage.mjSTAGE_POS
    results = [np.empty((len(qpos), len(ids), *field.shape[2:])) for field in bound]
    for start in range(0, len(qpos), batch.nsim):
        frames = slice(start, start + batch.nsim)
        count = len(qpos[frames])
        batch.qpos[:count] = qpos[frames]
        batch.qvel[:count] = 0 if qvel is None else qvel[frames]
        batch.forward(np.arange(count), stage=stage)
        for result, field in zip(results, bound, strict=True):
            field[:count].take(ids, axis=1, out=result[frames], mode="clip")  # "raise" would copy
    return results


def keypoint_poses(robot: Robot, qpos: np.ndarray) -> np.ndarray:
    """(frames, keypoints, 4, 4) in each frame's heading frame."""
    in_world = forward(robot, qpos, None, ("xpos", "xquat"), robot.keypoint_bodies)
    return np.asarray(rotations.in_heading_frame(qpos, *in_world))


def lowest_point(robot: Robot, qpos: np.ndarray) -> np.ndarray:
    """(frames,) the lowest height of what can touch the floor. A mesh counts as its box."""
    model, shapes = robot.model, geoms_on_floor(robot.model)
    centre, rotation = forward(robot, qpos, None, ("geom_xpos", "geom_xmat"), shapes.tolist())
    up = rotation.reshape(*centre.shape[:2], 9)[..., 6:]
    radius, half_length, _ = model.geom_size[shapes].T
    middle, half_sizes = np.hsplit(model.geom_aabb[shapes], 2)
    box = (abs(up) * half_sizes - up * middle).sum(axis=-1)
    depth = np.where(
        np.isin(model.geom_type[shapes], _ROUND), abs(up[..., 2]) * half_length + radius, box
    )
    return (centre[..., 2] - depth).min(axis=1)


def spread_frames(frames: int, most: int) -> np.ndarray:
    """Up to `most` frame numbers, evenly from the first to the last."""
    return np.linspace(0, frames - 1, min(frames, most)).round().astype(int)
