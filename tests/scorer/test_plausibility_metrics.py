"""The formulas on cases worked out by hand, and on planted faults."""

import itertools

import jax
import numpy as np
import pytest
from humans import FPS, metrics_of, of_angles, of_points, pose, walk
from pytest import approx
from scipy.optimize import lsq_linear

from mjx_eval.scorer.plausibility import body, metrics
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.scorer.plausibility.scoring import score_movements

NAN = np.nan


def parts_of(metric):
    return metric.frequency, metric.severity, metric.persistence, metric.score


def capsules_of(frames, **axes):
    capsules = np.full((frames, len(body.PARTS), 2, 3), NAN)
    for part, axis in axes.items():
        capsules[:, body.PARTS.index(part)] = axis
    return capsules


def test_the_rule_rates_a_masked_batch():
    severity = np.array([[0.04, 0.5, 1, 0, 0.3, NAN], [0.04, 0.04, NAN, NAN, NAN, NAN], [NAN] * 6])
    flagged = severity > 0.05
    revised = np.array(metrics.rate(severity, flagged, flagged)).T
    # 100 (1 - 0.5 * 3/5 - 0.3 * 1.8/3 - 0.2 * 2/5)
    assert revised[:2] == approx(np.array([[44, 0.6, 0.6, 0.4], [100, 0, 0, 0]]), abs=1e-4)
    assert np.isnan(revised[2, 0])
    paper = metrics.rate(severity, flagged, flagged, variant="paper")
    assert np.array(paper.severity[:2]) == approx([1.84 / 3, 0.08])


def test_extra_limbs_by_hand():
    confidence = np.array([0, 0.004, 0.01, 0.5, 0])  # m = 0, 0, 0.2, 1, 0
    found = metrics_of(Movement(FPS, 5, limb_confidence=confidence))
    assert list(found) == ["extra_limbs"]
    assert parts_of(found["extra_limbs"]) == approx((0.4, 0.6, 0.4, 54), abs=1e-4)
    assert found["extra_limbs"].worst.time == 3 / FPS


def test_bone_length_by_hand():
    lengths = np.ones((5, 9))
    lengths[3, body.BONES.index("forearm_r")] = 1.675  # E = 0.675 / 45 = 0.015
    found = metrics_of(Movement(FPS, 5, bone_lengths=lengths))["bone_length"]
    assert (found.score, found.worst.part, found.worst.value) == (
        approx(90),
        "forearm_r",
        approx(67.5),
    )


def test_joint_range_by_hand():
    # The knee may go to -15 and 135, and half its range is 60: u = 0, 0.5, 0.04, 0.25.
    movement = of_angles({"knee_angle_l": [-15, -45, 137.4, 150], "elbow_flex_r": [90] * 4})
    assert parts_of(metrics_of(movement)["joint_range"]) == approx((0.5, 0.375, 0.25, 58.75))
    # The mean with the elbow halves each, and s = 0.395 / 2.
    paper = metrics_of(movement, "paper")["joint_range"]
    assert parts_of(paper) == approx((0.5, 0.1975, 0.25, 64.075))


def test_only_the_papers_variant_forbids_an_arm_overhead():
    movement = of_angles({"arm_flex_l": [150, 150]})  # u = 45 / 90
    assert metrics_of(movement)["joint_range"].score == 100
    assert metrics_of(movement, "paper")["joint_range"].score == approx(15)


def test_mesh_collision_by_hand_counts_only_full_severity_as_frequency():
    shares = np.array([0.005, 0.02, 0.04, 0])  # m = 0, 0.5, 1, 0
    found = metrics_of(Movement(FPS, 4, intersecting_faces=shares))["self_collision"]
    assert parts_of(found) == approx((0.25, 0.75, 0.5, 55))


def test_capsule_collision_by_hand_leaves_out_adjacent_parts():
    upright = [[0, 0, 0], [0, 1, 0]]
    across = [[[x, 0.5, -1], [x, 0.5, 1]] for x in (0.3, 0.165, 0.1, 0.19)]  # -10, 3.5, 10, 1 cm
    capsules = capsules_of(4, torso=upright, upper_arm_l=np.subtract(upright, [0.1, 0, 0]))
    capsules[:, body.PARTS.index("hand_r")] = across
    found = metrics_of(Movement(FPS, 4, capsules=capsules, radii=np.full(15, 0.1)))
    assert parts_of(found["self_collision"]) == approx((0.25, 0.75, 0.5, 55), abs=1e-3)
    assert str(found["self_collision"].worst) == "torso and hand_r at 0.08 s (10 cm deep)"


def test_segment_distance_equals_bounded_least_squares():
    first, second = np.random.default_rng(0).normal(size=(2, 80, 2, 3))
    second[:20, 1] = second[:20, 0] + first[:20, 1] - first[:20, 0]  # parallel
    first[20:40, 1], second[30:50, 1] = first[20:40, 0], second[30:50, 0]  # points
    expected = [
        np.linalg.norm(lsq_linear(np.c_[b - a, c - d], c - a, (0, 1), "bvls").fun)
        for (a, b), (c, d) in zip(first, second, strict=True)
    ]
    assert np.array(jax.jit(metrics.segment_distance)(first, second)) == approx(expected, abs=1e-5)


def test_extremes_by_hand():
    time = np.arange(10) / FPS
    # u = (450 - 360) / 180 and 0, so the joints' mean is 0.25. The head's u is (27 - 18) / 9.
    spinning = of_angles({"pelvis_tilt": (450 * time + 180) % 360 - 180, "knee_angle_l": 0 * time})
    assert parts_of(metrics_of(spinning)["extremes"]) == approx((1, 0.25, 1, 22.5), abs=1e-3)
    head = np.outer(27 * time, [0.6, 0, 0.8])[:, None]
    flying = Movement(FPS, 10, angles=spinning.angles, capsules=capsules_of(10, head=head))
    found = metrics_of(flying)["extremes"]
    assert (found.severity, found.worst.part) == (approx(0.625, abs=1e-4), "head")


def test_smoothness_by_hand():
    time = np.arange(8) / FPS
    # u = (10,000 - 8,000) / 4,000 with no jerk, so m = 0.25.
    speeding_up = of_angles({"pelvis_tilt": 5_000 * time**2})
    assert parts_of(metrics_of(speeding_up)["smoothness"]) == approx((1, 0.25, 1, 22.5), abs=1e-2)
    # A zigzag of amplitude A has an acceleration of 4 A fps^2, and twice that times fps of jerk.
    zigzag = of_angles({"pelvis_tilt": 10_000 / (4 * FPS**2) * (-1) ** np.arange(8)})
    assert parts_of(metrics_of(zigzag)["smoothness"]) == approx((1, 0.5, 1, 15), abs=1e-2)


@pytest.mark.parametrize("fps", [24, 50, 120])
def test_no_derivative_spans_a_gap_or_two_clips(fps):
    jump = of_angles({"knee_angle_l": [0] * 30 + [NAN] + [120] * 30}, fps)
    for clip in score_movements([jump, jump]):
        assert [clip.metrics[key].worst.value for key in ("extremes", "smoothness")] == [0, 0]
        assert np.isnan(clip.metrics["extremes"].timeline[30])


@pytest.mark.parametrize(("fps", "step"), [(10, 1), (30, 1), (50, 3), (60, 3), (120, 5), (240, 11)])
def test_acceleration_is_taken_over_the_odd_step_nearest_a_24th_of_a_second(fps, step):
    spike = of_angles({"knee_angle_l": np.arange(101) == 50}, fps)
    worst = metrics_of(spike)["smoothness"].worst
    assert (worst.time, worst.value) == approx((50 / fps, 2 * (fps / step) ** 2))


@pytest.mark.parametrize("fps", [50, 120])
def test_a_teleport_of_a_metre_shows_in_fast_captures(fps):
    jump = np.outer(np.arange(96) >= 46, [1, 0, 0])
    points = {name: position + jump for name, position in pose(walk(96, fps)).items()}
    found = metrics_of(of_points(points, fps))["extremes"]
    assert (found.worst.part, found.worst.value) == ("pelvis", approx(fps / 2))
    assert found.score < 97


def test_what_too_few_frames_cannot_show_is_missing():
    found = [list(metrics_of(of_angles({"knee_angle_l": [10] * n}))) for n in (1, 2, 3)]
    assert found == [["joint_range", "extremes", "smoothness"][:n] for n in (1, 2, 3)]


def test_a_clips_scores_do_not_depend_on_its_place_in_the_batch():
    noise = np.random.default_rng(0).normal(30, 25, (3, 700))
    clip = of_angles(
        dict(zip(("knee_angle_l", "hip_flexion_r", "pelvis_list"), noise, strict=True))
    )
    first, *others = score_movements([clip] * 7)  # over three blocks
    assert all(metric.score < 100 for metric in first.metrics.values())
    for other, key in itertools.product(others, first.metrics):
        assert other.metrics[key].timeline == approx(first.metrics[key].timeline, abs=1e-6)


def test_new_clip_lengths_compile_nothing(caplog):
    score_movements([of_points(pose(walk(40)))])
    with jax.log_compiles():
        score_movements(of_points(pose(walk(frames))) for frames in (33, 150, 1999))
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x)(1)
        assert "Compiling" in caplog.text


FAULT = slice(40, 52)
BUMP = np.zeros(96)
BUMP[FAULT] = np.hanning(14)[1:-1] / np.hanning(14).max()


def stretching_bone(size):
    points = pose(walk())
    points["wrist_l"] += size * BUMP[:, None] * (points["wrist_l"] - points["elbow_l"])
    return points


def knee_bent_backwards(size):
    angles = walk()
    angles["knee_angle_r"][FAULT] = -20 - 50 * size
    return pose(angles)


def arm_through_the_torso(size):
    points = pose(walk())
    # The elbow is out to the front, and the wrist sinks 2.5 to 5.5 cm into the chest.
    points["elbow_l"][FAULT] = points["spine"][FAULT] + [0.3, 0.15, -0.1]
    points["wrist_l"][FAULT] = points["spine"][FAULT] + [0.105 - 0.03 * size, 0.15, 0]
    return points


def teleport(size):
    jump = np.outer(np.arange(96) >= 46, [2 + 2 * size, 0, 0])
    return {name: position + jump for name, position in pose(walk()).items()}


def jitter(size):
    angles = walk()
    for name in ("hip_flexion_l", "hip_adduction_l", "lumbar_rotation"):
        angles[name][FAULT] += (7 + 6 * size) * (-1) ** np.arange(12)
    return pose(angles)


FAULTS = {
    "bone_length": (stretching_bone, "forearm_l"),
    "joint_range": (knee_bent_backwards, "knee_angle_r"),
    "self_collision": (arm_through_the_torso, "torso and forearm_l"),
    "extremes": (teleport, "pelvis"),
    "smoothness": (jitter, "lumbar_rotation"),
}


def test_a_plain_walk_scores_100():
    found = metrics_of(of_points(pose(walk())))
    assert {key: metric.score for key, metric in found.items()} == approx(
        dict.fromkeys(FAULTS, 100), abs=0.1
    )


@pytest.mark.parametrize("key", FAULTS)
def test_a_planted_fault_lowers_its_metric_steadily_and_is_located(key):
    plant, part = FAULTS[key]
    found = [metrics_of(of_points(plant(size)))[key] for size in (0.2, 0.4, 0.6, 0.8, 1)]
    assert (np.diff([100, *(metric.score for metric in found)]) < -0.05).all()
    for metric in found:
        assert metric.worst.part == part
        assert FAULT.start <= round(metric.worst.time * FPS) < FAULT.stop


@pytest.mark.parametrize("fps", [30, 50, 60, 120])
def test_a_zigzag_lowers_smoothness_at_any_rate(fps):
    angles = {name: a + 15 * (-1) ** np.arange(fps) for name, a in walk(fps, fps).items()}
    assert metrics_of(of_angles(angles, fps))["smoothness"].score < 30


@pytest.mark.parametrize("key", ["joint_range", "self_collision", "extremes", "smoothness"])
def test_repeating_a_clip_changes_neither_frequency_nor_severity(key):
    points = FAULTS[key][0](0.6)
    if key == "extremes":  # there and back, so that the repeats join up
        points = {name: np.vstack([p[:48], p[48:] - (p[48] - p[0])]) for name, p in points.items()}
    repeated = {name: np.tile(position, (10, 1)) for name, position in points.items()}
    once, ten_times = (metrics_of(of_points(p))[key] for p in (points, repeated))
    assert once.frequency > 0 or key == "self_collision"
    assert once.severity > 0
    assert (ten_times.frequency, ten_times.severity) == approx((once.frequency, once.severity))


def test_the_papers_severity_grows_with_length():
    slightly_out = [of_angles({"knee_angle_l": [-17.4] * n}) for n in (10, 100)]  # m = 0.04
    assert [metrics_of(m, "paper")["joint_range"].score for m in slightly_out] == approx(
        [88, 0], abs=1e-3
    )
    assert [metrics_of(m)["joint_range"].score for m in slightly_out] == [100, 100]
