"""Train a scorer on labelled pairs."""

import dataclasses
import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mjx_eval.scorer.humanscore import checkpoint, faults
from mjx_eval.scorer.humanscore.features import named_blocks
from mjx_eval.scorer.humanscore.model import Scorer, ScorerConfig
from mjx_eval.scorer.pairs.pair_set import PairSet, describe_labels
from mjx_eval.scorer.pairs.shards import PAIR_FRAMES, Pair
from mjx_eval.scorer.training.folder import Epoch, TrainingFolder
from mjx_eval.scorer.training.learner import Learner, LearnerState, PairModel, pair_loss
from mjx_eval.scorer.training.recipe import Recipe
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import user_path

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60.0
_FREE_WHEN_FINE_TUNING = ("window", "downsample_rate", "dropout")


@dataclass(frozen=True)
class Training:
    scorer: Scorer  # of the best epoch
    epochs: list[Epoch]

    @property
    def best_epoch(self) -> int:
        """Counted from 1."""
        return _best(self.epochs) + 1


class _Saved(NamedTuple):
    """All that a resumed training needs, besides the number of steps done."""

    learner: LearnerState
    best: Any  # the best epoch's weights, centred
    epochs: np.ndarray  # (epochs, 3) rows of Epoch, filled as far as training has come


def train_scorer(
    pairs: PairSet | str | Path,
    out: str | Path,
    *,
    progress: Callable[[int, int], None] | None = None,
    **recipe: Any,
) -> Training:
    """Train into the folder `out`, or resume there. The keywords are those of `Recipe`."""
    out = user_path(out)
    with jax.enable_x64(False):
        run = _Run(Recipe(**recipe), *PairSet.load(pairs).fit_and_validation())
        with TrainingFolder.open(out, run.identity) as folder:
            epochs = run.train(folder, progress or (lambda done, to_do: None))
            folder.draw_curves(epochs)
    return Training(checkpoint.load_scorer(out), epochs)


def _best(epochs: Sequence[Epoch]) -> int:
    ranks = [(np.nan_to_num(e.validation_accuracy), -e.validation_loss) for e in epochs]
    return ranks.index(max(ranks))


def _config(recipe: Recipe, init: Scorer | None) -> ScorerConfig:
    base = init.config if init else ScorerConfig()
    if not init and recipe.architecture == "faults":
        base = ScorerConfig(blocks=faults.BLOCKS)
    given = {field.name: getattr(recipe, field.name) for field in dataclasses.fields(base)}
    wanted = named_blocks(recipe.blocks) if recipe.blocks is not None else base.blocks
    given["blocks"] = tuple(name for name in wanted if name not in named_blocks(recipe.without))
    changes = {k: v for k, v in given.items() if v is not None and v != getattr(base, k)}
    if init and (fixed := [name for name in changes if name not in _FREE_WHEN_FINE_TUNING]):
        raise InputError(
            f"the weights of `init=` fix the model's {', '.join(fixed)}; leave out one or the other"
        )
    config = dataclasses.replace(base, **changes)
    checkpoint.check_config(config)
    if config.window > PAIR_FRAMES:
        raise InputError(
            f"`window=` is {config.window}; give at most a pair's {PAIR_FRAMES} frames"
        )
    return config


def _centred(weights: Any, shift: float) -> Any:
    params = weights["params"]
    head = params["head_2"] | {"bias": params["head_2"]["bias"] + np.float32(shift)}
    return {"params": params | {"head_2": head}}


class _Run:
    def __init__(self, recipe: Recipe, fit: list[Pair], validation: list[Pair]) -> None:
        self._recipe = recipe
        self._init = checkpoint.load_scorer(recipe.init) if recipe.init else None
        self._model = PairModel(_config(recipe, self._init))
        self._fit, self._validation = (
            self._model.stream(pairs, recipe.batch) for pairs in (fit, validation)
        )
        self._steps = recipe.epochs * self._fit.steps
        self._learner = Learner(self._model, recipe, self._steps)
        self._labels, self._counts = describe_labels(fit + validation), (len(fit), len(validation))
        listing = repr([[(p.record_id, p.choice) for p in pairs] for pairs in (fit, validation)])
        self.identity = {
            **dataclasses.asdict(recipe),
            **dataclasses.asdict(self._model.config),
            # As stored trainings have it, which know of no other.
            "architecture": None if self._model.config.architecture == "transformer" else "faults",
            "without": None,  # it is in `blocks`
            "init": self._init and self._init.sha256,
            "pairs": hashlib.sha256(listing.encode()).hexdigest(),
            "labels": self._labels,
        }

    def train(self, folder: TrainingFolder, progress: Callable[[int, int], None]) -> list[Epoch]:
        log.info("%d pairs train and %d validate; labels: %s", *self._counts, self._labels)
        recipe, per_epoch = self._recipe, self._fit.steps
        weights = self._init.weights if self._init else self._model.random_weights(recipe.seed)
        start = _Saved(self._learner.start(weights), weights, np.zeros((recipe.epochs, 3)))
        step, saved = folder.restore(start)
        if step:
            log.info("resuming after step %d of %d", step, self._steps)
        # The loss leaves the logits' offset free. A new scorer gives its median window 50 points,
        # and a fine-tuned one what it gave before.
        centre = 0.0
        if self._init:
            centre = float(np.median(self._model.logits(weights, self._validation.in_order())[0]))
        state, last_save = jax.device_put(saved.learner, self._model.replicated), time.monotonic()
        for epoch in range(step // per_epoch, recipe.epochs):
            for batch in self._fit.epoch([recipe.seed, epoch], step % per_epoch):
                state = self._learner.step(state, batch, step)
                step += 1
                if step % per_epoch == 0:
                    saved = self._end_epoch(saved, jax.device_get(state), epoch, centre)
                    state = jax.device_put(saved.learner, self._model.replicated)
                    self._write(folder, saved, epoch + 1)
                if step == self._steps or time.monotonic() - last_save >= SECONDS_BETWEEN_SAVES:
                    folder.save(step, saved._replace(learner=jax.device_get(state)))
                    last_save = time.monotonic()
                progress(step, self._steps)
        return self._write(folder, saved, recipe.epochs)

    def _end_epoch(self, saved: _Saved, state: LearnerState, number: int, centre: float) -> _Saved:
        logits, targets = self._model.logits(
            state.weights, self._validation.in_order(), (False, True)
        )
        if not np.isfinite(logits).all():
            raise InputError(
                f"training diverged in epoch {number + 1}; try a lower `learning_rate=`"
            )
        strict = targets != 0.5
        right = ((logits[..., 0] - logits[..., 1]) * (targets - 0.5) > 0)[:, strict]
        epoch = Epoch(
            float(state.loss) / (2 * self._counts[0]),
            float(pair_loss(logits, targets).mean()),
            float(right.mean()) if strict.any() else np.nan,
        )
        log.info(
            "epoch %d of %d: loss %.4f; validation loss %.4f, accuracy %.1f%%",
            *(number + 1, self._recipe.epochs, *epoch[:2], 100 * epoch.validation_accuracy),
        )
        epochs, best = saved.epochs.copy(), saved.best
        epochs[number] = epoch
        if _best([Epoch(*row) for row in epochs[: number + 1]]) == number:
            best = _centred(state.weights, centre - float(np.median(logits[0])))
        return _Saved(
            state._replace(loss=np.zeros_like(state.loss)), jax.tree.map(np.array, best), epochs
        )

    def _write(self, folder: TrainingFolder, saved: _Saved, count: int) -> list[Epoch]:
        epochs = [Epoch(*row) for row in saved.epochs[:count].tolist()]
        checkpoint.save_scorer(Scorer(self._model.config, saved.best), folder.path)
        folder.write_curves(epochs)
        return epochs
