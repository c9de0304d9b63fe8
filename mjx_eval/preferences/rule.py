"""A written rule that stands in for judges, with their criteria in their order."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mjx_eval.preferences.measures import Measured, measure
from mjx_eval.scorer.humanscore.faults import is_fallen
from mjx_eval.scorer.pairs.pair_set import PairSet
from mjx_eval.scorer.pairs.shards import Choice
from mjx_eval.scorer.pairs.votes import RULE, Vote, append_votes


class Faults(NamedTuple):
    """Of one window. Less is better."""

    fallen: float  # share of frames
    jitter: float  # rad/s^3, mean joint jerk
    sliding: float  # m/s, mean horizontal speed of a foot that touches the floor
    gait: float  # share of foot contacts that differ from the reference's
    posture: float  # m, mean keypoint error


# A fault decides if the worse window's exceeds RATIO times the better one's, plus MARGIN.
_RATIO = Faults(fallen=1, jitter=1.3, sliding=1.5, gait=1, posture=1.3)
_MARGIN = Faults(fallen=0.1, jitter=100, sliding=0.02, gait=0.1, posture=0.01)


def faults_of(window: Measured) -> Faults:
    blocks, metrics = window
    return Faults(
        fallen=float(is_fallen(blocks["imu_pose"], blocks["ref_pose"]).mean()),
        jitter=metrics["joint_jerk_mean"],
        sliding=np.nan_to_num(metrics["foot_slip"]),
        gait=1 - metrics["foot_contact_acc"],
        posture=metrics["kpt_pos_mae"],
    )


def choose(first: Faults, second: Faults) -> Choice:
    """The first fault in which they clearly differ decides."""
    if min(first.fallen, second.fallen) > 0.5:
        return "bad_traj"
    for one, other, ratio, margin in zip(first, second, _RATIO, _MARGIN, strict=True):
        if max(one, other) > ratio * min(one, other) + margin:
            return "first" if one < other else "second"
    return "similar"


def label_by_rule(
    pairs: PairSet | str | Path, *, progress: Callable[[int, int], None] | None = None
) -> PairSet:
    """Add the rule's vote on each pair. It counts only where there is no other label or vote."""
    found = PairSet.load(pairs)
    new = [pair for pair in found.pairs if pair.record_id not in found.votes.get(RULE, ())]
    votes = [
        Vote(RULE, pair.record_id, choose(*map(faults_of, both)))
        for pair, both in measure(new, progress)
    ]
    append_votes(found.folder, votes)
    return PairSet.load(found.folder)
