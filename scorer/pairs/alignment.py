"""Align Rate: how often a metric orders two rollouts as their label does."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mjx_eval.support.resampling import bootstrap_sums, sums_by_group

DRAWS = 20_000


class AlignRate(NamedTuple):
    """Shares, from 0 to 1."""

    rate: float  # the mean over families
    interval: tuple[float, float] | None  # 95%; None if no family has two motions
    families: dict[str, float]


def align_rates(
    margins: Mapping[str, np.ndarray], families: Sequence[str], motions: Sequence[str]
) -> dict[str, AlignRate]:
    """Each metric's rate, from how much better it finds each pair's preferred candidate.

    A tie is wrong. Pairs of one motion are alike, so the bootstrap draws whole motions, within
    each family; all metrics share the draws.
    """
    # The last column counts the pairs.
    right = np.column_stack([*(margin > 0 for margin in margins.values()), np.ones(len(motions))])
    family_of, motion_of = np.array(families, object), np.array(motions, object)
    random, rates, draws, spread = np.random.default_rng(0), {}, [], False
    for family in sorted(set(families)):
        members = family_of == family
        by_motion = sums_by_group(right[members], motion_of[members])
        rates[family] = right[members, :-1].mean(axis=0)
        sums = bootstrap_sums(by_motion, DRAWS, random, len(by_motion))
        draws.append(sums[:, :-1] / sums[:, -1:])
        spread |= len(by_motion) > 1
    overall = np.mean(list(rates.values()), axis=0)
    low, high = np.percentile(np.mean(draws, axis=0), [2.5, 97.5], axis=0).tolist()
    return {
        name: AlignRate(
            float(overall[i]),
            (low[i], high[i]) if spread else None,
            {family: float(rate[i]) for family, rate in rates.items()},
        )
        for i, name in enumerate(margins)
    }
