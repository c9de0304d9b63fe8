"""Check a run against C MuJoCo, allowing for what chaos alone does.

Each sampled clip is run on C MuJoCo as it was, and then a few times from starts that barely differ.
A clip is outside the spread if the run is further from the first of these than all the others are.
Were the run just one more repeat, that would happen to at most one clip in (repeats + 1).
"""

import dataclasses
import itertools
import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc

from mjx_eval.conditions import Conditions
from mjx_eval.data.motions.find import Motions
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results, with_rollouts
from mjx_eval.results.summary import members_by_family
from mjx_eval.runner.evaluator import Progress, ScorerSource, Variant
from mjx_eval.studies.repeats import START_NOISE
from mjx_eval.studies.rerun import conditions_of, motions_of, native_evaluator
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.support.names import first_few
from mjx_eval.support.tables import Table
from mjx_eval.trackers import Tracker

_FALSE_ALARM = 0.001  # the chance that one check fails a sound run
_FEWEST_CLIPS, _FEWEST_REPEATS = 3, 4
_EARLY_FRAMES = 10  # chaos has had no time to grow, so the smallest fault in the physics shows


class _Quantity(NamedTuple):
    name: str
    of: Callable[[Results, ClipResult], Any]  # a number, None, or an array frames first
    negligible: Callable[[Any], float]  # C MuJoCo's value -> the gap that is never counted


def _one_percent(value: float | None) -> float:
    """Sound engines' solvers differ this much on clips so steady that chaos gives no spread."""
    return 0.01 * (value or 0)


def _early_joints(results: Results, clip: ClipResult) -> Array:
    return results.rollout(clip).trace.robot.qpos[:_EARLY_FRAMES, 7:]


_QUANTITIES = (
    _Quantity("Joints in the first 0.2 s, rad", _early_joints, lambda _: 1e-5),
    _Quantity("Share of the clip tracked", lambda _, clip: clip.length_ratio, _one_percent),
    _Quantity("MPJPE, rad", lambda _, clip: clip.metrics["joint_pos_mae"], _one_percent),
    _Quantity("MPJVE, rad/s", lambda _, clip: clip.metrics["joint_vel_mae"], _one_percent),
)
_SCORE = _Quantity("Score, 0 to 1", lambda _, clip: clip.metrics["score"], _one_percent)


@dataclass(frozen=True)
class Check:
    name: str
    outside: Sequence[str]  # clips
    allowed: int
    gap: float | None = None  # the median clip's, from the run to C MuJoCo
    chaos: float | None = None  # likewise, for the furthest repeat

    @property
    def passed(self) -> bool:
        return len(self.outside) <= self.allowed


@dataclass(frozen=True)
class Verification:
    checks: Sequence[Check]
    title: str
    notes: Sequence[str]

    @property
    def agrees(self) -> bool:
        return all(check.passed for check in self.checks)

    def table(self) -> Table:
        def size(gap: float | None) -> str:
            return "-" if gap is None else f"{gap:.1e}"

        rows = [
            [c.name, size(c.gap), size(c.chaos), str(len(c.outside)), str(c.allowed)]
            for c in self.checks
        ]
        faults = [f"{c.name}: {first_few(c.outside, 3)}." for c in self.checks if not c.passed]
        verdict = (
            "Agrees with C MuJoCo, within the spread that chaos alone gives."
            if self.agrees
            else "DISAGREES with C MuJoCo. Do not rely on this run; use `engine='native'`."
        )
        header = ["Check", "Median gap", "By chaos", "Clips outside", "Allowed"]
        return Table(header, rows, self.title, [*self.notes, *faults, verdict])

    def _repr_html_(self) -> str:
        return self.table().html()


def verify(
    run: Results | str | Path,
    *,
    tracker: str | Tracker | None = None,
    weights: str | Path | None = None,
    motions: Motions | None = None,
    scorer: ScorerSource = "auto",
    scene: Path | None = None,
    clips: int = 24,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Any,
) -> Verification:
    """Run `clips` of the run's clips again. Inputs that are not given are found from the run.

    The other keywords are those of `find_motions`.
    """
    results = with_rollouts(run)
    sample = _sample(results.clips, clips, seed)
    evaluator = native_evaluator(results, tracker, weights, scorer, scene)
    found = motions_of(results, sample, motions, **reading)
    # Few clips need more repeats, or even all of them being outside could be chance.
    repeats = max(_FEWEST_REPEATS, math.floor(_FALSE_ALARM ** (-1 / len(sample)) + 1e-6))
    with tempfile.TemporaryDirectory() as folder:
        variants = [
            Variant(conditions, out=Path(folder, str(number)))
            for number, conditions in enumerate(_nudged(conditions_of(results), repeats))
        ]
        reruns = evaluator.run_many(found, variants, progress=progress)
        runs = [dataclasses.replace(results, clips=sample), *reruns]
        quantities = (*_QUANTITIES, _SCORE) if evaluator.scorer else _QUANTITIES
        checks = [_check(quantity, runs) for quantity in quantities]
    blown_up = [
        clip.clip
        for clip, *others in zip(*(each.clips for each in runs), strict=True)
        if not clip.valid and all(other.valid for other in others)
    ]
    passes = [each.overall.success_count for each in runs]
    notes = [f"Successes: {passes[0]}, and {min(passes[1:])} to {max(passes[1:])} on C MuJoCo."]
    if results.score_label and not evaluator.scorer:
        notes.append("The score was not checked; give `scorer=` for that.")
    title = (
        f"{results.title} on {results.provenance.engine}: {len(sample)} of"
        f" {len(results.clips)} clips, each run {len(reruns)} times on C MuJoCo"
    )
    return Verification([*checks, Check("Diverges only in this run", blown_up, 0)], title, notes)


def _sample(clips: Sequence[ClipResult], count: int, seed: int) -> list[ClipResult]:
    """Each family in turn gives a random clip, so that small families are covered."""
    if min(count, len(clips)) < _FEWEST_CLIPS:
        raise InputError(
            f"{min(count, len(clips))} clips cannot tell a fault from chaos;"
            f" the run and `clips=` must each have {_FEWEST_CLIPS} or more"
        )
    if seed < 0:
        raise InputError(f"`seed=` is {seed}; give 0 or more")
    random = np.random.default_rng(seed)
    families = [random.permutation(m).tolist() for m in members_by_family(clips).values()]
    in_turn = itertools.zip_longest(*(families[i] for i in random.permutation(len(families))))
    chosen = [position for turn in in_turn for position in turn if position is not None]
    return [clips[position] for position in sorted(chosen[:count])]


def _nudged(conditions: Conditions, repeats: int) -> list[Conditions]:
    """The conditions as they were, and then with the start moved a little in different ways."""
    c, numbers = conditions, range(1, repeats + 1)
    if c.sensor_noise or c.reference_noise or c.push or c.start_noise:
        # Another seed would draw other disturbances, so only the distance varies.
        noises = (c.start_noise + START_NOISE * (1 + n / repeats) for n in numbers)
        return [c, *(dataclasses.replace(c, start_noise=noise) for noise in noises)]
    return [c, *(dataclasses.replace(c, start_noise=START_NOISE, seed=n) for n in numbers)]


def _check(quantity: _Quantity, runs: Sequence[Results]) -> Check:
    """`runs` are the one to check, C MuJoCo's, and then its repeats."""
    run, centre, *repeats = ([quantity.of(each, clip) for clip in each.clips] for each in runs)
    gap = np.array(list(map(_gap, run, centre)))
    chaos = np.max([list(map(_gap, repeat, centre)) for repeat in repeats], axis=0)
    beyond = gap > np.maximum(chaos, list(map(quantity.negligible, centre)))
    outside = [clip.clip for clip in itertools.compress(runs[0].clips, beyond)]
    chance_of_more = bdtrc(np.arange(len(gap)), len(gap), 1 / (len(repeats) + 1))
    allowed = int((chance_of_more > _FALSE_ALARM).sum())
    return Check(quantity.name, outside, allowed, float(np.median(gap)), float(np.median(chaos)))


def _gap(a: Any, b: Any) -> float:
    """In the median frame, the largest difference. A value on one side only is infinitely far."""
    if a is None or b is None or np.shape(a) != np.shape(b):
        return 0 if a is b else math.inf
    difference = abs(np.atleast_2d(np.asarray(a, float) - np.asarray(b, float)))
    return float(np.median(difference.max(axis=1))) if difference.size else 0
