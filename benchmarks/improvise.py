"""Random motions to train on: far more varied than the demo's, and as rough as retargeted ones."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from mjx_eval.data.clip import BENCHMARK_RATE, Clip
from mjx_eval.data.g1 import JOINTS, per_joint, symmetric_pose
from mjx_eval.data.generate import ANKLE_HEIGHT, GENERATORS, HIP, SHANK, THIGH, Plan, ease
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.reference import derive_clip

# The mean and standard deviation of what is added to each joint, in radians.
_POSTURE = symmetric_pose([0] * 6, [0, 0, 0.05], [-0.3, 0.3, 0, -0.5, 0, 0, 0])
_GESTURE = per_joint([0] * 6, [0.3, 0.12, 0.15], [0.7, 0.45, 0.55, 0.55, 0.5, 0.3, 0.3])
_LEG_ERROR = per_joint([0.05, 0.03, 0.1, 0.07, 0.13, 0.07], [0] * 3, [0] * 7)
_MOST_LEAD_IN = 2 * BENCHMARK_RATE


def improvise_clip(frames: int, random: np.random.Generator) -> Clip:
    """Random footwork or one of the generated kinds, with gestures and errors laid over it."""
    lead_in = random.integers(_MOST_LEAD_IN) * random.integers(2)
    plan = Plan(np.arange(lead_in + frames) / BENCHMARK_RATE * random.uniform(0.8, 1.25), random)
    if random.random() < 0.6:
        _footwork(plan)
        _sway(plan, random.uniform(0.2, 1.3))
        _keep_feet_in_reach(plan)
    else:
        GENERATORS[random.choice(list(GENERATORS))][1](plan)
        _sway(plan, random.uniform(0, 1) ** 2)
    qpos = plan.qpos()
    _gesture(plan, qpos)
    return derive_clip(qpos[lead_in:])


def _drift(plan: Plan, columns: int, quickest: float = 0.12) -> np.ndarray:
    """(T, columns) smooth noise of unit variance: a held part, a slow one and a quick one."""
    random, frames = plan.random, len(plan.time)

    def smooth(seconds: float) -> np.ndarray:
        margin = round(3 * seconds * BENCHMARK_RATE)
        white = random.normal(size=(frames + 2 * margin, columns))
        gain = np.sqrt(2 * np.sqrt(np.pi) * seconds * BENCHMARK_RATE)
        return gain * gaussian_filter1d(white, seconds * BENCHMARK_RATE, axis=0)[margin:-margin]

    held, slow, quick = np.sqrt(random.dirichlet([1, 1.5, 1]))
    parts = slow * smooth(random.uniform(0.4, 1)) + quick * smooth(quickest * random.uniform(1, 2))
    return held * random.normal(size=columns) + parts


def _footwork(plan: Plan) -> None:
    """Steps in any direction, with pauses, hops and time on one leg. The pelvis follows."""
    random, time = plan.random, plan.time
    yaw, side, now = 0.0, random.integers(2), random.uniform(0.1, 1.2)
    splay = np.array([1, -1]) * random.normal(0.08, 0.1)
    spots = np.array([0.5j, -0.5j]) * random.uniform(0.2, 0.32)
    feet, facing = np.tile(spots, (len(time), 1)), np.tile(splay, (len(time), 1))
    weight = np.full(len(time), 0.5)  # the right foot's share
    stride, turn, width, beat = _draw_gait(random)
    while now < time[-1]:
        if random.random() < 0.25:
            stride, turn, width, beat = _draw_gait(random)
        held = random.random() < 0.07
        seconds = random.uniform(0.7, 2) if held else beat * random.uniform(0.85, 1.15)
        phase = np.clip((time - now) / seconds, 0, 1)
        arc, yaw = np.sin(np.pi * phase), yaw + turn
        step = stride.real + 1j * (-1) ** side * max(0.14, width + (-1) ** side * stride.imag)
        landing = spots[1 - side] + step * np.exp(1j * yaw)
        feet[:, side] += (landing - spots[side]) * ease(phase)
        facing[:, side] += (yaw + splay[side] - facing[-1, side]) * ease(phase)
        lift = random.uniform(0.1, 0.45) if held else random.uniform(0.03, 0.14)
        plan.ankles[:, side, 2] += lift * arc**1.5
        if held:
            feet[:, side] += (random.normal(0.1, 0.25) * np.exp(1j * yaw)) * arc**2
        weight[(time > now - 0.1) & (time < now + seconds - 0.05)] = 1 - side
        spots[side], side, now = landing, 1 - side, now + seconds * random.uniform(1.05, 1.4)
        if random.random() < 0.15:
            pause = random.uniform(0.4, 2)
            if random.random() < 0.3:
                _hop(plan, now + pause / 2)
            now += pause
    path = gaussian_filter1d(feet[:, 0] * (1 - weight) + feet[:, 1] * weight, 0.22 * BENCHMARK_RATE)
    plan.pelvis[:, 0], plan.pelvis[:, 1] = path.real, path.imag
    plan.ankles[..., 0], plan.ankles[..., 1] = feet.real, feet.imag
    plan.foot_yaw, plan.yaw = facing, gaussian_filter1d(facing.mean(axis=1), 0.15 * BENCHMARK_RATE)


def _draw_gait(random: np.random.Generator) -> tuple[complex, float, float, float]:
    """A step's forward and sideways length, its turn, the stance width, and the time in the air."""
    stride = np.clip(random.normal(0.15, 0.2), -0.35, 0.55) + 0.1j * random.normal()
    turn = random.normal(0, 0.35) * random.integers(2)
    return stride, turn, 0.15 + random.exponential(0.09), random.uniform(0.28, 0.55)


def _hop(plan: Plan, when: float) -> None:
    height = plan.random.uniform(0.03, 0.25)
    phase = (plan.time - when) / np.sqrt(2 * height / 9.81)
    flight = height * np.maximum(0, 1 - phase**2)
    plan.pelvis[:, 2] += flight - 0.12 * np.exp(-(((abs(phase) - 2) / 0.7) ** 2))
    plan.ankles[:, :, 2] += flight[:, None]


def _sway(plan: Plan, amount: float) -> None:
    """Move the pelvis over the feet."""
    x, y, sink, roll, pitch, yaw = amount * _drift(plan, 6, quickest=0.2).T
    depth = plan.random.choice([0.03, 0.08, 0.2], p=[0.5, 0.35, 0.15]) * np.maximum(sink + 0.3, 0)
    depth = np.minimum(gaussian_filter1d(depth, 0.1 * BENCHMARK_RATE), 0.35)
    shift = (0.02 * x - 0.2 * depth + 0.025j * y) * np.exp(1j * plan.yaw)
    rise = plan.random.uniform(0, 0.02)
    plan.pelvis += np.stack([shift.real, shift.imag, rise - depth], axis=1)
    plan.roll += 0.06 * roll
    plan.pitch += 0.1 * pitch + plan.random.uniform(0, 2) * depth
    plan.yaw = plan.yaw + 0.2 * yaw


def _keep_feet_in_reach(plan: Plan) -> None:
    sideways = 1j * HIP[:, 1] * np.exp(1j * plan.yaw[:, None])
    apart = plan.ankles - plan.pelvis[:, None]
    spread = np.minimum(abs(apart[..., 0] + 1j * apart[..., 1] - sideways), 0.45)
    highest = plan.ankles[..., 2] + np.sqrt((THIGH + SHANK) ** 2 - spread**2) - HIP[:, 2]
    excess = np.minimum(highest.min(axis=1) - plan.pelvis[:, 2], 0)
    plan.pelvis[:, 2] += gaussian_filter1d(minimum_filter1d(excess, 5), 3)
    plan.pelvis[:, 2] = np.maximum(plan.pelvis[:, 2], ANKLE_HEIGHT + 0.3)


def _gesture(plan: Plan, qpos: np.ndarray) -> None:
    """Move the upper body, and add the errors and jitter that capture and retargeting leave."""
    random, count = plan.random, len(JOINTS)
    boldness, roughness = random.uniform(0.1, 1.2), random.uniform(0, 1.5)
    qpos[:, 7:] += boldness * (_POSTURE + _GESTURE * _drift(plan, count))
    qpos[:, 7:] += roughness * _LEG_ERROR * _drift(plan, count, quickest=0.06)
    qpos[:, :3] += roughness * 0.012 * _drift(plan, 3)
    jitter = gaussian_filter1d(random.normal(size=qpos.shape), random.uniform(0.7, 2), axis=0)
    qpos += random.exponential(1) * jitter * np.repeat([0.001, 0.002, 0.008], [3, 4, count])
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    qpos[:, 7:] = np.clip(qpos[:, 7:], *G1.model.jnt_range[1:].T)
