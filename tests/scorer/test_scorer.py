import dataclasses
import hashlib
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import jax
import numpy as np
import pytest
from common import TWIST2_TRACES, load_trace, random_scorer
from scipy.spatial.transform import Rotation

from mjx_eval import (
    Evaluator,
    InputError,
    Motion,
    evaluate,
    find_motions,
    load_scorer,
    load_tracker,
)
from mjx_eval.conditions import Conditions
from mjx_eval.data.downloads.catalogue import find_download
from mjx_eval.data.generate import GENERATORS, generated_motion
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.preferences.align import align
from mjx_eval.preferences.measures import measure
from mjx_eval.preferences.pairs import make_pairs
from mjx_eval.preferences.rule import faults_of, label_by_rule
from mjx_eval.runner.evaluator import Variant
from mjx_eval.scorer.humanscore import checkpoint, faults
from mjx_eval.scorer.humanscore.features import BLOCK_WIDTHS
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.shards import FEWEST_FRAMES
from mjx_eval.scorer.training.mirror import mirror


def logits_and_score(scorer, rows):
    rows, logit = rows[:, : scorer.config.feature_width], jax.jit(scorer.logit)
    windows = [rows[start : start + 250] for start in range(0, len(rows), 250)]
    logits = [
        logit(scorer.weights, np.pad(w, ((0, 250 - len(w)), (0, 0))), len(w)) for w in windows
    ]
    return logits, np.average(1 / (1 + np.exp(-np.array(logits))), weights=list(map(len, windows)))


@pytest.mark.parametrize("name", TWIST2_TRACES)
def test_logits_and_scores_match_the_harness(shared, name):
    trace, wanted, _ = load_trace("twist2", name)
    small, cls = (
        load_scorer(shared / f"stand-ins/humanscore_{k}.pt") for k in ("small", "cls_850")
    )
    logits, score = logits_and_score(small, trace["features"])
    np.testing.assert_allclose(logits, wanted["window_logits"], atol=2e-5, rtol=0)
    assert score == pytest.approx(wanted["score"], abs=1e-5)
    assert logits_and_score(cls, trace["features"])[1] == pytest.approx(
        wanted["score_cls_850"], abs=1e-5
    )


def test_the_full_size_model_has_the_published_number_of_parameters(shared):
    scorer = load_scorer(shared / "stand-ins/humanscore_full_size.pt")
    assert sum(array.size for array in jax.tree.leaves(scorer.weights)) == 3_339_521


@pytest.mark.parametrize("pooling", ["mean", "max", "cls"])
def test_padding_changes_no_logit(pooling):
    scorer = random_scorer(pooling=pooling, downsample_rate=2)
    rows = np.random.default_rng(1).normal(size=(37, 539)).astype("f")
    padded, logit = np.pad(rows, ((0, 213), (0, 0)), constant_values=np.nan), jax.jit(scorer.logit)
    np.testing.assert_allclose(*(logit(scorer.weights, x, 37) for x in (padded, rows)), atol=1e-5)


def test_only_the_released_file_is_called_humanscore(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("MJX_EVAL_CACHE", str(tmp_path))
    assert Evaluator(load_tracker("pd")).scorer is None
    released = find_download("humanscore").path
    released.parent.mkdir()
    shutil.copy(shared / "stand-ins/humanscore_small.pt", released)
    assert Evaluator(load_tracker("pd")).scorer.label == "Score"
    content = released.read_bytes()
    blob = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
    monkeypatch.setattr(checkpoint, "HUMANSCORE_GIT_BLOB", blob)
    assert Evaluator(load_tracker("pd")).scorer.label == "HumanScore"


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(tmp_path / "bad.pt", "w") as archive:
        archive.writestr("bad/data.pkl", pickle.dumps({"model": Payload()}))
    with pytest.raises(InputError, match="mkdir"):
        load_scorer(tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()


def test_mirroring_on_the_device_matches_the_authors(shared):
    rows = np.load(shared / "traces/mirror.npz")
    mirrored = jax.jit(mirror, static_argnums=1)(rows["features"], tuple(BLOCK_WIDTHS))
    np.testing.assert_array_equal(mirrored, rows["mirrored"])


def test_mirroring_twice_changes_nothing():
    rows = np.random.default_rng(0).normal(size=(3, 850))
    np.testing.assert_array_equal(mirror(mirror(rows, BLOCK_WIDTHS), BLOCK_WIDTHS), rows)


def test_the_proxy_is_small_never_called_humanscore_and_needs_no_training_library(tmp_path):
    assert checkpoint.PROXY_PATH.stat().st_size < 10**6
    shutil.copy(checkpoint.PROXY_PATH, tmp_path / "humanscore.npz")
    assert load_scorer(tmp_path / "humanscore.npz").label == "ProxyScore"
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['optax', 'orbax', 'pyarrow']));"
        "import mjx_eval; print(mjx_eval.load_scorer('proxy').label)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "ProxyScore\n"


@pytest.fixture(scope="module")
def proxy_runs(shared, twist2, tmp_path_factory):
    trackers = twist2, load_tracker("yahmp", shared / "weights/g1_yahmp.onnx"), load_tracker("mini")
    options = {"scorer": "proxy", "save_rollouts": True}
    return [
        evaluate(tracker, shared / "sample", out=tmp_path_factory.mktemp("run"), **options)
        for tracker in trackers
    ]


def test_the_proxy_agrees_with_its_rule_on_real_clips_that_it_never_saw(proxy_runs, tmp_path):
    windows = sum(
        len(range(0, clip.total_frames - FEWEST_FRAMES + 1, 250)) for clip in proxy_runs[0].clips
    )
    pairs = label_by_rule(make_pairs(proxy_runs, tmp_path / "pairs", count=3 * windows))
    alignment = align(dataclasses.replace(pairs, test=pairs.test + pairs.train), "proxy")
    rates = alignment.rates["ProxyScore"]
    right = sum(rates.families[family] * count for family, count in alignment.pairs.items())
    assert sum(alignment.pairs.values()) > 60
    assert right / sum(alignment.pairs.values()) >= 0.9


def test_the_proxy_gives_well_tracked_real_clips_a_fair_score(proxy_runs):
    passed, failed = (
        [100 * clip.metrics["score"] for clip in proxy_runs[0].clips if clip.success == success]
        for success in (True, False)
    )
    assert min(passed) > 10
    assert np.median(passed) > np.median(failed) + 10


def test_the_proxy_measures_the_faults_that_its_rule_does(proxy_runs, tmp_path):
    for pair, both in measure(make_pairs(proxy_runs, tmp_path / "pairs", count=12).pairs):
        ((_, row),) = shards.read_rows([pair])
        for blocks, measured in zip(shards.candidates(pair, row, faults.BLOCKS), both, strict=True):
            found = faults.window_faults(blocks, np.ones(pair.frames, bool))
            np.testing.assert_allclose(found, faults_of(measured), rtol=0.03, atol=1e-4)


def test_heading_and_position_change_the_proxys_score_by_under_a_point(shared, twist2):
    (walk,) = find_motions(shared / "awkward/clean.npz")
    qpos, motions = walk.load().qpos.astype(float), []
    for degrees, shift in [(0, 0), (90, 0), (179, 0), (-45, 0), (0, 30)]:
        turn, moved = Rotation.from_euler("z", degrees, degrees=True), qpos.copy()
        root = turn * Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
        moved[:, :7] = np.hstack([turn.apply(qpos[:, :3]), root.as_quat(scalar_first=True)])
        moved[:, 0] += shift
        motions.append(Motion.of(derive_clip(moved), f"{degrees} {shift}"))
    scores = [100 * c.metrics["score"] for c in evaluate(twist2, motions, scorer="proxy").clips]
    assert np.ptp(scores) < 1


@pytest.mark.slow
def test_the_proxy_orders_pairs_as_its_rule_does_on_clips_and_a_tracker_it_never_saw(tmp_path):
    motions = [generated_motion(kind, 250, seed) for kind in GENERATORS for seed in (21, 22)]
    shaken = [Conditions(), Conditions(sensor_noise=1), Conditions(friction=0.3, action_delay=1)]
    runs = []
    for name, settings in {"mini": shaken, "pd": shaken[:1]}.items():
        variants = [Variant(c, out=tmp_path / f"{name}{i}") for i, c in enumerate(settings)]
        runs += Evaluator(load_tracker(name), None, save_rollouts=True).run_many(motions, variants)
    pairs = label_by_rule(make_pairs(runs, tmp_path / "pairs", count=6 * len(motions)))
    alignment = align(dataclasses.replace(pairs, test=pairs.test + pairs.train), "proxy")
    assert sum(alignment.pairs.values()) > 80
    assert alignment.rates["ProxyScore"].rate >= 0.85
