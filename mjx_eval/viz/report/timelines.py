"""One clip frame by frame, as the page plays and plots it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mjx_eval.device.tally import frames_of
from mjx_eval.protocols import Protocol
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.results.stored_rollout import StoredRollout
from mjx_eval.scorer.plausibility.robot import score_g1
from mjx_eval.scorer.plausibility.scores import METRICS, ClipScore
from mjx_eval.support.tables import number
from mjx_eval.viz.replay.playback import own_path, pinned_to_robot, scored_rollout
from mjx_eval.viz.replay.script import pack


def timelines(rollout: StoredRollout, protocol: Protocol) -> dict[str, np.ndarray]:
    """A value for each simulated frame. The clip fails where `nearness` first passes 1."""
    robot = rollout.trace.robot.qpos.astype(float)
    if not len(robot):
        return dict.fromkeys(("nearness", "joints", "drift"), np.zeros(0))
    reference = own_path(rollout)[: len(robot)]
    trace, clip = rollout.with_keypoints(protocol.robot)
    frames = frames_of(
        trace,
        clip._replace(qpos=reference, kpt2gv_pose=clip.kpt2gv_pose[: len(robot)]),
        np.zeros(2),
    )
    excess = protocol.rule.excess(protocol.robot, frames, frames.error[0])
    return {
        "nearness": np.asarray(excess).max(axis=(1, 2)),
        "joints": abs(robot - reference)[:, 7:].mean(axis=1),
        "drift": np.linalg.norm((robot - reference)[:, :2], axis=1),
    }


def replay_data(results: Mapping[int, tuple[Results, ClipResult]]) -> dict[str, Any]:
    """The reference, and what each run did with it, by the run's number."""
    rollouts = {n: scored_rollout(*result) for n, result in results.items()}
    first = next(iter(rollouts.values()))
    wanted, *scores = score_g1(
        [first.reference.qpos, *(rollout.trace.robot.qpos for rollout in rollouts.values())]
    )
    reference = {
        "qpos": pack(own_path(first)),
        "contact": pack(first.reference.foot_contact),
        "plausibility": _plausibility(wanted),
    }
    runs = {}
    for (n, rollout), score in zip(rollouts.items(), scores, strict=True):
        run, clip = results[n]
        lines = timelines(rollout, run.protocol)
        runs[n] = {name: pack(line[:, None]) for name, line in lines.items()} | {
            "qpos": pack(rollout.trace.robot.qpos),
            "contact": pack(rollout.trace.robot.foot_contact),
            "ghostRoot": pack(pinned_to_robot(rollout, clip)[:, :7]),
            "plausibility": _plausibility(score),
        }
    return {"reference": reference, "runs": runs}


def _plausibility(clip: ClipScore) -> dict[str, Any]:
    metrics = {
        f"{METRICS[key].numeral} {METRICS[key].title}": (number(found.score, 1), str(found.worst))
        for key, found in clip.metrics.items()
    }
    mean = f"{clip.scores.overall:.1f} ({clip.scores.covers})" if metrics else "missing"
    return {"mean": mean, "metrics": metrics}
