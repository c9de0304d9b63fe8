"""The time to load each tracker at its real size, and its cost for a frame, without physics.

The weights are random. Run from a clone: python benchmarks/trackers.py
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from mjx_eval import Tracker, load_tracker
from mjx_eval.cli.console import show
from mjx_eval.support.tables import Table
from mjx_eval.trackers.fingerprint import example_observation

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
import onnx_models

LANES = (32, 320)
FRAMES = 5


def files(folder: Path) -> Iterator[tuple[str, str, Path]]:
    yield "gmt", "gmt", onnx_models.gmt_file(folder / "gmt.pt", onnx_models.gmt_storages())
    yield "hgpt", "hgpt", onnx_models.hgpt_file(folder / "hgpt.onnx")
    # Its layers have other names, so it takes the general route.
    unnamed = onnx_models.mlp_policy(folder / "mlp.onnx", 136, 2048, 1024, 512, 29)
    yield "hgpt, translated", "hgpt", unnamed
    for version in onnx_models.SONIC_DECODERS:
        yield f"sonic-{version}", "sonic", onnx_models.sonic_folder(folder, version)


def seconds_per_frame(tracker: Tracker, lanes: int) -> float:
    seen: Any = jax.tree.map(lambda a: a[None].repeat(lanes, 0), example_observation(tracker))
    seen, weights = jax.device_put((seen, tracker.weights))
    step = jax.jit(jax.vmap(tracker.step, (None, 0, 0)))
    _, memory = jax.block_until_ready(step(weights, jax.jit(jax.vmap(tracker.init))(seen), seen))
    started = time.perf_counter()
    for _ in range(FRAMES):
        _, memory = jax.block_until_ready(step(weights, memory, seen))
    return (time.perf_counter() - started) / FRAMES / lanes


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder, jax.default_matmul_precision("highest"):
        for label, name, path in files(Path(folder)):
            started = time.perf_counter()
            tracker = load_tracker(name, path)
            loading = time.perf_counter() - started
            count = sum(array.size for array in jax.tree.leaves(tracker.weights))
            costs = [f"{1e6 * seconds_per_frame(tracker, lanes):.0f}" for lanes in LANES]
            rows.append([label, f"{count:,}", f"{loading:.1f}", *costs])
    show(Table(["Tracker", "Weights", "Load s", *(f"us/frame, {n} lanes" for n in LANES)], rows))


if __name__ == "__main__":
    main()
