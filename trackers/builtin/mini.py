"""A small policy distilled from TWIST2, whose weights ship with the package. See mini.md."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from mjx_eval.data.g1 import JOINTS
from mjx_eval.support.array_files import load_npz
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing, replacing, sha256_of
from mjx_eval.support.formats import check_version
from mjx_eval.trackers.builtin import twist2
from mjx_eval.trackers.networks import Mlp
from mjx_eval.trackers.policy.layout import Term
from mjx_eval.trackers.tracker import Tracker

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("mini.npz")

_CLIP = Term(["ref_joint_pos_abs", "ref_lin_vel", "ref_ang_vel", "ref_height", "ref_roll_pitch"])
_ROBOT = Term(["base_lin_vel", "gyro", "roll_pitch", "joint_pos_abs", "joint_vel", "last_action"])
POLICY = dataclasses.replace(
    twist2.POLICY, observation=[Term([_CLIP, _ROBOT], delay=frames) for frames in (8, 3, 1, 0)]
)


class MiniNetwork(nn.Module):
    """An MLP beside a linear map, which spares it from learning the policy's linear part."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        linear = nn.Dense(len(JOINTS), False, kernel_init=nn.initializers.zeros, name="linear")
        return Mlp((320, 256, 192, len(JOINTS)), name="mlp")(x) + linear(x)


def _network(weights: Mapping[str, Any], x: Array) -> Array:
    standardised = (x - weights["mean"]) / weights["std"]
    return cast(Array, MiniNetwork().apply({"params": weights["params"]}, standardised))


def save(path: Path, params: Any, mean: np.ndarray, std: np.ndarray) -> None:
    halved = jax.tree.map(lambda array: np.asarray(array, np.float16), params)
    arrays = flatten_dict({"params": halved, "mean": mean, "std": std}, sep="/")
    with replacing(path) as file:
        np.savez(file, format_version=FORMAT_VERSION, **arrays)


def load(weights: Path | None = None) -> Tracker:
    """With its own weights, or with others that `save` wrote."""
    path = existing(weights or SHIPPED, "`weights=`")
    try:
        arrays = _read(path)
        if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, _read(SHIPPED)):
            raise ValueError("its network has another shape")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} does not hold mini's weights ({error}); leave out `weights=` to use its own"
        ) from error
    return POLICY.tracker("mini", _network, arrays, files={path.name: sha256_of(path)})


def _read(path: Path) -> dict[str, Any]:
    file = load_npz(path)
    check_version(file.pop("format_version"), FORMAT_VERSION, path)
    arrays = {name: np.array(array, np.float32) for name, array in file.items()}
    return unflatten_dict(arrays, sep="/")
