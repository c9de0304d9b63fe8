"""Batches of pairs, read from the shards a pool at a time so that memory stays flat."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from mjx_eval.scorer.humanscore.model import ScorerConfig
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.shards import Blocks, Pair
from mjx_eval.support.arrays import Array

POOL_BYTES = 400 * 2**20  # a stream holds the pool in use and the next
TARGETS = {"first": 1.0, "second": 0.0, "similar": 0.5}
_DECODERS = 4  # threads; inflating an NPZ releases the GIL


class Batch(NamedTuple):
    """Pairs first. Only the frames that the model keeps are here."""

    features: Array  # (2, frames, width), padded with zeros
    frames: Array  # () how many are real
    target: Array  # () the probability that the first candidate is the better
    mirrored: Array  # () whether to use the mirror image
    weight: Array  # () 0 for the rows that only fill the batch


def _kept(config: ScorerConfig, frames: int) -> range:
    return range(0, min(frames, config.window), config.downsample_rate)


def _features(both: Sequence[Blocks], config: ScorerConfig, out: np.ndarray) -> None:
    for blocks, side in zip(both, out, strict=True):
        kept = slice(0, config.window, config.downsample_rate)
        rows = np.hstack([blocks[name][kept] for name in config.blocks])
        side[: len(rows)] = rows


class PairStream:
    """Pairs that fit in one pool are read once. More are read again in each pass."""

    def __init__(self, pairs: Sequence[Pair], config: ScorerConfig, batch: int, rows: int) -> None:
        """A batch has `batch` pairs, and is filled up to `rows`."""
        self._pairs = sorted(pairs, key=lambda pair: pair.place)
        self._config, self._batch, self._rows = config, batch, rows
        self._shape = (2, len(_kept(config, config.window)), config.feature_width)
        self._capacity = batch * max(1, POOL_BYTES // (4 * math.prod(self._shape) * batch))
        self._only_pool: np.ndarray | None = None

    @property
    def steps(self) -> int:
        """Batches in an epoch."""
        return math.ceil(2 * len(self._pairs) / self._batch)

    def epoch(self, seed: Sequence[int], skip: int = 0) -> Iterator[Batch]:
        """Each pair as it is and mirrored, in an order that the seed fixes, after `skip` steps."""
        pairs = self._pairs
        if len(pairs) > self._capacity:
            # Whole row groups are shuffled, so that an epoch reads each about once.
            groups = [list(g) for _, g in itertools.groupby(pairs, lambda pair: pair.place[:2])]
            order = np.random.default_rng([*seed, 0]).permutation(len(groups))
            pairs = [pair for index in order for pair in groups[index]]
        done, skip = divmod(skip, 2 * self._capacity // self._batch)
        for number, (pool, features) in enumerate(self._pools(pairs, done), start=done):
            samples = np.random.default_rng([*seed, number + 1]).permutation(2 * len(pool))
            yield from self._batches(pool, features, samples[skip * self._batch :])
            skip = 0

    def in_order(self) -> Iterator[Batch]:
        """Each pair once, unmirrored, in the order of the shards."""
        for pool, features in self._pools(self._pairs, 0):
            yield from self._batches(pool, features, np.arange(len(pool)))

    def _batches(self, pool: list[Pair], features: Array, samples: Array) -> Iterator[Batch]:
        frames = np.array([len(_kept(self._config, pair.frames)) for pair in pool], np.int32)
        targets = np.array([TARGETS[str(pair.choice)] for pair in pool], np.float32)
        for start in range(0, len(samples), self._batch):
            chosen = samples[start : start + self._batch]
            mirrored, index = np.divmod(np.resize(chosen, self._rows), len(pool))
            weight = (np.arange(self._rows) < len(chosen)).astype(np.float32)
            yield Batch(features[index], frames[index], targets[index], mirrored > 0, weight)

    def _pools(self, pairs: list[Pair], first: int) -> Iterator[tuple[list[Pair], np.ndarray]]:
        pools = [pairs[i : i + self._capacity] for i in range(0, len(pairs), self._capacity)]
        if len(pools) == 1:
            if self._only_pool is None:
                self._only_pool = self._read(pairs)
            yield pairs, self._only_pool
            return
        # Two buffers take turns, and the reader fills one while the other is used.
        buffers = np.empty((2, self._capacity, *self._shape), np.float32)
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, pools[first], buffers[first % 2])
            for number in range(first, len(pools)):
                features = coming.result()
                if number + 1 < len(pools):
                    coming = reader.submit(self._read, pools[number + 1], buffers[(number + 1) % 2])
                yield pools[number], features

    def _read(self, pairs: list[Pair], out: np.ndarray | None = None) -> np.ndarray:
        features = np.empty((len(pairs), *self._shape), np.float32) if out is None else out

        def decode(pair: Pair, row: dict[str, Any], place: np.ndarray) -> None:
            place[:] = 0
            _features(shards.candidates(pair, row, self._config.blocks), self._config, place)

        with ThreadPoolExecutor(_DECODERS) as decoders:
            waiting: deque[Future[None]] = deque()
            for (pair, row), place in zip(shards.read_rows(pairs), features, strict=False):
                waiting.append(decoders.submit(decode, pair, row, place))
                if len(waiting) > 2 * _DECODERS:
                    waiting.popleft().result()
            for future in waiting:
                future.result()
        return features
