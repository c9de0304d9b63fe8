import functools
import json

import jax
import numpy as np
import pytest
from common import TWIST2_TRACES, load_trace

from mjx_eval import ClipResult, Motion
from mjx_eval.data import rotations
from mjx_eval.data.clip import Reading, Trace
from mjx_eval.data.g1 import FEET, KEYPOINTS
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.device.tally import add_frames, empty_tally, outcome_of
from mjx_eval.metrics import SCORE
from mjx_eval.protocols import HUMANTRACKER
from mjx_eval.results.summary import summarise

TRACES = [("twist2", name) for name in TWIST2_TRACES] + [
    (tracker, "asap_kick_level2") for tracker in ("gmt", "sonic", "sonic_v1_1", "hgpt")
]


RULES = {rule.name: HUMANTRACKER.adapted(rule=rule.name) for rule in HUMANTRACKER.rules}
METRICS = [*HUMANTRACKER.metrics, SCORE]


@functools.partial(jax.jit, static_argnums=0)
def tally_blocks(protocol, trace, clip, live):
    def add(tally, block):
        return add_frames(protocol, tally, *block), None

    return outcome_of(protocol, jax.lax.scan(add, empty_tally(protocol), (trace, clip, live))[0])


def measure(qpos, qvel, targets, clip, rule="whole_body", **sensed):
    """The row of a robot that went through these states. `sensed` are fields of its Reading."""
    count, poses = len(qpos), derive_clip(qpos).kpt2gv_pose
    feet = poses[:, FEET] @ np.array([0.04, 0, -0.037, 1])
    blank = np.zeros((count, 2, 3))
    robot = Reading(
        qpos,
        qvel,
        0 * targets,
        poses,
        None,
        None,
        feet[..., :3],
        blank,
        blank[..., 0] > 0,
        blank,
        None,
    )._replace(**{"saturated": np.zeros((count, 29), bool)} | sensed)

    def in_blocks(array):
        padding = [(0, 275 - count)] + [(0, 0)] * (array.ndim - 1)
        return np.pad(array, padding).reshape(11, 25, *array.shape[1:])

    blocks = jax.tree.map(in_blocks, (Trace(robot, targets, None), clip, np.ones(count, bool)))
    outcome = jax.device_get(tally_blocks(RULES[rule], *blocks))
    return ClipResult.from_outcome(0, Motion.of(clip, "clip"), RULES[rule], outcome, [])


@pytest.mark.parametrize(("tracker", "name"), TRACES)
def test_every_metric_and_both_rules_match_the_harness(shared, tracker, name):
    trace, wanted, clip = load_trace(tracker, name)
    states = trace["qpos"], trace["qvel"], trace["target"], clip
    row = measure(*states)
    compared = [key for key in wanted if key in row.metrics and key != "score"]
    assert len(compared) == 15
    for key in compared:
        allowed = {"kpt": {"rel": 3e-3}, "foot": {"abs": 0.01}}.get(
            key.split("_")[0], {"rel": 1e-4}
        )
        assert row.metrics[key] == pytest.approx(wanted[key], **allowed), key
    assert abs(row.termination_step - wanted["termination_step"]) <= 1
    assert abs(measure(*states, "trunk").termination_step - wanted["trunk_termination_step"]) <= 1


def displaced(frames, start, change, rule="whole_body"):
    """A robot that follows a clip exactly, but for a change to its qpos from frame `start`."""
    clip = generate_clip("reach", frames)
    qpos = clip.qpos.astype(float)
    qpos[start:] += change
    return measure(qpos, clip.qvel, qpos[:, 7:], clip, rule)


def test_a_fall_is_reported_with_its_time_body_rule_and_error_so_far():
    sunk = np.zeros(36)
    sunk[2], sunk[7 + 21] = -0.3, 0.29  # the second is a wrist, which moves no keypoint's origin
    row = displaced(100, 39, sunk, "trunk")
    assert (row.ending, row.termination_step, row.length_ratio) == ("lost_track", 40, 0.4)
    assert (row.failure_time, row.failure_rule) == (0.8, "height")
    assert row.failure_body in ("pelvis", "torso")
    assert row.metrics["mpjpe_to_failure"] == pytest.approx(0.01 / 40, rel=1e-4)
    assert row.metrics["joint_pos_mae"] == pytest.approx(0.01 * 61 / 100, rel=1e-4)


def test_only_the_trunk_rule_watches_the_torsos_rotation():
    twisted = 1.2 * (np.arange(36) == 7 + 12)
    row = displaced(20, 10, twisted, "trunk")
    assert (row.failure_body, row.failure_rule) == ("torso", "rotation")
    assert displaced(20, 10, twisted).success


def test_quirk_failing_on_the_last_frame_is_a_success():
    sunk = -0.3 * (np.arange(36) == 2)
    assert displaced(50, 49, sunk).success
    assert not displaced(50, 48, sunk).success


def test_quirk_height_is_measured_along_the_bodys_own_z_axis():
    qpos = np.tile(generate_clip("reach", 2).qpos[0], (10, 1))
    qpos[:, 3:7] = np.cos(0.75), 0, np.sin(0.75), 0  # nearly prone
    clip, sunk = derive_clip(qpos), qpos.copy()
    sunk[5:, 2] -= 0.5
    assert rotations.roll_pitch_of(clip.kpt2gv_pose[0, KEYPOINTS.index("pelvis")])[1] > 1.4
    assert measure(sunk, clip.qvel, qpos[:, 7:], clip, "trunk").success


def test_summaries_of_the_harnesss_rows_are_the_harnesss(shared):
    wanted = json.loads((shared / "expected/twist2_results.json").read_text())
    overall, families = summarise(
        [
            ClipResult.from_json(
                row
                | {"clip": "", "ending": "finished" if row["length_ratio"] >= 1 else "lost_track"}
            )
            for row in wanted["per_trajectory"]
        ],
        METRICS,
    )
    expected = [wanted["overall_summary"], *wanted["category_summaries"]]
    for ours, theirs in zip([overall, *families.values()], expected, strict=True):
        assert ours.category == theirs.pop("category", None)
        assert {key: ours.to_json()[key] for key in theirs} == pytest.approx(theirs, rel=1e-9)


def diagnose(frames=100, steps=None, change=0, **sensed):
    """The metrics of a robot that follows a clip, whose reference feet are down as in `steps`."""
    clip = generate_clip("reach", frames)
    clip = clip._replace(foot_contact=np.float32(feet_down(frames) if steps is None else steps))
    qpos = clip.qpos.astype(float) + change
    return measure(qpos, clip.qvel, qpos[:, 7:], clip, **sensed).metrics


def feet_down(frames, left=(), right=()):
    """Contacts of feet that are in the air during these (start, stop) spans."""
    down = np.ones((frames, 2), bool)
    for foot, spans in enumerate([left, right]):
        for start, stop in spans:
            down[start:stop, foot] = False
    return down


def test_foot_slip_is_the_horizontal_speed_of_feet_on_the_floor():
    down, velocity = feet_down(100, left=[(0, 60)]), np.zeros((100, 2, 3))
    velocity[:60, 0], velocity[60:, 0] = (2, 0, 0), (0.3, -0.4, 9)
    found = diagnose(foot_contact=down, foot_vel=velocity)
    assert found["foot_slip"] == pytest.approx(0.5 * 40 / 140)
    assert diagnose(foot_vel=velocity)["foot_slip"] is None  # never on the floor


@pytest.mark.parametrize(
    ("left", "right", "frames_off"),
    [
        ([(10, 24)], [(40, 52)], 0),
        ([(10, 27)], [(40, 47)], (3 + 5) / 2),  # late and early, across the ends of blocks
        ([(10, 24), (26, 28)], [(40, 45), (50, 52)], (0 + 7) / 2),  # bounces are not touch-downs
        ([(40, 52)], [(10, 24)], 15),  # the other foot's are no match
        ([], [(40, 52)], 15 / 2),
    ],
)
def test_touchdown_error_is_the_time_to_the_same_foots_nearest_landing(left, right, frames_off):
    steps = feet_down(100, [(10, 24)], [(40, 52)])
    found = diagnose(steps=steps, foot_contact=feet_down(100, left, right))
    assert found["touchdown_error"] == pytest.approx(frames_off * 0.02)


def test_a_clip_without_steps_has_no_touchdown_error():
    assert diagnose(foot_contact=feet_down(100, [(10, 24)]))["touchdown_error"] is None


def test_peak_impact_force_is_the_largest_normal_force_under_one_foot_once_settled():
    force = np.full((100, 2, 3), 150.0)
    force[2, 0, 0], force[30, 1, 0], force[30, 0, 1], force[80, 0, 0] = 5000, 900, 2000, 800
    assert diagnose(foot_force=force)["peak_impact_force"] == 900


def test_torque_limit_share_counts_frames_in_which_any_joint_is_at_its_limit():
    saturated = np.zeros((100, 29), bool)
    saturated[10:30, 3] = saturated[20:45, 9] = True
    assert diagnose(saturated=saturated)["torque_limit_share"] == pytest.approx(0.35)


def test_per_joint_error_names_the_joint_and_pools_to_mpjpe():
    def row(frames, error):
        return displaced(frames, 0, error * (np.arange(36) == 7 + 18))

    rows = [row(100, -0.1), row(50, 0.4)]
    assert rows[0].to_flat(METRICS, G1.joints)["per_joint_error.left_elbow"] == pytest.approx(
        0.1, rel=1e-4
    )
    overall, _ = summarise(rows, METRICS)
    assert overall.figures["per_joint_error"] == pytest.approx(
        0.2 * (np.arange(29) == 18), abs=1e-6
    )
    assert np.mean(overall.figures["per_joint_error"]) == pytest.approx(overall.mpjpe)
