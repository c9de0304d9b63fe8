"""Make the scorer that ships as `--scorer proxy`.

    python benchmarks/train_proxy.py TWIST2.onnx YAHMP.onnx WORK

Copy WORK/scorer.npz over scorer/humanscore/proxy.npz. Run it again to resume.
"""

from pathlib import Path

import jax
import numpy as np
import tyro
from improvise import improvise_clip

from mjx_eval import (
    Conditions,
    Evaluator,
    Motion,
    Variant,
    align,
    load_tracker,
    make_pairs,
    train_scorer,
)
from mjx_eval.cli.console import show
from mjx_eval.preferences.rule import label_by_rule
from mjx_eval.scorer.humanscore.checkpoint import save_scorer
from mjx_eval.scorer.humanscore.model import Scorer
from mjx_eval.scorer.pairs.pair_set import PairSet
from mjx_eval.scorer.training.learner import PairModel

CLIPS, PAIRS = 160, 3000
# Each criterion of the rule gets runs that break it mildly, and runs that break it badly.
RUNS = {
    "twist2": {
        "plain": Conditions(),
        "noisy": Conditions(sensor_noise=1),
        "slippery": Conditions(friction=0.3),
        "lagging": Conditions(reference_delay=10),
    },
    "yahmp": {"plain": Conditions(), "weak": Conditions(kp_scale=0.7, payload=3)},
    "mini": {"plain": Conditions(), "late": Conditions(action_delay=1)},
}


def labelled_pairs(weights: dict[str, Path], work: Path) -> PairSet:
    if (work / "pairs").exists():
        return label_by_rule(work / "pairs")
    random = np.random.default_rng(0)
    motions = [
        Motion.of(improvise_clip(int(random.choice([120, 250, 250])), random), f"improvised {i}")
        for i in range(CLIPS)
    ]
    runs = []
    for name, conditions in RUNS.items():
        tracker = load_tracker(name, weights.get(name))
        variants = [Variant(c, out=work / f"{name}-{key}") for key, c in conditions.items()]
        evaluator = Evaluator(tracker, None, engine="native", lanes=32, save_rollouts=True)
        runs += evaluator.run_many(motions, variants)
    return label_by_rule(make_pairs(runs, work / "pairs", count=PAIRS))


def spread_out(scorer: Scorer, pairs: PairSet) -> Scorer:
    """The rule is never unsure, so training leaves nearly every score at 0 or 100.

    Scaling the logit changes no pair's order. The middle half of the windows gets 25 points.
    """
    model = PairModel(scorer.config)
    fit, _ = pairs.fit_and_validation()
    logits, _ = model.logits(scorer.weights, model.stream(fit, 16).in_order())
    scale = 1 / np.ptp(np.quantile(logits, [0.25, 0.75]))
    return Scorer(scorer.config, jax.tree.map(lambda w: np.float32(scale) * w, scorer.weights))


def main(twist2: Path, yahmp: Path, work: Path, /) -> None:
    pairs = labelled_pairs({"twist2": twist2, "yahmp": yahmp}, work)
    recipe = {"architecture": "faults", "epochs": 3, "batch": 32, "learning_rate": 0.5}
    trained = train_scorer(pairs, work / "training", **recipe).scorer
    save_scorer(spread_out(trained, pairs), work)
    show(align(pairs, work).table())


if __name__ == "__main__":
    tyro.cli(main)
