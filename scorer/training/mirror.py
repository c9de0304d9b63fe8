"""Swap left and right in frame features, which doubles the training data."""

from collections.abc import Sequence

import numpy as np

from mjx_eval.data.clip import ACTION_FEATURE_WIDTH
from mjx_eval.data.g1 import JOINTS, KEYPOINTS, SIDES, joint_mask
from mjx_eval.scorer.humanscore.features import columns
from mjx_eval.support.arrays import Array

# Value i of the mirror image is value source[i] of the original, times sign[i].
type _Reflection = tuple[np.ndarray, np.ndarray]  # (source, sign)

_POLAR, _AXIAL = (1, -1, 1), (-1, 1, -1)
_POSE, _HEADING_VEL = (*_POLAR, 1, *_AXIAL), (1, -1, -1)
_MATRIX = tuple(np.outer([*_POLAR, 1], [*_POLAR, 1]).ravel())


def _in_place(signs: Sequence[int]) -> _Reflection:
    return np.arange(len(signs)), np.array(signs)


def _swapped(parts: Sequence[str], signs: Sequence[int]) -> _Reflection:
    """Each part has one value for each sign, and trades them with the part on the other side."""
    partners = [
        parts.index(p.replace("left", "right") if "left" in p else p.replace("right", "left"))
        for p in parts
    ]
    source = np.arange(len(parts) * len(signs)).reshape(len(parts), -1)[partners]
    return source.ravel(), np.tile(signs, len(parts))


def _joints(count: int) -> _Reflection:
    """The first `count` joints. One whose partner is not among them stays as it is."""
    source = _swapped(JOINTS, [1])[0][:count]
    paired = source < count
    turns = paired & joint_mask("roll", "yaw")[:count]
    return np.where(paired, source, np.arange(count)), np.where(turns, -1, 1)


_REFLECTIONS = {
    block: reflection
    for blocks, reflection in [
        ("ref_pose sensor_pose imu_pose", _in_place(_POSE)),
        ("ref_root_navi_vel next_ref2acu_gv_vel", _in_place(_HEADING_VEL)),
        ("ref_joint_pos ref_joint_vel motor_target joint_pos joint_vel", _joints(len(JOINTS))),
        ("action", _joints(ACTION_FEATURE_WIDTH)),
        ("ref_foot_contact foot_contact", _swapped(SIDES, [1])),
        ("foot_force foot_vel foot_acc", _swapped(SIDES, _POLAR)),
        ("linvel_pelvis acu_root2gv_lin_vel", _in_place(_POLAR)),
        ("acu_root2gv_ang_vel", _in_place(_AXIAL)),
        ("root_navi_vel", _in_place(_AXIAL + _POLAR)),
        ("acu_kpt2gv_pose next_ref2acu_kpt_pose", _swapped(KEYPOINTS, _MATRIX)),
        ("acu_kpt_cvel_in_gv next_ref2acu_kpt_cvel", _swapped(KEYPOINTS, _AXIAL + _POLAR)),
    ]
    for block in blocks.split()
}


def mirror(features: Array, blocks: Sequence[str]) -> Array:
    """The mirror image of (..., width) features that are made of these blocks."""
    source = [_REFLECTIONS[name][0] + place.start for name, place in columns(blocks).items()]
    sign = np.concatenate([_REFLECTIONS[name][1] for name in blocks], dtype=np.float32)
    return features[..., np.concatenate(source)] * sign
