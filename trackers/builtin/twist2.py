"""TWIST2 (amazon-far/TWIST2)."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from mjx_eval.data.g1 import per_joint, symmetric_pose
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.networks import MISFIT, Mlp, RowEncoder, normalised, stack, widths_of
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.layout import Term
from mjx_eval.trackers.tracker import Gains, Tracker

DEFAULT_POSE = symmetric_pose([-0.2, 0, 0, 0.4, -0.2, 0], [0] * 3, [0, 0.4, 0, 1.2, 0, 0, 0])
_KP = per_joint([100, 100, 100, 150, 40, 40], [150] * 3, [40, 40, 40, 40, 4, 4, 4])
_KD = per_joint([2, 2, 2, 4, 2, 2], [4] * 3, [5, 5, 5, 5, 0.2, 0.2, 0.2])
GAINS = Gains(_KP, _KD, limit=_KP)

PROPRIO = Term(
    [
        Term("gyro", scale=0.25),
        "roll_pitch",
        "joint_pos_rel",
        Term("joint_vel", scale=0.05, zero=["ankle"]),
        "last_action",
    ],
    name="proprio",
)
_MIMIC = Term(
    [
        Term("ref_lin_vel", pick=[0, 1]),
        "ref_height",
        "ref_roll_pitch",
        Term("ref_ang_vel", pick=[2]),
        "ref_joint_pos_abs",
    ],
    name="mimic",
)
POLICY = Policy(
    # Quirk: the history already ends with the current row, so that row appears twice.
    observation=[_MIMIC, PROPRIO, Term([_MIMIC, PROPRIO], history=10, fill="zeros"), _MIMIC],
    gains=GAINS,
    default_pose=DEFAULT_POSE,
    action_scale=0.5,
)

_LAYERS = {
    "motion": ("motion_encoder", ["encoder.0", "linear_output"]),
    "history": (
        "history_encoder",
        ["encoder.0", "conv_layers.0", "conv_layers.2", "linear_output"],
    ),
    "future": ("future_encoder.encoder", ["0", "3", "6"]),
    "backbone": ("actor_backbone", ["0", "2", "4", "6", "9"]),
}


class Twist2Network(nn.Module):
    widths: Mapping[str, Sequence[int]]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = normalised(self, x)
        row, history, future = x[:127], x[127:1397].reshape(10, 127), x[1397:1431]
        latents = [
            Mlp(self.widths["motion"], name="motion")(row[:35]),
            RowEncoder(self.widths["history"], [(4, 2), (2, 1)], name="history")(history),
            Mlp(self.widths["future"], name="future")(future),
        ]
        backbone = Mlp(self.widths["backbone"], norm=True, name="backbone")
        return backbone(jnp.concatenate([row, *latents]))


def _import_network(file: OnnxFile) -> tuple[Twist2Network, Any]:
    params: dict[str, Any] = {
        part: stack(
            [file.layer(f"actor.{module}.{name}") for name in names],
            file.layer("actor.actor_backbone.7") if part == "backbone" else None,
        )
        for part, (module, names) in _LAYERS.items()
    }
    network = Twist2Network({part: widths_of(layers) for part, layers in params.items()})
    divide = [node for node in file.model.graph.node if node.op_type == "Div"]
    mean, std = file.arrays["normalizer._mean"], file.arrays[divide[0].input[1]]
    weights = {"params": params | {"mean": mean, "std": std}}
    file.prove_port(network.apply, weights, lambda random: mean + std * random.normal(size=1432))
    return network, weights


def load(path: Path) -> Tracker:
    file = OnnxFile(path)
    try:
        network, weights = _import_network(file)
    except MISFIT as error:
        raise InputError(
            f"{path} is not a TWIST2 policy ({error!r}); give one such as twist2_1017_25k.onnx,"
            " or choose the `tracker=` that these weights belong to"
        ) from error
    return POLICY.tracker("twist2", network.apply, weights, files=file.digests)
