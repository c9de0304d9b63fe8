import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from common import SHARED, motor_spec, random_scorer

from mjx_eval import (
    Action,
    Conditions,
    Evaluator,
    InputError,
    Motion,
    Results,
    Tracker,
    Variant,
    evaluate,
    load_tracker,
)
from mjx_eval.data.generate import generate_clip, generated_motion
from mjx_eval.engines.mujoco_globals import silent_and_untimed
from mjx_eval.scorer.humanscore import features
from mjx_eval.trackers.builtin import pd

LENGTHS = [2, 3, 249, 250, 251, 275, 501]


@pytest.fixture(scope="module")
def motions():
    return [generated_motion("wave", frames, seed=frames) for frames in LENGTHS]


@pytest.fixture(scope="module")
def results(pd_evaluator, motions, tmp_path_factory):
    return pd_evaluator.run(motions, out=tmp_path_factory.mktemp("run"))


def scored_offline(scorer, rollout):
    """Window logits and the score, from a whole rollout at once and with NumPy's gradient."""
    blocks = features.rollout_blocks(*rollout)
    blocks["foot_acc"] = np.gradient(blocks["foot_vel"], 0.02, axis=0)
    rows, size = np.hstack([blocks[name] for name in scorer.config.blocks]), scorer.config.window
    windows = [rows[start : start + size] for start in range(0, len(rows), size)]
    logit = jax.jit(scorer.logit)
    logits = [
        logit(scorer.weights, np.pad(w, ((0, size - len(w)), (0, 0))), len(w)) for w in windows
    ]
    return logits, np.average(1 / (1 + np.exp(-np.array(logits))), weights=list(map(len, windows)))


@pytest.mark.parametrize("index", range(len(LENGTHS)), ids=LENGTHS)
def test_clips_around_the_window_and_block_lengths_are_right(pd_evaluator, results, index):
    row, frames = results.clips[index], LENGTHS[index]
    trace, reference = rollout = results.rollout(row)
    logits, score = scored_offline(pd_evaluator.scorer, rollout)
    np.testing.assert_allclose(row.window_logits, logits, atol=2e-5)
    assert row.metrics["score"] == pytest.approx(score, abs=1e-5)
    assert row.total_frames == row.score_frames == len(trace.target) == frames
    np.testing.assert_array_equal(trace.target, reference.qpos[:, 7:])
    joints = trace.robot.qpos[:, 7:].astype(float)
    assert row.metrics["joint_pos_mae"] == pytest.approx(
        abs(joints - trace.target).mean(), rel=1e-4
    )
    for key, order in (("joint_acc_mean", 2), ("joint_jerk_mean", 3)):
        wanted = (
            abs(np.diff(joints, order, axis=0)).mean() / 0.02**order if frames > order else None
        )
        assert row.metrics[key] == (wanted and pytest.approx(wanted, rel=1e-4))
    assert (row.metrics["joint_vel_mean"] is None) == (frames < 3)


def test_short_windows_and_other_blocks_are_scored_as_offline(motions, tmp_path):
    scorer = random_scorer(window=10, blocks=("foot_acc", "next_ref2acu_kpt_pose"))
    results = evaluate(
        "pd", motions[:5:2], scorer=scorer, out=tmp_path, save_rollouts=True, lanes=1
    )
    for row in results.clips:
        logits, score = scored_offline(scorer, results.rollout(row))
        np.testing.assert_allclose(row.window_logits, logits, atol=2e-5)
        assert row.metrics["score"] == pytest.approx(score, abs=1e-5)


def test_order_and_neighbours_change_no_bit(pd_evaluator, motions, results):
    others = [generated_motion("sprint", frames) for frames in (600, 30, 260, 120)]
    again = pd_evaluator.run([*others, *reversed(motions)]).clips[: len(others) - 1 : -1]
    assert [dataclasses.replace(row, traj_id=i) for i, row in enumerate(again)] == results.clips


def test_two_overlapping_halves_give_the_bits_of_one():
    motions = [generated_motion("walk", 20 + 2 * i, seed=i) for i in range(20)]
    variants = [Variant(Conditions(kp_scale=scale)) for scale in (1, 0.7)]
    evaluator = Evaluator(load_tracker("mini"), None, lanes=32)
    halves = evaluator.run_many(motions, variants)
    assert (evaluator.program.engine.lanes.batches(32), evaluator.program.compilations) == (2, 1)
    evaluator.settings = dataclasses.replace(evaluator.settings, lanes=16)
    alone = [evaluator.run(motions, conditions=variant.conditions) for variant in variants]
    assert [run.clips for run in halves] == [run.clips for run in alone]


def test_mujocos_profiler_and_log_are_as_they_were_after_a_run(pd_evaluator):
    data = mujoco.MjData(model := motor_spec().compile())
    with silent_and_untimed(), silent_and_untimed():
        mujoco.mj_step(model, data)
    assert data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration == 0
    pd_evaluator.run([generated_motion("wave", 5)])
    mujoco.mj_step(model, data)
    assert data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration > 0
    assert mujoco.MjLogConfig.get().logto_console


def test_results_read_back_from_their_folder(results):
    loaded = Results.load(results.folder)
    assert loaded.clips == results.clips
    assert loaded.overall == results.overall
    assert len((results.folder / "clips.csv").read_text().splitlines()) == 1 + len(LENGTHS)


def _scripted(weights, memory, observation):
    """Follows the clip, plus an offset; outputs its `poison` once the reference's x says so."""
    qpos = observation.reference().qpos
    target = jnp.where(qpos[0] > 1, weights["poison"], qpos[7:] + weights["offset"]) + 0 * memory
    return Action(target, target, target), target


@pytest.fixture(scope="module")
def scripted():
    gains = pd.GAINS._replace(limit=np.full(29, 1e6))
    weights = {"poison": np.float32("nan"), "offset": np.float32(0)}
    tracker = Tracker("scripted", _scripted, gains, weights, lambda _: jnp.zeros(29))
    return Evaluator(tracker, random_scorer(), lanes=1, save_rollouts=True)


def test_a_nan_is_diverged_and_leaves_the_lane_clean(scripted, tmp_path):
    clip, clean = generate_clip("reach", 300), generated_motion("lift", 60)
    clip.qpos[260:, 0] = 2
    results = scripted.run([Motion.of(clip, "poisoned"), clean], out=tmp_path)
    bad, after = results.clips
    assert (bad.ending, bad.nonfinite_frame, bad.score_frames) == ("diverged", 260, 260)
    assert bad.metrics["joint_pos_mae"] is None
    offline = scored_offline(scripted.scorer, results.rollout(bad))[1]
    assert bad.metrics["score"] == pytest.approx(offline, abs=1e-5)
    assert dataclasses.replace(after, traj_id=0) == scripted.run([clean]).clips[0]
    assert (results.overall.total, results.overall.valid, results.overall.success_rate) == (
        2,
        1,
        0.5,
    )
    assert results.overall.mpjpe == after.metrics["joint_pos_mae"]


def test_a_blow_up_that_mujoco_resets_is_diverged(scripted, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    clip = generate_clip("reach", 30)
    clip.qpos[0, 7:] = 1e11
    results = scripted.run([Motion.of(clip, "absurd")])
    assert (results.clips[0].ending, results.clips[0].nonfinite_frame) == ("diverged", 0)
    assert results.overall.to_json() == {"total": 1, "valid": 0}
    assert not list(tmp_path.iterdir())
    assert "WARNING" not in "".join(capfd.readouterr())


def test_new_weights_and_clips_compile_nothing(scripted):
    plain = scripted.run([generated_motion("wave", 30)])
    bent = {"poison": np.float32(0), "offset": np.float32(0.2)}
    other = scripted.run([generated_motion("wave", 40), generated_motion("lift", 9)], weights=bent)
    assert scripted.program.compilations == 1
    assert other.overall.mpjpe > plain.overall.mpjpe + 0.1
    assert other.provenance["tracker"]["sha256"] != plain.provenance["tracker"]["sha256"]
    with pytest.raises(InputError, match="offset"):
        scripted.run([generated_motion("wave", 30)], weights=bent | {"offset": np.zeros(2)})


def test_a_tracker_sees_far_frames_its_tables_and_its_own_physics_step(tmp_path):
    def step(weights, memory, observation):
        ahead = observation.reference(np.array([-3, 90])).qpos[:, 0]
        wrapped = observation.reference_at((observation.frame + 70) % observation.length).qpos[0]
        seen = jnp.array(
            [*ahead, wrapped, observation.tables["square"], observation.length, memory]
        )
        return Action(jnp.zeros(29), seen, jnp.zeros(29)), memory + 1

    def tables(clip):
        return {"square": clip.qpos[:, 0] ** 2}

    tracker = Tracker("probe", step, pd.GAINS, (), lambda _: 0, 0.005, (-3, 90), ("qpos",), tables)
    clips = [generate_clip("reach", frames) for frames in (200, 30)]
    for clip in clips:
        clip.qpos[:, 0] = np.arange(len(clip.qpos))
    motions = [Motion.of(clip, str(i)) for i, clip in enumerate(clips)]
    results = evaluate(tracker, motions, scorer=None, out=tmp_path, save_rollouts=True, lanes=1)
    for row in results.clips:
        n, t = row.total_frames, np.arange(row.total_frames)
        wanted = [(t - 3).clip(0), (t + 90).clip(max=n - 1), (t + 70) % n, t**2, 0 * t + n, t]
        np.testing.assert_array_equal(results.rollout(row).trace.action[:, :6].T, wanted)


def test_the_lane_count_changes_a_policys_first_frames_only_by_rounding(twist2, shared, tmp_path):
    motions = [generated_motion(kind, 2) for kind in ("walk", "wave", "sit")]
    runs = [evaluate(twist2, motions, scorer=None, out=tmp_path / f"{n}", lanes=n) for n in (1, 3)]
    for row in runs[0].clips:
        np.testing.assert_allclose(*(run.rollout(row).trace.robot.qpos for run in runs), atol=1e-5)


@pytest.mark.parametrize(
    "engine", ["native", *(pytest.param(e, marks=pytest.mark.slow) for e in ("jax", "warp"))]
)
def test_twist2_on_the_sample_agrees_with_the_reference_harness(cli, shared, tmp_path, engine):
    code, table, _ = cli(
        *("run", "--tracker", "twist2", "--weights", shared / "weights/twist2_1017_25k.onnx"),
        *("--motions", shared / "sample", "--scorer", shared / "stand-ins/humanscore_small.pt"),
        *("--out", tmp_path, "--engine", engine),
    )
    assert code == 0
    assert "HighlyDynamic" in table
    assert "HumanScore" not in table
    check = [sys.executable, SHARED / "tools/check_results.py", tmp_path / "results.json"]
    verdict = subprocess.run(check, capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stdout


def test_an_unknown_setting_is_refused():
    with pytest.raises(InputError, match="whole_body, trunk"):
        Evaluator(load_tracker("pd"), termination="head")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda w, memory, o: (Action(jnp.zeros(23), 0, 0), memory), r"29 targets.*\(23,\)"),
        (lambda w, memory, o: (Action(*[jnp.zeros(29)] * 3), jnp.zeros(4)), "that `init` made"),
    ],
)
def test_a_tracker_that_returns_a_wrong_shape_is_told_so(step, cause):
    tracker = Tracker("wrong", step, pd.GAINS, init=lambda _: jnp.zeros(3))
    with pytest.raises(InputError, match=cause):
        evaluate(tracker, [generated_motion("wave", 5)], scorer=None)
