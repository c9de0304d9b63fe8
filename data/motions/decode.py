"""From a file's frames to a robot's poses at the wanted rate, or to why there are none."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.motions.defects import sign_flips
from mjx_eval.data.motions.formats.layout import Recording
from mjx_eval.data.motions.orders import (
    JOINT_COLUMNS,
    QUAT_COLUMNS,
    Choice,
    Orders,
    choose_orders,
    qpos_of,
)
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support import limits
from mjx_eval.support.errors import InputError


@dataclass(frozen=True)
class Hints:
    """What the user says of files that cannot say it themselves."""

    fps: float | None = None
    quat_order: str | None = None
    joint_order: str | None = None

    def __post_init__(self) -> None:
        if self.fps is not None:
            limits.checked_rate(self.fps, "`fps=`")
        for option, order, orders in (
            ("`quat_order=`", self.quat_order, QUAT_COLUMNS),
            ("`joint_order=`", self.joint_order, JOINT_COLUMNS),
        ):
            if order not in (None, *orders):
                raise InputError(f"{option} is {order!r}; give {' or '.join(orders)}")

    def unless(self, own: "Hints") -> "Hints":
        """A clip's own hints come before those for all clips."""
        return Hints(
            own.fps or self.fps,
            own.quat_order or self.quat_order,
            own.joint_order or self.joint_order,
        )


class ClipForm(NamedTuple):
    """What the clips are wanted for."""

    robot: Robot
    rate: float  # frames a second


@dataclass(frozen=True)
class Decoded:
    """A clip's poses in our order, at the file's own rate and with nothing repaired."""

    form: ClipForm
    qpos: np.ndarray
    fps: float
    fps_from: str
    quat: Choice
    joint: Choice
    locked: tuple[str, ...]  # joints that the file lacks, which stay at zero
    stored: Mapping[str, np.ndarray]  # more of `Clip`'s arrays, if they hold for these poses

    @property
    def as_is(self) -> bool:
        """The reference harness could read this clip, so it must stay as the harness sees it."""
        return "kpt2gv_pose" in self.stored

    @property
    def frames(self) -> int:
        """At the wanted rate."""
        return math.floor(self.form.rate * (len(self.qpos) - 1) / self.fps + 1e-6) + 1

    def poses(self) -> np.ndarray:
        """float32 at the wanted rate, with unit quaternions."""
        qpos = self.qpos.copy()
        norm = np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
        qpos[:, 3:7] /= np.where(abs(norm - 1) > 1e-6, norm, 1)
        if not self.as_is:
            qpos[:, :2] -= self.qpos[0, :2]
            qpos[sign_flips(qpos[:, 3:7]).cumsum() % 2 == 1, 3:7] *= -1
        if self.fps != self.form.rate:
            qpos = _resample(qpos, self.fps / self.form.rate, self.frames)
        return qpos.astype(np.float32)


def decode(recording: Recording, form: ClipForm, hints: Hints, borrowed: Orders) -> Decoded:
    _refuse_nonsense(recording)
    fps, fps_from = _rate(recording, hints)
    limits.check_duration(len(recording.position), fps)
    quat, joint = choose_orders(
        form.robot, recording, fps, Orders(hints.quat_order, hints.joint_order), borrowed
    )
    qpos = qpos_of(recording, slice(None), quat.order, joint.order)
    locked = recording.joints.missing or tuple(
        itertools.compress(JOINTS, JOINT_COLUMNS[joint.order] < 0)
    )
    unchanged = (fps, quat.order, joint.order) == (form.rate, "wxyz", "mujoco")
    stored = recording.stored if unchanged else {}
    decoded = Decoded(form, qpos, fps, fps_from, quat, joint, locked, stored)
    if decoded.frames < 2:
        raise InputError(
            f"lasts less than one step at {form.rate:g} Hz; a clip needs at least 2 frames"
        )
    return decoded


def _rate(recording: Recording, hints: Hints) -> tuple[float, str]:
    if recording.fps:
        return limits.checked_rate(recording.fps, "its rate"), "file"
    if hints.fps:
        return hints.fps, "given"
    if recording.usual_fps:
        return recording.usual_fps, "usual for this layout; `fps=` changes it"
    raise InputError("stores no frame rate; give `fps=`, or an fps column in a manifest")


def _refuse_nonsense(recording: Recording) -> None:
    if (frames := len(recording.position)) < 2:
        raise InputError(f"has {frames} frame(s); a clip needs at least 2")
    arrays = {
        "root position": recording.position,
        "root rotation": recording.quat,
        "joint angles": recording.joints.angles,
        **recording.stored,
    }
    for name, array in arrays.items():
        if not (finite := np.isfinite(array)).all():
            frame = finite.reshape(frames, -1).all(axis=1).argmin()
            raise InputError(f"has NaN or infinity in frame {frame}, in its {name}; mend or cut it")
    angles = abs(recording.joints.angles)
    if (angles > 2 * np.pi).mean() > 0.05 or angles.max() > 10 * np.pi:
        raise InputError(
            f"has joint angles of up to {angles.max():.3g}, which look like degrees;"
            " save them in radians"
        )
    norm = np.hypot.reduce(recording.quat, axis=1)
    if (wrong := abs(norm - 1) > 0.25).any():
        raise InputError(
            f"has a root quaternion of length {norm[wrong][0]:.3g} in frame {wrong.argmax()};"
            " check that the position comes first and a unit quaternion second"
        )
    height = np.median(abs(recording.position[:, 2]))
    if height > 5 or abs(recording.position).max() > 1e7:
        raise InputError(
            f"has its root {height:.3g} above the floor, or far out of reach; save positions in"
            " metres, with z up"
        )


def _resample(qpos: np.ndarray, step: float, frames: int) -> np.ndarray:
    """Frame k is the file's frame k x step, wherever it ends: linear, with slerp for the root."""
    at = np.minimum(np.arange(frames) * step, len(qpos) - 1)
    before = np.minimum(at.astype(int), len(qpos) - 2)
    start, end, share = qpos[before], qpos[before + 1], (at - before)[:, None]
    resampled = start + share * (end - start)
    start, end = start[:, 3:7], end[:, 3:7]
    turn = np.arccos((start * end).sum(axis=1, keepdims=True).clip(-1, 1)) / np.pi
    # sinc keeps the weights finite where the root does not turn.
    quat = sum(w * np.sinc(w * turn) * q for w, q in ((1 - share, start), (share, end)))
    resampled[:, 3:7] = quat / np.linalg.norm(quat, axis=1, keepdims=True)
    return resampled
