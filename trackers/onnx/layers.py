"""ONNX's network layers in JAX, called as the operators of `onnx_ops` are."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mjx_eval.trackers.onnx.ops import Static


def _only(usual: Any, **options: Any) -> None:
    for name, value in options.items():
        if value not in (None, usual):
            raise ValueError(f"{name}={value} is not supported")


def _gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    product = alpha * jnp.matmul(a.T if transA else a, b.T if transB else b)
    return product if c is None else product + beta * c


def _softmax(function: Callable[..., Array]) -> Callable[..., Array]:
    def operator(x: Array, *, axis: int | None = None, opset: int) -> Array:
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        # Older opsets normalise over every axis from `axis` on.
        return function(x, tuple(range(x.ndim))[1 if axis is None else axis :])

    return operator


def _dropout(x: Array, ratio: Any = None, training: Static = False, seed: int = 0) -> Array:
    _only(False, training_mode=training)
    return x


def _standardised(x: Array, axes: Sequence[int], epsilon: float) -> Array:
    centred = x - jnp.mean(x, axes, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axes, keepdims=True) + epsilon)


def _layer_norm(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    return _standardised(x, range(x.ndim)[axis:], epsilon) * scale + (0 if bias is None else bias)


def _per_channel(values: Array, like: Array) -> Array:
    return values.reshape(-1, *[1] * (like.ndim - 2))


def _instance_norm(x: Array, scale: Array, bias: Array, epsilon: float = 1e-5) -> Array:
    standard = _standardised(x, range(2, x.ndim), epsilon)
    return standard * _per_channel(scale, x) + _per_channel(bias, x)


def _batch_norm(
    x: Array, *statistics: Array, epsilon: float = 1e-5, momentum: float = 0, training_mode: int = 0
) -> Array:
    _only(0, training_mode=training_mode)
    scale, bias, mean, variance = (_per_channel(array, x) for array in statistics)
    return (x - mean) / jnp.sqrt(variance + epsilon) * scale + bias


def _window(
    x: Array,
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
) -> tuple[Sequence[int], Sequence[int], list[Any]]:
    """The strides, dilations and (before, after) padding of a sliding window."""
    ones = [1] * len(kernel_shape)
    strides, dilations = strides or ones, dilations or ones
    if auto_pad.startswith("SAME"):
        spans = [(size - 1) * gap + 1 for size, gap in zip(kernel_shape, dilations, strict=True)]
        kind = auto_pad.removesuffix("_UPPER")
        return strides, dilations, jax.lax.padtype_to_pads(x.shape[2:], spans, strides, kind)
    pairs = np.reshape(pads or [0] * 2 * len(ones), (2, -1)).T.tolist()
    return strides, dilations, [tuple(pair) for pair in pairs]


def _conv(
    x: Array, kernel: Array, bias: Array | None = None, group: int = 1, **window: Any
) -> Array:
    window["kernel_shape"] = kernel.shape[2:]
    strides, dilations, pads = _window(x, **window)
    y = jax.lax.conv_general_dilated(
        x, kernel, strides, pads, rhs_dilation=dilations, feature_group_count=group
    )
    return y if bias is None else y + _per_channel(bias, y)


def _pool(x: Array, start: float, combine: Any, ceil_mode: int = 0, **window: Any) -> Array:
    _only(0, ceil_mode=ceil_mode)
    strides, dilations, pads = _window(x, **window)
    sizes, pads = (1, 1, *window["kernel_shape"]), [(0, 0), (0, 0), *pads]
    return jax.lax.reduce_window(
        x, start, combine, sizes, (1, 1, *strides), pads, window_dilation=(1, 1, *dilations)
    )


def _average_pool(x: Array, count_include_pad: int = 0, **window: Any) -> Array:
    total = _pool(x, 0.0, jax.lax.add, **window)
    if count_include_pad:
        return total / math.prod(window["kernel_shape"])
    return total / _pool(jnp.ones_like(x), 0.0, jax.lax.add, **window)


def _rnn_cell(from_input: Array, state: list[Array], r: Array, bias: Array) -> list[Array]:
    return [jnp.tanh(from_input + state[0] @ r.T + bias)]


def _gru_cell(
    from_input: Array, state: list[Array], r: Array, bias: Array, linear_before_reset: int = 0
) -> list[Array]:
    (hidden,), gates = state, 2 * state[0].shape[-1]
    from_hidden = hidden @ r.T + bias
    keep, reset = jnp.split(jax.nn.sigmoid((from_input + from_hidden)[:, :gates]), 2, axis=1)
    if linear_before_reset:
        remembered = reset * from_hidden[:, gates:]
    else:
        remembered = (reset * hidden) @ r[gates:].T + bias[gates:]
    return [(1 - keep) * jnp.tanh(from_input[:, gates:] + remembered) + keep * hidden]


def _lstm_cell(
    from_input: Array, state: list[Array], r: Array, bias: Array, input_forget: int = 0
) -> list[Array]:
    _only(0, input_forget=input_forget)
    enter, show, keep, news = jnp.split(from_input + state[0] @ r.T + bias, 4, axis=1)
    cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(enter) * jnp.tanh(news)
    return [jax.nn.sigmoid(show) * jnp.tanh(cell), cell]


def _recurrent(
    cell: Callable[..., list[Array]], states: int, usual: list[str]
) -> Callable[..., list[Array]]:
    def operator(
        x: Array,
        w: Array,
        r: Array,
        b: Array | None = None,
        lengths: Static = None,
        *initial: Array,
        hidden_size: int = 0,
        direction: str = "forward",
        activations: list[str] | None = None,
        layout: int = 0,
        **options: Any,
    ) -> list[Array]:
        _only(usual * len(w), activations=activations)
        _only([len(x)] * x.shape[1], sequence_lens=lengths)
        _only(0, layout=layout, peepholes=len(initial[states:]))
        b = jnp.zeros((len(w), 2 * w.shape[1])) if b is None else b
        zeros = jnp.zeros((len(w), x.shape[1], r.shape[2]))
        starts = [zeros if s is None else s for s in [*initial, None, None][:states]]

        def run(side: int) -> list[Array]:
            input_bias, bias = jnp.split(b[side], 2)
            advance = functools.partial(cell, r=r[side], bias=bias, **options)
            last, each = jax.lax.scan(
                lambda state, row: (after := advance(row, state), after[0]),
                [start[side] for start in starts],
                x @ w[side].T + input_bias,
                reverse=direction == "reverse" or side == 1,
            )
            return [each, *last]

        each, *last = zip(*map(run, range(len(w))), strict=True)
        return [jnp.stack(each, axis=1), *map(jnp.stack, last)]

    return operator


LAYERS: dict[str, Callable[..., Any]] = {
    "MatMul": jnp.matmul,
    "Gemm": _gemm,
    "Einsum": lambda *xs, equation: jnp.einsum(equation, *xs),
    "Softmax": _softmax(jax.nn.softmax),
    "LogSoftmax": _softmax(jax.nn.log_softmax),
    "Dropout": _dropout,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": _instance_norm,
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "MaxPool": lambda x, storage_order=0, **window: _pool(x, -np.inf, jax.lax.max, **window),
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "GlobalMaxPool": lambda x: x.max(tuple(range(2, x.ndim)), keepdims=True),
    "RNN": _recurrent(_rnn_cell, 1, ["Tanh"]),
    "GRU": _recurrent(_gru_cell, 1, ["Sigmoid", "Tanh"]),
    "LSTM": _recurrent(_lstm_cell, 2, ["Sigmoid", "Tanh", "Tanh"]),
}
