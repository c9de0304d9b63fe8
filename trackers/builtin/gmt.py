"""GMT (zixuan417/humanoid-general-motion-tracking)."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.data.g1 import JOINTS, per_joint
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import sha256_of
from mjx_eval.trackers.builtin.twist2 import DEFAULT_POSE, PROPRIO
from mjx_eval.trackers.networks import (
    MISFIT,
    Layer,
    Mlp,
    RowEncoder,
    from_torch,
    normalised,
    stack,
    widths_of,
)
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.joints import TORQUE_LIMITS
from mjx_eval.trackers.policy.layout import Term
from mjx_eval.trackers.tracker import Gains, Tracker

_MIMIC: list[str | Term] = [
    "ref_height",
    "ref_roll_pitch",
    "ref_lin_vel",
    Term("ref_ang_vel", pick=[2]),
    "ref_joint_pos_abs",
]
POLICY = Policy(
    observation=[
        Term(_MIMIC, name="mimic", offsets=[1, *range(5, 100, 5)], wrap=True),
        PROPRIO,
        Term([PROPRIO], history=20, fill="zeros"),  # ends with the current row, as TWIST2's does
    ],
    gains=Gains(
        kp=per_joint([100, 100, 100, 150, 40, 40], [150] * 3, [40, 40, 40, 40, 20, 20, 20]),
        kd=per_joint([2, 2, 2, 4, 2, 2], [4] * 3, [5, 5, 5, 5, 1, 1, 1]),
        limit=TORQUE_LIMITS,
    ),
    default_pose=DEFAULT_POSE,
    action_scale=0.5,
    action_clip=10,
    joints=[joint for joint in JOINTS if "wrist" not in joint],
    reports_spread_output=True,
)

_KERNELS = ((6, 2), (4, 2))
_STORAGES = 31  # 14 layers of a weight and a bias, then the normaliser's count, mean and std


class GmtNetwork(nn.Module):
    widths: Mapping[str, Sequence[int]]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = normalised(self, x, epsilon=1e-4)
        mimic, proprio, history = x[:600].reshape(20, 30), x[600:674], x[674:].reshape(20, 74)
        latents = [
            RowEncoder(self.widths[name], _KERNELS, name=name)(rows)
            for name, rows in (("mimic", mimic), ("history", history))
        ]
        backbone = Mlp(self.widths["backbone"], norm=True, name="backbone")
        return backbone(jnp.concatenate([proprio, mimic[0], *latents]))


def _read_storages(path: Path) -> list[np.ndarray]:
    """A TorchScript file's flat arrays, in order. Its code and pickles are not opened."""
    with zipfile.ZipFile(path) as archive:
        found = (re.fullmatch(r"[^/]+/data/(\d+)", name) for name in archive.namelist())
        names = {int(match[1]): match[0] for match in found if match}
        if sorted(names) != [*range(_STORAGES)]:
            raise ValueError(f"it holds {len(names)} arrays, not {_STORAGES}")
        return [np.frombuffer(archive.read(names[i]), "<f4") for i in range(_STORAGES)]


def _import_network(storages: list[np.ndarray]) -> tuple[GmtNetwork, Any]:
    def layer(index: int, *kernel: int) -> Layer:
        weight, bias = storages[index : index + 2]
        return from_torch(weight.reshape(len(bias), -1, *kernel), bias)

    def encoder(first: int) -> dict[str, Layer]:
        convolutions = [layer(first + 2 * i, size) for i, (size, _) in enumerate(_KERNELS, 1)]
        return stack([layer(first), *convolutions, layer(first + 6)])

    backbone = stack([layer(i) for i in (16, 18, 20, 22, 26)], from_torch(*storages[24:26]))
    params: dict[str, Any] = {"history": encoder(0), "mimic": encoder(8), "backbone": backbone}
    network = GmtNetwork({part: widths_of(layers) for part, layers in params.items()})
    count, mean, std = storages[28:]
    if count.nbytes != 8 or not (std >= 0).all():
        raise ValueError("it does not end with a normaliser's count, mean and std")
    weights = {"params": params | {"mean": mean, "std": std}}
    # Flax checks each array's shape against the layer before it, which is the proof.
    output = jax.eval_shape(network.apply, weights, np.zeros(2154, np.float32))
    if output.shape != (len(POLICY.driven),):
        raise ValueError(f"it has {output.size} outputs")
    return network, weights


def load(path: Path) -> Tracker:
    try:
        network, weights = _import_network(_read_storages(path))
    except (*MISFIT, zipfile.BadZipFile, zlib.error, IsADirectoryError) as error:
        raise InputError(
            f"{path} is not a GMT policy ({error}); give the TorchScript file pretrained.pt,"
            " or choose the `tracker=` that these weights belong to"
        ) from error
    return POLICY.tracker("gmt", network.apply, weights, files={path.name: sha256_of(path)})
