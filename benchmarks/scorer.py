"""Speed of training a scorer, of streaming its pairs, and of Align Rate's bootstrap.

    python benchmarks/scorer.py [--torch-python PATH]

PATH is a Python with PyTorch, which then times the same step on the same cores.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BATCH, FRAMES, WIDTH = 8, 250, 539  # the paper's
STEPS = 2


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, float]:
    """Wall and CPU seconds of one call."""
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - wall) / repeats, (time.process_time() - cpu) / repeats


def our_step() -> tuple[float, float]:
    import jax
    import numpy as np

    from mjx_eval.scorer.humanscore.model import ScorerConfig
    from mjx_eval.scorer.training.learner import Learner, PairModel
    from mjx_eval.scorer.training.recipe import Recipe
    from mjx_eval.scorer.training.stream import Batch

    model = PairModel(ScorerConfig())
    learner, ones = Learner(model, Recipe(), 1000), np.ones(BATCH, np.float32)
    features = np.random.default_rng(0).standard_normal((BATCH, 2, FRAMES, WIDTH), np.float32)
    batch = Batch(features, np.full(BATCH, FRAMES, np.int32), ones, np.arange(BATCH) % 2 > 0, ones)
    state = jax.device_put(learner.start(model.random_weights(0)), model.replicated)

    def step() -> None:
        nonlocal state
        state = jax.block_until_ready(learner.step(state, batch, 0))

    step()
    return timed(step, STEPS)


def pytorch_step() -> tuple[float, float]:
    import torch
    from torch import nn

    def dense(inputs: int, outputs: int) -> list[Any]:
        return [nn.Linear(inputs, outputs), nn.GELU(), nn.Dropout(0.1)]

    embed = nn.Sequential(nn.Linear(WIDTH, 256), nn.LayerNorm(256), nn.Dropout(0.1))
    layer = nn.TransformerEncoderLayer(256, 8, 1024, 0.1, "gelu", batch_first=True, norm_first=True)
    encoder = nn.TransformerEncoder(layer, 4, nn.LayerNorm(256), enable_nested_tensor=False)
    head = nn.Sequential(*dense(256, 128), *dense(128, 64), nn.Linear(64, 1))
    parameters = list(nn.ModuleList([embed, encoder, head]).parameters())
    optimiser = torch.optim.AdamW(parameters, 1e-4, weight_decay=1e-5)
    features, positions = torch.randn(2, BATCH, FRAMES, WIDTH), torch.randn(FRAMES, 256)
    padding = torch.zeros(BATCH, FRAMES, dtype=torch.bool)

    def logits(windows: Any) -> Any:
        x = nn.functional.dropout(embed(windows) + positions, 0.1)
        return head(encoder(x, src_key_padding_mask=padding).mean(1))

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.softplus(logits(features[1]) - logits(features[0])).mean().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()

    step()
    return timed(step, STEPS)


def bootstrap(pairs: int) -> tuple[float, float]:
    import numpy as np

    from mjx_eval.scorer.pairs.alignment import align_rates

    random = np.random.default_rng(0)
    margins = {str(metric): random.normal(1, 1, pairs) for metric in range(7)}
    motions = random.integers(pairs // 2, size=pairs)
    names = [str(motion % 4) for motion in motions], [str(motion) for motion in motions]
    return timed(lambda: align_rates(margins, *names))


def streaming(pairs: int) -> tuple[float, float]:
    """One epoch's batches, from shards of full windows."""
    import json

    import numpy as np

    from mjx_eval.scorer.humanscore.features import BLOCK_WIDTHS
    from mjx_eval.scorer.humanscore.model import ScorerConfig
    from mjx_eval.scorer.pairs import shards
    from mjx_eval.scorer.training.stream import PairStream

    random = np.random.default_rng(0)
    blocks = {k: random.standard_normal((FRAMES, n), np.float32) for k, n in BLOCK_WIDTHS.items()}
    annotation = {"candidates": [{"candidate_idx": i, "start_frame": 0} for i in range(2)]}
    row = {
        "motion_id": "",
        "category": "",
        "num_frames": FRAMES,
        "annotation_json": json.dumps(annotation),
    }
    row |= dict.fromkeys(shards.CANDIDATES, shards.npz_bytes(blocks))
    rows = (shards.with_label(row | {"record_id": str(i)}, "first", None) for i in range(pairs))
    with tempfile.TemporaryDirectory() as folder:
        shards.write_split(Path(folder), "train", rows, pairs)
        listed, _ = shards.read_split(Path(folder), "train")
        stream = PairStream(listed, ScorerConfig(), BATCH, BATCH)
        return timed(lambda: sum(1 for _ in stream.epoch([0])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python")
    parser.add_argument("--as-pytorch", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_pytorch:
        print(*pytorch_step())
        return

    def report(name: str, seconds: tuple[float, ...]) -> None:
        print(f"{name:48}{seconds[0]:8.2f}{seconds[1]:8.2f}", flush=True)

    print(f"{'':48}{'wall s':>8}{'CPU s':>8}")
    report("training step, the paper's model and batch", our_step())
    if args.torch_python:
        answer = subprocess.check_output([args.torch_python, __file__, "--as-pytorch"])
        report("the same step in PyTorch", tuple(map(float, answer.split())))
    for pairs in (1_000, 10_000):
        report(f"Align Rate, 7 metrics, 20,000 draws, {pairs:,} pairs", bootstrap(pairs))
    for pairs in (50, 500):
        report(f"an epoch's batches from {pairs} pairs' shards", streaming(pairs))


if __name__ == "__main__":
    sys.exit(main())
