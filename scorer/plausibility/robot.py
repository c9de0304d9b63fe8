"""The G1 as a human body: its joints as human coordinates, its own shapes as the parts."""

from collections.abc import Iterable

import numpy as np

from mjx_eval.data import g1
from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.robots import kinematics
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.joints import ARM, LEG, Joints
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.scorer.plausibility.scores import ClipScore
from mjx_eval.scorer.plausibility.scoring import score_movements
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError

_SIDES = dict(zip(body.SIDES, g1.SIDES, strict=True))
_FORWARD_UP_RIGHT = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]).T
_LINKS = ("pelvis", "torso", *(f"{s}_{b}_yaw" for s in g1.SIDES for b in ("hip", "shoulder")))
_HINGES = {
    "ankle_angle": "ankle_pitch",
    "subtalar_angle": "ankle_roll",
    "pro_sup": "wrist_roll",
    "wrist_flex": "wrist_yaw",
    "wrist_dev": "wrist_pitch",
}
# A part runs from the start of one collision shape to the end of another, as thin as the thinner.
_SHAPES = {part: (part, part) for part in ("pelvis", "torso", "head")} | {
    f"{part}_{s}": (f"{side}_{first}", f"{side}_{last}")
    for s, side in _SIDES.items()
    for part, first, last in (
        ("thigh", "thigh", "thigh"),
        ("shank", "shin", "linkage_brace"),
        ("foot", "foot2", "foot2"),
        ("upper_arm", "shoulder_yaw", "shoulder_yaw"),
        ("forearm", "elbow_yaw", "wrist"),
        ("hand", "hand", "hand"),
    )
}


def score_g1(clips: Iterable[Array], variant: body.Variant = "revised") -> list[ClipScore]:
    """Metrics III to VI of each (frames, 36) `qpos` at 50 Hz."""
    return score_movements(map(from_qpos, clips), variant)


def from_qpos(qpos: Array) -> Movement:
    qpos = np.asarray(qpos, float)
    if qpos.shape[1:] != (g1.NQ,):
        raise InputError(f"G1 poses have the shape (frames, {g1.NQ}), not {qpos.shape}")
    if not len(qpos):  # a rollout that diverged at once
        return Movement(BENCHMARK_RATE, 0)
    qpos = np.where(np.isfinite(qpos).all(axis=1, keepdims=True), qpos, np.nan)
    turns, capsules, radii = _kinematics(qpos)
    links = dict(zip(_LINKS, turns.swapaxes(0, 1), strict=True))
    angle = dict(zip(g1.JOINTS, np.degrees(qpos[:, 7:]).T, strict=True))

    joints = Joints()
    joints.add_pelvis(links["pelvis"])
    joints.add_trunk(links["pelvis"], links["torso"])
    for s, side in _SIDES.items():
        hip = links["pelvis"].mT @ links[f"{side}_hip_yaw"]
        shoulder = links["torso"].mT @ links[f"{side}_shoulder_yaw"]
        joints.add_limb(LEG, s, hip, angle[f"{side}_knee"], signed=True)
        # At zero the G1's forearm points forward.
        joints.add_limb(ARM, s, shoulder, 90 - angle[f"{side}_elbow"], signed=True)
        # Raising the toes is negative on the G1. The other hinges have no range, so no sign.
        for name, joint in _HINGES.items():
            joints.add_hinge(f"{name}_{s}", -angle[f"{side}_{joint}"])
    return Movement(BENCHMARK_RATE, len(qpos), 0, *joints.arrays(), capsules, radii)


def _kinematics(qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How each of _LINKS has turned from standing, and the parts' axes and radii."""
    model = G1.model
    shapes = np.array([[model.geom(f"{s}_collision").id for s in _SHAPES[p]] for p in body.PARTS])
    poses = np.vstack([model.qpos0, qpos])
    (turns,) = kinematics.forward(G1, poses, None, ("xmat",), [G1.links[name] for name in _LINKS])
    centres, axes = kinematics.forward(
        G1, poses, None, ("geom_xpos", "geom_xmat"), shapes.ravel().tolist()
    )
    turns = turns.reshape(len(poses), -1, 3, 3)
    centres, axes = (
        a.reshape(-1, *shapes.shape, 3) for a in (centres, axes.reshape(-1, 9)[:, 2::3])
    )
    radius, half_length = model.geom_size[shapes, 0], model.geom_size[shapes, 1]
    # MuJoCo points a capsule's z axis from its end to its start.
    capsules = centres + axes * (half_length * [1, -1])[..., None].astype(np.float32)
    return turns[1:] @ (turns[0].mT @ _FORWARD_UP_RIGHT), capsules[1:], radius.min(axis=1)
