"""Dropout whose masks are a hash of each value's place.

With JAX's generator, a CPU spends minutes compiling the training step's masks, and must store
them. A hash is a few integer operations, which fuse with whatever they are applied to.
"""

import itertools

import jax.numpy as jnp
import numpy as np

from mjx_eval.support.arrays import Array


def _hash(x: Array) -> Array:
    """MurmurHash3's finaliser, on uint32."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


class Dropout:
    """Each call draws a new mask. Without a seed (a uint32) nothing is dropped."""

    def __init__(self, rate: float, seed: Array | None) -> None:
        self._rate, self._seed, self._calls = rate, seed, itertools.count()

    def __call__(self, x: Array) -> Array:
        if self._seed is None or not self._rate:
            return x
        start = _hash(_hash(self._seed) + np.uint32(next(self._calls)))
        bits = _hash(start + jnp.arange(x.size, dtype=np.uint32).reshape(x.shape))
        return jnp.where(bits >= np.uint32(self._rate * 2**32), x * (1 / (1 - self._rate)), 0)
