"""Motions made in code, for the demo, the tests and the benchmarks.

A generator says where the pelvis and the feet go and how the upper body is held; the legs follow
by inverse kinematics. The same name, length and seed always give the same clip.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mjx_eval.data.clip import BENCHMARK_RATE, Clip, Motion
from mjx_eval.data.g1 import JOINTS, SIDES, symmetric_pose
from mjx_eval.data.robots.reference import derive_clip

THIGH, SHANK, ANKLE_HEIGHT = 0.3366, 0.30, 0.0526
HIP = np.array([[0, 0.1185, -0.1027], [0, -0.1185, -0.1027]])
_STANDING_HEIGHT = 0.775
_RELAXED = symmetric_pose([0] * 6, [0] * 3, [0.1, 0.25, 0, 1.1, 0, 0, 0])


@dataclass
class Plan:
    """A motion under construction, which starts as standing still."""

    time: np.ndarray  # (T,) s
    random: np.random.Generator

    def __post_init__(self) -> None:
        frames = len(self.time)
        self.pelvis = np.tile([0, 0, _STANDING_HEIGHT], (frames, 1))
        self.roll, self.pitch, self.yaw = np.zeros((3, frames))
        self.ankles = np.tile(HIP * [1, 1, 0] + [-0.01, 0, ANKLE_HEIGHT], (frames, 1, 1))
        self.foot_yaw = np.zeros((frames, 2))
        self.joints = np.tile(_RELAXED, (frames, 1))

    def pulse(self, shortest: float, longest: float) -> np.ndarray:
        """0 to 1 and back, over and over, with a period drawn from the range."""
        return np.sin(np.pi * self.time / self.random.uniform(shortest, longest)) ** 2

    def move(self, joint: str, angle: np.ndarray) -> None:
        self.joints[:, JOINTS.index(joint)] += angle

    def qpos(self) -> np.ndarray:
        root = Rotation.from_euler("xyz", np.stack([self.roll, self.pitch, self.yaw], axis=1))
        for side in range(2):
            x, y, z = (root.inv().apply(self.ankles[:, side] - self.pelvis) - HIP[side]).T
            reach = np.minimum(np.sqrt(x**2 + y**2 + z**2), THIGH + SHANK - 1e-3)
            knee = np.arccos((reach**2 - THIGH**2 - SHANK**2) / (2 * THIGH * SHANK))
            hip = -np.arctan2(x, np.hypot(y, z)) - np.arcsin(SHANK * np.sin(knee) / reach)
            roll = np.clip(np.arctan2(y, -z), -0.5, 0.5)
            ankle = np.clip(-hip - knee - self.pitch, -0.87, 0.52)
            twist = self.foot_yaw[:, side] - self.yaw
            leg = [hip, roll, twist, knee, ankle, np.clip(-roll - self.roll, -0.26, 0.26)]
            self.joints[:, 6 * side : 6 * side + 6] = np.stack(leg, axis=1)
        return np.hstack([self.pelvis, root.as_quat(scalar_first=True), self.joints])


def ease(x: np.ndarray) -> np.ndarray:
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def _gait(plan: Plan, forward: float, sideways: float, turn: float, period: float) -> None:
    """Follow an arc, planting each foot beside where the pelvis will be at mid-stance."""
    clock = np.arange(0, plan.time[-1] + 2 * period + 1, 1 / BENCHMARK_RATE)
    pace = ease((clock - 0.5) / 1.5) / BENCHMARK_RATE
    yaw = np.cumsum(turn * pace)
    path = np.cumsum((forward + 1j * sideways) * pace * np.exp(1j * yaw))

    def plant(cycle: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        when = np.where(cycle < 0, 0, 0.5 + (cycle + side / 2 + 0.7) * period)
        facing = np.interp(when, clock, yaw)
        return np.interp(when, clock, path) + 0.9j * HIP[side, 1] * np.exp(1j * facing), facing

    cycles = (plan.time - 0.5) / period
    lift = plan.random.uniform(0.06, 0.11)
    for side in range(2):
        cycle, phase = np.divmod(cycles - side / 2, 1)
        swing = np.where(cycle < 0, 1, np.minimum(phase / 0.4, 1))
        (old, old_yaw), (new, new_yaw) = plant(cycle - 1, side), plant(cycle, side)
        foot = old + (new - old) * ease(swing)
        height = ANKLE_HEIGHT + lift * np.sin(np.pi * swing) ** 2
        plan.ankles[:, side] = np.stack([foot.real, foot.imag, height], axis=1)
        plan.foot_yaw[:, side] = old_yaw + (new_yaw - old_yaw) * ease(swing)
        arm_swing = 0.5 * forward * np.cos(2 * np.pi * (cycles - side / 2)) * ease(cycles)
        plan.move(f"{SIDES[side]}_shoulder_pitch", -arm_swing)
    frames = len(plan.time)
    plan.yaw = yaw[:frames]
    sway = -0.03j * np.sin(2 * np.pi * (cycles + 0.05)) * ease(plan.time / 0.5)
    pelvis = path[:frames] + sway * np.exp(1j * plan.yaw)
    plan.pelvis[:, 0], plan.pelvis[:, 1] = pelvis.real, pelvis.imag
    plan.pelvis[:, 2] -= 0.04 * abs(forward) * ease(plan.time)


def _walk(plan: Plan) -> None:
    _gait(plan, plan.random.uniform(0.45, 0.7), 0, 0, plan.random.uniform(0.9, 1.1))


def _step(plan: Plan) -> None:
    _gait(plan, 0, plan.random.uniform(-0.1, 0.1), 0, plan.random.uniform(0.9, 1.2))


def _turn(plan: Plan) -> None:
    turn = plan.random.choice([-1, 1]) * plan.random.uniform(0.25, 0.5)
    _gait(plan, plan.random.uniform(0.2, 0.4), 0, turn, plan.random.uniform(0.9, 1.1))


def _sprint(plan: Plan) -> None:
    _gait(plan, plan.random.uniform(1.1, 1.4), 0, 0, plan.random.uniform(0.6, 0.7))


def _jump(plan: Plan) -> None:
    phase = plan.time / plan.random.uniform(1.5, 2.0) % 1
    dip = sum(np.exp(-(((phase - at) / 0.08) ** 2)) for at in (0.35, 0.75))
    flight = plan.random.uniform(0.1, 0.2) * np.maximum(0, 1 - ((phase - 0.55) / 0.1) ** 2)
    plan.pelvis[:, 2] += flight - 0.12 * dip
    plan.ankles[:, :, 2] += flight[:, None]
    plan.pitch += 0.3 * dip


def _kick(plan: Plan) -> None:
    side = plan.random.integers(2)
    pulse = plan.pulse(1.8, 2.4)
    plan.pelvis[:, 1] -= 0.8 * HIP[side, 1] * ease(2 * pulse)
    plan.ankles[:, side] += np.outer(pulse**6, [plan.random.uniform(0.3, 0.45), 0, 0.35])


def _reach(plan: Plan) -> None:
    for side in SIDES:
        pulse = plan.pulse(2, 4)
        plan.move(f"{side}_shoulder_pitch", -plan.random.uniform(0.8, 1.5) * pulse)
        plan.move(f"{side}_elbow", plan.random.uniform(-0.5, 0.2) * pulse)
    plan.move("waist_yaw", plan.random.uniform(-0.5, 0.5) * plan.pulse(3, 5))


def _wave(plan: Plan) -> None:
    side = plan.random.integers(2)
    raised = ease(plan.time / 1.2)
    plan.move(f"{SIDES[side]}_shoulder_pitch", -1.3 * raised)
    plan.move(f"{SIDES[side]}_elbow", -1.0 * raised)
    plan.move(f"{SIDES[side]}_shoulder_yaw", (-1) ** side * 0.7 * raised * plan.pulse(0.7, 1.1))


def _lower(plan: Plan, depth: np.ndarray, lean: float) -> None:
    """Sit down by `depth` metres, leaning forward `lean` radians a metre to stay balanced."""
    plan.pelvis += np.outer(depth, [-0.25, 0, -1])
    plan.pitch += lean * depth
    for side in SIDES:
        plan.move(f"{side}_shoulder_pitch", -3 * depth)


def _lift(plan: Plan) -> None:
    _lower(plan, plan.random.uniform(0.08, 0.14) * plan.pulse(3, 4), lean=3)


def _crouch(plan: Plan) -> None:
    _lower(plan, plan.random.uniform(0.25, 0.33) * plan.pulse(3, 5), lean=1.8)


def _sit(plan: Plan) -> None:
    seated = ease(plan.time / plan.random.uniform(2.5, 3.5))
    plan.pelvis += np.outer(seated, [-0.45, 0, 0.17 - _STANDING_HEIGHT])
    plan.pitch += 0.6 * np.sin(np.pi * seated) - 0.3 * seated


GENERATORS: dict[str, tuple[str, Callable[[Plan], None]]] = {
    "walk": ("Daily", _walk),
    "step": ("Daily", _step),
    "turn": ("Daily", _turn),
    "jump": ("HighlyDynamic", _jump),
    "kick": ("HighlyDynamic", _kick),
    "sprint": ("HighlyDynamic", _sprint),
    "reach": ("Interaction", _reach),
    "wave": ("Interaction", _wave),
    "lift": ("Interaction", _lift),
    "crouch": ("Ground", _crouch),
    "sit": ("Ground", _sit),
}


def generate_clip(kind: str, frames: int, seed: int = 0) -> Clip:
    plan = Plan(np.arange(frames) / BENCHMARK_RATE, np.random.default_rng([seed, *kind.encode()]))
    GENERATORS[kind][1](plan)
    return derive_clip(plan.qpos())


def generated_motion(kind: str, frames: int, seed: int = 0) -> Motion:
    family = GENERATORS[kind][0]
    return Motion.of(generate_clip(kind, frames, seed), f"{family}/{kind}_{seed}", family)


def demo_motions() -> list[Motion]:
    """Six seconds of each kind of motion, and eight of walking, so that it covers some ground."""
    return [
        generated_motion(kind, (8 if kind == "walk" else 6) * BENCHMARK_RATE) for kind in GENERATORS
    ]
