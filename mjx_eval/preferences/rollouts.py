"""Runs' saved rollouts, as the arrays and names that preference data uses."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mjx_eval.data.errors import InputError
from mjx_eval.results import Results, as_results
from mjx_eval.rows import ClipResult
from mjx_eval.scorer.features import rollout_blocks
from mjx_eval.stored_rollout import StoredRollout

type _Run = Results | str | Path
type Runs = _Run | Iterable[_Run]


def named_runs(runs: Runs) -> dict[str, Results]:
    """By tracker, or by folder where that does not tell them apart."""
    loaded = [
        as_results(run) for run in ([runs] if isinstance(runs, Results | str | Path) else runs)
    ]
    for run in loaded:
        if run.folder is None or not run.provenance["settings"].get("save_rollouts"):
            raise InputError(
                f"{run.folder or run.title} has no whole rollouts; make the run with"
                " --save-rollouts, into a new folder"
            )
    folders = [Path(str(run.folder)).resolve() for run in loaded]
    for names in (
        [run.provenance["tracker"]["name"] for run in loaded],
        *(["/".join(folder.parts[-depth:]) for folder in folders] for depth in (1, 2, 0)),
    ):
        if len(set(names)) == len(names):
            return dict(zip(names, loaded, strict=True))
    raise InputError(f"{Counter(folders).most_common(1)[0][0]} is given twice; give each run once")


def sound_frames(clip: ClipResult) -> int:
    """How many come before any divergence."""
    return clip.total_frames if clip.nonfinite_frame is None else clip.nonfinite_frame


def candidate_arrays(rollout: StoredRollout) -> dict[str, np.ndarray]:
    """Every feature block, and the simulator's state."""
    robot = rollout.trace.robot
    state = {"qpos": robot.qpos.astype(np.float32), "qvel": robot.qvel.astype(np.float32)}
    return rollout_blocks(*rollout) | state
