"""BeyondMimic and mjlab: joint angles and world poses of bodies, often with no names for either."""

from mjx_eval.data.motions.formats.layout import (
    Layout,
    Recording,
    joints_by_name,
    nameless_joints,
    pelvis_among,
)
from mjx_eval.data.motions.formats.source import Source

KEYS = ("joint_pos", "body_pos_w", "body_quat_w")


def read(source: Source) -> Recording:
    names = source.names("joint_names")
    joints = source.frames("joint_pos", None)
    bodies = source.frames("body_pos_w", None, 3)
    pelvis = pelvis_among(bodies, source.names("body_names"))
    return Recording(
        bodies[:, pelvis],
        source.frames("body_quat_w", bodies.shape[1], 4)[:, pelvis],
        joints_by_name(joints, names, source.robot)
        if names
        else nameless_joints(joints, source.robot),
        source.rate(),
        quat_order=None,
        joint_order=None,
        bodies=bodies,
    )


LAYOUT = Layout("BeyondMimic", lambda source: source.has(*KEYS), read)
