"""The benchmark's metrics over one pair's windows, from their feature blocks alone."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import Clip, Reading, Trace
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.kinematics import keypoint_poses
from mjx_eval.device.tally import add_frames, empty_tally, outcome_of
from mjx_eval.protocols import HUMANTRACKER
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.shards import PAIR_FRAMES, Blocks, Pair
from mjx_eval.support.arrays import Array

# The paper's six, by their keys in a clip's row.
ANALYTIC = {
    "kpt_pos_mae": "Keypoint position, per axis",
    "joint_vel_mae": "Joint velocity",
    "joint_pos_mae": "MPJPE",
    "foot_contact_acc": "Foot contact",
    "joint_jerk_mean": "Jerk",
    "joint_acc_mean": "Acceleration",
}
MEASURED = {
    metric.key: metric for metric in HUMANTRACKER.metrics if metric.key in (*ANALYTIC, "foot_slip")
}
_PROTOCOL = dataclasses.replace(HUMANTRACKER, metrics=tuple(MEASURED.values()))
POSE_BLOCKS = ("ref_pose", "ref_joint_pos", "imu_pose", "joint_pos")
_BLOCKS = (
    *POSE_BLOCKS,
    *("ref_joint_vel", "ref_foot_contact", "joint_vel", "acu_kpt2gv_pose"),
    *("foot_contact", "foot_vel"),
)


class Measured(NamedTuple):
    """One candidate."""

    blocks: Blocks
    metrics: dict[str, float]  # NaN where the window is too short


def robot_qpos(blocks: Blocks) -> np.ndarray:
    return np.hstack([blocks["imu_pose"], blocks["joint_pos"]])


def reference_qpos(blocks: Blocks) -> np.ndarray:
    return np.hstack([blocks["ref_pose"], blocks["ref_joint_pos"]])


def measure(
    pairs: Sequence[Pair], progress: Callable[[int, int], None] | None = None
) -> Iterator[tuple[Pair, list[Measured]]]:
    for done, (pair, row) in enumerate(shards.read_rows(pairs), start=1):
        both = shards.candidates(pair, row, _BLOCKS)
        qpos = reference_qpos(both[0])
        # No block holds the reference's keypoints at the same frame, so they come from its pose.
        keypoints = keypoint_poses(G1, qpos)
        yield pair, [Measured(blocks, _metrics(blocks, keypoints)) for blocks in both]
        if progress:
            progress(done, len(pairs))


def _metrics(blocks: Blocks, reference_keypoints: np.ndarray) -> dict[str, float]:
    frames = len(reference_keypoints)
    poses = blocks["acu_kpt2gv_pose"].reshape(frames, -1, 4, 4)
    sites = np.array([[*G1.model.site(sole).pos, 1] for sole in G1.soles], np.float32)
    robot = dict.fromkeys(Reading._fields) | {
        "qpos": robot_qpos(blocks),
        "qvel": np.pad(blocks["joint_vel"], ((0, 0), (6, 0))),
        "kpt_pose": poses,
        "foot_pos": rotations.rotate(poses[:, G1.foot_keypoints], sites)[
            ..., :3
        ],  # only heights are read
        "foot_vel": blocks["foot_vel"].reshape(frames, 2, 3),
        "foot_contact": blocks["foot_contact"] > 0,
    }
    reference = dict.fromkeys(Clip._fields) | {
        "qpos": reference_qpos(blocks),
        "qvel": np.pad(blocks["ref_joint_vel"], ((0, 0), (6, 0))),
        "kpt2gv_pose": reference_keypoints,
        "foot_contact": blocks["ref_foot_contact"],
    }
    rows = np.arange(PAIR_FRAMES).clip(max=frames - 1)  # one length, so one compilation
    padded = jax.tree.map(
        lambda a: a[rows], (Reading._make(robot.values()), Clip._make(reference.values()))
    )
    with jax.enable_x64(False):
        return {key: float(v) for key, v in jax.device_get(_tallied(*padded, frames)).items()}


@jax.jit
def _tallied(robot: Reading, reference: Clip, frames: Array) -> dict[str, Array]:
    live, trace = np.arange(PAIR_FRAMES) < frames, Trace._make([robot, None, None])
    tally = add_frames(_PROTOCOL, empty_tally(_PROTOCOL), trace, reference, live)
    return outcome_of(_PROTOCOL, tally).metrics
