"""HumanScore's Transformer, written for one window."""

from dataclasses import dataclass
from typing import Any, Literal, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.scorer.humanscore.dropout import Dropout
from mjx_eval.scorer.humanscore.faults import on_the_rules_scale, window_faults
from mjx_eval.scorer.humanscore.features import BLOCK_WIDTHS, RELEASED_BLOCKS, columns
from mjx_eval.support.arrays import Array


@dataclass(frozen=True)
class ScorerConfig:
    """The defaults are the released model's."""

    blocks: tuple[str, ...] = RELEASED_BLOCKS
    window: int = 250  # frames
    d_model: int = 256
    nhead: int = 8
    num_layers: int = 4
    dim_feedforward: int = 1024
    pooling: Literal["mean", "max", "cls"] = "mean"
    downsample_rate: int = 1
    dropout: float = 0.1
    # "faults" is the proxy's: a weighted sum of five measures, for which the sizes mean nothing.
    architecture: Literal["transformer", "faults"] = "transformer"

    @property
    def feature_width(self) -> int:
        return sum(BLOCK_WIDTHS[name] for name in self.blocks)


def _positions(count: int, width: int) -> np.ndarray:
    angles = np.arange(count)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(count, width)


def _norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(1e-5, use_fast_variance=False, name=name)


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def _dense(width: int, name: str) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.xavier_uniform(), name=name)


class EncoderLayer(nn.Module):
    config: ScorerConfig

    @nn.compact
    def __call__(self, x: Array, real: Array, dropout: Dropout) -> Array:
        config = self.config
        packed = _dense(3 * config.d_model, "qkv")(_norm("norm1")(x))
        query, key, value = packed.reshape(len(x), 3, config.nhead, -1).transpose(1, 2, 0, 3)
        affinity = jnp.einsum("hqd,hkd->hqk", query * query.shape[-1] ** -0.5, key)
        attention = dropout(nn.softmax(jnp.where(real, affinity, -1e30)))
        mixed = jnp.einsum("hqk,hkd->hqd", attention, value).transpose(1, 0, 2).reshape(x.shape)
        x = x + dropout(_dense(config.d_model, "mix")(mixed))
        hidden = dropout(_gelu(_dense(config.dim_feedforward, "linear1")(_norm("norm2")(x))))
        return x + dropout(_dense(config.d_model, "linear2")(hidden))


class HumanScoreModel(nn.Module):
    config: ScorerConfig

    @nn.compact
    def __call__(self, features: Array, frames: Array, dropout_seed: Array | None = None) -> Array:
        """The logit of a (window, width) array whose first `frames` rows are real."""
        config = self.config
        dropout = Dropout(config.dropout, dropout_seed)
        real = (jnp.arange(len(features)) < frames)[:: config.downsample_rate]
        x: Array = jnp.where(real[:, None], features[:: config.downsample_rate], 0)
        if config.architecture == "faults":
            blocks = {name: x[:, where] for name, where in columns(config.blocks).items()}
            return _dense(1, "head_2")(on_the_rules_scale(window_faults(blocks, real)))[0]
        x = dropout(_norm("input_norm")(_dense(config.d_model, "input")(x)))
        if config.pooling == "cls":
            token = self.param("cls", nn.initializers.xavier_uniform(), (1, config.d_model))
            x, real = jnp.concatenate([token, x]), jnp.append(True, real)
        x = dropout(x + _positions(*x.shape))
        for i in range(config.num_layers):
            x = EncoderLayer(config, name=f"layer_{i}")(x, real, dropout)
        x = _norm("final_norm")(x)
        if config.pooling == "cls":
            x = x[0]
        elif config.pooling == "max":
            x = x.max(axis=0, where=real[:, None], initial=-1e30)
        else:
            x = x.sum(axis=0, where=real[:, None]) / real.sum().clip(min=1)
        x = dropout(_gelu(_dense(config.d_model // 2, "head_0")(x)))
        x = dropout(_gelu(_dense(config.d_model // 4, "head_1")(x)))
        return _dense(1, "head_2")(x)[0]


@dataclass(frozen=True)
class Scorer:
    """A model with its weights, and the name that tables give its number."""

    config: ScorerConfig
    weights: Any
    label: str = "Score"
    file: str | None = None
    sha256: str | None = None
    source: str | None = None  # what `load_scorer` was given, with a path made absolute

    def logit(self, weights: Any, features: Array, frames: Array) -> Array:
        """`weights` is an argument, so that a jitted caller does not bake them in."""
        return cast(Array, HumanScoreModel(self.config).apply(weights, features, frames))
