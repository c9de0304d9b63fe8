"""The sums that every bootstrap here is made of."""

from collections.abc import Callable

import numpy as np

_COUNTS_AT_ONCE = 2**19  # keeps memory flat, however many rows there are


def sums_by_group(table: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A row for each distinct group, in sorted order."""
    distinct, places = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(distinct), table.shape[1]))
    np.add.at(sums, places, table)
    return sums


def weighted_sums(
    rows: np.ndarray, resamples: int, counts: Callable[[tuple[int, int]], np.ndarray]
) -> np.ndarray:
    """(resamples, columns). `counts((resamples, rows))` says how often each takes each row."""
    step = max(1, _COUNTS_AT_ONCE // len(rows))
    sizes = (min(step, resamples - done) for done in range(0, resamples, step))
    return np.vstack([counts((size, len(rows))).astype(float, copy=False) @ rows for size in sizes])


def bootstrap_sums(
    rows: np.ndarray, resamples: int, random: np.random.Generator, draws: int
) -> np.ndarray:
    """Of `draws` rows taken with replacement, scaled up to as many as there are."""

    def counts(shape: tuple[int, int]) -> np.ndarray:
        picks = random.integers(len(rows), size=(shape[0], draws))
        picks += len(rows) * np.arange(shape[0])[:, None]
        return np.bincount(picks.ravel(), minlength=shape[0] * len(rows)).reshape(shape)

    return weighted_sums(rows, resamples, counts) * (len(rows) / draws)
