"""ONNX's arithmetic and array operators in JAX.

A node's inputs are passed by position and its attributes by name, so one parameter serves both
the opsets in which `axes` is an attribute and those in which it is an input. A parameter called
`opset` or `outputs` gets the model's opset or the node's number of outputs.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from onnx import helper

# An input that must be known while tracing. It arrives as a Python number or list.
type Static = Any


def _divide(a: Array, b: Array) -> Array:
    if jnp.issubdtype(a.dtype, jnp.integer):
        return jax.lax.div(*jnp.broadcast_arrays(a, b))  # towards zero
    return jnp.divide(a, b)


def _power(base: Array, exponent: Array) -> Array:
    if isinstance(exponent, np.ndarray) and not exponent.ndim and float(exponent).is_integer():
        return jax.lax.integer_pow(base, int(exponent))
    return jnp.power(base, exponent).astype(base.dtype)


def _is_infinite(x: Array, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return jnp.isinf(x) & jnp.where(x < 0, bool(detect_negative), bool(detect_positive))


def _selu(x: Array, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Array:
    return gamma * jax.nn.elu(x, alpha)


def _reduction(reduce: Callable[..., Array]) -> Callable[..., Array]:
    def operator(
        x: Array, axes: Static = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        everything = () if noop_with_empty_axes else None
        return reduce(x, axis=tuple(axes) if axes else everything, keepdims=bool(keepdims))

    return operator


def _position(find: Callable[..., Array]) -> Callable[..., Array]:
    def operator(x: Array, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        if select_last_index:
            return x.shape[axis] - 1 - operator(jnp.flip(x, axis), axis, keepdims)
        return find(x, axis=axis, keepdims=bool(keepdims))

    return operator


def _cumulative_sum(x: Array, axis: Static, exclusive: int = 0, reverse: int = 0) -> Array:
    total = jax.lax.cumsum(x, np.ravel(axis).item() % x.ndim, reverse=bool(reverse))
    return total - x if exclusive else total


def _top_k(x: Array, k: Static, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Array]:
    order = jnp.argsort(x, axis, descending=bool(largest))
    indices = jax.lax.slice_in_dim(order, 0, k[0], axis=axis % x.ndim)
    return [jnp.take_along_axis(x, indices, axis), indices]


def _cast(x: Array, to: int, saturate: int = 1) -> Array:
    return x.astype(jax.dtypes.canonicalize_dtype(helper.tensor_dtype_to_np_dtype(to)))


_NAMED_AS_IN_NUMPY = (
    *("Abs", "Exp", "Log", "Sqrt", "Reciprocal", "Floor", "Ceil", "Round", "Sign", "IsNaN"),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh"),
    *("Atanh", "Add", "Equal", "Less", "Greater", "Where"),
)
ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name.lower()) for name in _NAMED_AS_IN_NUMPY},
    "Neg": jnp.negative,
    "Sub": jnp.subtract,
    "Mul": jnp.multiply,
    "Div": _divide,
    "Pow": _power,
    "Mod": lambda a, b, fmod=0: jnp.fmod(a, b) if fmod else jnp.mod(a, b),
    "Min": lambda *xs: functools.reduce(jnp.minimum, xs),
    "Max": lambda *xs: functools.reduce(jnp.maximum, xs),
    "Sum": lambda *xs: functools.reduce(jnp.add, xs),
    "Mean": lambda *xs: functools.reduce(jnp.add, xs) / len(xs),
    "Clip": jnp.clip,
    "Not": jnp.logical_not,
    "And": jnp.logical_and,
    "Or": jnp.logical_or,
    "Xor": jnp.logical_xor,
    "LessOrEqual": jnp.less_equal,
    "GreaterOrEqual": jnp.greater_equal,
    "IsInf": _is_infinite,
    "Erf": jax.lax.erf,
    "Sigmoid": jax.nn.sigmoid,
    "Relu": lambda x: jnp.maximum(x, 0),
    "LeakyRelu": lambda x, alpha=0.01: jax.nn.leaky_relu(x, alpha),
    "PRelu": jax.nn.leaky_relu,
    "Elu": jax.nn.elu,
    "Celu": jax.nn.celu,
    "Selu": _selu,
    "Gelu": lambda x, approximate="none": jax.nn.gelu(x, approximate == "tanh"),
    "Mish": jax.nn.mish,
    "Softplus": jax.nn.softplus,
    "Softsign": jax.nn.soft_sign,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: jnp.clip(alpha * x + beta, 0, 1),
    "HardSwish": jax.nn.hard_swish,
    "ReduceSum": _reduction(jnp.sum),
    "ReduceMean": _reduction(jnp.mean),
    "ReduceMax": _reduction(jnp.max),
    "ReduceMin": _reduction(jnp.min),
    "ReduceProd": _reduction(jnp.prod),
    "ReduceL1": _reduction(lambda x, **how: jnp.sum(abs(x), **how)),
    "ReduceL2": _reduction(lambda x, **how: jnp.sqrt(jnp.sum(x * x, **how))),
    "ReduceSumSquare": _reduction(lambda x, **how: jnp.sum(x * x, **how)),
    "ReduceLogSumExp": _reduction(jax.nn.logsumexp),
    "ArgMax": _position(jnp.argmax),
    "ArgMin": _position(jnp.argmin),
    "CumSum": _cumulative_sum,
    "TopK": _top_k,
    "Cast": _cast,
    "CastLike": lambda x, like, saturate=1: jnp.asarray(x, jnp.result_type(like)),
}


def _reshape(x: Array, shape: Static, allowzero: int = 0) -> Array:
    return x.reshape([x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(shape)])


def _squeeze(x: Array, axes: Static = None) -> Array:
    return jnp.squeeze(x, None if axes is None else tuple(axes))


def _unsqueeze(x: Array, axes: Static) -> Array:
    return jnp.expand_dims(x, axes)


def _split(
    x: Array, split: Static = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Array]:
    sizes = split or [math.ceil(x.shape[axis] / outputs)] * outputs
    return jnp.split(x, np.cumsum(sizes[:-1]).tolist(), axis)


def _slice(
    x: Array, starts: Static, ends: Static, axes: Static = None, steps: Static = None
) -> Array:
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes or range(len(starts))):
        # Ends are often the largest int64, which JAX's indices cannot hold.
        limit = x.shape[axis] + 1
        start, end = (max(-limit, min(limit, bound[i])) for bound in (starts, ends))
        index[axis] = slice(start, end, steps[i] if steps else 1)
    return x[tuple(index)]


def _expand(x: Array, shape: Static) -> Array:
    return jnp.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))


def _tile(x: Array, repeats: Static) -> Array:
    return jnp.tile(x, repeats)


def _pad(
    x: Array, pads: Static, value: Array | None = None, axes: Static = None, mode: str = "constant"
) -> Array:
    widths = np.zeros((x.ndim, 2), int)
    widths[axes or slice(None)] = np.reshape(pads, (2, -1)).T
    cuts = zip(np.maximum(-widths, 0), x.shape, strict=True)  # a negative pad crops
    x = x[tuple(slice(start, length - end) for (start, end), length in cuts)]
    fill = (
        {"constant_values": value.reshape(())} if mode == "constant" and value is not None else {}
    )
    return jnp.pad(x, np.maximum(widths, 0), mode, **fill)


def _triangle(x: Array, k: Static = None, upper: int = 1) -> Array:
    return (jnp.triu if upper else jnp.tril)(x, np.ravel(k or 0).item())


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that takes `indices` along one axis and each entry's own place along the rest."""
    index: list[Any] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def _by_last_axis(indices: Array) -> tuple[Array, ...]:
    return tuple(indices[..., i] for i in range(indices.shape[-1]))


def _gather_nd(x: Array, indices: Array, batch_dims: int = 0) -> Array:
    if batch_dims:
        return jax.vmap(functools.partial(_gather_nd, batch_dims=batch_dims - 1))(x, indices)
    return jnp.asarray(x)[_by_last_axis(indices)]


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    at: Any = jnp.asarray(x).at[index]
    methods = {"none": at.set, "add": at.add, "mul": at.multiply, "min": at.min, "max": at.max}
    return methods[reduction](updates)


def _one_hot(indices: Array, depth: Static, values: Array, axis: int = -1) -> Array:
    count, indices = int(np.ravel(depth).item()), indices.astype(np.int32)
    hot = jax.nn.one_hot(indices + count * (indices < 0), count, dtype=bool, axis=axis)
    return jnp.where(hot, values[1], values[0])


REARRANGING: dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.array(x.size, np.int64),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, perm=None: jnp.transpose(x, perm),
    "Concat": lambda *xs, axis: jnp.concatenate(xs, axis),
    "Split": _split,
    "Slice": _slice,
    "Expand": _expand,
    "Tile": _tile,
    "Pad": _pad,
    "Trilu": _triangle,
    "OneHot": _one_hot,
    "Gather": lambda x, indices, axis=0: jnp.take(x, indices, axis),
    "GatherElements": lambda x, indices, axis=0: jnp.asarray(x)[_along(indices, axis)],
    "GatherND": _gather_nd,
    "ScatterElements": lambda x, indices, updates, axis=0, reduction="none": _scatter(
        x, _along(indices, axis), updates, reduction
    ),
    "ScatterND": lambda x, indices, updates, reduction="none": _scatter(
        x, _by_last_axis(indices), updates, reduction
    ),
}
