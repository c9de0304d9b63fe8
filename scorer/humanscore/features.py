"""HumanScore's frame features. Everything here takes NumPy or JAX arrays, frames first."""

from collections.abc import Sequence

from mjx_eval.data import rotations
from mjx_eval.data.clip import ACTION_FEATURE_WIDTH, BENCHMARK_RATE, Clip, Trace
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError

BLOCK_WIDTHS = {
    "ref_pose": 7,
    "ref_root_navi_vel": 3,
    "ref_joint_pos": 29,
    "ref_joint_vel": 29,
    "ref_foot_contact": 2,
    "sensor_pose": 7,
    "imu_pose": 7,
    "action": ACTION_FEATURE_WIDTH,
    "motor_target": 29,
    "joint_pos": 29,
    "joint_vel": 29,
    "foot_contact": 2,
    "foot_force": 6,
    "foot_vel": 6,
    "foot_acc": 6,
    "linvel_pelvis": 3,
    "root_navi_vel": 6,
    "acu_root2gv_lin_vel": 3,
    "acu_root2gv_ang_vel": 3,
    "acu_kpt2gv_pose": 224,
    "acu_kpt_cvel_in_gv": 84,
    "next_ref2acu_gv_vel": 3,
    "next_ref2acu_kpt_pose": 224,
    "next_ref2acu_kpt_cvel": 84,
}
RELEASED_BLOCKS = tuple(name for name in BLOCK_WIDTHS if not name.startswith("next_"))
BLOCK_GROUPS = {
    "released": RELEASED_BLOCKS,
    "next": tuple(name for name in BLOCK_WIDTHS if name not in RELEASED_BLOCKS),
    "contact": ("foot_contact", "foot_force", "foot_vel", "foot_acc"),
}


def named_blocks(names: Sequence[str]) -> tuple[str, ...]:
    """The blocks that these names of blocks and of groups stand for, in the usual order."""
    for name in names:
        if name not in (known := [*BLOCK_GROUPS, *BLOCK_WIDTHS]):
            raise InputError(f"unknown feature block {name!r}; choose from {', '.join(known)}")
    wanted = {block for name in names for block in BLOCK_GROUPS.get(name, [name])}
    return tuple(name for name in BLOCK_WIDTHS if name in wanted)


def frame_blocks(trace: Trace, reference: Clip, upcoming: Clip) -> dict[str, Array]:
    """Each block but `foot_acc`, as (frames, width). `upcoming` is the reference a frame later."""
    robot = trace.robot
    xp = robot.qpos.__array_namespace__()
    pelvis = robot.kpt_pose[:, 0, :3, :3]
    linear = rotations.rotate(pelvis, robot.pelvis_vel)
    angular = rotations.rotate(pelvis, robot.qvel[:, 3:6])
    blocks = {
        "ref_pose": reference.qpos[:, :7],
        "ref_root_navi_vel": reference.gv_vel,
        "ref_joint_pos": reference.qpos[:, 7:],
        "ref_joint_vel": reference.qvel[:, 6:],
        "ref_foot_contact": reference.foot_contact,
        "sensor_pose": robot.qpos[:, :7],
        "imu_pose": robot.qpos[:, :7],
        "action": trace.action,
        "motor_target": trace.target,
        "joint_pos": robot.qpos[:, 7:],
        "joint_vel": robot.qvel[:, 6:],
        "foot_contact": xp.where(robot.foot_contact, 1, -1),
        "foot_force": robot.foot_force,
        "foot_vel": robot.foot_vel,
        "linvel_pelvis": robot.pelvis_vel,
        "root_navi_vel": xp.concat([angular, linear], axis=1),
        "acu_root2gv_lin_vel": linear,
        "acu_root2gv_ang_vel": angular,
        "acu_kpt2gv_pose": robot.kpt_pose,
        "acu_kpt_cvel_in_gv": robot.kpt_cvel,
        "next_ref2acu_gv_vel": upcoming.gv_vel - xp.concat([linear[:, :2], angular[:, 2:]], axis=1),
        "next_ref2acu_kpt_pose": rotations.compose(
            rotations.inverse(robot.kpt_pose), upcoming.kpt2gv_pose
        ),
        "next_ref2acu_kpt_cvel": upcoming.kpt_cvel_in_gv - robot.kpt_cvel,
    }
    return {name: block.reshape(len(block), -1).astype("float32") for name, block in blocks.items()}


def neighbours(frames: Array, length: Array | int) -> tuple[Array, Array]:
    """The frames that `foot_acc` differences: either side, or the frame itself at an end."""
    xp = frames.__array_namespace__()
    return xp.maximum(frames - 1, 0), xp.minimum(frames + 1, length - 1)


def foot_acc(vel_before: Array, vel_after: Array, frames_apart: Array) -> Array:
    apart = frames_apart.clip(min=1).astype(vel_after.dtype)
    return (vel_after - vel_before) * BENCHMARK_RATE / apart[:, None]


def rollout_blocks(trace: Trace, reference: Clip) -> dict[str, Array]:
    """Every block of a whole rollout, which may stop before its clip does."""
    frames = trace.target.__array_namespace__().arange(len(trace.target))
    upcoming = (frames + 1).clip(max=len(reference.qpos) - 1)
    blocks = frame_blocks(
        trace, Clip(*(a[frames] for a in reference)), Clip(*(a[upcoming] for a in reference))
    )
    before, after = neighbours(frames, len(frames))
    velocity = blocks["foot_vel"]
    blocks["foot_acc"] = foot_acc(velocity[before], velocity[after], after - before)
    return {name: blocks[name] for name in BLOCK_WIDTHS}


def columns(names: Sequence[str]) -> dict[str, slice]:
    """Where each block lies once these blocks are joined."""
    found, start = {}, 0
    for name in names:
        found[name] = slice(start, start + BLOCK_WIDTHS[name])
        start += BLOCK_WIDTHS[name]
    return found
