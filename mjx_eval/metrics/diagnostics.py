"""Metrics beyond the benchmark's, which help to say why a tracker does badly."""

import numpy as np

from mjx_eval.metrics.metric import Frame, History, Metric
from mjx_eval.support.arrays import Array, absolute

_SWING = 0.1  # s in the air before a contact is a touch-down, and not a bounce
_REACH = 0.3  # s either side of the reference's touch-down in which the robot's is sought
_SETTLING = 0.2  # s in which the force shows how the robot was placed, not how it moves


def _ratio(total: Array, _: Array) -> Array:
    return total[0] / total[1]


def _slip_and_contacts(frame: Frame) -> Array:
    xp, robot = frame.robot.qpos.__array_namespace__(), frame.robot
    speed = xp.hypot(robot.foot_vel[:, 0], robot.foot_vel[:, 1])
    return xp.stack([xp.where(robot.foot_contact, speed, 0).sum(), robot.foot_contact.sum()])


def _in_the_air(frame: Frame) -> Array:
    xp = frame.robot.qpos.__array_namespace__()
    return xp.stack([frame.robot.foot_contact, frame.reference.foot_contact]) < 0.5


def _touchdown_error(rate: float) -> Metric:
    swing, reach = round(_SWING * rate), round(_REACH * rate)

    def lag_and_touchdowns(frame: Frame) -> Array:
        """Judges the reference's touch-downs of `reach` frames ago, with both sides known."""
        xp, offsets = frame.recent.__array_namespace__(), np.arange(-reach, reach + 1)
        lands = frame.recent[swing:] == 0
        for start in range(swing):
            lands &= frame.recent[start : start + len(offsets)] != 0
        robot, wanted = lands[:, 0], lands[reach, 1]
        nearest = xp.where(robot, abs(offsets)[:, None], reach).min(axis=0)
        return xp.stack([(wanted * nearest).sum() / rate, wanted.sum()])

    history = History("in_the_air", _in_the_air, 2 * reach + swing)
    return Metric("touchdown_error", "s", lag_and_touchdowns, _ratio, history=history)


def metrics(rate: float) -> tuple[Metric, ...]:
    """For frames at this rate."""
    return (
        Metric("foot_slip", "m/s", _slip_and_contacts, _ratio),
        _touchdown_error(rate),
        Metric(
            "peak_impact_force",
            "N",
            lambda f: f.robot.foot_force[:, 0].max(),
            lambda peak, _: peak,
            total="max",
            skip=round(_SETTLING * rate),
            decimals=0,
        ),
        Metric("torque_limit_share", "", lambda f: f.robot.saturated.any()),
        Metric(
            "per_joint_error",
            "rad",
            lambda f: absolute(f.robot.qpos - f.reference.qpos)[7:],
            per_joint=True,
            weight="total_frames",
        ),
    )
