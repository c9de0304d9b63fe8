"""Runs' saved rollouts, as the arrays and names that preference data uses."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mjx_eval.data.robots.g1_model import G1
from mjx_eval.protocols import HUMANTRACKER
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results, as_results
from mjx_eval.results.stored_rollout import StoredRollout
from mjx_eval.scorer.humanscore.features import rollout_blocks
from mjx_eval.support.errors import InputError
from mjx_eval.support.names import distinct_names

type _Run = Results | str | Path
type Runs = _Run | Iterable[_Run]


def named_runs(runs: Runs) -> dict[str, Results]:
    """By tracker, or by folder where that does not tell them apart."""
    loaded = [
        as_results(run) for run in ([runs] if isinstance(runs, Results | str | Path) else runs)
    ]
    for run in loaded:
        if run.folder is None or not run.provenance.settings.save_rollouts:
            raise InputError(
                f"{run.folder or run.title} has no whole rollouts; make the run with"
                " `save_rollouts=True`, into a new folder"
            )
        if (run.protocol.robot, run.protocol.name) != (G1, HUMANTRACKER.name):
            raise InputError(f"{run.folder} is not of the G1 under HumanTracker's protocol")
    folders = [Path(str(run.folder)).resolve() for run in loaded]
    if len(set(folders)) < len(folders):
        raise InputError(
            f"{Counter(folders).most_common(1)[0][0]} is given twice; give each run once"
        )
    choices = [
        [run.provenance.tracker.name, *("/".join(folder.parts[-depth:]) for depth in (1, 2, 0))]
        for run, folder in zip(loaded, folders, strict=True)
    ]
    return dict(zip(distinct_names(choices), loaded, strict=True))


def sound_frames(clip: ClipResult) -> int:
    """How many come before any divergence."""
    return clip.total_frames if clip.nonfinite_frame is None else clip.nonfinite_frame


def candidate_arrays(rollout: StoredRollout) -> dict[str, np.ndarray]:
    """Every feature block, and the simulator's state."""
    robot = rollout.trace.robot
    state = {"qpos": robot.qpos.astype(np.float32), "qvel": robot.qvel.astype(np.float32)}
    return {name: np.asarray(a) for name, a in {**rollout_blocks(*rollout), **state}.items()}
