"""Time every offline command as a whole process, on some clips and on ten times as many."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro

from mjx_eval.cli.console import show
from mjx_eval.data.generate import GENERATORS, generate_clip
from mjx_eval.support.tables import Table

# In order, since later ones read what earlier ones wrote.
COMMANDS = [
    "list",
    "inspect --tracker mini",
    "prompts",
    "check csv --fps 50 --quat-order wxyz",
    "convert csv --fps 50 --quat-order wxyz --out clips",
    "split clips --out splits",
    "run --tracker pd --motions clips --scorer proxy --save-rollouts --out pd",
    "run --tracker mini --motions clips --scorer proxy --save-rollouts --out mini",
    "run --tracker mini --motions clips --scorer proxy --repeats 1 --out repeated",
    "sweep --tracker mini --motions clips --scorer proxy --set kp_scale=0.9,1.1",
    "leaderboard --trackers pd mini --motions clips --scorer proxy",
    "compare pd mini",
    "report pd mini",
    "render mini --worst 1",
    "verify mini",
    "rescore mini --termination trunk --out trunk",
    "plausibility mini --out plausibility",
    "scorer export mini --out exported",
    "scorer pairs pd mini --out pairs",
    "scorer label pairs --rule",
    "scorer train pairs --init proxy --epochs 2 --out scorer",
    "scorer align pairs --scorer scorer",
]


def write_clips(folder: Path, count: int, frames: int) -> None:
    for number, kind in enumerate(np.resize(list(GENERATORS), count)):
        family = folder / GENERATORS[kind][0]
        family.mkdir(parents=True, exist_ok=True)
        qpos = generate_clip(str(kind), frames, seed=5000 + number).qpos
        np.savetxt(family / f"{kind}_{number}.csv", qpos, "%.6f", ",")


def seconds_of_each(clips: int, frames: int) -> list[float]:
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        write_clips(Path(folder, "csv"), clips, frames)
        for command in COMMANDS:
            words, began = [sys.executable, "-m", "mjx_eval", *command.split()], time.perf_counter()
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
            seconds.append(time.perf_counter() - began)
            if done.returncode:
                sys.exit(f"{command}: {done.stdout}{done.stderr}")
    return seconds


def main(clips: int = 25, frames: int = 250) -> None:
    """Run it twice for times without compiling."""
    columns = [seconds_of_each(count, frames) for count in (clips, 10 * clips)]
    rows = [
        [command, *(f"{seconds:.1f}" for seconds in times)]
        for command, *times in zip(COMMANDS, *columns, strict=True)
    ]
    show(Table(["Command", f"{clips} clips, s", f"{10 * clips} clips, s"], rows))


if __name__ == "__main__":
    tyro.cli(main)
