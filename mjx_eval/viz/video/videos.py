"""Choose the clips to film, and hand each to a worker process."""

import hashlib
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.g1 import body_name
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results, with_rollouts
from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import replacing, user_path
from mjx_eval.support.tables import one_line
from mjx_eval.viz.replay.playback import (
    full_name,
    outcome_text,
    pinned_to_robot,
    require_drawable,
    scored_rollout,
    worst_first,
)
from mjx_eval.viz.video import worker
from mjx_eval.viz.video.scene import scene_to_film

_SIDE_RANGE = (64, 4096)  # pixels


def render_videos(
    run: Results | str | Path,
    out: str | Path | None = None,
    *,
    worst: int | None = None,
    clips: str | Sequence[str] = (),
    meshes: str | Path | None = None,
    size: tuple[int, int] = (640, 480),
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Write an MP4 of each named clip and of the `worst` others; given neither, of the worst 5.

    They go in `out`, by default `videos` in the run's folder. `progress` takes (done, to do).
    """
    for module in ("imageio_ffmpeg", "PIL", "OpenGL"):
        require(module, "video")
    if not all(_SIDE_RANGE[0] <= side <= _SIDE_RANGE[1] and side % 2 == 0 for side in size):
        raise InputError(
            "`size=` is {} {}; give even numbers from {} to {}".format(*size, *_SIDE_RANGE)
        )
    require_drawable(results := with_rollouts(run))
    chosen = _choose(results, worst, [clips] if isinstance(clips, str) else clips)
    model, backends = scene_to_film(size, meshes), _backends()
    folder = Path(results.folder or "", "videos") if out is None else user_path(out)
    paths, done, to_do = [], 0, sum(clip.total_frames for clip in chosen)
    for clip in chosen:
        if progress:
            progress(done, to_do)
        shot = _shot(results, clip) | {"model": model}
        folder.mkdir(parents=True, exist_ok=True)
        paths.append(folder / _file_name(results, clip, shot["robot"]))
        with replacing(paths[-1]) as draft:
            backends = [_film(shot | {"path": os.path.abspath(draft.name)}, backends)]
        done += clip.total_frames
    return paths


def _choose(results: Results, worst: int | None, names: Sequence[str]) -> list[ClipResult]:
    if worst is not None and worst < 1:
        raise InputError(f"`worst=` is {worst}; give 1 or more")
    by_name = {clip.clip: clip for clip in results.clips}
    named = {name: by_name[name] for name in (full_name(n, list(by_name)) for n in names)}
    others = worst_first(clip for clip in results.clips if clip.clip not in named)
    return [*named.values(), *others[: worst or (0 if names else 5)]]


def _shot(results: Results, clip: ClipResult) -> dict[str, Any]:
    """What the worker films. A robot that diverged holds its last sound pose."""
    rollout = scored_rollout(results, clip)
    robot, ghost = rollout.trace.robot.qpos, pinned_to_robot(rollout, clip)
    robot = np.pad(robot if len(robot) else ghost[:1], ((0, len(ghost)), (0, 0)), "edge")
    return {
        "robot": robot[: len(ghost)],
        "ghost": ghost,
        "left": rotations.quat_to_matrix(ghost[0, 3:7])[:, 1],
        "fps": BENCHMARK_RATE,
        "title": one_line(f"{results.title}: {clip.clip}"),
        "failure_frame": None if clip.success else clip.termination_step - 1,
        "failure_body": clip.failure_body and body_name(clip.failure_body),
        "outcome": f"Failed: {outcome_text(clip)}",
    }


def _file_name(results: Results, clip: ClipResult, qpos: np.ndarray) -> str:
    """The digest keeps the videos of other rollouts, with the same names, from being replaced."""
    words = f"{results.provenance.tracker.name}_{PurePosixPath(clip.clip).stem}"
    digest = hashlib.sha256(ascii(clip.clip).encode() + qpos.tobytes()).hexdigest()[:6]
    return "{}_{}.mp4".format(re.sub(r"\W+", "_", words)[:48], digest)


def _backends() -> list[str]:
    """Values of MUJOCO_GL to try. Off Linux, MuJoCo's own choice works without a window."""
    if chosen := os.environ.get("MUJOCO_GL"):
        return [chosen]
    return ["egl", "osmesa"] if sys.platform == "linux" else [""]


def _film(shot: dict[str, Any], backends: Sequence[str]) -> str:
    """Returns the backend that worked.

    A process can load only one OpenGL backend, so each attempt gets a process of its own.
    """
    complaints = []
    for backend in backends:
        environment = os.environ | {"MUJOCO_GL": backend}
        environment.pop("PYOPENGL_PLATFORM", None)  # MuJoCo sets it to suit the backend
        done = subprocess.run(
            [sys.executable, "-P", worker.__file__],
            input=pickle.dumps(shot),
            capture_output=True,
            env=environment,
        )
        if done.returncode == 0:
            return backend
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        complaints.append(f"{backend or 'OpenGL'}: {said or f'exit status {done.returncode}'}")
        if worker.STARTED in done.stdout:
            raise OSError(f"the video could not be written ({complaints[-1]})")
    raise InputError(
        "videos need OpenGL without a window; install libosmesa6 (Debian, Ubuntu), or libegl1 for"
        f" a GPU, and leave MUJOCO_GL unset ({'; '.join(complaints)})"
    )
