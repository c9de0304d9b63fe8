"""How fast plausibility is scored, once compiled."""

import time
from collections.abc import Callable

import numpy as np

from mjx_eval.cli.console import show
from mjx_eval.data.generate import demo_motions
from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.scorer.plausibility.robot import score_g1
from mjx_eval.scorer.plausibility.scoring import score_movements
from mjx_eval.support.tables import Table


def angles(clips: int, frames: int) -> Callable[[], object]:
    """Random angles of all 34 coordinates at 120 Hz."""
    shape = (clips, frames, len(body.COORDINATES))
    values = 30 * np.random.default_rng(0).standard_normal(shape, np.float32)
    return lambda: score_movements(Movement(120, frames, angles=clip) for clip in values)


def g1_poses(clips: int, frames: int) -> Callable[[], object]:
    qpos = np.resize(demo_motions()[0].load().qpos, (frames, 36))
    return lambda: score_g1([qpos] * clips)


def main() -> None:
    rows = []
    for kind, make, clips, frames in [
        ("angles", angles, 1, 1_000),
        ("angles", angles, 1, 100_000),
        ("angles", angles, 400, 250),
        ("angles", angles, 10, 100_000),
        ("G1 poses", g1_poses, 10, 1_000),
        ("G1 poses", g1_poses, 100, 1_000),
    ]:
        make(1, frames)()
        score = make(clips, frames)
        start, cpu = time.perf_counter(), time.process_time()
        score()
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        speed = f"{clips * frames / seconds:,.0f}"
        rows.append([kind, f"{clips} x {frames:,}", f"{seconds:.2f}", f"{cpu:.2f}", speed])
    show(Table(["Input", "Clips x frames", "s", "CPU s", "Frames/s"], rows))


if __name__ == "__main__":
    main()
