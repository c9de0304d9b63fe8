"""HumanTracker's protocol (arXiv 2608.13555), as the code of its harness has it."""

from collections.abc import Callable, Sequence

import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import BENCHMARK_RATE, Clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot
from mjx_eval.metrics import Frame, benchmark, diagnostics
from mjx_eval.protocols.failure import FailureRule
from mjx_eval.protocols.protocol import Protocol
from mjx_eval.support.arrays import Array

_LIMITS = np.array([[0.25], [1.0]])  # m of height, rad of rotation


def _at_rest_over_the_origin(clip: Clip) -> tuple[np.ndarray, np.ndarray]:
    # Quirk: metrics take the reference where it is.
    return np.concatenate([[0, 0], clip.qpos[0, 2:]]), np.zeros(clip.qvel.shape[1])


def _rule(name: str, watched: Callable[[Robot], Sequence[Sequence[str]]]) -> FailureRule:
    """`watched` gives the keypoints of each test."""

    def excess(robot: Robot, frames: Frame, first_error: Array) -> Array:
        xp = frames.error.__array_namespace__()
        drift = rotations.compose(frames.error, rotations.inverse(first_error))
        # Quirk: "height" is measured along the body's own z axis, not the world's.
        sizes = xp.stack([abs(drift[..., 2, 3]), rotations.angle_of(drift)], axis=1)
        counted = np.array([np.isin(list(robot.keypoints), names) for names in watched(robot)])
        return xp.where(counted, sizes / _LIMITS, 0)

    return FailureRule(name, ("height", "rotation"), excess)


HUMANTRACKER = Protocol(
    name="humantracker",
    robot=G1,
    rate=BENCHMARK_RATE,
    physics_step=0.001,
    start=_at_rest_over_the_origin,
    starts_at_origin=True,
    rules=(
        _rule("whole_body", lambda robot: [[robot.root, *robot.feet, *robot.hands], [robot.root]]),
        _rule("trunk", lambda robot: [[robot.root, robot.trunk]] * 2),
    ),
    last_frame_may_fail=True,  # a quirk
    metrics=(
        *benchmark.metrics(BENCHMARK_RATE),
        *diagnostics.metrics(BENCHMARK_RATE),
        benchmark.JOINT_ERROR_TO_FAILURE,
    ),
    headline=("success_rate", "MPJPE", "score"),
)
