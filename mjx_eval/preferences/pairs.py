"""Draw pairs of aligned windows from runs, as the paper drew its pool."""

import hashlib
import itertools
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mjx_eval.analysis.matching import match_clips
from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.motions.sources import source_motions
from mjx_eval.preferences.rollouts import Runs, candidate_arrays, named_runs, sound_frames
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.pair_set import PairSet, held_out_motions
from mjx_eval.scorer.pairs.shards import FEWEST_FRAMES, PAIR_FRAMES
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import user_path
from mjx_eval.support.folders import new_folder

log = logging.getLogger(__name__)

PAPER_POOL = 6000
_TEST_SHARE = 0.2


class _Window(NamedTuple):
    clips: Mapping[str, ClipResult]  # one clip's row in each run
    motion_id: str
    family: str
    start: int
    end: int


class _Draw(NamedTuple):
    window: _Window
    trackers: tuple[str, str]

    @property
    def match(self) -> str:
        return "__vs__".join(sorted(self.trackers))


def make_pairs(
    runs: Runs,
    out: str | Path,
    *,
    count: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> PairSet:
    """Write unlabelled pairs to a new folder: by default one for each window, up to 6,000."""
    named, out = named_runs(runs), user_path(out).resolve()
    if len(named) < 2:
        raise InputError("a pair takes two runs; give two or more, made on the same clips")
    if seed < 0:
        raise InputError(f"`seed=` is {seed}; give 0 or more")
    draws = _draw(_aligned_windows(named), sorted(named), count, np.random.default_rng(seed))
    held = _test_motions(draws, seed)
    done = itertools.count(1)

    def rows(chosen: list[_Draw]) -> Iterator[dict[str, Any]]:
        for row in _rows(named, chosen):
            yield row
            if progress:
                progress(next(done), len(draws))

    with new_folder(out) as draft:
        for split in shards.SPLITS:
            chosen = [d for d in draws if (d.window.motion_id in held) == (split == "test")]
            shards.write_split(draft, split, rows(chosen), len(chosen), seed=seed)
    return PairSet.load(out)


def _aligned_windows(runs: Mapping[str, Results]) -> list[_Window]:
    """HumanScore's windows of each clip that every run has, as far as none diverged."""
    names, matched = list(runs), match_clips(list(runs.values()))
    common = sorted(
        (rows for rows in matched if len(rows) == len(runs)),
        key=lambda rows: (rows[0].clip, rows[0].sha256),
    )
    if not common:
        raise InputError("the runs have no clip in common; make them on the same `motions=`")
    if others := len(matched) - len(common):
        log.warning("left out %d clips that are not the same in every run", others)
    windows = []
    for rows, motion_id in zip(
        common, source_motions(rows[0].lineage for rows in common), strict=True
    ):
        clips = {names[number]: clip for number, clip in rows.items()}
        frames = min(map(sound_frames, clips.values()))
        windows += [
            _Window(clips, motion_id, rows[0].category, start, min(start + PAIR_FRAMES, frames))
            for start in range(0, frames - FEWEST_FRAMES + 1, PAIR_FRAMES)
        ]
    return windows


def _draw(
    windows: Sequence[_Window], names: list[str], count: int | None, random: np.random.Generator
) -> list[_Draw]:
    """Evenly spaced windows, each given the least used matches, in the least used slots."""
    matches = list(itertools.combinations(names, 2))
    count = min(len(windows), PAPER_POOL) if count is None else count
    if not 1 <= count <= len(windows) * len(matches):
        raise InputError(
            f"these runs have {len(windows) * len(matches)} different pairs, and `count=` is"
            f" {count}; give a count from 1 to that, or runs on more clips"
        )
    places = (np.arange(count) * len(windows) + random.integers(len(windows))) // count
    taken = Counter(places.tolist())
    uses, lead, draws = np.zeros(len(matches)), dict.fromkeys(names, 0), []
    for index, times in taken.items():
        for match in np.argsort(uses + random.random(len(uses)))[:times]:
            first, second = sorted(matches[match], key=lambda name: lead[name] + random.random())
            uses[match] += 1
            lead[first], lead[second] = lead[first] + 1, lead[second] - 1
            draws.append(_Draw(windows[index], (first, second)))
    return draws


def _test_motions(draws: Sequence[_Draw], seed: int) -> set[str]:
    kinds = [
        (d.window.motion_id, d.window.family, (d.match, (d.window.family, d.match))) for d in draws
    ]
    return held_out_motions(kinds, _TEST_SHARE, seed)


def _rows(runs: Mapping[str, Results], draws: Sequence[_Draw]) -> Iterator[dict[str, Any]]:
    for clips, of_clip in itertools.groupby(draws, lambda draw: draw.window.clips):
        arrays: dict[str, dict[str, np.ndarray]] = {}
        for draw in of_clip:
            for name in sorted(set(draw.trackers) - arrays.keys()):
                rollout = runs[name].rollout(clips[name])
                arrays[name] = candidate_arrays(rollout)
            yield _row(draw, [*(arrays[n] for n in draw.trackers), rollout.reference._asdict()])


def _row(draw: _Draw, arrays: Sequence[Mapping[str, np.ndarray]]) -> dict[str, Any]:
    """`arrays` holds each candidate's and then the reference's, over the whole clip."""
    window, frames = draw.window, draw.window.end - draw.window.start
    payloads = [
        shards.npz_bytes({name: array[window.start : window.end] for name, array in of.items()})
        for of in arrays
    ]
    # The id follows the content, so that votes cannot be applied to other rollouts.
    digest = hashlib.sha256(repr((window.clips[draw.trackers[0]].clip, *draw.trackers)).encode())
    digest.update(repr(window.start).encode() + b"".join(payloads[:2]))
    record = {
        **dict.fromkeys(["record_id", "pair_id"], digest.hexdigest()[:20]),
        "motion_id": window.motion_id,
        "category": window.family,
        "tracker_pair_key": draw.match,
        "source_start_frame": window.start,
        "source_end_frame": window.end,
        "num_frames": frames,
        "fps": BENCHMARK_RATE,
    }
    candidates = [
        {"candidate_idx": index, "tracker": name, "start_frame": 0, "end_frame": frames}
        for index, name in enumerate(draw.trackers)
    ]
    row = {
        **record,
        **{f"candidate_{index}_tracker": name for index, name in enumerate(draw.trackers)},
        **dict(zip([*shards.CANDIDATES, "motion_npz"], payloads, strict=True)),
        "annotation_json": json.dumps(record | {"candidates": candidates}),
    }
    return shards.with_label(row, None, None)
