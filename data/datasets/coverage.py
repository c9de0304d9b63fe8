"""What a dataset covers, family by family, in the terms of the HumanTracker paper."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mjx_eval.data.clip import Motion
from mjx_eval.support.arrays import absolute
from mjx_eval.support.threads import in_threads


class Quartiles(NamedTuple):
    lower: float
    median: float
    upper: float


class Coverage(NamedTuple):
    hours: float
    clips: int
    root_path: Quartiles  # m, over the floor
    root_height_range: Quartiles  # m
    joint_speed: Quartiles  # rad/s, each clip's 95th percentile over frames and joints


def coverage(motions: Iterable[Motion]) -> dict[str, Coverage]:
    """By family."""
    motions, families = list(motions), defaultdict(list)
    for motion, measures in zip(motions, in_threads(_measure, motions), strict=True):
        families[motion.family].append(measures)
    return {family: _summarise(np.array(rows)) for family, rows in families.items()}


def _measure(motion: Motion) -> tuple[float, ...]:
    clip = motion.load()
    path = np.linalg.norm(np.diff(clip.qpos[:, :2], axis=0), axis=1).sum()
    return (
        motion.frames / motion.rate,
        path,
        np.ptp(clip.qpos[:, 2]),
        np.percentile(absolute(clip.qvel[:, 6:]), 95),
    )


def _summarise(rows: np.ndarray) -> Coverage:
    quartiles = np.percentile(rows[:, 1:], [25, 50, 75], axis=0).T.tolist()
    hours = float(rows[:, 0].sum()) / 3600
    return Coverage(hours, len(rows), *(Quartiles(*values) for values in quartiles))
