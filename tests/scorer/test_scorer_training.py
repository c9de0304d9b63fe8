import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter

import jax
import numpy as np
import pytest
import scipy.special
from common import random_scorer
from made_up_pairs import steady_is_better, write_pairs

from mjx_eval import InputError, load_scorer
from mjx_eval.preferences.align import align
from mjx_eval.scorer.humanscore.dropout import Dropout
from mjx_eval.scorer.humanscore.model import ScorerConfig
from mjx_eval.scorer.pairs.pair_set import PairSet
from mjx_eval.scorer.training import stream
from mjx_eval.scorer.training import train as training
from mjx_eval.scorer.training.folder import Epoch
from mjx_eval.scorer.training.learner import PairModel, optimiser
from mjx_eval.scorer.training.mirror import mirror
from mjx_eval.scorer.training.recipe import Recipe
from mjx_eval.scorer.training.train import train_scorer

TINY = {"blocks": ("joint_vel", "foot_contact"), "window": 8, "d_model": 16, "nhead": 2}
TINY |= {"num_layers": 1, "dim_feedforward": 16}
RECIPE = TINY | {"epochs": 3, "learning_rate": 1e-2}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    return write_pairs(folder, steady_is_better("train", 62), steady_is_better("test", 24))


@pytest.fixture(scope="module")
def trained(pairs, tmp_path_factory):
    out = tmp_path_factory.mktemp("scorer")
    return out, train_scorer(pairs, out, **RECIPE)


def plain_logit(p, x, heads):
    """The model from its description, in double precision, on unpadded frames."""

    def dense(w, x):
        return x @ w["kernel"] + w["bias"]

    def norm(w, x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w["scale"] + w["bias"]

    def gelu(x):
        return x * scipy.special.ndtr(x)

    x = norm(p["input_norm"], dense(p["input"], x))
    frame, channel = np.indices(x.shape)
    angle = frame / 10_000 ** (channel // 2 * 2 / x.shape[1])
    x = x + np.where(channel % 2, np.cos(angle), np.sin(angle))
    layer = p["layer_0"]
    parts = np.split(dense(layer["qkv"], norm(layer["norm1"], x)), 3 * heads, axis=1)
    mixed = [
        scipy.special.softmax(q @ k.T / np.sqrt(q.shape[1]), axis=1) @ v
        for q, k, v in (parts[head::heads] for head in range(heads))
    ]
    x = x + dense(layer["mix"], np.hstack(mixed))
    x = x + dense(layer["linear2"], gelu(dense(layer["linear1"], norm(layer["norm2"], x))))
    x = norm(p["final_norm"], x).mean(0)
    return dense(p["head_2"], gelu(dense(p["head_1"], gelu(dense(p["head_0"], x)))))[0]


def test_loss_and_gradients_agree_with_plain_numpy_whatever_the_padding_holds():
    scorer, random = random_scorer(**TINY, dropout=0.0), np.random.default_rng(0)
    features = random.normal(size=(4, 2, 8, 31)).astype("f")
    frames, targets, mirrored = [8, 5, 3, 8], [1, 0, 0.5, 1], [False, True, False, False]
    batch = stream.Batch(features, *map(np.array, (frames, targets, mirrored, [1.0, 1, 1, 0])))

    def plain_loss(weights):
        losses = []
        for both, real, target, flip in list(zip(*batch[:4], strict=True))[:3]:
            both = mirror(both, TINY["blocks"]) if flip else both
            first, second = (plain_logit(weights["params"], x[:real], 2) for x in both)
            chance = scipy.special.expit(first - second)
            losses.append(-target * np.log(chance) - (1 - target) * np.log(1 - chance))
        return np.mean(losses)

    loss, gradient = jax.jit(PairModel(scorer.config).loss_and_gradient)(
        scorer.weights, batch, np.zeros((4, 2), np.uint32)
    )
    weights = jax.tree.map(np.float64, scorer.weights)
    assert loss == pytest.approx(plain_loss(weights), rel=1e-5)
    for (path, array), ours in zip(
        jax.tree.leaves_with_path(weights), jax.tree.leaves(gradient), strict=True
    ):
        direction, before, ends = random.normal(size=array.shape), array.copy(), []
        for step in (1e-6, -1e-6, 0):
            array[:] = before + step * direction
            ends.append(plain_loss(weights))
        slope = (ends[0] - ends[1]) / 2e-6
        assert (np.asarray(ours) * direction).sum() == pytest.approx(slope, rel=1e-3, abs=1e-6), (
            path
        )


def test_the_optimiser_is_adamw_with_clipping_warm_up_and_cosine_decay():
    adamw, random = (
        optimiser(Recipe(learning_rate=0.1, weight_decay=0.3), 20),
        np.random.default_rng(0),
    )
    ours = wanted = random.normal(size=5)
    state, update, mean, square = adamw.init(ours), jax.jit(adamw.update), 0, 0
    for step in range(20):
        gradient = random.normal(0, 0.5, 5)
        change, state = update(gradient, state, ours)
        ours = ours + np.asarray(change)
        gradient = gradient / max(1, np.linalg.norm(gradient))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        rate = 0.1 * (step / 2 if step < 2 else (1 + np.cos(np.pi * (step - 2) / 18)) / 2)
        adam = mean / (1 - 0.9 ** (step + 1)) / (np.sqrt(square / (1 - 0.999 ** (step + 1))) + 1e-8)
        wanted = wanted - rate * (adam + 0.3 * wanted)
    np.testing.assert_allclose(ours, wanted, atol=2e-5)


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    @jax.jit
    def twice(seed):
        dropout = Dropout(0.1, seed)
        return [dropout(np.ones((400, 250), "f")) for _ in range(2)]

    masks = np.array([*twice(np.uint32(1)), *twice(np.uint32(2))])
    np.testing.assert_allclose((masks == 0).mean(axis=(1, 2)), 0.1, atol=0.004)
    np.testing.assert_allclose(masks.mean(axis=(1, 2)), 1, atol=0.004)
    others = [*masks, np.roll(masks[0], 1, 0), np.roll(masks[0], 1, 1)]
    assert abs(np.corrcoef(np.reshape(others, (6, -1))) - np.eye(6)).max() < 0.015


def test_a_new_model_starts_xavier_uniform_with_q_k_and_v_as_one_matrix():
    layer = PairModel(ScorerConfig(num_layers=1)).random_weights(0)["params"]["layer_0"]
    assert abs(layer["qkv"]["kernel"]).max() == pytest.approx((6 / (256 + 768)) ** 0.5, rel=1e-3)
    assert not layer["qkv"]["bias"].any() and (layer["norm1"]["scale"] == 1).all()


@pytest.mark.parametrize("pool_bytes", [1, 20_000, 2**20])
def test_an_epoch_has_each_pair_plain_and_mirrored_and_can_start_at_any_step(
    pairs, monkeypatch, pool_bytes
):
    monkeypatch.setattr(stream, "POOL_BYTES", pool_bytes)
    chosen, config = PairSet.load(pairs).train[:23], ScorerConfig(**TINY)
    pair_stream = stream.PairStream(chosen, config, 3, 4)

    def samples(batches):
        return [
            (*row.features.sum(axis=(1, 2)), row.frames, row.target, row.mirrored)
            for batch in batches
            for row in map(stream.Batch._make, zip(*batch, strict=True))
            if row.weight
        ]

    whole, once = list(pair_stream.epoch([7])), samples(pair_stream.in_order())
    assert len(whole) == pair_stream.steps == 16 and len(set(once)) == 23
    assert Counter(samples(whole)) == Counter((*s[:-1], m) for s in once for m in (False, True))
    assert samples(pair_stream.epoch([8])) != samples(whole)
    for skip in (1, 6, 15):
        assert samples(pair_stream.epoch([7], skip)) == samples(whole[skip:])


def test_validation_takes_whole_motions_and_follows_the_manifest_that_names_them(pairs, tmp_path):
    fit, validation = PairSet.load(pairs).fit_and_validation()
    assert len(fit) + len(validation) == 62 and 4 <= len(validation) <= 10
    assert not {p.motion_id for p in fit} & {p.motion_id for p in validation}
    records = steady_is_better("train", 8)
    records[0]["choice_type"] = "bad_traj"
    named = {"record_ids": ["train4", "train5"]}
    fit, validation = PairSet.load(
        write_pairs(tmp_path, records, [], model_selection=named)
    ).fit_and_validation()
    assert [p.record_id for p in validation] == named["record_ids"] and len(fit) == 5


def test_training_learns_the_labels_and_leaves_a_scorer_and_its_curves(pairs, trained):
    out, result = trained
    assert align(pairs, out).rates["Score"].rate >= 0.95
    curves = np.loadtxt(out / "curves.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(curves[:, 1:], result.epochs)
    assert curves[-1, 1] < curves[0, 1] / 2 and (out / "curves.png").stat().st_size > 5000
    assert load_scorer(out).config == ScorerConfig(**TINY)


def median_logit(scorer, pairs):
    model, (_, validation) = PairModel(scorer.config), PairSet.load(pairs).fit_and_validation()
    return np.median(model.logits(scorer.weights, model.stream(validation, 8).in_order())[0])


def test_the_median_validation_window_scores_50(pairs, trained):
    assert median_logit(trained[1].scorer, pairs) == pytest.approx(0, abs=1e-5)


def test_the_best_epoch_is_the_most_accurate_and_then_the_one_with_least_loss():
    epochs = [Epoch(0, 0.1, 0.8), Epoch(0, 0.5, 0.9), Epoch(0, 0.4, 0.9), Epoch(0, 0.6, 0.9)]
    assert training.Training(None, epochs).best_epoch == 3


def assert_same_files(folder, other):
    for name in ("scorer.npz", "curves.csv"):
        assert (folder / name).read_bytes() == (other / name).read_bytes()


def test_a_stopped_training_resumes_to_the_same_bits(pairs, trained, tmp_path, monkeypatch):
    def stop(done, to_do):
        monkeypatch.setattr(training, "SECONDS_BETWEEN_SAVES", 0 if done == 18 else 1e9)
        if done == 22:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_scorer(pairs, tmp_path, progress=stop, **RECIPE)
    steps = []
    train_scorer(pairs, tmp_path, progress=lambda done, _: steps.append(done), **RECIPE)
    assert steps[0] == 20
    assert [state.name for state in (tmp_path / "state").iterdir()] == [str(steps[-1])]
    assert_same_files(tmp_path, trained[0])


def train_elsewhere(pairs, out, progress="None", **environment):
    code = (
        "import os; from mjx_eval.scorer import training; training.SECONDS_BETWEEN_SAVES = 0;"
        f"training.train_scorer({str(pairs)!r}, {str(out)!r}, progress={progress}, **{RECIPE})"
    )
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment).returncode


@pytest.mark.slow
def test_a_killed_training_resumes_to_the_same_bits(pairs, trained, tmp_path):
    kill = "lambda done, _: done == 17 and os.kill(os.getpid(), 9)"
    assert train_elsewhere(pairs, tmp_path, kill) == -signal.SIGKILL
    train_scorer(pairs, tmp_path, **RECIPE)
    assert_same_files(tmp_path, trained[0])


@pytest.mark.slow
def test_three_devices_train_as_one_does(pairs, trained, tmp_path):
    assert train_elsewhere(pairs, tmp_path, JAX_NUM_CPU_DEVICES="3") == 0
    curves = np.loadtxt(tmp_path / "curves.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(curves[:, 1:], trained[1].epochs, atol=1e-4)


@pytest.mark.slow
def test_shuffled_labels_give_chance(tmp_path):
    splits, random = [steady_is_better(name, 400) for name in "ab"], np.random.default_rng(0)
    for records in splits:
        labels = random.permutation([row["preferred_candidate_idx"] for row in records])
        for row, label in zip(records, labels.tolist(), strict=True):
            row["preferred_candidate_idx"] = label
    folder = write_pairs(tmp_path / "pairs", *splits)
    scorer = train_scorer(folder, tmp_path / "scorer", **RECIPE).scorer
    assert align(folder, scorer).rates["Score"].rate == pytest.approx(0.5, abs=0.075)


def test_fine_tuning_starts_from_the_authors_format_and_keeps_its_scale(shared, pairs, tmp_path):
    source = shared / "stand-ins/humanscore_small.pt"
    tuned = train_scorer(pairs, tmp_path, init=str(source), window=8, epochs=1).scorer
    before = load_scorer(source)
    before = dataclasses.replace(before, config=tuned.config)
    old, new = (scorer.weights["params"]["input"]["kernel"] for scorer in (before, tuned))
    assert 1e-5 < abs(new - old).max() < 14 * 3e-4  # Adam moves a weight about its rate a step
    assert median_logit(tuned, pairs) == pytest.approx(median_logit(before, pairs), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "width"),
    [({}, 539), ({"blocks": ("released", "next")}, 850), ({"without": ("contact",)}, 519)],
)
def test_the_ablations_have_the_papers_widths(options, width):
    assert training._config(Recipe(**options), None).feature_width == width


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--epochs 0", "--epochs is 0"),
        ("--learning-rate nan", "--learning-rate is nan"),
        ("--without feet", "unknown feature block 'feet'"),
        ("--without released", "blocks are []"),
        ("--window 251", "--window is 251"),
        ("--nhead 7", "multiple of nhead"),
        ("--dropout 1", "dropout is 1"),
        ("--init proxy --d-model 8", "fix the model's d_model"),
        ("--init humanscore", "mjx-eval fetch humanscore"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(cli, pairs, tmp_path, words, cause):
    code, _, error = cli("scorer", "train", pairs, "--out", tmp_path / "new", *words.split())
    assert code == 2 and cause in error and not (tmp_path / "new").exists()


def test_another_training_or_other_files_are_never_overwritten(pairs, trained, tmp_path):
    with pytest.raises(InputError, match=r"different training \(other seed\)"):
        train_scorer(pairs, trained[0], **RECIPE, seed=1)
    (tmp_path / "scorer.npz").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        train_scorer(pairs, tmp_path, **RECIPE)


def test_a_damaged_state_is_refused_by_name(pairs, trained, tmp_path):
    out = shutil.copytree(trained[0], tmp_path / "copy")
    for file in filter(os.path.isfile, out.glob("state/**/d/*")):
        file.write_bytes(b"")
    with pytest.raises(InputError, match="state is damaged"):
        train_scorer(pairs, out, **RECIPE)


def test_a_newer_or_misshapen_checkpoint_is_refused(trained, tmp_path):
    arrays = dict(np.load(trained[0] / "scorer.npz"))
    newer = json.dumps(json.loads(str(arrays["header"])) | {"format_version": 3})
    for change, cause in [({"header": newer}, "version 3"), ({"input/bias": [0]}, "input/bias")]:
        np.savez(tmp_path / "scorer.npz", **arrays | change)
        with pytest.raises(InputError, match=cause):
            load_scorer(tmp_path)
