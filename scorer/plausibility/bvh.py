"""BVH files, under any of the usual naming schemes and in any unit."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.keypoints import from_keypoints
from mjx_eval.scorer.plausibility.movement import Movement, median
from mjx_eval.scorer.plausibility.names import TRUNK, find_joints
from mjx_eval.support.array_files import reading_as
from mjx_eval.support.limits import checked_rate
from mjx_eval.support.text_table import read_lines

_CHANNELS = {axis + kind for axis in "xyz" for kind in ("position", "rotation")}
_DEEPEST = 200


@dataclass
class _Joint:
    name: str
    chain: tuple[int, ...]  # from the root down to this joint
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))
    columns: dict[str, int] = field(default_factory=dict)  # by channel, in the file's order


def read_bvh(path: Path) -> Movement:
    points, fps, rigid = read_points(path)
    movement = from_keypoints(points, fps, path)
    if rigid:
        movement = dataclasses.replace(movement, bone_lengths=None)
        movement = movement.noting("The skeleton is rigid, so bone length is not judged.")
    return movement


def without_calibration(movement: Movement) -> Movement:
    """Drop an opening T-pose or A-pose that the motion does not go on from."""
    if movement.capsules is None or movement.angles is None or movement.frames < 3:
        return movement
    first = dict(zip(body.COORDINATES, movement.angles[0], strict=True))
    if not all(
        max(abs(first[f"knee_angle_{s}"]), abs(first[f"elbow_flex_{s}"])) < 30
        and first[f"arm_add_{s}"] < -30
        for s in body.SIDES
    ):
        return movement
    centres = movement.capsules.mean(axis=2)
    steps = np.linalg.norm(np.diff(centres - centres[:, :1], axis=0), axis=-1)
    speed = np.nanmean(steps, axis=1) * movement.fps
    held = int((speed > 1e-3).argmax())
    # A converter that filters the motion smears the jump over the next few frames.
    smear = held + max(1, round(0.1 * movement.fps))
    usual = median(speed[smear : smear + round(0.5 * movement.fps) + 1])
    jumping = speed[held:smear] > max(3 * usual, 1)  # m/s
    if not jumping[0]:
        return movement
    count = held + int(np.cumprod(jumping).sum())
    more = f" The next {count - 1} hold it or blend out of it, and went too." if count > 1 else ""
    note = f"Dropped the first frame, a calibration pose.{more}"
    return movement.without_first(count).noting(note)


def read_points(path: Path) -> tuple[dict[str, np.ndarray], float, bool]:
    """The joints' positions, the frame rate, and whether the bones are rigid."""
    with reading_as(path, "BVH", "export it again"):
        joints, motion, fps = _parse(path)
    found = find_joints([joint.name for joint in joints], path)
    turns = {-1: np.eye(3)}
    places = {-1: np.zeros((len(motion), 3))}
    sliding = set()
    for index in sorted({i for end in found.values() for i in joints[end].chain}):
        parent = (-1, *joints[index].chain)[-2]
        shift, turn = _local_pose(joints[index], motion)
        places[index] = places[parent] + np.einsum("...ij,...j->...i", turns[parent], shift)
        turns[index] = turns[parent] @ turn
        if np.ptp(shift, axis=0).max() > 1e-4 * abs(shift).max():
            sliding.add(index)
    points = {name: places[index] for name, index in found.items()}
    above_hips = set(joints[found["hip_l"]].chain) & set(joints[found["hip_r"]].chain)
    rest = [sum(joints[i].offset for i in joints[found[name]].chain) for name in TRUNK]
    trunk = np.array([-0.5, -0.5, 0.5, 0.5]) @ np.array(rest)
    upright = np.where(abs(trunk) == abs(trunk).max(), trunk, 0)
    # Spine joints sit at any depth in the back. A rest pose that stands upright says more.
    if above_hips and np.linalg.norm(upright) > 0.95 * np.linalg.norm(trunk):
        pelvis = turns[max(above_hips)]
        points["spine"] = (points["hip_l"] + points["hip_r"]) / 2 + pelvis @ upright / 3
    return points, fps, sliding <= above_hips


def _parse(path: Path) -> tuple[list[_Joint], np.ndarray, float]:
    lines = [text.strip() for _, text in read_lines(path)]
    start = next((i for i, line in enumerate(lines) if line.upper() == "MOTION"), None)
    if start is None:
        raise ValueError("it has no MOTION section")
    joints = _hierarchy(lines[:start])
    frames, step = (float(line.rpartition(":")[2]) for line in lines[start + 1 : start + 3])
    if not (rows := lines[start + 3 :]) or len(rows) != frames:
        raise ValueError(f"it promises {frames:.0f} frames and holds {len(rows)}")
    motion = np.loadtxt(rows, ndmin=2)
    if (channels := sum(len(joint.columns) for joint in joints)) != motion.shape[1]:
        raise ValueError(f"it has {channels} channels, but {motion.shape[1]} values in a frame")
    if not np.isfinite(motion).all():
        raise ValueError(f"frame {np.isfinite(motion).all(axis=1).argmin()} is not finite")
    return joints, motion, checked_rate(1 / step, f"{path}: 1 / Frame Time")


def _hierarchy(lines: list[str]) -> list[_Joint]:
    joints: list[_Joint] = []
    chain: tuple[int, ...] = ()
    column = 0
    for line in "\n".join(lines).replace("{", "\n").replace("}", "\n}\n").split("\n"):
        keyword, *words = line.split() or [""]
        match keyword.upper():
            case "ROOT" | "JOINT" | "END" as kind:
                name = f"{joints[chain[-1]].name}_end" if kind == "END" else " ".join(words)
                if len(chain := (*chain, len(joints))) > _DEEPEST:
                    raise ValueError(f"its joints are nested more than {_DEEPEST} deep")
                joints.append(_Joint(name, chain))
            case "OFFSET":
                joints[chain[-1]].offset = np.array(words, float).reshape(3)
            case "CHANNELS":
                names = [word.lower() for word in words[1:]]
                if unknown := set(names) - _CHANNELS:
                    raise ValueError(f"it has the unknown channel {min(unknown)}")
                joints[chain[-1]].columns = {name: column + i for i, name in enumerate(names)}
                column += len(names)
            case "}":
                chain = chain[:-1]
    return joints


def _local_pose(joint: _Joint, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shift, given = np.zeros((len(motion), 3)), np.zeros(3, bool)
    turning = {}
    for channel, column in joint.columns.items():
        if channel.endswith("rotation"):
            turning[channel[0].upper()] = column
        else:
            axis = "xyz".index(channel[0])
            shift[:, axis], given[axis] = motion[:, column], True
    # Most programs put a position in the offset's place; some add the two.
    typical = np.median(shift, axis=0)
    replaces = np.linalg.norm(typical - joint.offset * given) < np.linalg.norm(typical)
    shift += np.where(given & replaces, 0, joint.offset)
    if not turning:
        return shift, np.eye(3)
    angles = motion[:, list(turning.values())]
    return shift, Rotation.from_euler("".join(turning), angles, degrees=True).as_matrix()
