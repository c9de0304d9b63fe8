"""The Flax layers that the paper's trackers are built from, each for one robot."""

from collections.abc import Mapping, Sequence
from typing import Any

import flax.linen as nn
import numpy as np
from flax.errors import FlaxError

from mjx_eval.support.arrays import Array

type Layer = dict[str, np.ndarray]

# What importing raises when a file holds some other network.
MISFIT = (LookupError, ValueError, TypeError, FlaxError)


def from_torch(weight: np.ndarray, bias: np.ndarray) -> Layer:
    """A PyTorch Linear or Conv1d as Flax parameters: both have their axes reversed."""
    return {"kernel": weight.T, "bias": bias}


def stack(layers: Sequence[Layer], norm: Layer | None = None) -> dict[str, Layer]:
    """The parameters of an `Mlp` or a `RowEncoder`."""
    params = {f"layer_{i}": layer for i, layer in enumerate(layers)}
    return params | ({"norm": {"scale": norm["kernel"], "bias": norm["bias"]}} if norm else {})


def widths_of(params: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(len(layer["bias"]) for name, layer in params.items() if name != "norm")


class Mlp(nn.Module):
    """Linear layers with SiLU between them. `norm` puts a LayerNorm before the last SiLU."""

    widths: Sequence[int]
    norm: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for i, width in enumerate(self.widths):
            if self.norm and i == len(self.widths) - 1:
                x = nn.LayerNorm(1e-5, use_fast_variance=False, name="norm")(x)
            x = nn.Dense(width, name=f"layer_{i}")(nn.silu(x) if i else x)
        return x


class RowEncoder(nn.Module):
    """(frames, width) -> a latent: a Linear on each row, convolutions over time, a Linear."""

    widths: Sequence[int]
    kernels: Sequence[tuple[int, int]]  # size, stride

    @nn.compact
    def __call__(self, rows: Array) -> Array:
        x = nn.silu(nn.Dense(self.widths[0], name="layer_0")(rows))
        for i, (size, stride) in enumerate(self.kernels, 1):
            x = nn.silu(nn.Conv(self.widths[i], size, stride, "VALID", name=f"layer_{i}")(x))
        # PyTorch flattens channel by channel.
        return nn.Dense(self.widths[-1], name=f"layer_{len(self.widths) - 1}")(x.T.ravel())


def normalised(module: nn.Module, x: Array, epsilon: float = 0.0) -> Array:
    """`x` standardised by the module's parameters `mean` and `std`."""
    mean = module.param("mean", nn.initializers.zeros, x.shape)
    return (x - mean) / (module.param("std", nn.initializers.ones, x.shape) + epsilon)
