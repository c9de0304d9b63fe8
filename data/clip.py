"""Reference motions: the arrays of one, and a handle that loads them when needed."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError

FAMILIES = ("Daily", "HighlyDynamic", "Interaction", "Ground")
NO_FAMILY = "Other"
BENCHMARK_RATE = 50  # frames a second of HumanTracker's clips, and of all that is made for it


class Clip(NamedTuple):
    """A motion under the benchmark's names, frames first; `gv` is the heading frame.

    J is the robot's number of joints and K that of its keypoints: 29 and 14 on the G1.
    """

    qpos: Array  # (7 + J,) position in m, quaternion wxyz, joints in rad
    qvel: Array  # (6 + J,) linear and angular velocity, both in the world frame, then joints
    kpt2gv_pose: Array  # (K, 4, 4) keypoint poses
    kpt_cvel_in_gv: Array  # (K, 6) MuJoCo's cvel: angular, then linear
    gv_vel: Array  # (3,) forward and sideways speed in m/s, turning rate in rad/s
    foot_contact: Array  # (2,) left, right; 0 or 1

    @classmethod
    def blank(cls, joints: int, keypoints: int) -> "Clip":
        """One frame of zeros."""
        return cls(*_zeros(7 + joints, 6 + joints, (keypoints, 4, 4), (keypoints, 6), 3, 2))


class Reading(NamedTuple):
    """The simulated robot at the end of a frame."""

    qpos: Array  # (7 + J,)
    qvel: Array  # (6 + J,) as MuJoCo has it: the angular part is in the root's frame
    torque: Array  # (J,) N m, the last physics step's, within the tracker's limit
    kpt_pose: Array  # (K, 4, 4) in the heading frame
    kpt_cvel: Array  # (K, 6) in the heading frame
    pelvis_vel: Array  # (3,) m/s of the root's IMU, in the root's frame
    foot_pos: Array  # (2, 3) m, world frame
    foot_vel: Array  # (2, 3) m/s, world frame
    foot_contact: Array  # (2,) bool: touches the floor
    foot_force: Array  # (2, 3) N, summed in each contact's own frame, normal first
    saturated: Array  # (J,) bool: `torque` is at the tracker's limit or the joint's

    @classmethod
    def blank(cls, joints: int, keypoints: int) -> "Reading":
        """One frame of zeros."""
        qpos, qvel, poses, cvel, *_ = Clip.blank(joints, keypoints)
        torque, speed, feet = _zeros(joints, 3, (2, 3))
        touching, saturated = np.zeros(2, bool), np.zeros(joints, bool)
        return cls(qpos, qvel, torque, poses, cvel, speed, feet, feet, touching, feet, saturated)


def _zeros(*shapes: int | tuple[int, ...]) -> list[np.ndarray]:
    return [np.zeros(shape, np.float32) for shape in shapes]


class Trace(NamedTuple):
    """One frame of an episode: all that features and metrics are made from."""

    robot: Reading
    target: Array  # (J,) rad, as the motors received it
    action: Array  # the start of the network's output, in its own order


ACTION_FEATURE_WIDTH = 25  # HumanScore's quirk: it reads no more of the output


class Defect(NamedTuple):
    """A flaw of a reference motion, where it is worst."""

    kind: str
    frame: int  # of the file, from 0
    size: float  # in the unit that `text` names
    text: str


@dataclass(frozen=True)
class Motion:
    """A clip that is not in memory yet, so that a dataset of any size can be listed."""

    name: str  # unique in its dataset: the path below the dataset's folder
    family: str
    frames: int
    digest: str  # changes whenever the clip does
    load: Callable[[], Clip] = field(repr=False, compare=False)
    description: str = ""
    source: str = ""  # the motion that it was cut or mirrored from, if a manifest says
    rate: float = BENCHMARK_RATE  # of the frames that `load` gives

    def __post_init__(self) -> None:
        if self.frames < 2:
            raise InputError(f"{self.name} has {self.frames} frame(s); a clip needs at least 2")

    @classmethod
    def of(
        cls, clip: Clip, name: str, family: str = NO_FAMILY, rate: float = BENCHMARK_RATE
    ) -> "Motion":
        """Wrap a clip that is already in memory."""
        digest = hashlib.sha256()
        for array in clip:
            digest.update(array.tobytes())
        return cls(name, family, len(clip.qpos), digest.hexdigest(), lambda: clip, rate=rate)


def family_label(family: str | None) -> str:
    return "Overall" if family is None else family


def in_paper_order(families: Iterable[str]) -> list[str]:
    return sorted(
        families, key=lambda f: (FAMILIES.index(f) if f in FAMILIES else len(FAMILIES), f)
    )
