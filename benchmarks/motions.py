"""How quickly motion files are checked and converted: `python benchmarks/motions.py`."""

import logging
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mjx_eval.data.clip import Clip
from mjx_eval.data.datasets.convert import convert_motions
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.motions.find import find_motions
from mjx_eval.support.threads import cores

# Clips, and frames in each: one short clip, a hundred thousand frames, and clips as long as the
# test split's.
SIZES = ((1, 360), (340, 360), (115, 1075))


def write_npz(path: Path, clip: Clip) -> None:
    noise = np.random.default_rng(0).normal  # real arrays compress less well than generated ones
    arrays = {k: (a + noise(0, 1e-4, a.shape)).astype("f") for k, a in clip._asdict().items()}
    np.savez_compressed(path, **arrays)


def write_pickle(path: Path, clip: Clip) -> None:
    qpos = clip.qpos[::2].astype(float)
    root = {"root_pos": qpos[:, :3], "root_rot": qpos[:, [4, 5, 6, 3]]}
    path.write_bytes(pickle.dumps({"fps": 25, "dof_pos": qpos[:, 7:]} | root))


def write_csv(path: Path, clip: Clip) -> None:
    np.savetxt(path, clip.qpos, "%.6f", ",")


WRITERS = {"npz": write_npz, "pkl": write_pickle, "csv": write_csv}


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and on all CPUs."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def make_dataset(folder: Path, kind: str, clips: int, frames: int) -> Path:
    (folder / "Daily").mkdir(parents=True)
    first = folder / f"Daily/0.{kind}"
    WRITERS[kind](first, generate_clip("walk", frames))
    for i in range(1, clips):
        shutil.copy(first, first.with_stem(str(i)))
    return folder


def measure(folder: Path, scratch: Path) -> str:
    os.environ["MJX_EVAL_CACHE"] = tempfile.mkdtemp(dir=scratch)
    wall, cpu = timed(lambda: convert_motions(find_motions(folder, fps=50), scratch / "out"))
    shutil.rmtree(scratch / "out")
    os.environ["MJX_EVAL_CACHE"] = tempfile.mkdtemp(dir=scratch)
    first, again = (timed(lambda: find_motions(folder, fps=50))[0] for _ in range(2))
    frames = sum(motion.frames for motion in find_motions(folder, fps=50))
    return f"{frames:9,}{first:9.3f}{again:9.3f}{frames / wall:18,.0f}{1e6 * cpu / frames:14.1f}"


def main() -> None:
    logging.disable(logging.WARNING)
    print(f"{cores()} cores; convert includes its check, and starts with an empty cache")
    print("files  clips   frames  check s  again s  convert frames/s  CPU us/frame")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        datasets = {
            (kind, clips): make_dataset(scratch / f"{kind}{clips}", kind, clips, frames)
            for kind in WRITERS
            for clips, frames in SIZES
        }
        time.sleep(3)  # the verdict on a file that was just written is not cached
        for (kind, clips), folder in datasets.items():
            print(f"{kind:5}{clips:7}{measure(folder, scratch)}")


if __name__ == "__main__":
    main()
