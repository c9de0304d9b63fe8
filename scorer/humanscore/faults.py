"""The proxy's view of a window: the five faults that the labelling rule goes by.

None of them changes when the robot and its clip are turned or moved over the floor together.
"""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.support.arrays import Array, absolute

BLOCKS = (
    *("ref_pose", "ref_foot_contact", "imu_pose", "joint_pos", "foot_contact", "foot_vel"),
    *("acu_kpt2gv_pose", "next_ref2acu_kpt_pose"),
)
FALLEN_HEIGHT, FALLEN_TILT = 0.25, 1.0  # m and rad from the reference's pelvis


def is_fallen(pose: Array, wanted: Array) -> Array:
    """For each frame, from the root's position and quaternion and the reference's."""
    up, wanted_up = (rotations.quat_to_matrix(p[:, 3:])[:, 2] for p in (pose, wanted))
    tilted = (up * wanted_up).sum(axis=1) < np.cos(FALLEN_TILT)
    return tilted | (absolute(pose[:, 2] - wanted[:, 2]) > FALLEN_HEIGHT)


def window_faults(blocks: Mapping[str, Array], real: Array) -> Array:
    """Fallen, jitter, sliding, gait and posture, as `preferences.rule.Faults` defines them."""

    def mean(values: Array, counted: Array) -> Array:
        values = values.reshape(len(values), -1)
        counted = jnp.broadcast_to(counted.reshape(len(values), -1), values.shape)
        return jnp.where(counted, values, 0).sum() / counted.sum().clip(min=1)

    poses, to_next = (blocks[name].reshape(len(real), -1, 4, 4) for name in BLOCKS[-2:])
    soles = np.array([[*G1.model.site(sole).pos, 1] for sole in G1.soles], np.float32)
    down = rotations.rotate(poses[:, G1.foot_keypoints], soles)[..., 2] < 0.05
    speed = jnp.linalg.norm(blocks["foot_vel"].reshape(-1, 2, 3)[..., :2], axis=-1)
    # No block holds the reference's keypoints, but the frame before leads to them.
    wanted = rotations.rotate(poses[:-1], to_next[:-1, ..., 3])
    offset = rotations.unrotate(poses[1:, :, :3, :3], (wanted - poses[1:, ..., 3])[..., :3])
    return jnp.stack(
        [
            mean(is_fallen(blocks["imu_pose"], blocks["ref_pose"]), real),
            mean(abs(jnp.diff(blocks["joint_pos"], 3, axis=0)) * BENCHMARK_RATE**3, real[3:]),
            mean(speed, real[:, None] & (blocks["foot_contact"] > 0)),
            mean(down != (blocks["ref_foot_contact"] > 0.5), real),
            mean(absolute(offset), real[1:]),
        ]
    )


def on_the_rules_scale(faults: Array) -> Array:
    """The rule compares three of them by ratio, above a floor. Usual windows come out near 0."""
    fallen, jitter, sliding, gait, posture = faults
    ratios = jnp.array([(jitter + 333) / 1700, (sliding + 0.04) / 0.14, (posture + 0.033) / 0.06])
    return jnp.append(jnp.array([fallen, gait - 0.45]), jnp.log(ratios))
