"""Names and orders of the Unitree G1."""

from collections.abc import Sequence

import numpy as np

SIDES = ("left", "right")
_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_WAIST = ("waist_yaw", "waist_roll", "waist_pitch")
_ARM = (
    "shoulder_pitch",
    "shoulder_roll",
    "shoulder_yaw",
    "elbow",
    "wrist_roll",
    "wrist_pitch",
    "wrist_yaw",
)


def _both_sides(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for side in SIDES for part in parts)


JOINTS = _both_sides(*_LEG) + _WAIST + _both_sides(*_ARM)
KEYPOINTS = (
    "pelvis",
    *_both_sides("hip_roll", "knee", "ankle_roll"),
    "torso",
    *_both_sides("shoulder_roll", "elbow", "wrist_yaw"),
)
FEET = tuple(KEYPOINTS.index(name) for name in _both_sides("ankle_roll"))
NQ, NV = 7 + len(JOINTS), 6 + len(JOINTS)

# JOINTS[i] is joint ISAAC_INDEX[i] in Isaac Lab's order.
ISAAC_INDEX = np.array(
    [0, 3, 6, 9, 13, 17, 1, 4, 7, 10, 14, 18, 2, 5, 8,
     11, 15, 19, 21, 23, 25, 27, 12, 16, 20, 22, 24, 26, 28]
)  # fmt: skip


def body_name(link: str) -> str:
    """The name that G1 scenes give a link's body."""
    return link if link in ("world", "pelvis") else f"{link}_link"


def joint_mask(*words: str) -> np.ndarray:
    """(29,) True for the joints whose name holds any of the words."""
    return np.array([any(word in joint for word in words) for joint in JOINTS])


def per_joint(leg: Sequence[float], waist: Sequence[float], arm: Sequence[float]) -> np.ndarray:
    """(29,) the same values on both sides, as gains are."""
    return np.array([*leg, *leg, *waist, *arm, *arm], dtype=float)


def symmetric_pose(
    leg: Sequence[float], waist: Sequence[float], arm: Sequence[float]
) -> np.ndarray:
    """(29,) joint angles from those of the left side: roll and yaw change sign on the right."""
    return per_joint(leg, waist, arm) * np.where(
        joint_mask("right") & joint_mask("roll", "yaw"), -1, 1
    )
