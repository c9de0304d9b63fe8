"""The page's list of clips, and the choice of those that get a replay."""

import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mjx_eval.analysis.matching import match_clips
from mjx_eval.figures import Statistic
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.results.stored_rollout import rollout_path
from mjx_eval.viz.replay.playback import full_name, outcome_text, worst_first
from mjx_eval.viz.report.overview import has_figure
from mjx_eval.viz.report.timelines import replay_data

log = logging.getLogger(__name__)

MOST_REPLAY_BYTES = 18_000_000  # with the rest, a page of 2,500 clips stays under 25 MB


@dataclass(eq=False)
class Entry:
    """One clip, with its result in each run that has it."""

    first: ClipResult
    results: dict[int, tuple[Results, ClipResult]] = field(default_factory=dict)  # by run number

    @property
    def frames(self) -> int:
        """The reference harness gives no length for a clip on which it raised."""
        return max(clip.total_frames for _, clip in self.results.values())

    def to_json(self, figures: Sequence[Statistic]) -> dict[str, Any]:
        return {
            "name": self.first.clip,
            "family": self.first.category,
            "description": self.first.description,
            "frames": self.frames,
            "results": {n: _result(*result, figures) for n, result in self.results.items()},
        }


def _result(run: Results, clip: ClipResult, figures: Sequence[Statistic]) -> dict[str, Any]:
    row_keys = {metric.pooled_key: metric.key for metric in run.metrics}

    def short(value: float | None) -> float | None:
        return None if value is None else round(value, 6)

    return {
        "success": clip.success,
        "outcome": outcome_text(clip),
        "step": clip.termination_step,
        "link": clip.failure_body,
        "figures": [
            short(clip.metrics.get(row_keys.get(f.key, f.key))) if has_figure(run, f) else None
            for f in figures
        ],
        "logits": [short(logit) for logit in clip.window_logits],
    }


def list_clips(runs: Sequence[Results]) -> list[Entry]:
    return [
        Entry(
            next(iter(rows.values())),
            {number: (runs[number], clip) for number, clip in rows.items()},
        )
        for rows in match_clips(runs)
    ]


def choose_replays(
    entries: Sequence[Entry], worst: int, names: Sequence[str]
) -> dict[Entry, dict[str, Any]]:
    """The named clips, and then as many of the worst as are asked for and fit."""
    all_names = [entry.first.clip for entry in entries]
    wanted = [full_name(name, all_names) for name in names]
    named = [entry for name in wanted for entry in entries if entry.first.clip == name]
    # Where no run has a named clip's rollout, reading it says why.
    replays = {entry: replay_data(_stored(entry) or entry.results) for entry in named}
    size = len(json.dumps(list(replays.values())))
    others = (e for e in dict.fromkeys(_worst_in_turn(entries)) if e not in named and _stored(e))
    for entry in itertools.islice(others, worst):
        data = replay_data(_stored(entry))
        size += len(json.dumps(data))
        if size > MOST_REPLAY_BYTES:
            log.info(
                "the page has room for %d replays; name any others that you want", len(replays)
            )
            break
        replays[entry] = data
    return replays


def _stored(entry: Entry) -> dict[int, tuple[Results, ClipResult]]:
    return {
        number: (run, clip)
        for number, (run, clip) in entry.results.items()
        if run.folder and rollout_path(run.folder, clip.traj_id).exists()
    }


def _worst_in_turn(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Each family of each run offers its worst in turn, or the hardest would fill the page.

    Failed clips still all come before the others.
    """
    placed = {id(c): (e, n) for e in entries for n, (_, c) in e.results.items()}
    turns: dict[tuple[int, str], Iterator[int]] = {}

    def turn(clip: ClipResult) -> tuple[bool, int]:
        queue = placed[id(clip)][1], clip.category
        return clip.success, next(turns.setdefault(queue, itertools.count()))

    clips = worst_first(clip for entry in entries for _, clip in entry.results.values())
    return (placed[id(clip)][0] for clip in sorted(clips, key=turn))
