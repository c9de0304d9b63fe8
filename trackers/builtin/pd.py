"""The baseline with no policy: the reference angles go straight to stiff motors."""

from pathlib import Path
from typing import Any

from mjx_eval.data.g1 import per_joint
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.policy.joints import TORQUE_LIMITS
from mjx_eval.trackers.tracker import Action, Gains, Observation, Tracker

# With softer ankles the robot topples even while standing still.
GAINS = Gains(
    kp=per_joint([300, 300, 200, 400, 300, 100], [300] * 3, [60, 60, 40, 40, 10, 10, 10]),
    kd=per_joint([6, 6, 4, 8, 5, 2], [6] * 3, [3, 3, 2, 2, 0.5, 0.5, 0.5]),
    limit=TORQUE_LIMITS,
)


def _step(weights: Any, memory: Any, observation: Observation) -> tuple[Action, Any]:
    angles = observation.reference().qpos[7:]
    return Action(target=angles, output=0 * angles, centre=angles), memory


def load(weights: Path | None = None) -> Tracker:
    if weights is not None:
        raise InputError("the pd tracker has no weights; leave out `weights=`")
    return Tracker("pd", _step, GAINS, reads=("qpos",))
