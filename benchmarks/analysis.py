"""How long intervals and comparisons take, and the diagnostics' share of the jitted block."""

import dataclasses
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

from mjx_eval import Evaluator, Results, demo_motions, load_tracker
from mjx_eval.analysis.comparison import compare
from mjx_eval.analysis.rescoring import rescore
from mjx_eval.cli.console import show
from mjx_eval.data.clip import FAMILIES
from mjx_eval.device.block import BLOCK_FRAMES
from mjx_eval.device.tally import add_frames, empty_tally, outcome_of
from mjx_eval.metrics import Metric, benchmark
from mjx_eval.protocols import HUMANTRACKER
from mjx_eval.support.tables import Table

LANES = 32


def seconds(work: Callable[[], object], times: int = 1) -> np.ndarray:
    """(wall, CPU) for one call."""
    start = np.array([time.perf_counter(), time.process_time()])
    for _ in range(times):
        work()
    return (np.array([time.perf_counter(), time.process_time()]) - start) / times


def tally_seconds(run: Results, metrics: Sequence[Metric]) -> np.ndarray:
    """For these metrics in one block of every lane."""

    def in_lanes(array: np.ndarray) -> np.ndarray:
        return np.stack([array] * LANES)

    rollout = (*run.rollout(run.clips[0]), np.ones(BLOCK_FRAMES, bool))
    frames = jax.tree.map(lambda array: array[:BLOCK_FRAMES], rollout)
    protocol = dataclasses.replace(HUMANTRACKER, metrics=tuple(metrics))
    inputs = jax.tree.map(in_lanes, (empty_tally(protocol), *frames))
    inputs = jax.device_put(inputs)
    step = jax.jit(
        jax.vmap(lambda *args: (tally := add_frames(protocol, *args), outcome_of(protocol, tally)))
    )
    step(*inputs)
    return np.min(
        [seconds(lambda: jax.block_until_ready(step(*inputs)), 40) for _ in range(5)], axis=0
    )


def enlarged(run: Results, count: int, seed: int) -> Results:
    picks = np.random.default_rng(seed).integers(len(run.clips), size=count)
    clips = [
        dataclasses.replace(
            run.clips[pick], clip=str(i), sha256="", total_frames=300, category=FAMILIES[i % 4]
        )
        for i, pick in enumerate(picks)
    ]
    return Results(clips, run.provenance)


def statistics(run: Results, count: int, folder: Path) -> dict[str, np.ndarray]:
    a, b = enlarged(run, count, 0), enlarged(run, count, 1)
    return {
        f"intervals, {count:,} clips": seconds(lambda: a.intervals),
        f"save, {count:,} clips": seconds(lambda: a.save(folder)),
        f"load, {count:,} clips": seconds(lambda: Results.load(folder)),
        f"compare, {count:,} clips": seconds(lambda: compare(a, b)),
    }


def main(folder: Path) -> None:
    # No network and no scorer: the cheapest block there is, so the diagnostics' largest share.
    evaluator = Evaluator(
        load_tracker("pd"), None, engine="native", lanes=LANES, save_rollouts=True
    )
    run = evaluator.run(demo_motions(), out=folder / "run")
    clips = (demo_motions() * LANES)[:LANES]
    blocks = sum(clip.frames for clip in clips) / LANES / BLOCK_FRAMES
    block = seconds(lambda: evaluator.run(clips)) / blocks
    diagnostics = tally_seconds(run, HUMANTRACKER.metrics) - tally_seconds(
        run, benchmark.metrics(HUMANTRACKER.rate)
    )
    found = {f"one block of {LANES} lanes": block, "its diagnostics": diagnostics}
    rescore(run, folder / "warm-up", termination="trunk")
    found[f"rescore by rule, {run.provenance.clips.frames:,} frames"] = seconds(
        lambda: rescore(run, folder / "trunk", termination="trunk")
    )
    for count in (25, 2_500, 25_000):
        found |= statistics(run, count, folder)
    rows = [[name, *(f"{1000 * s:,.2f}" for s in pair)] for name, pair in found.items()]
    wall, cpu = diagnostics / block
    share = f"Diagnostics' share of the block: {wall:.2%} of wall time, {cpu:.2%} of CPU time."
    show(Table(["", "Wall ms", "CPU ms"], rows, notes=[share]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
