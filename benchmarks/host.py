"""The host's own work in a run: no accelerator, however fast, can finish sooner than this."""

import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from split import build_split

import mjx_eval
from mjx_eval.device.block import BlockOutput, Feed, Lanes, Shared
from mjx_eval.device.program import Program


class Instant(Program):
    """Answers each block at once, with zeros."""

    output: Any = None

    def step(
        self, shared: Shared, number: int, _: Lanes | None, feed: Feed
    ) -> tuple[Any, BlockOutput]:
        if self.output is None:
            _, shapes = jax.eval_shape(self._block, shared, 0, self._blank(feed), feed)
            self.output = jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes)
        outcome = self.output.outcome._replace(frames=feed.episode.length)
        return None, self.output._replace(outcome=outcome)


def main(
    weights: Path | None = None,
    settings: int = 1,
    lanes: int = 512,
    scale: float = 1,
    work: Path = Path("build/benchmark"),
) -> None:
    motions = mjx_eval.find_motions(build_split(work, scale))
    evaluator = mjx_eval.Evaluator(mjx_eval.load_tracker("twist2", weights), "proxy", lanes=lanes)
    evaluator.program = Instant(
        evaluator.tracker, evaluator.protocol, evaluator.program.engine, evaluator.scorer
    )
    with tempfile.TemporaryDirectory(dir=work) as out:
        variants = [mjx_eval.Variant(out=Path(out, str(i))) for i in range(settings)]
        began = time.perf_counter()
        evaluator.run_many(motions, variants)
        print(f"{(time.perf_counter() - began) / settings:.1f} s a setting")


if __name__ == "__main__":
    tyro.cli(main)
