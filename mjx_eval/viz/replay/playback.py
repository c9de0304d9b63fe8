"""Which clips are worth watching, and where their ghost goes. Replays and videos share this."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import numpy as np
from scipy.spatial.transform import Rotation

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.results.stored_rollout import StoredRollout
from mjx_eval.support.errors import InputError
from mjx_eval.support.names import first_few


def require_drawable(run: Results) -> None:
    if (run.protocol.robot, run.protocol.rate) != (G1, BENCHMARK_RATE):
        raise InputError(f"{run.title} cannot be drawn: pages and videos show only the G1 at 50 Hz")


def worst_first(clips: Iterable[ClipResult]) -> list[ClipResult]:
    """By the share of the clip that was tracked, and then by joint error."""
    return sorted(
        clips, key=lambda c: (c.success, c.length_ratio, -(c.metrics.get("joint_pos_mae") or 0))
    )


def full_name(wanted: str, names: Sequence[str]) -> str:
    """A clip's name, given it in full, or without its folders or extension."""

    def short_forms(name: str) -> tuple[str, ...]:
        path = PurePosixPath(name)
        return name.removesuffix(path.suffix), path.name, path.stem

    if wanted in names:
        return wanted
    matches = [name for name in dict.fromkeys(names) if wanted in short_forms(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{wanted!r} could be {first_few(matches)}; give the whole name")
    nearest = difflib.get_close_matches(wanted, names, cutoff=0)
    raise InputError(f"no clip is named {wanted!r}; the nearest names are {first_few(nearest)}")


def cause_of(clip: ClipResult) -> str:
    """Why a clip failed, such as "left ankle height". The harness's files name no body."""
    if not clip.failure_body:
        return clip.ending.replace("_", " ")
    return " ".join([*clip.failure_body.split("_")[:2], str(clip.failure_rule)])


def outcome_text(clip: ClipResult) -> str:
    if clip.success:
        return "passed"
    if not clip.valid:  # perhaps long after it lost track
        when = (
            ""
            if clip.nonfinite_frame is None
            else f" at {(clip.nonfinite_frame + 1) / BENCHMARK_RATE:.2f} s"
        )
        return f"diverged{when}"
    return f"{cause_of(clip)} at {clip.failure_time:.2f} s"


def scored_rollout(run: Results, clip: ClipResult) -> StoredRollout:
    rollout = run.rollout(clip)
    if len(rollout.reference.qpos) != clip.total_frames:
        raise InputError(
            f"the rollout of {clip.clip} in {run.folder} is of another run; run it again"
        )
    return rollout


def own_path(rollout: StoredRollout) -> np.ndarray:
    """The reference's `qpos`, started at x = y = 0 as the robot is."""
    qpos = np.array(rollout.reference.qpos, float)
    qpos[:, :2] -= qpos[0, :2].copy()
    return qpos


def pinned_to_robot(rollout: StoredRollout, clip: ClipResult) -> np.ndarray:
    """The reference's `qpos`, where the robot is and facing its way: failure ignores both.

    It stops turning with the robot at the failure, or it would spin as the robot rolls about.
    """
    ghost, robot = own_path(rollout), rollout.trace.robot.qpos
    if not len(robot):
        return ghost
    frames = np.arange(len(ghost)).clip(max=len(robot) - 1)
    ghost[:, :2] = robot[frames, :2]
    tracked = frames.clip(max=clip.termination_step - 1)
    # The turn about z that fits best. Unlike a heading, it is steady for a robot lying down.
    theirs, ours = (Rotation.from_quat(qpos[:, 3:7], scalar_first=True) for qpos in (robot, ghost))
    about_z = (theirs[tracked] * ours[tracked].inv()).as_quat() * [0, 0, 1, 1]
    about_z[~about_z.any(axis=1), 3] = 1  # exactly upside down, where every turn fits as well
    ghost[:, 3:7] = (Rotation.from_quat(about_z) * ours).as_quat(scalar_first=True)
    return ghost
