"""A user's ONNX policy, described in TOML or by its metadata."""

import re
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from common import observations
from onnx_models import Builder, mlp_policy

from mjx_eval import (
    Clip,
    Evaluator,
    InputError,
    Motion,
    demo_motions,
    find_motions,
    load_tracker,
    trackers,
)
from mjx_eval.data.g1 import ISAAC_INDEX, JOINTS
from mjx_eval.trackers.fingerprint import fingerprint
from mjx_eval.trackers.policy.joints import joint_indices
from mjx_eval.trackers.policy.terms import QUANTITIES

BASE = """
onnx = "policy.onnx"
joints = "mujoco"
default_pose = { knee = 0.4, ".*_ankle_pitch_joint" = -0.2 }
kp = 200
kd = 4
observation = ["gyro", "gravity", { term = "joint_pos_rel", history = 2 }]
action.scale = 0.1
"""
WIDTH = 3 + 3 + 2 * 29


def write(folder, text=BASE, width=WIDTH, **options):
    folder.mkdir(exist_ok=True)
    mlp_policy(folder / "policy.onnx", width, 8, 29, **options)
    (folder / "mine.toml").write_text(text)
    return folder / "mine.toml"


def short_clip(number, frames):
    return Clip(*(array[:frames] for array in demo_motions()[number].load()))


def listed(values):
    return ",".join(f"{value:.3f}" if isinstance(value, float) else value for value in values)


def beyond_mimic(path, order="isaac", history=1, **changes):
    """As its exporter writes: the motion is in the graph, behind a time step."""
    b, joints = Builder(11), np.arange(29.0)
    action = b.mlp(b.input("obs", [1, 160 * history]), [160 * history, 8, 29])
    step = b.Cast(b.Squeeze(b.input("time_step", [1, 1]), axes=[-1]), to=7)
    names = "command,motion_anchor_pos_b,motion_anchor_ori_b,base_lin_vel,base_ang_vel"
    metadata = {
        "joint_names": listed(f"{JOINTS[j]}_joint" for j in joint_indices(order)),
        "joint_stiffness": listed(100 + joints),
        "joint_damping": listed(1 + joints),
        "default_joint_pos": listed(joints / 100),
        "action_scale": listed(0.1 + joints / 100),
        "command_names": "motion",
        "observation_names": f"{names},joint_pos,joint_vel,actions",
        "observation_history_lengths": listed([float(history)] * 8),
        "anchor_body_name": "torso_link",
    }
    return b.save(path, action, b.Gather(b.weight(5, 29), step), metadata=metadata | changes)


def second_frame(tracker):
    """The clip, the state and input of frame 1, and the action of each frame."""
    clip, random = short_clip(1, 4), np.random.default_rng(0)
    qpos, qvel = clip.qpos + random.normal(0, 0.1, (4, 36)), random.normal(size=(4, 35))

    def frame(memory, seen):
        action, after = tracker.step(tracker.weights, memory, seen)
        return after, (tracker.policy.observe(memory, seen)[0]["obs"], action)

    seen = observations(tracker, clip, qpos, qvel)
    inputs, actions = jax.lax.scan(frame, tracker.init(None), seen)[1]
    return clip, qpos[1], qvel[1], inputs[1], actions


def test_a_beyondmimic_export_needs_no_toml(tmp_path):
    path = beyond_mimic(tmp_path / "dance.onnx")
    tracker, isaac = load_tracker(path), np.argsort(ISAAC_INDEX)
    assert tracker.name == "dance"
    np.testing.assert_allclose(tracker.gains.kp, 100 + ISAAC_INDEX)
    np.testing.assert_allclose(tracker.gains.kd, 1 + ISAAC_INDEX)
    terms = [(t.source, t.link) for t in tracker.policy.layout.terms if t.quantity][2:5]
    assert terms == [
        ("anchor_pos", "torso_link"),
        ("anchor_ori", "torso_link"),
        ("base_com_lin_vel", None),
    ]

    clip, qpos, qvel, inputs, actions = second_frame(tracker)
    command = [clip.qpos[1, 7:][isaac], clip.qvel[1, 6:][isaac]]
    robot = [qvel[3:6], qpos[7:][isaac] - np.arange(29) / 100, qvel[6:][isaac], actions.output[0]]
    np.testing.assert_allclose(inputs[:58], np.concatenate(command), atol=1e-6)
    np.testing.assert_allclose(inputs[70:], np.concatenate(robot), atol=1e-6)
    feeds = {"obs": np.array([inputs]), "time_step": np.ones((1, 1), np.float32)}
    output = onnxruntime.InferenceSession(path).run(None, feeds)[0][0]
    target = ISAAC_INDEX / 100 + (0.1 + ISAAC_INDEX / 100) * output[ISAAC_INDEX]
    np.testing.assert_allclose(actions.target[1], target, atol=1e-5)


@pytest.mark.parametrize("bounds", ["[-0.1, 0.1]", "-0.100;0.100"])
def test_mjlabs_histories_scales_and_clips_are_followed(tmp_path, bounds):
    path = beyond_mimic(
        tmp_path / "a.onnx",
        "mujoco",
        history=2,
        observation_history_lengths="",
        observation_terms_history_length=listed([2.0] * 8),
        observation_terms_scale=listed([1.0] * 4 + ["[1.0, 2.0, 3.0]"] + [1.0] * 3),
        observation_terms_clip=listed(["[-inf, inf]"] * 4 + [bounds] + ["[-inf, inf]"] * 3),
    )
    tracker = load_tracker(path)
    _, _, qvel, inputs, _ = second_frame(tracker)
    np.testing.assert_allclose(inputs[143:146], qvel[3:6].clip(-0.1, 0.1) * [1, 2, 3], 1e-6)
    assert "imu_lin_vel" in [term.source for term in tracker.policy.layout.terms]


def test_the_toml_wins_over_the_metadata_joint_by_joint(tmp_path):
    beyond_mimic(tmp_path / "policy.onnx", joint_damping="broken", physics_dt="0.005")
    (tmp_path / "a.toml").write_text('onnx = "policy.onnx"\nkp.left_knee = 7\nkd = 2')
    tracker = load_tracker(tmp_path / "a.toml")
    expected = np.where(np.array(JOINTS) == "left_knee", 7, 100 + ISAAC_INDEX)
    np.testing.assert_allclose(tracker.gains[:2], [expected, np.full(29, 2)])
    assert tracker.timestep == 0.005


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation_names": "height_scan", "observation_history_lengths": ""}, "height_scan"),
        ({"command_names": "twist"}, "unknown 'command'"),
        ({"action_semantics": "torque"}, "action_semantics"),
        ({"action_offset": "0.5"}, "action_offset"),
        ({"joint_stiffness": "1,2,3"}, "3 values for 29 joints"),
        ({"anchor_body_name": ""}, "anchor_body_name"),
    ],
)
def test_metadata_that_is_not_understood_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_tracker(beyond_mimic(tmp_path / "a.onnx", **changes))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kd = 4", "kd = 4\ncontrol_dt = 0", "1 / control_dt is 0"),
        ("kd = 4", "kd = 4\nversion = 2", "version 2"),
        ("kd = 4", "kd = ", "not TOML.*line 6"),
        ("kd = 4", "", "`kd` is not given for any joint"),
        ("kd = 4", 'kd = "4"', r"wrong type.*`float.*\$.kd"),
        ("kd = 4", "kd = nan", "`kd` must be finite"),
        ("kd = 4", "kd = -1", "at least 0"),
        ("kd = 4", "kd = [1, 2]", "2 values for the policy's 29"),
        ("kd = 4", 'kd = { "hip|knee|ankle|shoulder|elbow|wrist" = 2 }', "for waist_yaw, "),
        ("kd = 4", "kd = 4\ntorque_limits = 5", "did you mean torque_limit"),
        ("kd = 4", 'kd = 4\nstate.h = "h"', "unknown ONNX output 'h'"),
        ("kd = 4", 'kd = 4\nrows.spare = ["gyro"]', "nothing uses the row 'spare'"),
        ("kd = 4", 'kd = 4\nrows.a = ["a"]', "unknown term 'a'"),
        ("action.scale = 0.1", "[action]\nscale = 0.1\nphysics_dt = 0.005", "move it above"),
        ("action.scale", 'action.joints = ["left_knee"]\naction.scale', "29 values where 1"),
        ('joints = "mujoco"', "", "`joints` is not given"),
        ('"mujoco"', '["left_nee"]', "did you mean left_knee"),
        ('"gyro"', '"anchor_pos"', "needs its link"),
        ('"gyro"', "{ scale = 2 }", "names no term"),
        ("history", "histroy", "did you mean history"),
        ("policy.onnx", "gone.onnx", "gone.onnx does not exist"),
    ],
)
def test_a_mistake_in_the_toml_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_tracker(write(tmp_path, BASE.replace(old, new)))


@pytest.mark.parametrize(
    ("width", "hint"),
    [
        (WIDTH - 3, "leaving out gravity"),
        (WIDTH + 3, "adding one of base_lin_vel"),
        (WIDTH + 3 * 29, "a history of 5 for joint_pos_rel"),
        (WIDTH * 4, "a history of 4 frames of the whole observation"),
    ],
)
def test_inspect_shows_the_layout_and_explains_a_width_mismatch(tmp_path, cli, width, hint):
    code, out, err = cli("inspect", "--tracker", write(tmp_path, width=width))
    assert code == 2 and "6:64" in out
    assert f"takes {width} values, and the observation has {WIDTH}" in err and hint in err


def test_a_toml_saved_on_windows_is_the_same_policy(tmp_path):
    path = write(tmp_path)
    clean = fingerprint(load_tracker(path))
    path.write_text(BASE, encoding="utf-8-sig", newline="\r\n")
    assert fingerprint(load_tracker(path)) == clean


def test_checkpoints_of_one_policy_differ_only_in_their_weights(tmp_path):
    path = write(tmp_path)
    first, second = (
        load_tracker(path),
        load_tracker(path, mlp_policy(tmp_path / "b.onnx", WIDTH, 8, 29, seed=1)),
    )
    assert fingerprint(first) == fingerprint(second)
    assert not any(map(np.array_equal, first.weights, second.weights))
    assert [*first.files, *second.files] == ["mine.toml", "policy.onnx", "mine.toml", "b.onnx"]
    for old, new in [("scale = 0.1", "scale = 0.2"), ("kd = 4", "kd = 5")]:
        changed = load_tracker(write(tmp_path, BASE.replace(old, new)))
        assert fingerprint(changed) != fingerprint(first) and changed.files != first.files


def recurrent_policy(path):
    """Its output depends on nothing but the time step and its own state."""
    b = Builder(17)
    x = b.Unsqueeze(b.Mul(b.input("time_step", [1, 1]), 0.1), [0])
    starts = b.input("h_in", [1, "batch", 4]), b.input("c_in", [1, "batch", 4])
    weights = b.weight(1, 16, 1), b.weight(1, 16, 4), b.weight(1, 32)
    _, hidden, cell = b.LSTM(
        x, *weights, "", *starts, hidden_size=4, outputs=["y", "h_out", "c_out"]
    )
    return b.save(path, hidden, cell, b.mlp(b.Squeeze(hidden, [0]), [4, 29]))


def test_recurrent_state_is_carried_through_a_clip_and_reset_with_the_lane(tmp_path):
    path = write(tmp_path, "\n".join(line for line in BASE.splitlines() if "gyro" not in line))
    session = onnxruntime.InferenceSession(recurrent_policy(tmp_path / "policy.onnx"))
    hidden, cell, expected = *np.zeros((2, 1, 1, 4), np.float32), []
    for frame in range(30):
        feeds = {"time_step": np.float32([[frame]]), "h_in": hidden, "c_in": cell}
        hidden, cell, output = session.run(None, feeds)
        expected.append(output[0, :25])
    motions = [Motion.of(short_clip(number, 30), str(number)) for number in (0, 1)]
    evaluator = Evaluator(load_tracker(path), None, lanes=1, save_rollouts=True)
    results = evaluator.run(motions, out=tmp_path / "run")
    for clip in results.clips:
        np.testing.assert_allclose(results.rollout(clip).trace.action, expected, atol=1e-5)


def test_an_input_that_nothing_feeds_is_named(tmp_path):
    b, path = Builder(), write(tmp_path)
    both = b.Concat(b.input("obs", [1, WIDTH]), b.input("goal", [1, 1]), axis=1)
    b.save(tmp_path / "policy.onnx", b.mlp(both, [WIDTH + 1, 29]))
    with pytest.raises(InputError, match="nothing feeds the input 'goal'"):
        load_tracker(path)
    path.write_text(f'{BASE}inputs.goal = ["ref_height"]')
    assert list(load_tracker(path).policy.inputs) == ["obs", "goal"]


def test_yahmp_stays_on_its_feet_through_the_samples_walks(shared, tmp_path):
    tracker = load_tracker("yahmp", shared / "weights/g1_yahmp.onnx")
    walks = [motion for motion in find_motions(shared / "sample/Daily") if "walk" in motion.name]
    results = Evaluator(tracker, None, lanes=4, save_rollouts=True).run(walks, out=tmp_path)
    assert tracker.timestep == 0.005 and len(walks) == 7
    for clip in results.clips:
        rollout = results.rollout(clip)
        heights = rollout.trace.robot.qpos[:, 2], rollout.reference.qpos[:, 2]
        np.testing.assert_allclose(*heights, atol=0.1, rtol=0, err_msg=clip.file_name)


@pytest.mark.slow
def test_yahmp_gets_most_of_the_way_through_the_sample(shared):
    tracker = load_tracker("yahmp", shared / "weights/g1_yahmp.onnx")
    results = Evaluator(tracker, None).run(shared / "sample")
    assert np.mean([clip.length_ratio for clip in results.clips]) > 0.6


def test_the_manuals_examples_load_and_it_lists_every_term(tmp_path):
    page = (Path(__file__).parents[2] / "docs/trackers.md").read_text()
    blocks = dict(re.findall(r"```(toml|python)\n(.*?)```", page, re.DOTALL))
    assert load_tracker(write(tmp_path, blocks["toml"], 2 * 35 + 9 + 2 * 29)).reach == (0, 5)
    exec(blocks["python"], module := {})
    assert fingerprint(module["make"]())
    assert [name for name in QUANTITIES if f"`{name}`" not in page] == []


def test_a_built_in_tracker_is_one_file_and_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(trackers.BUILT_IN, "mine", write(tmp_path).name)
    (tmp_path / "builtin").symlink_to(tmp_path)
    monkeypatch.setattr(trackers.loading, "__file__", str(tmp_path / "loading.py"))
    assert list(load_tracker("mine").files) == ["mine.toml", "policy.onnx"]


def test_a_policy_keeps_the_control_rate_of_its_metadata(tmp_path):
    assert load_tracker(beyond_mimic(tmp_path / "a.onnx", control_dt="0.01")).control_rate == 100
