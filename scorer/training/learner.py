"""What runs on the devices in training: the pairwise loss, its gradient and AdamW."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mjx_eval.scorer.humanscore.checkpoint import weight_shapes
from mjx_eval.scorer.humanscore.model import HumanScoreModel, ScorerConfig
from mjx_eval.scorer.pairs.shards import Pair
from mjx_eval.scorer.training.mirror import mirror
from mjx_eval.scorer.training.recipe import Recipe
from mjx_eval.scorer.training.stream import Batch, PairStream
from mjx_eval.support.arrays import Array
from mjx_eval.support.extras import require

_WARM_UP_SHARE = 0.1
_MOST_GRADIENT_NORM = 1.0


class LearnerState(NamedTuple):
    weights: Any
    optimiser: Any
    loss: Array  # summed over the pairs of this epoch so far


def pair_loss(logits: Array, target: Array) -> Array:
    """Binary cross-entropy on the gap between (..., 2) logits."""
    xp, gap = logits.__array_namespace__(), logits[..., 0] - logits[..., 1]
    return xp.logaddexp(0, gap) - target * gap


def optimiser(recipe: Recipe, steps: int) -> Any:
    optax = require("optax", "train")
    warm_up = int(_WARM_UP_SHARE * steps)
    schedule = optax.warmup_cosine_decay_schedule(0, recipe.learning_rate, warm_up, steps)
    return optax.chain(
        optax.clip_by_global_norm(_MOST_GRADIENT_NORM),
        optax.adamw(schedule, weight_decay=recipe.weight_decay),
    )


class PairModel:
    """A model applied to batches of pairs, which the local devices share between them."""

    def __init__(self, config: ScorerConfig) -> None:
        self.config = config
        # The stream has dropped the frames between the kept ones already.
        self._model = HumanScoreModel(dataclasses.replace(config, downsample_rate=1))
        self._mesh = Mesh(np.array(jax.local_devices()), ("pairs",))
        self.replicated = NamedSharding(self._mesh, PartitionSpec())
        self.shared_out = NamedSharding(self._mesh, PartitionSpec("pairs"))
        self._batch_logits = jax.jit(
            jax.vmap(self._logits, (None, 0)), in_shardings=(self.replicated, self.shared_out)
        )

    def stream(self, pairs: Sequence[Pair], batch: int) -> PairStream:
        devices = self._mesh.size
        return PairStream(pairs, self.config, batch, math.ceil(batch / devices) * devices)

    def random_weights(self, seed: int) -> Any:
        """PyTorch's: Xavier-uniform matrices, and biases within 1/sqrt(inputs) but attention's."""
        random = np.random.default_rng(seed)

        def draw(name: str, node: Any) -> Any:
            def uniform(bound: float, leaf: Any) -> np.ndarray:
                return random.uniform(-bound, bound, leaf.shape).astype(np.float32)

            if not isinstance(node, dict):
                return uniform(math.sqrt(6 / sum(node.shape)), node)
            if "scale" in node:
                return {"scale": 1 + uniform(0, node["scale"]), "bias": uniform(0, node["bias"])}
            if "kernel" in node:
                bound = 0 if name in ("qkv", "mix") else node["kernel"].shape[0] ** -0.5
                return {"kernel": draw(name, node["kernel"]), "bias": uniform(bound, node["bias"])}
            return {key: draw(key, child) for key, child in sorted(node.items())}

        return draw("", weight_shapes(self.config))

    def _logits(self, weights: Any, pair: Batch, seeds: Array | None = None) -> Array:
        """Of one pair. `seeds` has one for each side's dropout."""
        features = jnp.where(
            pair.mirrored, mirror(pair.features, self.config.blocks), pair.features
        )
        apply = jax.vmap(self._model.apply, (None, 0, None, 0))
        return cast(Array, apply(weights, features, pair.frames, seeds))

    def logits(
        self, weights: Any, batches: Iterable[Batch], mirrors: tuple[bool, ...] = (False,)
    ) -> tuple[np.ndarray, np.ndarray]:
        """(mirrors, pairs, 2) logits as evaluation gives them, and the (pairs,) targets."""
        weights, logits, targets = jax.device_put(weights, self.replicated), [], []
        with jax.default_matmul_precision("highest"):
            for batch in batches:
                real = batch.weight > 0
                versions = (batch._replace(mirrored=np.full_like(real, m)) for m in mirrors)
                logits.append(np.array([self._batch_logits(weights, v) for v in versions])[:, real])
                targets.append(batch.target[real])
        return np.concatenate(logits, axis=1), np.concatenate(targets)

    def loss_and_gradient(self, weights: Any, batch: Batch, seeds: Array) -> tuple[Array, Any]:
        """Of the mean over the batch, with (pairs, 2) dropout seeds."""

        @jax.value_and_grad
        def of_pairs(weights: Any, pairs: Batch, seeds: Array) -> Array:
            logits = jax.vmap(self._logits, (None, 0, 0))(weights, pairs, seeds)
            return (pairs.weight * pair_loss(logits, pairs.target)).sum()

        def on_device(weights: Any, *share: Any) -> Any:
            def add(total: Any, chunk: Any) -> tuple[Any, None]:
                return jax.tree.map(jnp.add, total, of_pairs(weights, *chunk)), None

            # A CPU takes one pair at a time, whose activations then stay in its caches.
            size = 1 if jax.default_backend() == "cpu" else len(share[1])
            chunks = jax.tree.map(lambda a: a.reshape(-1, size, *a.shape[1:]), share)
            nothing = jax.tree.map(jnp.zeros_like, (np.float32(0), weights))
            return jax.lax.psum(jax.lax.scan(add, nothing, chunks)[0], "pairs")

        whole, shared_out = self.replicated.spec, self.shared_out.spec
        return jax.shard_map(
            on_device,
            mesh=self._mesh,
            in_specs=(whole, shared_out, shared_out),
            out_specs=whole,
            check_vma=False,
        )(weights, batch._replace(weight=batch.weight / batch.weight.sum()), seeds)


class Learner:
    def __init__(self, model: PairModel, recipe: Recipe, steps: int) -> None:
        self._model, self._seed, self._optimiser = model, recipe.seed, optimiser(recipe, steps)
        self._update = jax.jit(
            self._updated,
            in_shardings=(model.replicated, model.shared_out, model.shared_out),
            out_shardings=model.replicated,
            donate_argnums=0,
        )

    def start(self, weights: Any) -> LearnerState:
        shapes = jax.eval_shape(self._optimiser.init, weights)  # AdamW starts from zeros
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return LearnerState(weights, zeros, np.zeros((), np.float32))

    def step(self, state: LearnerState, batch: Batch, number: int) -> LearnerState:
        """Uses up `state`. A pair's dropout does not depend on how many devices there are."""
        random = np.random.default_rng([self._seed, number, 0, 1])  # apart from the stream's seeds
        return self._update(
            state, batch, random.integers(2**32, size=(len(batch.weight), 2), dtype=np.uint32)
        )

    def _updated(self, state: LearnerState, batch: Batch, seeds: Array) -> LearnerState:
        loss, gradient = self._model.loss_and_gradient(state.weights, batch, seeds)
        updates, optimiser_state = self._optimiser.update(gradient, state.optimiser, state.weights)
        weights = jax.tree.map(jnp.add, state.weights, updates)
        return LearnerState(weights, optimiser_state, state.loss + loss * batch.weight.sum())
