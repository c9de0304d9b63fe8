"""Departures from the protocol, which sweeps and repeats vary from lane to lane."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from mjx_eval.data.clip import Clip
from mjx_eval.protocols import Protocol
from mjx_eval.support.errors import InputError

MAX_ACTION_DELAY = 10
PUSH_EVERY = 2  # s
# One unit of `sensor_noise`: standard deviations of the root's position, its quaternion (about
# 0.02 rad around each axis) and each joint, and then of the velocities of the three.
_SENSOR_SPREAD = np.array([0.01, 0.01, 0.01, 0.1, 0.1, 0.5], np.float32)


@dataclass(frozen=True)
class Conditions:
    """The defaults are the protocol."""

    kp_scale: float = 1.0
    kd_scale: float = 1.0
    torque_limit_scale: float = 1.0
    action_scale: float = 1.0
    action_delay: int = 0  # frames
    action_smoothing: float = 0.0  # the share of the previous target that is kept
    friction: float = 1.0  # multiplies the floor's, which is 1 in the benchmark's scene
    payload: float = 0.0  # kg at the torso's centre of mass
    sensor_noise: float = 0.0  # multiples of _SENSOR_SPREAD
    reference_delay: int = 0  # frames
    reference_noise: float = 0.0  # rad, on each joint angle of each frame
    push: float = 0.0  # m/s added to the root every PUSH_EVERY s, in a random direction
    start_noise: float = 0.0  # rad, on each starting joint angle
    seed: int = 0

    def __post_init__(self) -> None:
        highest = {"action_delay": MAX_ACTION_DELAY, "action_smoothing": 0.99}
        for field in dataclasses.fields(self):
            value, whole = getattr(self, field.name), field.type is int
            lowest, top = 0.01 if field.name == "friction" else 0, highest.get(field.name, 2**31)
            number = isinstance(value, int | float | np.number)
            if not number or not lowest <= value <= top or (whole and value != int(value)):
                kind = "a whole number" if whole else "a number"
                span = (
                    f"from {lowest} to {top}" if field.name in highest else f"of {lowest} or more"
                )
                raise InputError(f"{field.name} is {value!r}; give {kind} {span}")
            object.__setattr__(self, field.name, int(value) if whole else float(value))

    def off_protocol(self) -> dict[str, float]:
        """The values that differ from the protocol's."""
        neutral = dataclasses.asdict(Conditions())
        return {k: v for k, v in dataclasses.asdict(self).items() if v != neutral[k]}


@dataclass(frozen=True)
class Disturbance:
    """What some conditions do to one clip.

    It is drawn on the host from the seed and the clip's digest, so it is the same on every
    engine, in every lane, and for every setting of the other conditions.
    """

    qpos: np.ndarray  # at the start
    qvel: np.ndarray
    seen: Clip  # the reference as the tracker gets it
    sensor_noise: np.ndarray | None  # (T, nq + nv) added to qpos and qvel
    kicks: np.ndarray | None  # (T, 3) added to the root's velocity

    @classmethod
    def draw(
        cls, conditions: Conditions, protocol: Protocol, clip: Clip, digest: str, offset_seen: bool
    ) -> "Disturbance":
        def normal(stream: int, *shape: int) -> np.ndarray:
            random = np.random.default_rng([conditions.seed, stream, *digest.encode()])
            return random.standard_normal(shape, np.float32)

        frames, joints = len(clip.qpos), len(protocol.robot.joints)
        qpos, qvel = (np.array(part, float) for part in protocol.start(clip))
        if conditions.start_noise:
            qpos[7:] += conditions.start_noise * normal(0, joints)
        seen, noise, kicks = clip, None, None
        if (offset := clip.qpos[0, :2] - qpos[:2].astype(np.float32)).any() and not offset_seen:
            seen = seen._replace(qpos=clip.qpos - np.pad(offset, (0, len(qpos) - 2)))
        if conditions.reference_delay:
            late = (np.arange(frames) - conditions.reference_delay).clip(min=0)
            seen = Clip(*(array[late] for array in seen))
        if conditions.reference_noise:
            error = conditions.reference_noise * normal(1, frames, joints)
            seen = seen._replace(qpos=seen.qpos + np.pad(error, ((0, 0), (7, 0))))
        if conditions.sensor_noise:
            spread = np.repeat(_SENSOR_SPREAD, [3, 4, joints, 3, 3, joints])
            noise = conditions.sensor_noise * spread * normal(2, frames, len(spread))
        if conditions.push:
            every = round(PUSH_EVERY * protocol.rate)
            direction = normal(3, math.ceil(frames / every) - 1, 2)
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
            kicks = np.zeros((frames, 3), np.float32)
            kicks[every::every, :2] = conditions.push * direction
        return cls(qpos, qvel, seen, noise, kicks)
