"""Write saved rollouts as the reference harness exports them, for its own tools."""

import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.preferences.rollouts import Runs, candidate_arrays, named_runs, sound_frames
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import user_path, write_text
from mjx_eval.support.folders import new_folder

log = logging.getLogger(__name__)


def export_rollouts(
    runs: Runs, out: str | Path, *, progress: Callable[[int, int], None] | None = None
) -> list[Path]:
    """Write an NPZ and a `.meta.json` for each rollout to a new folder. Returns the NPZs."""
    named, out = named_runs(runs), user_path(out).resolve()
    if len({_safe_name(name).casefold() for name in named}) < len(named):
        raise InputError(f"{', '.join(named)} would share a folder; export them one at a time")
    to_do, records = sum(len(run.clips) for run in named.values()), []
    with new_folder(out) as draft:
        (draft / "motions").mkdir()
        for tracker, run in named.items():
            for record in _export_run(tracker, run, draft, out):
                records.append(record)
                if progress:
                    progress(len(records), to_do)
        write_text(draft / "rollouts.jsonl", "".join(json.dumps(r) + "\n" for r in records))
    return [Path(record["rollout_npz_path"]) for record in records]


def _export_run(tracker: str, run: Results, draft: Path, out: Path) -> Iterator[dict[str, Any]]:
    """Writes below `draft`, and yields records that name the files as they will be in `out`."""
    stamp = datetime.fromisoformat(str(run.provenance.date)).strftime("%Y%m%d_%H%M%S")
    log_folder = f"{stamp}_{_safe_name(tracker)}_['rlhf_rollout']"
    (draft / log_folder / "traj_csv").mkdir(parents=True)
    for clip, motion_id in zip(run.clips, _motion_ids(run.clips), strict=True):
        if not (frames := sound_frames(clip)):
            log.warning("left out %s, on which %s diverged at once", clip.clip, tracker)
            continue
        rollout = run.rollout(clip)
        file = Path(log_folder, "traj_csv", f"{stamp}_{motion_id}.npz")
        np.savez_compressed(draft / file, allow_pickle=False, **candidate_arrays(rollout))
        # The harness's tools want the clip to exist, and a run does not say where it is.
        source = Path("motions", f"{motion_id}_{clip.sha256[:8]}.npz")
        np.savez(draft / source, **rollout.reference._asdict())
        record = {
            "motion_id": motion_id,
            "tracker": tracker,
            "category": clip.category,
            "source_motion_path": str(out / source),
            "rollout_npz_path": str(out / file),
            "log_folder": log_folder,
            "fps": BENCHMARK_RATE,
            "num_frames": frames,
            "source_start_frame": 0,
            "source_end_frame": frames,
        }
        write_text(draft / file.with_suffix(".meta.json"), json.dumps(record, indent=2), tidy=False)
        yield record


def _safe_name(text: str) -> str:
    """A name for a file on any system."""
    return re.sub(r"[^A-Za-z0-9.+=@-]+", "_", text)[:150].strip("._") or "unnamed"


def _motion_ids(clips: Sequence[ClipResult]) -> list[str]:
    """The harness's FAMILY_STEM, with a digest of the whole name where two would be the same."""
    plain = [
        _safe_name(f"{clip.category}_{PurePosixPath(clip.clip).name.removesuffix('.npz')}")
        for clip in clips
    ]
    uses = Counter(name.casefold() for name in plain)
    return [
        name
        if uses[name.casefold()] == 1
        else f"{name}_{hashlib.sha256(clip.clip.encode()).hexdigest()[:8]}"
        for name, clip in zip(plain, clips, strict=True)
    ]
