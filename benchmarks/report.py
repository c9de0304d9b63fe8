"""A two-run report's size, the time to write it, and the time Chromium takes to open it.

The rows repeat four real rollouts, one of each family at its mean length in the test split.
"""

import dataclasses
import shutil
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import sync_playwright
from split import SHAPE

from mjx_eval import Conditions, Evaluator, Results, Variant, load_tracker
from mjx_eval.cli.console import show
from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.generate import generated_motion
from mjx_eval.results.provenance import ClipsRecord
from mjx_eval.support.tables import Table
from mjx_eval.viz.report import write_report

KINDS = {"Daily": "walk", "HighlyDynamic": "sprint", "Interaction": "reach", "Ground": "sit"}


def repeated(run: Results, count: int) -> Results:
    """The families keep their shares of the test split."""
    assert run.folder
    cycle = [clip for clip in run.clips for _ in range(SHAPE[clip.category][0])]
    clips = [cycle[i * len(cycle) // count] for i in range(count)]
    rows = [dataclasses.replace(clip, clip=f"{clip.clip}_{i:05d}") for i, clip in enumerate(clips)]
    return Results(rows, replace(run.provenance, clips=ClipsRecord(count=count)), run.folder)


def seconds_to_open(path: Path) -> float:
    """From the request until the first replay is drawn."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page()
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.locator("#replay canvas").first.wait_for()
        return time.perf_counter() - started


def main(folder: Path) -> None:
    motions = [
        generated_motion(kind, SHAPE[family][1] * BENCHMARK_RATE) for family, kind in KINDS.items()
    ]
    variants = [Variant(Conditions(action_delay=n), out=folder / str(n)) for n in (0, 2)]
    runs = Evaluator(load_tracker("mini"), "proxy").run_many(motions, variants)
    write_report(runs, worst=1)  # compiles plausibility
    rows = []
    for count in (10, 2_500, 25_000):
        larger = [repeated(run, count) for run in runs]
        started = time.perf_counter()
        path = write_report(larger)
        seconds = time.perf_counter() - started, seconds_to_open(path)
        figures = path.stat().st_size / 1e6, *seconds
        rows.append([f"{count:,}", *(f"{figure:.2f}" for figure in figures)])
    show(Table(["Clips", "MB", "Write s", "Open s"], rows, "A report of two runs"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
