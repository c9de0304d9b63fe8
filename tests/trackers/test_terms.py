"""Terms against MuJoCo, and their options against plain NumPy."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from common import observations

from mjx_eval import InputError, Motion, describe_tracker, evaluate
from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.studies.rerun import native_evaluator
from mjx_eval.trackers.builtin import hgpt, pd
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.layout import Term
from mjx_eval.trackers.policy.terms import QUANTITIES

FRAMES = 6


def random_poses(seed):
    qpos = np.random.default_rng(seed).normal(0, 0.5, (FRAMES, 36))
    qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
    return qpos


QPOS, QVEL = random_poses(0), np.random.default_rng(1).normal(size=(FRAMES, 35))
CLIP = derive_clip(random_poses(2))


def policy_of(observation, **changes):
    usual = {"gains": pd.GAINS, "default_pose": np.full(29, 0.1), "action_scale": 1}
    return Policy(observation=observation, **usual | changes)


def observed(observation, **changes):
    """The network's input in each of the states."""
    policy = policy_of(observation, **changes)
    tracker = policy.tracker("test", None)

    def frame(memory, seen):
        inputs, _, memory = policy.observe(memory, seen)
        return memory, inputs

    return jax.lax.scan(frame, tracker.init(None), observations(tracker, CLIP, QPOS, QVEL))[1]


def in_mujoco(qpos, qvel=0):
    data = mujoco.MjData(G1.model)
    data.qpos, data.qvel = qpos, qvel
    mujoco.mj_forward(G1.model, data)
    return data


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_every_term_has_its_declared_width_and_reads_only_what_it_declares():
    for name in QUANTITIES:
        policy = policy_of([Term(name, size=4 if name == "zeros" else None)])
        tracker = policy.tracker("test", None)
        seen = jax.tree.map(lambda a: a[0], observations(tracker, CLIP, QPOS, QVEL))
        inputs = jax.eval_shape(policy.observe, tracker.init(None), seen)[0]
        assert inputs.shape == (policy.layout.width(policy.inputs["observation"]),), name


@pytest.mark.parametrize("link", ["pelvis", "torso_link", "left_wrist_yaw_link"])
def test_the_anchor_is_the_clips_link_seen_from_the_robots(link):
    found = observed([Term("anchor_pos", link=link), Term("anchor_ori", link=link)])
    for frame in range(FRAMES):
        ours, theirs = (in_mujoco(qpos[frame]).body(link) for qpos in (QPOS, CLIP.qpos))
        back = ours.xmat.reshape(3, 3).T
        close(found[frame, :3], back @ (theirs.xpos - ours.xpos))
        close(found[frame, 3:], (back @ theirs.xmat.reshape(3, 3))[:, :2].ravel())


def test_linear_velocities_are_mujocos_in_the_pelvis_frame():
    found = observed(["base_lin_vel", "base_com_lin_vel", "imu_lin_vel"])
    model, kinds, velocity = G1.model, mujoco.mjtObj, np.zeros(6)
    pelvis, imu = model.body("pelvis").id, model.site("imu_in_pelvis").id
    points = [(kinds.mjOBJ_XBODY, pelvis), (kinds.mjOBJ_BODY, pelvis), (kinds.mjOBJ_SITE, imu)]
    for frame in range(FRAMES):
        data = in_mujoco(QPOS[frame], QVEL[frame])
        for ours, point in zip(found[frame].reshape(3, 3), points, strict=True):
            mujoco.mj_objectVelocity(model, data, *point, velocity, 0)
            close(ours, data.xmat[pelvis].reshape(3, 3).T @ velocity[3:])


def test_options_apply_in_the_documented_order():
    knees = Term("joint_vel", joints=["right_knee_joint", "waist_yaw", "left_knee"], zero=["waist"])
    found = observed(
        {
            "joints": [knees, Term("joint_pos_abs", pick=[1]), Term("joint_pos_rel", pick=[1])],
            "scaled": [Term("gyro", pick=[2, 0], clip=[-0.3, 0.3], scale=[10, 20])],
            "ahead": [Term(["ref_height", "height"], offsets=[-2, 3])],
            "first": [Term("height", history=3, delay=1)],
            "zeros": [Term("ref_height", offsets=[0, 1], history=2, fill="zeros")],
            "time": ["frame", "phase", "ref_foot_contact"],
        },
        joints="isaac",
    )
    frames, height, wanted = np.arange(FRAMES), QPOS[:, 2], CLIP.qpos[:, 2]
    right, left, second = (JOINTS.index(j) for j in ("right_knee", "left_knee", "right_hip_pitch"))
    angle = QPOS[:, 7 + second]

    def at(values, offset):
        return values[(frames + offset).clip(0, FRAMES - 1)]

    close(found["joints"].T, [QVEL[:, 6 + right], 0 * angle, QVEL[:, 6 + left], angle, angle - 0.1])
    close(found["scaled"], QVEL[:, [5, 3]].clip(-0.3, 0.3) * [10, 20])
    close(found["ahead"].T, [at(wanted, -2), height, at(wanted, 3), height])
    close(found["first"].T, [at(height, -3), at(height, -2), at(height, -1)])
    begun = frames > 0
    close(found["zeros"].T, [begun * at(wanted, -1), begun * wanted, wanted, at(wanted, 1)])
    close(found["time"], np.c_[frames, frames / FRAMES, CLIP.foot_contact])


def test_outputs_are_clipped_and_go_to_the_joints_that_they_name():
    policy = policy_of(["gyro"], action_joints=["waist_yaw", "left_knee"], action_clip=2)
    action = policy.action(np.array([5.0, -1.0]), np.full(29, 0.1))
    moves = {"waist_yaw": 2, "left_knee": -1}
    close(action.target, [0.1 + moves.get(joint, 0) for joint in JOINTS])
    close(action.output, [5, -1])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("joint_pos", {}, "did you mean joint_pos_rel or joint_pos_abs"),
        ([], {}, "at least one"),
        ("gyro", {"offsets": [1]}, "only the clip has `offsets`"),
        ("gyro", {"zero": ["knee"]}, "only terms of joints"),
        ("gyro", {"link": "torso"}, "no `link`"),
        ("gyro", {"pick": [3]}, "from 0 to 2"),
        ("gyro", {"scale": [1, 2]}, "a list of 3"),
        ("gyro", {"clip": [5]}, r"\[lowest, highest\]"),
        ("gyro", {"history": 0}, "starts at 1"),
        ("gyro", {"history": 10**9}, "may span 1000"),
        ("gyro", {"fill": "last"}, "`fill` must be"),
        ("zeros", {}, "give `size`"),
        ("joint_vel", {"zero": ["ankel"]}, "unknown G1 joint 'ankel'"),
        ("joint_vel", {"zero": ["*_ankle"]}, "not a regular expression"),
        ("joint_vel", {"joints": ["left_knee"] * 2}, "listed twice"),
        ("anchor_pos", {"link": "head"}, "`link` must be one of"),
        ("ref_height", {"offsets": [10**9]}, "may reach 1000"),
        ([Term("ref_height", history=2)], {"offsets": [1]}, "cannot hold"),
    ],
)
def test_a_term_that_makes_no_sense_is_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        policy_of([Term(source, **options)])


@pytest.mark.parametrize("quirk", [False, True])
def test_only_the_benchmarks_trackers_start_with_the_clips_offset_as_an_error(tmp_path, quirk):
    policy = Policy(
        observation=["xy_error", "anchor_pos"],
        gains=pd.GAINS,
        default_pose=np.zeros(29),
        action_scale=0,
        sees_clip_offset=quirk,
    )
    clip = generate_clip("wave", 5)
    clip.qpos[:, :2] += 3, -4
    tracker = policy.tracker("echo", lambda _, x: jnp.pad(x, (0, 24)))
    run = evaluate(tracker, [Motion.of(clip, "far")], out=tmp_path, save_rollouts=True, lanes=1)
    seen = run.rollout(run.clips[0]).trace.action[0]
    assert np.linalg.norm(seen[:2]) == pytest.approx(5 * quirk, abs=1e-5)
    assert np.linalg.norm(seen[2:5]) == pytest.approx(5 * quirk, abs=1e-5)
    assert run.clips[0].metrics["root_pos_err_mm"] == pytest.approx(7000 / 3, rel=0.02)
    assert hgpt.POLICY.sees_clip_offset
    # A run that recorded the offset as seen, as every one of version 0.1.0 did, is repeated so.
    today = dataclasses.replace(tracker, sees_clip_offset=False)
    assert native_evaluator(run, today, None, None, None).tracker.sees_clip_offset == quirk


def test_inspect_shows_the_limit_that_applies_and_tables_count_undriven_joints():
    policy = Policy(
        observation=["gyro"],
        gains=pd.GAINS,
        default_pose=np.zeros(29),
        action_scale=0,
        action_joints=JOINTS[:12],
    )
    tracker = policy.tracker("legs", lambda _, x: jnp.zeros(12))
    joints = describe_tracker(tracker)[-1]
    assert {row[0]: row[-1] for row in joints.rows}["left_ankle_pitch"] == "35"
    results = evaluate(tracker, [Motion.of(generate_clip("wave", 5), "a")], lanes=1)
    for table in (joints, results.table()):
        assert any(note.startswith("17 joints are not driven") for note in table.notes)
