"""Judge stored rollouts again, with another scorer or failure rule. Nothing is simulated."""

import dataclasses
import os
import shutil
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path

import jax
import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from mjx_eval.data.clip import Clip, Trace
from mjx_eval.device.tally import add_frames, empty_tally, outcome_of
from mjx_eval.protocols import Outcome, Protocol
from mjx_eval.results.provenance import Provenance
from mjx_eval.results.rows import ClipResult, plain
from mjx_eval.results.run import Results, with_rollouts
from mjx_eval.results.stored_rollout import StoredRollout, rollout_path
from mjx_eval.runner.describe import describe_scorer
from mjx_eval.scorer.humanscore.checkpoint import load_scorer
from mjx_eval.scorer.humanscore.features import rollout_blocks
from mjx_eval.scorer.humanscore.model import Scorer
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import user_path
from mjx_eval.support.folders import new_folder
from mjx_eval.support.program_cache import cache_compiled_programs

_FRAMES_PER_CALL = 256
# Poses rebuilt from `qpos` must give the run's own keypoint errors back, to within these.
_TOLERANCES = {"kpt_pos_mae": 2e-5, "kpt_rot_mae": 1e-4}  # m, rad
_FROM_POSES = (*_TOLERANCES, "mpjpe_to_failure")

_add_frames, _outcome_of = (
    jax.jit(add_frames, static_argnums=0),
    jax.jit(outcome_of, static_argnums=0),
)


def rescore(
    run: Results | str | Path,
    out: str | Path,
    *,
    scorer: Scorer | str | Path | None = None,
    termination: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Write the run as it would have been with these, to the new folder `out`.

    What is None stays as it was. A scorer needs a run made with `save_rollouts`.
    """
    if scorer is None and termination is None:
        raise InputError("there is nothing to change; give `scorer=`, `termination=` or both")
    results, out = with_rollouts(run), user_path(out)
    if scorer is not None and not results.provenance.settings.save_rollouts:
        raise InputError(
            f"{results.folder} keeps only poses, and a scorer reads more;"
            " run it again with `save_rollouts=True`, or with this `scorer=`"
        )
    protocol = results.protocol.adapted(rule=termination)
    from_poses = tuple(metric for metric in protocol.metrics if metric.key in _FROM_POSES)
    judge = dataclasses.replace(protocol, metrics=from_poses)
    cache_compiled_programs()
    model = scorer if scorer is None or isinstance(scorer, Scorer) else load_scorer(scorer)
    score = _scoring(model) if model else None
    clips, done, to_do = [], 0, sum(clip.total_frames for clip in results.clips)
    with new_folder(out) as draft, jax.enable_x64(False):
        for clip in results.clips:
            rollout = results.rollout(clip)
            if termination:
                clip = _under_rule(results, clip, rollout, judge)
            clips.append(score(clip, rollout) if score else clip)
            _share_rollout(results, draft, clip)
            done += clip.total_frames
            if progress:
                progress(done, to_do)
        rescored = Results(clips, _provenance(results, model, termination), out)
        rescored.save(draft)
    return rescored


def _provenance(results: Results, scorer: Scorer | None, rule: str | None) -> Provenance:
    changed = replace(results.provenance, rescored_from=os.path.abspath(str(results.folder)))
    if scorer:
        command = replace(changed.command, scorer=scorer.source)
        changed = replace(changed, scorer=describe_scorer(scorer), command=command)
    return (
        replace(changed, settings=replace(changed.settings, termination=rule)) if rule else changed
    )


def _share_rollout(results: Results, folder: Path, clip: ClipResult) -> None:
    """A hard link takes no room, and outlives the original."""
    source, target = (rollout_path(Path(str(f)), clip.traj_id) for f in (results.folder, folder))
    target.parent.mkdir(exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # another disk, or one without links
        shutil.copyfile(source, target)


def _scoring(scorer: Scorer) -> Callable[[ClipResult, StoredRollout], ClipResult]:
    logit, weights, size = (
        jax.jit(scorer.logit),
        jax.device_put(scorer.weights),
        scorer.config.window,
    )

    def score(clip: ClipResult, rollout: StoredRollout) -> ClipResult:
        frames, logits, mean = len(rollout.trace.target), [], None
        if frames:
            blocks = rollout_blocks(*rollout)
            rows = np.hstack([blocks[name] for name in scorer.config.blocks])
            counts = np.minimum(size, frames - np.arange(0, frames, size))
            with jax.default_matmul_precision("highest"):
                windows = _in_pieces(rows, size)
                logits = [logit(weights, *window) for window in zip(windows, counts, strict=True)]
            mean = plain(np.average(expit(np.array(logits)), weights=counts))
        metrics = {**clip.metrics, "score": mean}
        return dataclasses.replace(
            clip, metrics=metrics, score_frames=frames, window_logits=plain(logits)
        )

    return score


def _in_pieces(array: np.ndarray, size: int) -> np.ndarray:
    """Padded with zeros, so that one compiled program serves clips of every length."""
    padding = [(0, -len(array) % size)] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, padding).reshape(-1, size, *array.shape[1:])


def _under_rule(
    results: Results, clip: ClipResult, rollout: StoredRollout, judge: Protocol
) -> ClipResult:
    outcome = _tallied(judge, *rollout)
    if clip.valid and not all(
        abs(outcome.metrics[key] - clip.metrics[key]) <= most for key, most in _TOLERANCES.items()
    ):
        raise InputError(
            f"the keypoints of {clip.clip} cannot be rebuilt from its stored poses, as the clip's"
            " or the scene's differ from the G1's; run it again with `save_rollouts=True`"
        )
    row = ClipResult.from_outcome(
        clip.traj_id, results.motion(clip), judge, outcome, clip.window_logits
    )
    metrics = {**clip.metrics, "mpjpe_to_failure": row.metrics["mpjpe_to_failure"]}
    return dataclasses.replace(row, metrics=metrics)


def _tallied(protocol: Protocol, trace: Trace, reference: Clip) -> Outcome:
    tally, frames = empty_tally(protocol), len(trace.robot.qpos)
    if frames:
        trace, reference = StoredRollout(trace, reference).with_keypoints(protocol.robot)
        whole = trace, reference, np.ones(frames, bool)
        pieces = jax.tree.map(lambda array: _in_pieces(array[:frames], _FRAMES_PER_CALL), whole)
        for number in range(len(pieces[-1])):
            tally = _add_frames(protocol, tally, *jax.tree.map(itemgetter(number), pieces))
    return jax.device_get(_outcome_of(protocol, tally))
