"""The robot, the protocol and the metrics are arguments, and nothing else assumes the G1's."""

import dataclasses

import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from stick_robot import MOVING_START, RATE, STICK, nodding

from mjx_eval import (
    Conditions,
    Evaluator,
    Gains,
    InputError,
    Metric,
    Motion,
    Policy,
    Results,
    Term,
    compare,
    evaluate,
    load_tracker,
    write_report,
)
from mjx_eval.data.generate import generated_motion
from mjx_eval.data.robots.kinematics import forward
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.trackers.policy.terms import link_pose

GAINS = Gains(np.full(5, 60.0), np.full(5, 1.0), np.full(5, 30.0))


def follower(rate=RATE):
    policy = Policy(
        observation=["ref_joint_pos_abs", Term("anchor_pos", link="mast"), "imu_lin_vel"],
        gains=GAINS,
        default_pose=np.zeros(5),
        action_scale=1,
        robot=STICK,
        control_rate=rate,
    )
    return policy.tracker("follower", lambda _, x: x[:5])


def motion(qpos, name="nod", rate=RATE):
    return Motion.of(derive_clip(qpos, STICK, rate), name, rate=rate)


@pytest.fixture(scope="module")
def evaluator():
    return Evaluator(follower(), protocol=MOVING_START, lanes=2)


def test_it_follows_a_plain_mujoco_loop_and_is_judged_a_frame_ahead(evaluator, tmp_path):
    np.savez(tmp_path / "nod.npz", qpos=nodding(119, rate=50), fps=50)
    evaluator.run(tmp_path / "nod.npz", out=tmp_path / "run")
    results, wanted = Results.load(tmp_path / "run"), nodding(60)

    wanted[:, 0] = 0  # a file's clip is moved to the origin
    model = STICK.build().compile()
    data, states = mujoco.MjData(model), []
    data.qpos, data.qvel[6] = wanted[0], (wanted[1, 7] - wanted[0, 7]) * RATE
    for target in wanted[:, 7:]:
        for _ in range(20):
            torque = GAINS.kp * (target - data.qpos[7:]) - GAINS.kd * data.qvel[6:]
            data.qfrc_applied[6:] = torque.clip(-30, 30)
            mujoco.mj_step(model, data)
        states.append(data.qpos.copy())
    (row,) = results.clips
    np.testing.assert_allclose(results.rollout(row).trace.robot.qpos, states, atol=1e-5)
    error = abs(np.array(states) - wanted[np.arange(1, 61).clip(max=59)])
    assert row.metrics["joint_pos_mae"] == pytest.approx(error[:, 7:].mean(), rel=1e-3)
    assert results.overall.figures["height_err"] == pytest.approx(error[:, 2].mean(), rel=1e-2)
    jerk = abs(np.diff(np.array(states)[:, 7:], 3, axis=0)).mean() * RATE**3
    assert row.metrics["joint_jerk_mean"] == pytest.approx(jerk, rel=1e-2)
    assert results.table().header[2:] == ["Succ %", "height_err m"]
    assert "per_joint_error.neck" in (tmp_path / "run/clips.csv").read_text()


def test_its_own_rule_fails_even_the_last_frame(evaluator):
    qpos = nodding(30)
    qpos[-1, 2] += 0.5
    disturbed = Conditions(sensor_noise=0.1, start_noise=1e-3, payload=0.1, push=0.01)
    (row,) = evaluator.run([motion(qpos)], conditions=disturbed).clips
    assert (row.ending, row.failure_body, row.failure_time) == ("lost_track", "base", 29 / RATE)


def test_it_runs_under_the_benchmarks_protocol_and_is_marked_as_a_departure(tmp_path):
    results = evaluate(follower(50), [motion(nodding(50, 50), rate=50)], robot=STICK, out=tmp_path)
    assert results.overall.success_rate == 1
    assert results.provenance.off_protocol == {"robot": "stick"}
    with pytest.raises(InputError, match="not built in"):
        write_report(results)


def test_its_links_are_where_mujoco_puts_them():
    qpos = np.r_[0.1, 0.2, 0.3, 0.5, 0.5, -0.5, 0.5, 0.3, -0.4, 0.5, 0.6, -0.7]
    bodies = list(STICK.links.values())
    positions, rotations = forward(STICK, qpos[None], None, ("xpos", "xmat"), bodies)
    found = np.array([link_pose(STICK.model, jnp.asarray(qpos), body) for body in bodies])
    np.testing.assert_allclose(found[:, :3, 3], positions[0], atol=1e-6)
    np.testing.assert_allclose(found[:, :3, :3], rotations.reshape(-1, 3, 3), atol=1e-6)


def test_what_does_not_fit_together_is_refused_with_the_cause(evaluator, pd_evaluator):
    g1_clip = generated_motion("wave", 5)
    with pytest.raises(InputError, match="is for the robot stick, not g1"):
        Evaluator(follower(50))
    with pytest.raises(InputError, match="each of stick's joints"):
        Evaluator(load_tracker("pd"), protocol=MOVING_START)
    with pytest.raises(InputError, match="acts at 50 Hz, and moving start runs at 25"):
        Evaluator(follower(50), protocol=MOVING_START)
    with pytest.raises(InputError, match="read at 50 Hz"):
        evaluator.run([g1_clip])
    with pytest.raises(InputError, match="not a clip of the robot stick"):
        evaluator.run([dataclasses.replace(g1_clip, rate=RATE)])
    with pytest.raises(InputError, match="only the G1"):
        Evaluator(follower(), "proxy", protocol=MOVING_START)
    with pytest.raises(InputError, match="g1 under humantracker and stick under moving start"):
        compare(pd_evaluator.run([g1_clip]), evaluator.run([motion(nodding(5))]))


def test_a_users_metric_is_stored_pooled_and_compared_and_an_edit_to_it_is_seen(tmp_path):
    def run(factor):
        own = Metric("height", "m", lambda frame: factor * frame.robot.qpos[2], better="higher")
        return evaluate(
            "pd", [generated_motion("crouch", 30)], metrics=[own], out=tmp_path, lanes=1
        )

    run(1)
    results = Results.load(tmp_path)
    heights = results.rollout(results.clips[0]).trace.robot.qpos[:, 2]
    assert results.overall.figures["height"] == pytest.approx(heights.mean(), rel=1e-5)
    assert compare(results, results, figures=["height"])["height"].figure.better == "higher"
    with pytest.raises(InputError, match="other own_metrics"):
        run(2)


def test_a_rerun_pools_a_metric_as_it_is_now_declared(tmp_path):
    clips = [generated_motion("crouch", 30), generated_motion("wave", 8)]
    for weight in ("clips", "total_frames"):
        own = Metric("height", "m", lambda frame: frame.robot.qpos[2], weight=weight)
        evaluate("pd", clips, metrics=[own], out=tmp_path, lanes=1)
    results = Results.load(tmp_path)
    heights = [clip.metrics["height"] for clip in results.clips]
    assert results.overall.figures["height"] == pytest.approx(np.average(heights, weights=[30, 8]))
    assert "engine" in results.provenance and "nothing" not in results.provenance


@pytest.mark.parametrize(
    "key", ["MPJPE", "score", "length_ratio", "success", "success_rate", "total"]
)
def test_a_users_metric_cannot_take_the_place_of_a_result(key):
    with pytest.raises(InputError, match=repr(key)):
        Evaluator(load_tracker("pd"), None, metrics=[Metric(key, "m", lambda f: f.robot.qpos[2])])
