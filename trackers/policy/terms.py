"""The named quantities that observations are made of. Each is written for one frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import Clip
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.arrays import Array
from mjx_eval.trackers.tracker import Observation


def link_pose(model: mujoco.MjModel, qpos: Array, body: int) -> Array:
    """(4, 4) a body's pose in the world."""
    if not (parent := model.body_parentid[body]):
        return rotations.pose_of(rotations.quat_to_matrix(qpos[3:7]), qpos[:3])
    rotation, offset = rotations.quat_to_matrix(model.body_quat[body]), model.body_pos[body]
    for joint in np.flatnonzero(model.jnt_bodyid == body):
        half, pivot = qpos[model.jnt_qposadr[joint]] / 2, model.jnt_pos[joint]
        hinge = jnp.append(jnp.cos(half), jnp.sin(half) * model.jnt_axis[joint])
        turned = rotations.compose(rotation, rotations.quat_to_matrix(hinge))
        if pivot.any():
            offset = offset + rotations.rotate(rotation - turned, pivot)
        rotation = turned
    local = rotations.pose_of(jnp.asarray(rotation), jnp.asarray(offset, float))
    return rotations.compose(link_pose(model, qpos, parent), local)


def _root(state: Observation | Clip) -> Array:
    return rotations.quat_to_matrix(state.qpos[..., 3:7])


@dataclass(frozen=True)
class View:
    """The robot now, beside one frame of the clip."""

    robot: Robot
    now: Observation
    reference: Clip
    default_pose: np.ndarray
    last_action: Array


def _reference_velocity(view: View, first: int) -> Array:
    """The root's linear (0) or angular (3) velocity in its own frame."""
    return rotations.unrotate(_root(view.reference), view.reference.qvel[first : first + 3])


def _velocity_at(view: View, point: np.ndarray) -> Array:
    origin = rotations.unrotate(_root(view.now), view.now.qvel[:3])
    return origin + jnp.cross(view.now.qvel[3:6], jnp.array(point, float))


def _anchor(view: View, link: str) -> Array:
    """The pose of the clip's link in the frame of the robot's."""
    model, body = view.robot.model, view.robot.links[link]
    ours, theirs = (link_pose(model, state.qpos, body) for state in (view.now, view.reference))
    return rotations.compose(rotations.inverse(ours), theirs)


def _orientation_from_heading(view: View) -> Array:
    twist = rotations.quat_to_matrix(view.now.qpos[3:7] * np.array([1, 0, 0, 1]))
    return rotations.compose(twist.T, _root(view.reference))[:, :2].ravel()


def _yaw_error(view: View) -> Array:
    error = rotations.yaw_of(_root(view.reference)) - rotations.yaw_of(_root(view.now))
    return jnp.stack([jnp.cos(error), jnp.sin(error)])


def _xy_error(view: View) -> Array:
    heading = rotations.heading_of(_root(view.now))
    return rotations.unrotate(heading, view.reference.qpos[:3] - view.now.qpos[:3])[:2]


def _keypoint(view: View, link: str) -> Array:
    return view.reference.kpt2gv_pose[[*view.robot.keypoints].index(link)]


class Quantity(NamedTuple):
    # "joints" are computed for all joints, in MuJoCo's order. "size" is the term's own.
    width: int | Literal["joints", "actions", "size"]
    compute: Callable[..., Array]  # (view), or (view, link) if it has `links`
    reads: tuple[str, ...] = ()  # of the clip
    links: Literal["keypoints", "links"] | None = None  # of the robot's, those that it takes


_POSE, _MOVING, _POSES = ("qpos",), ("qpos", "qvel"), ("kpt2gv_pose",)

QUANTITIES = {
    "gyro": Quantity(3, lambda v: v.now.qvel[3:6]),
    "gravity": Quantity(3, lambda v: -_root(v.now)[2]),
    "roll_pitch": Quantity(2, lambda v: rotations.roll_pitch_of(_root(v.now))),
    "height": Quantity(1, lambda v: v.now.qpos[2:3]),
    "base_lin_vel": Quantity(3, lambda v: _velocity_at(v, np.zeros(3))),
    "base_com_lin_vel": Quantity(
        3, lambda v: _velocity_at(v, v.robot.model.body_ipos[v.robot.keypoint_bodies[0]])
    ),
    "imu_lin_vel": Quantity(3, lambda v: _velocity_at(v, v.robot.model.site(v.robot.imu).pos)),
    "joint_pos_abs": Quantity("joints", lambda v: v.now.qpos[7:]),
    "joint_pos_rel": Quantity("joints", lambda v: v.now.qpos[7:] - v.default_pose),
    "joint_vel": Quantity("joints", lambda v: v.now.qvel[6:]),
    "last_action": Quantity("actions", lambda v: v.last_action),
    "ref_joint_pos_abs": Quantity("joints", lambda v: v.reference.qpos[7:], _POSE),
    "ref_joint_pos_rel": Quantity("joints", lambda v: v.reference.qpos[7:] - v.default_pose, _POSE),
    "ref_joint_vel": Quantity("joints", lambda v: v.reference.qvel[6:], ("qvel",)),
    "ref_height": Quantity(1, lambda v: v.reference.qpos[2:3], _POSE),
    "ref_roll_pitch": Quantity(2, lambda v: rotations.roll_pitch_of(_root(v.reference)), _POSE),
    "ref_lin_vel": Quantity(3, lambda v: _reference_velocity(v, 0), _MOVING),
    "ref_ang_vel": Quantity(3, lambda v: _reference_velocity(v, 3), _MOVING),
    "ref_foot_contact": Quantity(2, lambda v: v.reference.foot_contact, ("foot_contact",)),
    "ref_keypoint_pos": Quantity(3, lambda v, k: _keypoint(v, k)[:3, 3], _POSES, "keypoints"),
    "ref_keypoint_gravity": Quantity(3, lambda v, k: -_keypoint(v, k)[2, :3], _POSES, "keypoints"),
    "ref_keypoint_cvel": Quantity(
        6,
        lambda v, k: v.reference.kpt_cvel_in_gv[[*v.robot.keypoints].index(k)],
        ("kpt_cvel_in_gv",),
        "keypoints",
    ),
    "anchor_pos": Quantity(3, lambda v, link: _anchor(v, link)[:3, 3], _POSE, "links"),
    "anchor_ori": Quantity(6, lambda v, link: _anchor(v, link)[:3, :2].ravel(), _POSE, "links"),
    "heading_ori": Quantity(6, _orientation_from_heading, _POSE),
    "yaw_error": Quantity(2, _yaw_error, _POSE),
    "xy_error": Quantity(2, _xy_error, _POSE),
    "frame": Quantity(1, lambda v: jnp.array([v.now.frame], float)),
    "phase": Quantity(1, lambda v: jnp.array([v.now.frame / v.now.length])),
    "zeros": Quantity("size", lambda v: jnp.zeros(1)),
}
