"""From 3D joint positions to angles, capsules and bone lengths.

Everything is measured on the body itself, so no axis has to be up.
"""

from collections.abc import Mapping

import numpy as np

from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.joints import ARM, LEG, Joints
from mjx_eval.scorer.plausibility.movement import Movement, median, stacked
from mjx_eval.support.errors import InputError

type Points = Mapping[str, np.ndarray]  # (frames, 3) by the names of names.py; NaN where unknown

METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "in": 0.0254}
# Our figures for an adult of about 1.7 m. The radii are slim, since flesh gives way.
_LIMBS = {  # part: its ends, its length and its radius in m
    "thigh": ("hip", "knee", 0.41, 0.06),
    "shank": ("knee", "ankle", 0.41, 0.04),
    "foot": ("ankle", "toe", 0.14, 0.03),
    "upper_arm": ("shoulder", "elbow", 0.29, 0.035),
    "forearm": ("elbow", "wrist", 0.25, 0.03),
    "hand": ("wrist", "hand", 0.08, 0.02),
}
_TORSO_LENGTH = 0.5
_TRUNK_RADII = {"pelvis": 0.07, "torso": 0.1, "head": 0.07}
_LENGTHS = np.array([_TORSO_LENGTH, *(_LIMBS[bone[:-2]][2] for bone in body.BONES[1:])])
_RADII = np.array([_TRUNK_RADII.get(part) or _LIMBS[part[:-2]][3] for part in body.PARTS])


def from_keypoints(points: Points, fps: float, source: object, unit: str | None = None) -> Movement:
    """Without a `unit`, the body is given the size of an average adult."""
    if unit is not None and unit not in METRES:
        raise InputError(f"{source} is in the unit {unit!r}; use one of {', '.join(METRES)}")
    points = _with_centres(points)
    lengths = _bone_lengths(points)
    typical = median(lengths)
    if not (seen := typical > 0).any():
        raise InputError(f"{source} shows no limb or trunk in any frame; check its positions")
    size = typical[seen].sum() / _LENGTHS[seen].sum()
    scale = 1 / size if unit is None else METRES[unit]
    if not 0.2 < size * scale < 3:
        raise InputError(
            f"{source} says that it is in {unit}, which makes the person"
            f" {1.7 * size * scale:.3g} m tall; correct its unit"
        )
    notes = []
    if _faces_backwards(points):
        scale = -scale
        notes.append("Mirrored, since the feet pointed backwards as they do in left-handed axes.")
    points = {name: scale * position for name, position in points.items()}
    if "spine" not in points:
        notes.append("With no spine joint, hip flexion includes the bending of the back.")
    if "heel_l" not in points:
        notes.append("With no heel point, the ankles' range is not judged.")
    return Movement(
        fps,
        len(lengths),
        0,
        *_joints(points).arrays(),
        capsules=_capsules(points),
        radii=_RADII * size * abs(scale),
        bone_lengths=lengths * abs(scale),
        notes=tuple(notes),
    )


def known_points(points: np.ndarray) -> np.ndarray:
    """An unseen joint is often stored as zeros."""
    return np.where((points.any(axis=1) & np.isfinite(points).all(axis=1))[:, None], points, np.nan)


def _with_centres(given: Points) -> Points:
    points = {name: known_points(position) for name, position in given.items()}
    for centre, pair in {"hips": "hip", "shoulders": "shoulder", "head": "ear"}.items():
        if f"{pair}_l" in points and f"{pair}_r" in points:
            points[centre] = (points[f"{pair}_l"] + points[f"{pair}_r"]) / 2
    if "spine" in points:
        low, high = (median(_length(points[p] - points["hips"])) for p in ("spine", "shoulders"))
        if not 0.15 * high < low < 0.75 * high:  # too near either end to give a direction
            del points["spine"]
    return points


def _limb_ends(points: Points) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    return {
        f"{part}_{side}": (points[f"{start}_{side}"], points[f"{end}_{side}"])
        for part, (start, end, _, _) in _LIMBS.items()
        for side in body.SIDES
        if f"{start}_{side}" in points and f"{end}_{side}" in points
    }


def _bone_lengths(points: Points) -> np.ndarray:
    ends = _limb_ends(points) | {"torso": (points["hips"], points["shoulders"])}
    return stacked({bone: _length(end - start) for bone, (start, end) in ends.items()}, body.BONES)


def _capsules(points: Points) -> np.ndarray:
    hips, trunk = points["hips"], points["shoulders"] - points["hips"]
    ends = _limb_ends(points) | {
        "pelvis": (points["hip_l"], points["hip_r"]),
        "torso": (hips + 0.2 * trunk, hips + 0.8 * trunk),  # its caps reach the rest of the way
    }
    if "head" in points:
        ends["head"] = (points["head"], points["head"])
    return stacked({part: np.stack(pair, axis=1) for part, pair in ends.items()}, body.PARTS)


def _faces_backwards(points: Points) -> bool:
    """Whether the toes mostly point behind the body while the legs are under it."""
    up = _unit(points["shoulders"] - points["hips"])
    forward = _unit(np.cross(up, points["hip_r"] - points["hip_l"]))
    ahead = [
        _dot(_unit(toe - ankle), forward)[_dot(_unit(points["hips"] - ankle), up) > 0.8]
        for part, (ankle, toe) in _limb_ends(points).items()
        if part.startswith("foot")
    ]
    return bool(ahead) and bool(median(np.concatenate(ahead)) < -0.3)


def _joints(points: Points) -> Joints:
    top, bottom = points.get("spine", points["shoulders"]), points.get("spine", points["hips"])
    pelvis = _orientation(top - points["hips"], points["hip_r"] - points["hip_l"])
    torso = _orientation(points["shoulders"] - bottom, points["shoulder_r"] - points["shoulder_l"])
    joints = Joints()
    joints.add_pelvis(pelvis)
    joints.add_trunk(pelvis, torso)
    if "spine" not in points:  # it would be 0 whatever the back did
        del joints.fitting["lumbar_extension"], joints.smooth["lumbar_extension"]
    along = {part: _unit(end - start) for part, (start, end) in _limb_ends(points).items()}
    unknown = np.full_like(top, np.nan)
    for side in body.SIDES:
        # A knee folds backwards and an elbow forwards.
        for limb, parent, parts, fold in (
            (LEG, pelvis, ("thigh", "shank"), -1),
            (ARM, torso, ("upper_arm", "forearm"), 1),
        ):
            upper, lower = (along.get(f"{part}_{side}", unknown) for part in parts)
            hinge = np.cross(upper, lower)
            bend = np.degrees(np.atan2(_length(hinge), _dot(upper, lower)))
            right = fold * _unit(hinge)
            turn = parent.mT @ np.stack([np.cross(-upper, right), -upper, right], axis=-1)
            joints.add_limb(limb, side, turn, bend, signed=False)
        heel, toe = points.get(f"heel_{side}"), points.get(f"toe_{side}", unknown)
        sole = along.get(f"foot_{side}", unknown) if heel is None else _unit(toe - heel)
        drop = np.arcsin(_dot(sole, along.get(f"shank_{side}", unknown)).clip(-1, 1))
        joints.add_hinge(f"ankle_angle_{side}", -np.degrees(drop))
        if heel is None:  # the line from ankle to toe is off the sole by an angle we do not know
            del joints.fitting[f"ankle_angle_{side}"]
    return joints


def _orientation(roughly_up: np.ndarray, right: np.ndarray) -> np.ndarray:
    right = _unit(right)
    forward = _unit(np.cross(roughly_up, right))
    return np.stack([forward, np.cross(right, forward), right], axis=-1)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("fi,fi->f", a, b)


def _length(vector: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(vector, vector))


def _unit(vector: np.ndarray) -> np.ndarray:
    length = _length(vector)
    return vector / np.where(length > 0, length, np.nan)[:, None]
