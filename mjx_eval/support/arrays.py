"""The type of an array that NumPy or JAX may hold. Naming it does not import JAX."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import jax

type Array = np.ndarray | jax.Array
type Value = Array | np.generic  # NumPy reduces an array to a scalar of its own


def absolute(values: Array) -> Array:
    """`abs`, whose result mypy cannot type for either of two kinds of array."""
    return values.__abs__()
