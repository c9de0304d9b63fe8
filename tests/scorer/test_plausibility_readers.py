"""Each kind of input against a figure posed from known angles, and the real captures."""

import mujoco
import numpy as np
import pytest
from humans import (
    FPS,
    column,
    metrics_of,
    of_points,
    pose,
    save_bvh,
    save_mot,
    save_npz,
    save_trc,
    walk,
)
from pytest import approx
from scipy.spatial.transform import Rotation

from mjx_eval import InputError
from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.keypoints import from_keypoints
from mjx_eval.scorer.plausibility.mesh import intersecting_shares
from mjx_eval.scorer.plausibility.names import find_joints
from mjx_eval.scorer.plausibility.readers import Reader
from mjx_eval.scorer.plausibility.robot import from_qpos, score_g1

read = Reader().read


def assert_angles(movement, angles, tolerance=0.01, but="nothing"):
    for name, expected in angles.items():
        if not name.startswith(but):
            assert column(movement, name) == approx(expected, abs=tolerance), name


@pytest.mark.parametrize("mirror", [1, -1])
def test_keypoints_give_back_their_angles_in_any_axes_and_unit(mirror):
    angles = walk() | {"lumbar_extension": np.full(96, -20), "lumbar_bending": np.full(96, 10)}
    turn = Rotation.random(random_state=1).as_matrix() * [1, 1, mirror]
    points = {name: 37 * position @ turn for name, position in pose(angles).items()}
    movement = from_keypoints(points, FPS, "the figure")
    assert_angles(movement, angles)
    assert np.median(movement.bone_lengths[:, 1]) == approx(0.41, abs=0.005)
    assert any("Mirrored" in note for note in movement.notes) == (mirror < 0)


@pytest.mark.parametrize("name", ["pelvis_tilt", "pelvis_list", "pelvis_rotation"])
def test_a_whole_turn_of_the_body_has_its_true_speed(name):
    worst = metrics_of(of_points(pose(walk() | {name: 300 * np.arange(96) / FPS})))[
        "extremes"
    ].worst
    assert (worst.part, worst.value) == (name, approx(300, abs=0.1))


@pytest.mark.parametrize("fps", [24, 120])
@pytest.mark.parametrize("elbow", [0, 60])
def test_raising_the_arms_sideways_through_gimbal_lock_is_plausible(fps, elbow):
    angles = walk(2 * fps, fps)
    for side in "lr":
        angles[f"arm_add_{side}"] = np.linspace(-15, -160, 2 * fps)
        angles[f"elbow_flex_{side}"] = np.full(2 * fps, elbow)
    found = metrics_of(of_points(pose(angles), fps))
    assert not any(metric.worst.past_limit for metric in found.values())


def test_an_elbow_bent_backwards_is_not_taken_for_a_turned_arm():
    found = metrics_of(of_points(pose(walk() | {"elbow_flex_l": np.full(96, -50)})))
    assert (found["joint_range"].worst.part, found["joint_range"].worst.value) == (
        "elbow_flex_l",
        approx(-50),
    )


NAMINGS = {  # the left hip, knee, ankle, toe, shoulder, elbow and wrist, then some to mislead
    "mixamo": "m:LeftUpLeg m:LeftLeg m:LeftFoot m:LeftToeBase m:LeftArm m:LeftForeArm m:LeftHand"
    " m:LeftShoulder m:LeftToe_End",
    "cmu": "lfemur ltibia lfoot ltoes lhumerus lradius lwrist lhipjoint lclavicle lhand",
    "daz": "lThigh lShin lFoot lFoot_end lShldr lForeArm lHand lCollar lButtock",
    "smpl": "left_hip left_knee left_ankle left_foot left_shoulder left_elbow left_wrist left_hand",
    "biped": "Bip01_L_Thigh Bip01_L_Calf Bip01_L_Foot Bip01_L_Toe0 Bip01_L_UpperArm"
    " Bip01_L_Forearm Bip01_L_Hand Bip01_L_Clavicle",
    "unreal": "thigh_l calf_l foot_l ball_l upperarm_l lowerarm_l hand_l ik_foot_l",
    "rigify": "thigh.L shin.L foot.L toe.L upper_arm.L forearm.L hand.L shoulder.L",
    "openpose": "LHip LKnee LAnkle LBigToe LShoulder LElbow LWrist LSmallToe",
    "leg and shin": "LeftLeg LeftShin LeftFoot LeftToeBase LeftArm LeftForeArm LeftHand",
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_common_namings_are_recognised(naming):
    left = NAMINGS[naming].split()
    names = [*reversed(left), "right_hip", "right_shoulder"]
    found = find_joints(names, naming)
    joints = ("hip", "knee", "ankle", "toe", "shoulder", "elbow", "wrist")
    assert [names[found[f"{joint}_l"]] for joint in joints] == left[:7]


@pytest.mark.parametrize("kind", ["mot", "bvh", "trc", "npz"])
def test_each_format_gives_the_figures_angles_and_its_own_metrics(kind, tmp_path):
    save = {"mot": save_mot, "bvh": save_bvh, "trc": save_trc, "npz": save_npz}[kind]
    given = walk() if kind in ("mot", "bvh") else pose(walk())
    movement = read(save(tmp_path / f"walk.{kind}", given))
    assert (movement.frames, movement.fps) == (96, approx(FPS, rel=1e-3))
    assert_angles(movement, walk(), but="ankle" if kind == "bvh" else "nothing")
    expected = {"joint_range", "extremes", "smoothness"}
    expected |= {"self_collision"} if kind != "mot" else set()
    expected |= {"bone_length"} if kind in ("trc", "npz") else set()
    assert metrics_of(movement).keys() == expected


def test_a_bvh_whose_bones_slide_is_judged_on_bone_length(tmp_path):
    shank = np.where(np.arange(96) == 30, 61.5, 41)
    worst = metrics_of(read(save_bvh(tmp_path / "a.bvh", walk(), stretch=shank)))[
        "bone_length"
    ].worst
    assert str(worst) == "shank_l at 1.25 s (50 % off its median)"


def t_pose(angles, weights):
    weights = np.r_[weights, np.zeros(len(angles["knee_angle_l"]) - len(weights))]
    return {
        name: (1 - weights) * values - weights * 90 * name.startswith("arm_add")
        for name, values in angles.items()
    }


@pytest.mark.parametrize(
    ("fps", "weights", "dropped"),
    [
        (24, [1], 1),
        (120, [1], 1),
        (120, [1, 0.6, 0.3], 3),
        (30, [1, 1, 1], 3),
        (24, np.linspace(1, 0, 48), 0),  # the performer lowers the arms
    ],
)
def test_a_calibration_pose_is_dropped_and_that_is_said(fps, weights, dropped, tmp_path):
    movement = read(save_bvh(tmp_path / "a.bvh", t_pose(walk(96, fps), weights), fps))
    assert (movement.frames, movement.start) == (96 - dropped, approx(dropped / fps))
    assert any("calibration" in note for note in movement.notes) == bool(dropped)
    assert metrics_of(movement)["smoothness"].score == 100


def test_mot_files_in_radians_or_with_negative_knees_give_the_same_angles(tmp_path):
    angles = {
        f"/jointset/a/{name}/value": np.radians(-a if "knee" in name else a)
        for name, a in walk().items()
    }
    path = save_mot(tmp_path / "a.sto", angles, header="inDegrees=no")
    assert_angles(read(path), walk())
    assert "gait2392" in read(path).notes[-1]
    assert metrics_of(Reader(knee_flexion="positive").read(path))["joint_range"].score < 30


def test_a_mot_file_says_which_ranges_it_gives_no_numbers_for(tmp_path):
    angles = dict.fromkeys(body.COORDINATES, np.zeros(5))
    assert read(save_mot(tmp_path / "a.mot", angles)).notes == ()
    angles["elbow_flexion_l"] = angles.pop("elbow_flex_l")
    (note,) = read(save_mot(tmp_path / "a.mot", angles)).notes
    assert note.startswith("Not judged") and note.endswith(": elbow_flex_l.")


def test_rows_left_out_of_a_mot_file_are_a_gap(tmp_path):
    kept = np.r_[0:30, 41:96]
    angles = {name: values[kept] for name, values in walk().items()}
    movement = read(save_mot(tmp_path / "a.mot", angles, (2 + kept / FPS).round(3)))
    assert (movement.frames, movement.start, movement.fps) == (96, 2, approx(FPS, rel=1e-3))
    assert np.flatnonzero(np.isnan(column(movement, "knee_angle_l"))).tolist() == [*range(30, 41)]


def test_a_simulations_uneven_steps_are_interpolated(tmp_path):
    times = np.linspace(0, 1, 400) ** 2
    movement = read(save_mot(tmp_path / "a.mot", {"knee_angle_l": 100 * times}, times))
    assert metrics_of(movement)["extremes"].worst.value == approx(100, abs=0.01)


@pytest.mark.parametrize("unseen", [np.nan, 0])
def test_an_unseen_marker_is_a_gap_and_no_fault(unseen, tmp_path):
    points = pose(walk())
    points["knee_l"][20:25] = points["wrist_r"][50] = unseen
    movement = read(save_trc(tmp_path / "a.trc", points))
    assert np.isnan(column(movement, "knee_angle_l")).sum() == 5
    assert min(metric.score for metric in metrics_of(movement).values()) > 99.9


def as_edited(save, given, old, new):
    def make(path):
        text = save(path, given).read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))

    return make


BAD_FILES = {
    "short.bvh": (as_edited(save_bvh, walk(), "Frames: 96", "Frames: 99"), "promises 99 frames"),
    "still.bvh": (as_edited(save_bvh, walk(), "0.04166667", "40"), "frames per second"),
    "dog.bvh": (as_edited(save_bvh, walk(), "LeftArm", "Paw"), "recognised as shoulder_l"),
    "empty.bvh": (lambda path: path.touch(), "is empty"),
    "forces.mot": (lambda path: save_mot(path, {"force_vx": np.ones(5)}), "knee_angle_r"),
    "no_unit.mot": (lambda p: save_mot(p, {"knee_angle_l": np.ones(5)}, header=""), "inDegrees"),
    "twice.mot": (as_edited(save_mot, walk(), "0.04166667\t", "0\t"), "does not rise"),
    "giant.trc": (lambda path: save_trc(path, pose(walk()), "m"), "m tall"),
    "word.trc": (as_edited(save_trc, pose(walk()), "\t0.042\t", "\tsoon\t"), "line 8"),
    "nameless.npz": (lambda path: save_npz(path, pose(walk()), joint_names=["a"]), "1 names"),
    "flat.npz": (lambda p: save_npz(p, pose(walk()), keypoints=np.ones((9, 18, 2))), "points, 3"),
    "uneven.npz": (lambda p: save_npz(p, pose(walk()), extra_limb_confidence=[0]), "every frame"),
    "faceless.npz": (lambda path: np.savez(path, vertices=np.ones((1, 3, 3))), "has no faces"),
    "blank.limbs.csv": (lambda path: path.write_text("hand\n0\n0\n\n1\n"), "line 5"),
    "blank_first.limbs.csv": (lambda path: path.write_text("hand\n\n0\n1\n"), "line 3"),
    "word_first.limbs.csv": (lambda path: path.write_text("hand\nn/a\n0\n1\n"), "line 2"),
    "percent.limbs.csv": (lambda path: path.write_text("hand\n3\n40\n"), "from 0 to 1"),
    "sparse.limbs.csv": (
        lambda path: path.write_text("frame,hand\n3,1\n4,1\n9,1\n"),
        "every frame",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_by_name_with_its_cause(name, tmp_path):
    make, cause = BAD_FILES[name]
    make(tmp_path / name)
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path / name)
    assert name in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "0\n0.02\n0.5\n",
        "Detector 2\n\nconfidence,\n0,\n0.02,\n0.5,\n",
        "# Detector 2\nconfidence\n0\n0.02\n0.5\n",
        "confidence\r\n0\r\n0,02\r\n0,5\r\n",
        "frame,hand,leg\n0,0,0\n1,0.01,0.02\n2,0.5,0\n",
        "time;hand\n0;0\n0,04;0,02\n0,08;0,5\n",
    ],
)
def test_confidences_are_read_as_people_save_them(text, tmp_path):
    (tmp_path / "a.limbs.csv").write_text(text)
    assert read(tmp_path / "a.limbs.csv").limb_confidence.tolist() == [0, 0.02, 0.5]


def test_only_faces_that_cut_each_other_without_sharing_a_vertex_count():
    pytest.importorskip("igl")
    floor = [[0, 0, 0], [4, 0, 0], [0, 4, 0]]
    hinged = [[0, 0, 0], [2, 0.2, -1], [2, 0.2, 1]]  # cuts the floor, and has a copy of its corner
    far = np.add(floor, 50)
    blade = np.array([[1, 1, -1], [1, 1, 1], [1, 2, 1]])
    frames = [np.vstack([floor, hinged, far, np.add(blade, [0, 0, z])]) for z in (5, 0, np.nan)]
    shares = intersecting_shares(np.array(frames), np.arange(12).reshape(4, 3), "the mesh")
    assert shares == approx([0, 0.5, np.nan], nan_ok=True)


def test_a_mesh_file_scores_lower_as_two_spheres_sink_into_each_other(tmp_path):
    pytest.importorskip("igl")
    from scipy.spatial import ConvexHull

    height, turn = np.linspace(-1, 1, 402)[1:-1], np.arange(400) * np.pi * (3 - 5**0.5)
    ring = np.sqrt(1 - height**2)
    sphere = np.c_[ring * np.cos(turn), ring * np.sin(turn), height]
    faces = ConvexHull(sphere).simplices
    scores = []
    for nearest in (2.1, 1.97, 1.5):
        vertices = [np.vstack([sphere, np.add(sphere, [x, 0, 0])]) for x in (3, nearest, 3)]
        np.savez(tmp_path / "a.npz", vertices=vertices, faces=np.vstack([faces, faces + 400]))
        scores.append(metrics_of(read(tmp_path / "a.npz"))["self_collision"].score)
    assert 100 == scores[0] > scores[1] > scores[2] == approx(100 - 50 / 3 - 30 - 20 / 3)


def g1_pose(frames=1, **degrees):
    qpos = np.tile(G1.model.qpos0, (frames, 1))
    for joint, angle in degrees.items():
        qpos[:, 7 + JOINTS.index(joint)] = np.radians(angle)
    return qpos


@pytest.mark.parametrize(
    ("joint", "coordinate", "expected"),
    [
        ("left_hip_pitch", "hip_flexion_l", -20),  # the leg swings back
        ("left_hip_roll", "hip_adduction_l", -20),  # towards the left, so outwards
        ("right_hip_roll", "hip_adduction_r", 20),
        ("left_hip_yaw", "hip_rotation_l", -20),  # the toes turn out
        ("right_hip_yaw", "hip_rotation_r", 20),
        ("left_knee", "knee_angle_l", 20),
        ("right_ankle_pitch", "ankle_angle_r", -20),  # the toes go down
        ("waist_pitch", "lumbar_extension", -20),
        ("right_shoulder_pitch", "arm_flex_r", -20),
        ("left_shoulder_roll", "arm_add_l", -20),
        ("right_shoulder_yaw", "arm_rot_r", 20),
        ("left_elbow", "elbow_flex_l", 70),
    ],
)
def test_g1_joints_map_to_human_coordinates(joint, coordinate, expected):
    # Some of the G1's axes are tilted by 10 to 16 degrees.
    assert column(from_qpos(g1_pose(**{joint: 20})), coordinate) == approx([expected], abs=1)


def test_g1_penetration_equals_mujocos():
    qpos = g1_pose(left_shoulder_yaw=-85, left_elbow=0)
    worst = score_g1([qpos])[0].metrics["self_collision"].worst
    model = G1.model
    data = mujoco.MjData(model)
    data.qpos = qpos[0]
    mujoco.mj_kinematics(model, data)
    shapes = [model.geom(f"{name}_collision").id for name in ("torso", "left_wrist")]
    depth = -100 * mujoco.mj_geomDistance(model, data, *shapes, 1, None)
    assert (worst.part, worst.value) == ("torso and forearm_l", approx(depth, abs=0.5))
    assert depth > 5


def test_a_g1_has_no_anatomy_scores_and_an_empty_rollout_none_at_all():
    standing, empty = score_g1([g1_pose(10), g1_pose(0)])
    assert (standing.scores.covers, standing.scores.overall) == ("III IV V VI", 100)
    assert standing.scores.tier("anatomy") is None
    assert empty.scores.overall is None


def scores_of(path):
    return {key: metric.score for key, metric in metrics_of(read(path)).items()}


DANCES = ["cmu_05_20_daz_names.bvh", "cmu_05_20_motionbuilder_names.bvh"]


@pytest.mark.parametrize("name", [*DANCES, "opensim_run_hamner.mot", "opensim_walk_gait2354.mot"])
def test_real_captures_score_85_or_more(name, shared):
    assert min(scores_of(shared / "human" / name).values()) >= 85


def test_the_two_namings_of_the_dance_agree_on_its_angles_range_and_speeds(shared):
    """Not on IV and VI: one was fitted to another body and filtered, as the docs explain."""
    daz, builder = (read(shared / "human" / name) for name in DANCES)
    assert (daz.frames, builder.frames) == (1091, 1095)
    for name in body.COORDINATES:
        if name.startswith(("hip", "lumbar")):
            assert np.nanmedian(abs(column(daz, name) - column(builder, name)[4:])) < 8
    for key in ("joint_range", "extremes"):
        assert metrics_of(daz)[key].score == approx(metrics_of(builder)[key].score, abs=3)


def thinned(path, every, seconds, to):
    top, _, rest = path.read_text().partition("MOTION")
    rows = rest.strip().splitlines()[2:][: round(120 * seconds) : every]
    clock = f"MOTION\nFrames: {len(rows)}\nFrame Time: {every / 120}\n"
    to.write_text(top + clock + "\n".join(rows))
    return metrics_of(read(to))


@pytest.mark.parametrize("name", DANCES)
def test_the_dance_scores_alike_at_24_30_and_120_hz_but_for_one_glitch(name, shared, tmp_path):
    """At 5.64 s the left thigh is turned round for three frames, which a slow rate may skip."""
    whole, before = (
        [thinned(shared / "human" / name, n, seconds, tmp_path / "a.bvh") for n in (1, 4, 5)]
        for seconds in (10, 5.5)
    )
    for rates, keys in ((whole, whole[0].keys() - {"smoothness"}), (before, before[0])):
        for key in keys:
            assert np.ptp([found[key].score for found in rates]) < 3, key
    for found in whole:
        timeline = found["smoothness"].timeline
        flagged = 1096 / 120 * np.flatnonzero(timeline > 0.05) / len(timeline)
        assert (abs(flagged - 5.64) < 0.15).all()
