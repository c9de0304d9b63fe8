"""SONIC 1.0 and 1.1 (nvidia/GEAR-SONIC): an encoder turns the clip into tokens for a decoder."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from mjx_eval.data.g1 import symmetric_pose
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.builtin import motors
from mjx_eval.trackers.networks import Mlp, stack, widths_of
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.onnx.network import ported_or_translated
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.layout import Term
from mjx_eval.trackers.tracker import Tracker

log = logging.getLogger(__name__)

_FILES = ("model_encoder.onnx", "model_decoder.onnx")
_VERSIONS = {1762: "1.0", 1751: "1.1"}  # by the width of the encoder's input
_DECODER_LAYERS = {7: "1.0", 9: "1.1"}
_TOKENS, _DECODER_WIDTH = 64, 994
_ORIENTATIONS_AT = {"1.0": 601, "1.1": 584}


def policy_of(version: str) -> Policy:
    ahead, gains = range(0, 50, 5), motors.motor_gains(hip_pitch=motors.LARGE)
    # The zeros choose the encoder's G1 branch, and stand in for the other branches' inputs.
    if version == "1.0":
        orientations = [Term("zeros", size=17), Term("anchor_ori", offsets=ahead)]
    else:
        orientations = [Term("heading_ori", offsets=ahead)]
    joints = [Term(name, offsets=ahead) for name in ("ref_joint_pos_abs", "ref_joint_vel")]
    unused = Term("zeros", size=1101 if version == "1.0" else 1107)
    robot = ("gyro", "joint_pos_rel", "joint_vel", "last_action")
    histories = [Term(name, history=10, fill="zeros") for name in robot]
    return Policy(
        observation={
            "encoder": [Term("zeros", size=4), *joints, *orientations, unused],
            "decoder": [*histories, Term("gravity", history=10)],
        },
        gains=gains,
        default_pose=symmetric_pose(
            [-0.312, 0, 0, 0.669, -0.363, 0], [0] * 3, [0.2, 0.2, 0, 0.6, 0, 0, 0]
        ),
        action_scale=0.25 * gains.limit * motors.PAIRED / gains.kp,
        joints="isaac",
    )


class SonicEncoder(nn.Module):
    """The G1 branch, and its quantiser of 32 levels."""

    widths: Sequence[int]
    version: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        # Quirk: the joints are cut into rows of 58 that are not frames.
        orientations = x[_ORIENTATIONS_AT[self.version] :][:60]
        rows = jnp.hstack([x[4:584].reshape(10, 58), orientations.reshape(10, 6)])
        latent = Mlp(self.widths, name="mlp")(rows.ravel())
        return jnp.round(jnp.tanh(latent + 0.032237) * 15.5155 - 0.5) / 16


def _port_encoder(file: OnnxFile) -> tuple[SonicEncoder, Any]:
    params = stack([file.layer(f"module.encoders.g1.module.{i}") for i in range(0, 10, 2)])
    return SonicEncoder(widths_of(params), _version_of(file)), {"params": {"mlp": params}}


def _port_decoder(file: OnnxFile) -> tuple[Mlp, Any]:
    params = stack(file.matmul_layers())
    return Mlp(widths_of(params)), {"params": params}


def _version_of(encoder: OnnxFile) -> str:
    if (width := encoder.first_input.size) not in _VERSIONS:
        raise InputError(
            f"{encoder.path} takes {width} values, where SONIC's encoder takes 1762 (1.0)"
            f" or 1751 (1.1); give {_FILES[0]}"
        )
    return _VERSIONS[width]


def load_files(encoder_path: Path, decoder_path: Path) -> Tracker:
    encoder, decoder = OnnxFile(encoder_path), OnnxFile(decoder_path)
    policy = policy_of(version := _version_of(encoder))
    if (width := decoder.first_input.size) != _DECODER_WIDTH:
        raise InputError(
            f"{decoder_path} takes {width} values, where SONIC's decoder takes {_DECODER_WIDTH};"
            f" give {_FILES[1]}"
        )
    if (other := _DECODER_LAYERS.get(len(decoder.matmul_layers()), version)) != version:
        log.warning("the encoder is SONIC %s's, but the decoder looks like %s's", version, other)

    def encoder_probe(random: np.random.Generator) -> np.ndarray:
        return policy.layout.example(policy.inputs["encoder"], random)

    encode, encoder_weights = ported_or_translated(encoder, _port_encoder, encoder_probe, _TOKENS)
    decode, decoder_weights = ported_or_translated(
        decoder, _port_decoder, lambda r: r.normal(0, 0.3, _DECODER_WIDTH), len(policy.driven)
    )

    def network(weights: Any, x: Mapping[str, Array]) -> Array:
        tokens = encode(weights["encoder"], x["encoder"])
        return decode(weights["decoder"], jnp.concatenate([tokens, x["decoder"]]))

    weights = {"encoder": encoder_weights, "decoder": decoder_weights}
    files = encoder.digests | decoder.digests
    return policy.tracker(f"sonic-{version}", network, weights, files=files)


def load(folder: Path) -> Tracker:
    if not all((folder / name).is_file() for name in _FILES):
        raise InputError(
            f"{folder} is not a folder with {' and '.join(_FILES)}; give that folder,"
            " or the two files as `encoder=` and `decoder=`"
        )
    return load_files(*(folder / name for name in _FILES))
