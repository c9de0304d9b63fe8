import csv
import dataclasses
import json

import numpy as np
import pytest

from mjx_eval import (
    Action,
    Conditions,
    Evaluator,
    InputError,
    Results,
    Tracker,
    Variant,
    repeat,
    sweep,
)
from mjx_eval.data.clip import Motion
from mjx_eval.data.generate import generate_clip, generated_motion
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.studies.sweep_plan import Span, parse_axis, plan_settings, read_axes
from mjx_eval.trackers.builtin import pd

WEIGHT = 33.741 * 9.81
CHANGES = {
    "neutral": {},
    "kp_scale": {"kp_scale": 0.5},
    "kd_scale": {"kd_scale": 2},
    "torque_limit_scale": {"torque_limit_scale": 0.05},
    "action_scale": {"action_scale": 1.5},
    "action_delay": {"action_delay": 3},
    "action_smoothing": {"action_smoothing": 0.75},
    "payload": {"payload": 5},
    "sensor_noise": {"sensor_noise": 2},
    "reference_delay": {"reference_delay": 4},
    "reference_noise": {"reference_noise": 0.03},
    "seed": {"reference_noise": 0.03, "seed": 1},
    "push": {"push": 1},
    "friction": {"push": 1, "friction": 0.02},
    "start_noise": {"start_noise": 1e-3},
}
ELBOW = 18
FRAMES = 106


def _echo(weights, memory, observation):
    """Follows the clip about a fixed centre, and shows the joints it senses as its output."""
    angles = observation.reference().qpos[7:]
    centre = angles * (np.arange(29) != ELBOW)
    return Action(angles + weights["bend"], observation.qpos[7:], centre), memory


ECHO = Tracker("echo", _echo, pd.GAINS, {"bend": np.zeros(29, "f")}, reads=("qpos",))
BENT = {"bend": 0.3 * (np.arange(29) == ELBOW).astype("f")}


@pytest.fixture(scope="module")
def motion():
    """Standing, with the left elbow swinging."""
    qpos = np.tile(generate_clip("reach", 2).qpos[0], (FRAMES, 1))
    qpos[:, 7 + ELBOW] += 0.3 * np.sin(0.2 * np.arange(FRAMES))
    return Motion.of(derive_clip(qpos), "elbow")


def run_all_axes(engine, motion, folder):
    evaluator = Evaluator(ECHO, None, engine=engine, lanes=8, save_rollouts=True)
    variants = [Variant(Conditions(**c), out=folder / name) for name, c in CHANGES.items()]
    variants.append(Variant(weights=BENT, out=folder / "weights"))
    results = evaluator.run_many([motion], variants)
    assert evaluator.program.compilations == 1
    return dict(zip([*CHANGES, "weights"], results, strict=True))


@pytest.fixture(scope="module")
def runs(motion, tmp_path_factory):
    return run_all_axes("native", motion, tmp_path_factory.mktemp("axes"))


@pytest.fixture(scope="module")
def traces(runs):
    return {name: run.rollout(run.clips[0]).trace for name, run in runs.items()}


def fitted_gains(trace):
    """kp and kd of the elbow, from its recorded torque."""
    error = trace.target[:, ELBOW] - trace.robot.qpos[:, 7 + ELBOW]
    terms = np.column_stack([error, -trace.robot.qvel[:, 6 + ELBOW]])
    return np.linalg.lstsq(terms, trace.robot.torque[:, ELBOW])[0]


def test_gain_scales_scale_the_torque_law(traces):
    np.testing.assert_allclose(fitted_gains(traces["neutral"]), [40, 2], rtol=0.05)
    np.testing.assert_allclose(fitted_gains(traces["kp_scale"]), [20, 2], rtol=0.05)
    np.testing.assert_allclose(fitted_gains(traces["kd_scale"]), [40, 4], rtol=0.05)


def test_a_lower_torque_limit_caps_the_torque_and_drops_the_robot(traces):
    robot = traces["torque_limit_scale"].robot
    at_limit = np.isclose(abs(robot.torque), 0.05 * pd.GAINS.limit)
    assert (abs(robot.torque) <= 0.0501 * pd.GAINS.limit).all()
    assert at_limit.any()
    assert (robot.saturated == at_limit).mean() > 0.999
    assert robot.qpos[-1, 2] < 0.5 < traces["neutral"].robot.qpos[-1, 2]


def test_action_axes_change_the_targets_that_the_motors_get(traces):
    wanted = traces["neutral"].target[:, ELBOW]
    smoothed = [wanted[0]]
    for target in wanted:
        smoothed.append(0.75 * smoothed[-1] + 0.25 * target)
    expected = {
        "action_scale": 1.5 * wanted,
        "action_delay": np.r_[[wanted[0]] * 3, wanted[:-3]],
        "action_smoothing": smoothed[1:],
        "reference_delay": np.r_[[wanted[0]] * 4, wanted[:-4]],
        "weights": wanted + 0.3,
    }
    for name, targets in expected.items():
        np.testing.assert_allclose(traces[name].target[:, ELBOW], targets, atol=1e-6, err_msg=name)
        moved = traces[name].robot.qpos[:, 7 + ELBOW] - traces["neutral"].robot.qpos[:, 7 + ELBOW]
        assert abs(moved).max() > 0.05, name


def test_a_payload_presses_on_the_floor_with_its_weight(traces):
    for name, force in (("neutral", WEIGHT), ("payload", WEIGHT + 5 * 9.81)):
        assert traces[name].robot.foot_force[20:60, :, 0].sum(1).mean() == pytest.approx(
            force, abs=3
        )


def test_sensor_noise_reaches_the_tracker_and_not_the_robot(traces):
    trace = traces["sensor_noise"]
    np.testing.assert_array_equal(trace.robot.qpos, traces["neutral"].robot.qpos)
    assert (trace.action[1:] - trace.robot.qpos[:-1, 7:32]).std() == pytest.approx(0.02, rel=0.05)


def test_the_tracker_sees_the_corrupted_reference_and_the_metrics_the_clean_one(
    runs, traces, motion
):
    clean = motion.load().qpos[:, 7:]
    assert (traces["reference_noise"].target - clean).std() == pytest.approx(0.03, rel=0.05)
    for name in ("reference_noise", "reference_delay"):
        error = abs(traces[name].robot.qpos[:, 7:] - clean).mean()
        assert runs[name].overall.mpjpe == pytest.approx(error, rel=1e-4)


def test_another_seed_draws_other_noise(traces):
    difference = traces["seed"].target - traces["reference_noise"].target
    assert difference.std() == pytest.approx(0.03 * 2**0.5, rel=0.05)


def test_a_push_moves_the_robot_and_its_feet_slide_on_ice(traces):
    pushed, on_ice = traces["push"].robot, traces["friction"].robot
    np.testing.assert_array_equal(pushed.qpos[:100], traces["neutral"].robot.qpos[:100])
    assert np.linalg.norm(on_ice.qvel[100, :2] - on_ice.qvel[99, :2]) == pytest.approx(1, abs=0.05)
    slid = [np.linalg.norm(r.foot_pos[-1] - r.foot_pos[99], axis=1).min() for r in (pushed, on_ice)]
    assert slid[1] > 0.1 > 2 * slid[0]


def test_start_noise_moves_the_start(traces):
    moved = traces["start_noise"].action[0] - traces["neutral"].action[0]
    assert moved.std() == pytest.approx(1e-3, rel=0.4)


def test_only_the_neutral_setting_is_on_protocol(runs):
    for name, changes in CHANGES.items():
        assert runs[name].provenance["off_protocol"] == changes
        assert ("off-protocol" in runs[name].table().title) == bool(changes)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["jax", "warp"])
def test_a_grid_over_all_axes_agrees_with_native(engine, motion, runs, traces, tmp_path):
    for name, run in run_all_axes(engine, motion, tmp_path).items():
        ours, theirs = run.rollout(run.clips[0]).trace.robot, traces[name].robot
        np.testing.assert_allclose(ours.qpos[:10], theirs.qpos[:10], atol=5e-3, err_msg=name)
        assert run.overall.mpjpe == pytest.approx(runs[name].overall.mpjpe, rel=0.05), name
        if name in ("payload", "push", "friction"):
            np.testing.assert_allclose(ours.qpos[-1, :3], theirs.qpos[-1, :3], atol=0.01)
        # Not on ice, where C MuJoCo's own contact forces chatter by half the robot's weight.
        if name in ("payload", "push"):
            pressing = [robot.foot_force[20:60, :, 0].sum(1).mean() for robot in (ours, theirs)]
            assert pressing[0] == pytest.approx(pressing[1], abs=3)


def test_the_neutral_setting_of_a_sweep_equals_run_to_the_bit(cli, shared, tmp_path):
    weights = [shared / f"weights/twist2_1017_{steps}.onnx" for steps in ("25k", "20k")]
    common = "--tracker", "twist2", "--motions", shared / "sample/Ground", "--lanes", 3
    assert cli("run", *common, "--weights", weights[0], "--out", tmp_path / "run")[0] == 0
    code, table, _ = cli(
        "sweep",
        *common,
        "--weights",
        weights[0],
        "--set",
        "kp_scale=0.5,1",
        "--out",
        tmp_path / "kp",
    )
    assert code == 0
    assert "best first" in table
    assert (tmp_path / "kp/sweep.png").read_bytes().startswith(b"\x89PNG")
    both = f"weights={weights[1]},{weights[0]}"
    assert cli("sweep", *common, "--set", both, "--out", tmp_path / "weights")[0] == 0

    folders = "run", "kp/000", "kp/001", "weights/000", "weights/001"
    alone, soft, neutral, earlier, same = (Results.load(tmp_path / name) for name in folders)
    assert neutral.clips == alone.clips != soft.clips
    assert list(earlier.provenance["tracker"]["files"]) == [weights[1].name]
    for row in alone.clips:
        wanted, *poses = (run.rollout(row).trace.robot.qpos for run in (alone, same, earlier))
        assert [np.array_equal(wanted, qpos) for qpos in poses] == [True, False]


def test_a_sweep_is_ranked_by_success_and_then_by_error(motion, tmp_path):
    axes = {"torque_limit_scale": [0.05, 1], "weights": [BENT, ECHO.weights]}
    found = sweep(ECHO, [motion], axes, scorer=None, out=tmp_path, lanes=8)
    assert found.ranking()[:2] == [3, 2]
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert [row["setting"] for row in rows[:2]] == ["003", "002"]
    assert [row["off_protocol"] for row in rows] == ["False", "False", "True", "True"]
    assert float(rows[0]["MPJPE"]) == found.results[3].overall.mpjpe


def test_a_checkpoint_that_differs_in_more_than_weights_is_refused(motion):
    softer = dataclasses.replace(ECHO, gains=pd.GAINS._replace(kp=pd.GAINS.kp / 2))
    with pytest.raises(InputError, match="more than its weights"):
        sweep(ECHO, [motion], {"weights": [ECHO, softer]})


def test_a_random_sample_is_distinct_seeded_and_within_its_ranges():
    axes = dict(map(parse_axis, ["friction=0.5:1.5", "action-delay=0:2", "payload=0,5"]))
    drawn = plan_settings(axes, samples=40, seed=1)
    assert drawn == plan_settings(axes, samples=40, seed=1) != plan_settings(axes, samples=40)
    assert len({tuple(setting.values()) for setting in drawn}) == 40
    assert all(0.5 <= setting["friction"] <= 1.5 for setting in drawn)
    assert {setting["action_delay"] for setting in drawn} == {0, 1, 2}


def test_axes_are_read_from_toml_with_weights_beside_the_file(tmp_path):
    lines = "kp_scale = [0.8, 1]", "seed = 3", 'weights = ["a.onnx"]', "push = {low = 0, high = 1}"
    text = "\ufeff" + "\r\n".join(lines)
    (tmp_path / "axes.toml").write_bytes(text.encode())
    wanted = {
        "kp_scale": [0.8, 1],
        "seed": [3],
        "weights": [tmp_path / "a.onnx"],
        "push": Span(0, 1),
    }
    assert read_axes(tmp_path / "axes.toml") == wanted


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        (["gravity=1"], "unknown axis 'gravity'"),
        (["kp_scale=fast"], "kp_scale=fast"),
        (["kp_scale=nan"], "kp_scale is nan"),
        (["kp_scale=0,8,0,9"], "decimals with a point"),
        (["action_delay=1.5"], "whole number"),
        (["action_delay=11"], "0 to 10"),
        (["friction=0.5:1"], "`samples=`"),
        ([f"{axis}={','.join(map(str, range(99)))}" for axis in ("seed", "push")], "9801 settings"),
        ([], "needs an axis"),
    ],
)
def test_a_bad_axis_is_refused_with_its_cause(axes, cause):
    with pytest.raises(InputError, match=cause):
        plan_settings(dict(map(parse_axis, axes)))


@pytest.mark.parametrize(
    ("line", "seed", "cause"),
    [
        ('push = { low = "0", high = 1 }', 0, "push is '0'"),
        ("push = { low = 0 }", 0, "low = 0.5, high = 1"),
        ("weights = [1]", 0, "must be UTF-8 TOML"),
        ("push = [0, 1]", -1, "`sample_seed=`"),
    ],
)
def test_a_bad_sample_is_refused_with_its_cause(tmp_path, line, seed, cause):
    (tmp_path / "axes.toml").write_text(line)
    with pytest.raises(InputError, match=cause):
        plan_settings(read_axes(tmp_path / "axes.toml"), 2, seed)


def test_repeats_report_the_spread_and_the_unstable_clips(pd_evaluator, tmp_path):
    motions = [generated_motion("wave", 20), generated_motion("sprint", 150)]
    found = repeat(pd_evaluator, motions, 2, out=tmp_path)
    assert found.runs[0].clips == pd_evaluator.run(motions).clips
    errors = [run.overall.mpjpe for run in found.runs]
    stored = json.loads((tmp_path / "repeats.json").read_text())
    (row,) = (r for r in stored["spread"] if (r["category"], r["figure"]) == (None, "MPJPE"))
    assert len(set(errors)) == 3
    assert (row["min"], row["max"]) == (min(errors), max(errors))
    assert row["std"] == pytest.approx(np.std(errors, ddof=1))
    assert stored["unstable"] == {}

    last = found.runs[2]
    flipped = [dataclasses.replace(last.clips[0], ending="lost_track"), last.clips[1]]
    changed = dataclasses.replace(
        found, runs=[*found.runs[:2], dataclasses.replace(last, clips=flipped)]
    )
    assert changed.unstable() == {motions[0].name: 2}
    assert changed.tables()[1].rows == [[motions[0].name, "2 of 3"]]
