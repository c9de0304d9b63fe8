"""The benchmark's per-clip metrics."""

from collections.abc import Callable
from dataclasses import replace

from mjx_eval.data import rotations
from mjx_eval.metrics.metric import Frame, History, Metric
from mjx_eval.support.arrays import Array, Value, absolute

_ANGLES = History("angles", lambda f: f.robot.qpos[7:], 3)
_TARGETS = History("targets", lambda f: f.target, 3)


def _root_mean(total: Array, frames: Array) -> Array:
    return (total / frames) ** 0.5


def _derivative(history: Array, order: int, rate: float) -> Array:
    for _ in range(order):
        history = (history[1:] - history[:-1]) * rate
    return history[-1]


def _error(field: str, part: slice, scale: float = 1) -> Callable[[Frame], Array]:
    return lambda f: scale * abs(getattr(f.robot, field) - getattr(f.reference, field))[part].mean()


def _yaw_error(frame: Frame) -> Array:
    robot, reference = (
        rotations.yaw_of(rotations.quat_to_matrix(state.qpos[3:7]))
        for state in (frame.robot, frame.reference)
    )
    return absolute(rotations.wrap_angle(robot - reference))


def contacts(frame: Frame) -> tuple[Array, Array]:
    """Simulated and reference foot contact. The benchmark goes by height here, not by touch."""
    return frame.robot.foot_pos[:, 2] < 0.05, frame.reference.foot_contact > 0.5


def _contact_agrees(frame: Frame) -> Value:
    simulated, wanted = contacts(frame)
    return (simulated == wanted).mean()


def _both_and_either(frame: Frame) -> Array:
    simulated, wanted = contacts(frame)
    return simulated.__array_namespace__().stack([simulated & wanted, simulated | wanted])


def _mean_derivative(key: str, history: History, order: int, rate: float) -> Metric:
    def size(frame: Frame) -> Value:
        return absolute(_derivative(frame.recent, order, rate)).mean()

    return Metric(key, f"rad/s^{order}", size, history=history, skip=order, decimals=1)


def _smoothness(name: str, order: int, rate: float) -> tuple[Metric, Metric]:
    def square(frame: Frame) -> Value:
        return (_derivative(frame.recent, order, rate) ** 2).mean()

    mean = _mean_derivative(f"{name}_mean", _ANGLES, order, rate)
    return mean, replace(mean, key=f"{name}_rms", per_frame=square, finish=_root_mean)


JOINT_ERROR = Metric(
    "joint_pos_mae",
    "rad",
    _error("qpos", slice(7, None)),
    weight="total_frames",
    summary_key="MPJPE",
)
JOINT_ERROR_TO_FAILURE = replace(
    JOINT_ERROR,
    key="mpjpe_to_failure",
    summary_key="",
    weight=None,
    until_failure=True,
    outlives_divergence=True,
)


def metrics(rate: float) -> tuple[Metric, ...]:
    """For frames at this rate."""
    return (
        JOINT_ERROR,
        Metric("joint_vel_mae", "rad/s", _error("qvel", slice(6, None)), summary_key="MPJVE"),
        # Quirk: these are means over x, y and z, and about half of the distance.
        Metric("root_pos_err_mm", "mm per axis", _error("qpos", slice(3), 1000), decimals=1),
        Metric("root_vel_err_mms", "mm/s per axis", _error("qvel", slice(3), 1000), decimals=1),
        Metric("root_yaw_err", "rad", _yaw_error),
        Metric("kpt_pos_mae", "m per axis", lambda f: absolute(f.error[:, :3, 3]).mean()),
        Metric("kpt_rot_mae", "rad", lambda f: rotations.angle_of(f.error).mean()),
        *_smoothness("joint_acc", 2, rate),
        *_smoothness("joint_jerk", 3, rate),
        Metric(
            "joint_vel_mean", "rad/s", lambda f: absolute(f.robot.qvel[6:]).mean(), min_frames=3
        ),
        _mean_derivative("action_jerk_mean", _TARGETS, 3, rate),
        Metric("foot_contact_acc", "", _contact_agrees, better="higher"),
        Metric(
            "foot_contact_iou",
            "",
            _both_and_either,
            lambda total, _: (total[0] / (total[1] + 1e-6)).mean(),
            better="higher",
        ),
    )
