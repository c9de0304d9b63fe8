"""The benchmark's metrics over one pair's windows, from their feature blocks alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import Clip, Reading, Trace
from mjx_eval.data.g1 import FEET, KEYPOINTS, NV, SIDES
from mjx_eval.data.reference import derive_clip
from mjx_eval.data.robot import g1_model
from mjx_eval.data.rotations import Array
from mjx_eval.failure import watched_by
from mjx_eval.metrics import METRICS
from mjx_eval.scorer import shards
from mjx_eval.scorer.shards import PAIR_FRAMES, Blocks, Pair
from mjx_eval.tally import add_frames, empty_tally, outcome_of

# The paper's six, by their keys in a clip's row.
ANALYTIC = {
    "kpt_pos_mae": "Keypoint position, per axis",
    "joint_vel_mae": "Joint velocity",
    "joint_pos_mae": "MPJPE",
    "foot_contact_acc": "Foot contact",
    "joint_jerk_mean": "Jerk",
    "joint_acc_mean": "Acceleration",
}
MEASURED = {metric.key: metric for metric in METRICS if metric.key in (*ANALYTIC, "foot_slip")}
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
        still = np.zeros((pair.frames, NV))  # velocities cannot be derived from a single frame
        keypoints = derive_clip(qpos, qvel=still, gv_vel=still[:, :3]).kpt2gv_pose
        yield pair, [Measured(blocks, _metrics(blocks, keypoints)) for blocks in both]
        if progress:
            progress(done, len(pairs))


def _metrics(blocks: Blocks, reference_keypoints: np.ndarray) -> dict[str, float]:
    frames = len(reference_keypoints)
    poses = blocks["acu_kpt2gv_pose"].reshape(frames, len(KEYPOINTS), 4, 4)
    sites = np.array([[*g1_model().site(f"{side}_foot").pos, 1] for side in SIDES], np.float32)
    robot = dict.fromkeys(Reading._fields) | {
        "qpos": robot_qpos(blocks),
        "qvel": np.pad(blocks["joint_vel"], ((0, 0), (6, 0))),
        "kpt_pose": poses,
        "foot_pos": rotations.rotate(poses[:, FEET], sites)[..., :3],  # only heights are read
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
    padded = jax.tree.map(lambda a: a[rows], (Reading(**robot), Clip(**reference)))
    with jax.enable_x64(False):
        return {key: float(v) for key, v in jax.device_get(_tallied(*padded, frames)).items()}


@jax.jit
def _tallied(robot: Reading, reference: Clip, frames: Array) -> dict[str, Array]:
    live, trace = np.arange(PAIR_FRAMES) < frames, Trace(robot, None, None)
    tally = add_frames(
        empty_tally(list(MEASURED.values())), trace, reference, live, watched_by("trunk")
    )
    return outcome_of(tally).metrics
