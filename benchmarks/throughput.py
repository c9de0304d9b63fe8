"""Time whole `mjx-eval` processes on a split of the real one's shape, beside bare physics."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import tyro
from baselines import STEPS, bare_c, bare_mjx, bare_model, seconds_of
from split import build_split

import mjx_eval
from mjx_eval.cli.console import show
from mjx_eval.data.generate import generate_clip
from mjx_eval.support.tables import Table
from mjx_eval.trackers.fingerprint import example_observation

Rows = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class Benchmark:
    """Time mjx-eval. On an accelerator, also check it against C MuJoCo."""

    engines: tuple[str, ...] = ("auto",)
    scale: float = 1.0
    """The share of the 2,500 clips and 2.69M frames; 0.0372 gives 100,000 frames."""
    shorten: float = 1.0
    """Divide every clip's length by this."""
    settings: int = 1
    """Also time a sweep of this many settings."""
    tracker: str = "twist2"
    weights: Path | None = None
    scorer: str = "humanscore"
    lanes: int | None = None
    work: Path = Path("build/benchmark")
    """Where the split is kept between benchmarks."""


class Process(NamedTuple):
    seconds: float
    peak_gb: float
    results: mjx_eval.Results  # of a sweep, its first setting's


class Runner:
    def __init__(self, benchmark: Benchmark, engine: str, scratch: Path) -> None:
        self._scratch = scratch
        options = {"engine": engine} | {
            name: getattr(benchmark, name) for name in ("tracker", "weights", "scorer", "lanes")
        }
        self._options = [f"--{name}={value}" for name, value in options.items() if value]

    def __call__(self, *words: Any, cold: bool = False) -> Process:
        out = Path(tempfile.mkdtemp(dir=self._scratch))
        command = [
            sys.executable,
            "-m",
            "mjx_eval",
            *map(str, words),
            *self._options,
            f"--out={out}",
        ]
        empty_caches = {"JAX_COMPILATION_CACHE_DIR": f"{out}.jax", "WARP_CACHE_PATH": f"{out}.warp"}
        environment = os.environ | (empty_caches if cold else {})
        began = time.perf_counter()
        child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        _, status, resources = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(command)}")
        seconds, peak_gb = time.perf_counter() - began, resources.ru_maxrss * 1024 / 1e9
        return Process(
            seconds, peak_gb, mjx_eval.Results.load(out / "000" if "sweep" in words else out)
        )


def start_up(run: Runner, work: Path) -> Rows:
    clip = work / "one_clip.npz"
    np.savez(clip, **generate_clip("walk", 250)._asdict())
    yield (
        "first result, cold (one 5 s clip)",
        f"{run('run', '--motions', clip, cold=True).seconds:.1f} s",
    )
    run("run", "--motions", clip)
    yield "first result, warm", f"{run('run', '--motions', clip).seconds:.1f} s"


def whole_run(process: Process) -> Rows:
    results = process.results
    about, usage = results.provenance, results.provenance["usage"]
    frames = about["clips"]["frames"]
    yield "engine", f"{about['engine']}, {about['lanes']} lanes on {about['device']['kind']}"
    yield "clips, frames", f"{len(results.clips):,}, {frames:,}"
    yield "whole process", f"{process.seconds:.1f} s, {frames / process.seconds:,.0f} frames/s"
    yield "peak host memory", f"{process.peak_gb:.2f} GB"
    yield "success rate, reruns for room", f"{results.overall.success_rate:.1%}, {usage['reruns']}"
    yield "lane occupancy", f"{usage['frames'] / usage['lane_frames']:.1%}"
    if usage["lane_frames_while_waiting"]:
        share = usage["frames_while_waiting"] / usage["lane_frames_while_waiting"]
        yield "  while clips waited", f"{share:.1%}"
    stages = {
        "start, check clips, import weights": process.seconds - usage["seconds"],
        "load clips": usage["load_seconds"],
        "assemble inputs": usage["feed_seconds"],
        "trace and compile": usage["compile_seconds"],
        "wait for the device": usage["device_wait_seconds"] - usage["compile_seconds"],
    }
    stages["collect and write"] = process.seconds - sum(stages.values())
    yield from ((f"host: {name}", f"{seconds:.1f} s") for name, seconds in stages.items())


def device_stages(benchmark: Benchmark, tracker: mjx_eval.Tracker, lanes: int) -> Rows:
    """The two networks, each timed alone on the default device."""
    seen = example_observation(tracker)
    batch = jax.tree.map(lambda a: np.stack([a] * lanes), (tracker.init(seen), seen))
    seconds = seconds_of(jax.vmap(tracker.step, (None, 0, 0)), tracker.weights, *batch)
    yield "alone: policy", f"{1e6 * seconds / lanes:.1f} us a frame"
    scorer = mjx_eval.load_scorer(benchmark.scorer)
    windows = np.zeros((8, scorer.config.window, scorer.config.feature_width), np.float32)
    logits = jax.vmap(lambda w, x: scorer.logit(w, x, len(x)), (None, 0))
    seconds = seconds_of(logits, scorer.weights, windows)
    yield "alone: scorer", f"{1e6 * seconds / windows[..., 0].size:.1f} us a frame"


def against_bare(
    tracker: mjx_eval.Tracker, walk: mjx_eval.Results, process: Process, settings: int
) -> Rows:
    """Bare physics replays the targets with which the tracker walked."""
    trace, reference = walk.rollout(walk.clips[0])
    model, about = bare_model(tracker.gains), process.results.provenance
    frames, lanes = settings * about["clips"]["frames"], about["lanes"]
    floor = bare_c(model, reference.qpos[0], trace.target)
    share = frames / process.seconds / floor
    yield "bare C MuJoCo", f"{floor:,.0f} frames/s; we reach {share:.2f} of it"
    if about["engine"] != "native":
        bare = bare_mjx(model, about["engine"], lanes, reference.qpos[0], trace.target[:25])()
        seconds = about["usage"]["seconds"] - about["usage"]["compile_seconds"]
        share = frames / seconds / bare / about["device"]["count"]
        yield (
            "after compiling",
            f"{seconds / settings:.1f} s a setting, {frames / seconds:,.0f} frames/s",
        )
        yield "bare vmap(mjx.step)", f"{bare:,.0f} frames/s a device; we reach {share:.2f} of it"
        yield "bare step latency", f"{1e3 * lanes / bare / STEPS:.2f} ms"
        bound = max(clip.total_frames for clip in process.results.clips) * lanes / bare
        yield "the longest clip's bound", f"{bound:.1f} s; we take {seconds / bound:.2f} times that"


@dataclass(frozen=True)
class Measured:
    """All that one engine's processes showed."""

    start_up: list[tuple[str, str]]
    walk: Process
    single: Process
    sweep: Process | None


def run_processes(benchmark: Benchmark, run: Runner, split: Path) -> Measured:
    rows = list(start_up(run, benchmark.work))
    walk = run("run", "--motions", benchmark.work / "one_clip.npz", "--save-rollouts")
    single, sweep = run("run", "--motions", split), None
    if benchmark.settings > 1:
        scales = ",".join(f"{scale:.3f}" for scale in np.linspace(0.9, 1.1, benchmark.settings))
        sweep = run("sweep", "--motions", split, "--set", f"kp_scale={scales}")
    if single.results.provenance["device"]["kind"] != "cpu":
        command = [sys.executable, "-m", "mjx_eval", "verify", str(single.results.folder)]
        rows.append(("agrees with C MuJoCo", "NO" if subprocess.call(command) else "yes"))
    return Measured(rows, walk, single, sweep)


def all_rows(benchmark: Benchmark, measured: Measured) -> Rows:
    tracker, walk = (
        mjx_eval.load_tracker(benchmark.tracker, benchmark.weights),
        measured.walk.results,
    )
    yield from measured.start_up
    yield from whole_run(measured.single)
    yield from against_bare(tracker, walk, measured.single, 1)
    yield from device_stages(benchmark, tracker, measured.single.results.provenance["lanes"])
    if sweep := measured.sweep:
        each, lanes = sweep.seconds / benchmark.settings, sweep.results.provenance["lanes"]
        cost = f"{each:.1f} s a setting, {each / measured.single.seconds:.2f} of one run"
        yield f"sweep of {benchmark.settings}", cost
        yield "  lanes, peak host memory", f"{lanes}, {sweep.peak_gb:.2f} GB"
        for name, value in against_bare(tracker, walk, sweep, benchmark.settings):
            yield f"  {name}", value


def main(benchmark: Benchmark) -> None:
    split = build_split(benchmark.work, benchmark.scale, benchmark.shorten)
    with tempfile.TemporaryDirectory(dir=benchmark.work) as scratch:
        # All the other processes go first, since this one keeps the accelerator once it uses it.
        runners = [Runner(benchmark, engine, Path(scratch)) for engine in benchmark.engines]
        for measured in [run_processes(benchmark, run, split) for run in runners]:
            rows = list(all_rows(benchmark, measured))
            show(Table(["Measure", "Value"], rows, f"{benchmark.tracker}, {split.name}"))


if __name__ == "__main__":
    main(tyro.cli(Benchmark))
