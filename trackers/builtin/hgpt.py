"""Humanoid-GPT (GalaxyGeneralRobotics/Humanoid-GPT)."""

import dataclasses
from pathlib import Path

from mjx_eval.data.g1 import symmetric_pose
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.builtin import motors
from mjx_eval.trackers.networks import Mlp, stack, widths_of
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.onnx.network import ported_or_translated
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.joints import TORQUE_LIMITS
from mjx_eval.trackers.policy.layout import Term
from mjx_eval.trackers.policy.widths import fitted_shape
from mjx_eval.trackers.tracker import Tracker

_GAINS = motors.motor_gains(hip_pitch=motors.MEDIUM)._replace(limit=TORQUE_LIMITS)
_GOAL = Term(
    [
        "ref_joint_pos_rel",
        Term("ref_keypoint_pos", pick=[2]),
        "ref_keypoint_gravity",
        "ref_keypoint_cvel",
    ],
    offsets=[1],
)
_ROW = ("gyro", "gravity", "joint_pos_rel", "joint_vel", "last_action", _GOAL)
POLICY = Policy(
    observation=[*_ROW, "yaw_error", "xy_error"],
    gains=_GAINS,
    default_pose=symmetric_pose([-0.1, 0, 0, 0.3, -0.2, 0], [0] * 3, [0.2, 0.3, 0, 1.28, 0, 0, 0]),
    action_scale=0.25 * _GAINS.limit / _GAINS.kp,
    sees_clip_offset=True,
)


def _port(file: OnnxFile) -> tuple[Mlp, dict]:
    params = stack([file.layer(name) for name in ("mlp.0", "mlp.2", "mlp.4", "mean_head")])
    return Mlp(widths_of(params)), {"params": params}


def load(path: Path) -> Tracker:
    file, policy = OnnxFile(path), POLICY
    shape = file.first_input.shape
    if len(shape) == 3:  # the transformer variant: batch, frames, width
        if shape[1] is None:
            raise InputError(f"{path} does not fix its history's length; export it with one")
        history = Term([*POLICY.inputs.values()], history=shape[1])
        policy = dataclasses.replace(POLICY, observation=[history])
    (term,) = policy.inputs.values()
    fitted_shape(file, file.first_input.name, policy, term)
    network, weights = ported_or_translated(
        file, _port, lambda random: policy.layout.example(term, random), len(policy.driven)
    )
    return policy.tracker("hgpt", network, weights, files=file.digests)
