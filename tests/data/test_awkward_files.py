"""Files as people really have them give the clean clip's poses, or a message naming the doubt."""

import pickle
import shutil

import joblib
import numpy as np
import pytest
from motion_writers import ISAAC, NAMES, asap_clip, bodies, gmr_arrays, npz, table, unitree, xyzw
from scipy.spatial.transform import Rotation

from mjx_eval import InputError, find_motions, split_motions
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.motions.sources import Lineage, source_motions

ASAP_23 = [*range(19), *range(22, 26)]
UNITREE_23 = [*range(13), *range(15, 20), *range(22, 27)]
NO_WRIST_PITCH_OR_YAW = [*range(20), *range(22, 27)]
WALK = generate_clip("walk", 120).qpos.astype(float)


def poses(path, **options):
    (motion,) = find_motions(path, **options)
    return motion.load().qpos


def only(qpos, joints):
    return np.where(np.isin(np.arange(-7, 29), [*range(-7, 0), *joints]), qpos, 0)


@pytest.mark.parametrize(
    ("name", "joints", "options"),
    [
        ("hands_43.pkl", range(29), {}),
        ("mimickit.pkl", range(29), {}),
        ("named_25.npz", NO_WRIST_PITCH_OR_YAW, {}),
        ("qpos.npy", range(29), {"fps": 50}),
        ("unitree_23.csv", UNITREE_23, {"fps": 50}),
        ("unitree_23.pkl", UNITREE_23, {}),
        ("keypoints_xyzw.npz", range(29), {"quat_order": "xyzw"}),
    ],
)
def test_a_real_walk_in_another_form_gives_its_poses(shared, name, joints, options):
    clean = poses(shared / "awkward/clean.npz")
    found = poses(shared / "awkward/forms" / name, **options)
    np.testing.assert_allclose(found, only(clean, joints), atol=2e-6)


def test_a_real_walk_at_25_hz_lasts_as_long(shared):
    found = poses(shared / "awkward/forms/framerate_25.npz")
    np.testing.assert_allclose(found[::2], poses(shared / "awkward/clean.npz")[::2], atol=2e-6)


@pytest.mark.parametrize(
    "rate",
    [
        *({key: 30} for key in ("framerate", "frame_rate", "mocap_framerate", "FPS", "freq")),
        {"dt": 1 / 30},
        {"dt": np.float32(1 / 30)},
        {"dt": 0.0333},
        {"fps": 30, "mocap_framerate": 120},
    ],
    ids=str,
)
def test_a_rate_under_any_usual_key_is_the_clips_rate(tmp_path, rate):
    wanted = poses(npz(tmp_path / "plain.npz", qpos=WALK, fps=30))
    assert len(wanted) == 199
    np.testing.assert_array_equal(poses(npz(tmp_path / "m.npz", qpos=WALK, **rate)), wanted)


def test_two_stored_rates_that_differ_are_both_named_until_one_is_chosen(tmp_path):
    path = npz(tmp_path / "m.npz", qpos=WALK, fps=50, dt=0.04)
    with pytest.raises(InputError, match="50 Hz as its fps and 25 Hz as its dt"):
        find_motions(path)
    assert len(poses(path, fps=25)) == 239


@pytest.mark.parametrize("fps", [24, 29.97, 30, 50.1, 120])
def test_cutting_a_clips_end_moves_no_earlier_frame(tmp_path, fps):
    whole = poses(npz(tmp_path / "whole.npz", qpos=WALK, fps=fps))
    cut = poses(npz(tmp_path / "cut.npz", qpos=WALK[:-17], fps=fps))
    np.testing.assert_allclose(cut, whole[: len(cut)], atol=1e-7)


@pytest.mark.parametrize(
    ("change", "option"),
    [
        (lambda q: np.hstack([q[:, :3], xyzw(q[:, 3:7]), q[:, 7:]]), {"quat_order": "xyzw"}),
        (lambda q: q[:, np.r_[:7, 7 + ISAAC]], {"joint_order": "isaac"}),
    ],
)
def test_poses_that_contradict_their_keypoints_need_the_option(tmp_path, change, option):
    clip = generate_clip("walk", 40)
    path = npz(tmp_path / "m.npz", **clip._replace(qpos=change(clip.qpos))._asdict())
    ((name, order),) = option.items()
    with pytest.raises(InputError, match=f"contradict.*`{name}='{order}'`"):
        find_motions(path)
    (motion,) = find_motions(path, **option)
    np.testing.assert_allclose(motion.load().kpt2gv_pose, clip.kpt2gv_pose, atol=1e-5)


def test_keypoints_that_no_order_explains_are_a_defect(tmp_path):
    clip, other = generate_clip("walk", 40), generate_clip("sit", 200)
    mixed = clip._replace(kpt2gv_pose=other.kpt2gv_pose[-40:])
    (defect,) = find_motions(npz(tmp_path / "m.npz", **mixed._asdict())).defects["m.npz"]
    assert "keypoints are not where" in defect.text


def test_an_option_that_a_file_overrules_is_said_to_be_unused(cli, tmp_path):
    path = npz(tmp_path / "m.npz", **generate_clip("walk", 40)._asdict())
    assert "--quat-order is not used" in cli("check", path, "--quat-order", "xyzw")[2]


def pickled(path, content):
    path.write_bytes(pickle.dumps(content))
    return path


def with_joints(qpos, joints):
    return gmr_arrays(qpos, 50) | {"dof_pos": qpos[:, 7:][:, joints]}


@pytest.mark.parametrize(("order", "joints"), [("asap23", ASAP_23), ("unitree23", UNITREE_23)])
def test_23_joints_that_do_not_show_their_robot_are_asked_about(tmp_path, order, joints):
    qpos = WALK.copy()
    qpos[:, 7 + 12 :] = 0
    qpos[:, 7 + np.array(joints[13:])] = 0.25 * np.array([0, 1, 0, 1, 0, 0, -1, 0, 1, 1])
    path = pickled(tmp_path / "m.pkl", with_joints(qpos, joints))
    with pytest.raises(InputError, match=r"asap23.*or unitree23"):
        find_motions(path)
    np.testing.assert_allclose(poses(path, joint_order=order), qpos, atol=1e-6)


@pytest.mark.parametrize("joints", [ASAP_23, UNITREE_23], ids=["asap", "unitree"])
def test_no_real_clip_is_read_as_the_other_23_joint_robot(shared, tmp_path, joints):
    wanted = {}
    for motion in find_motions(shared / "sample"):
        (folder := tmp_path / str(len(wanted))).mkdir()
        qpos = wanted[f"{folder.name}/m.pkl"] = motion.load().qpos
        pickled(folder / "m.pkl", with_joints(qpos, joints))
    found = find_motions(tmp_path, skip_invalid=True)
    assert len(found) >= 12
    for motion in found:
        angles = only(wanted[motion.name], joints)[:, 7:]
        np.testing.assert_allclose(motion.load().qpos[:, 7:], angles, atol=1e-6)


def test_unitrees_23_joints_in_asaps_layout_are_not_taken_for_asaps(shared, tmp_path):
    qpos = poses(shared / "awkward/clean.npz")
    joblib.dump(
        {"a": asap_clip(qpos, 50) | {"dof": qpos[:, 7:][:, UNITREE_23]}}, tmp_path / "m.pkl"
    )
    with pytest.raises(InputError, match="move like unitree23's"):
        find_motions(tmp_path)
    found = poses(tmp_path, joint_order="unitree23")
    np.testing.assert_allclose(found, only(qpos, UNITREE_23), atol=1e-6)


@pytest.mark.parametrize("joints", [ASAP_23, UNITREE_23], ids=["asap", "unitree"])
def test_body_positions_settle_23_nameless_joints(tmp_path, joints):
    qpos = only(generate_clip("wave", 60).qpos.astype(float), joints)
    position, quat = (array[:, 1:] for array in bodies(qpos))
    arrays = {"joint_pos": qpos[:, 7:][:, joints], "body_pos_w": position, "body_quat_w": quat}
    np.testing.assert_allclose(poses(npz(tmp_path / "m.npz", fps=50, **arrays)), qpos, atol=1e-6)


def test_missing_joints_are_locked_and_fingers_dropped_and_the_line_says_so(cli, tmp_path):
    names = [*NAMES[UNITREE_23], "left_hand_thumb_0_joint"]
    values = np.column_stack([WALK[:, :7], WALK[:, 7:][:, UNITREE_23], np.ones(len(WALK))])
    path = table(tmp_path / "m.csv", values, ["x", "y", "z", "qw", "qx", "qy", "qz", *names])
    np.testing.assert_allclose(poses(path, fps=50), only(WALK, UNITREE_23), atol=1e-6)
    assert "6 joints locked at zero (waist_roll," in cli("check", path, "--fps", 50)[2]


def test_another_robot_with_the_g1s_leg_names_is_not_a_g1_with_locked_joints(tmp_path):
    names = ["torso_joint" if "waist_yaw" in name else name for name in NAMES[UNITREE_23]]
    qpos = np.hstack([WALK[:, :7], WALK[:, 7:][:, UNITREE_23]])
    with pytest.raises(InputError, match="such as waist_yaw, and has torso_joint"):
        find_motions(npz(tmp_path / "m.npz", qpos=qpos, joint_names=names, fps=50))


def test_mimickits_rotation_vectors_are_scipys(tmp_path):
    qpos = generate_clip("turn", 200).qpos.astype(float)
    turn = Rotation.from_quat(qpos[:, 3:7], scalar_first=True).as_rotvec()
    frames = np.hstack([qpos[:, :3], turn, qpos[:, 7:]]).tolist()
    found = poses(pickled(tmp_path / "m.pkl", {"loop_mode": 0, "fps": 50, "frames": frames}))
    np.testing.assert_allclose(found, qpos, atol=1e-6)


def test_a_folders_other_npy_files_are_not_clips(tmp_path):
    np.save(tmp_path / "walk.npy", WALK)
    np.save(tmp_path / "mean.npy", WALK.mean(axis=0))
    assert [motion.name for motion in find_motions(tmp_path, fps=50)] == ["walk.npy"]
    np.save(tmp_path / "dict.npy", gmr_arrays(WALK, 50))
    np.testing.assert_allclose(poses(tmp_path / "dict.npy"), WALK, atol=1e-6)


@pytest.fixture
def one_source(shared, tmp_path):
    return shutil.copytree(
        shared / "awkward/one_source", tmp_path / "in", copy_function=shutil.copyfile
    )


def test_a_clip_whose_feet_show_nothing_takes_its_neighbours_order(one_source, tmp_path):
    wanted = poses(one_source / "standing.csv", fps=50, quat_order="xyzw")
    np.testing.assert_array_equal(poses(one_source, fps=50, match="standing"), wanted)
    split_motions(find_motions(one_source, fps=50), tmp_path, test_fraction=0.5)
    apart = [m for side in ("train", "test") for m in find_motions(tmp_path / f"{side}.json")]
    (standing,) = (motion for motion in apart if "standing" in motion.name)
    np.testing.assert_array_equal(standing.load().qpos, wanted)


def test_neighbours_that_disagree_settle_nothing(one_source):
    one_source.chmod(0o755)
    table(one_source / "kimodo.csv", WALK)
    with pytest.raises(InputError, match=r"standing.csv: does not say whether"):
        find_motions(one_source, fps=50)


def test_a_neighbours_order_is_not_taken_against_the_clips_own_stance(tmp_path):
    unitree(tmp_path, WALK, 50)
    table(tmp_path / "standing.csv", np.tile(WALK[0], (50, 1)))
    with pytest.raises(InputError, match=r"standing.csv: does not say whether"):
        find_motions(tmp_path, fps=50)


def test_a_table_that_lacks_a_column_is_not_told_that_its_x_is_a_bad_clock(tmp_path):
    forward = np.column_stack([np.arange(len(WALK)) ** 2 / 1e4, WALK[:, 1:-1]])
    with pytest.raises(InputError, match="has 35 columns"):
        find_motions(table(tmp_path / "m.csv", forward), fps=50)


WAVE = generate_clip("walk", 120).qpos.astype(float)
WAVE[:, 7 + 25] = np.linspace(0.2, 1.0, 120)  # the right elbow


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("finger", [np.zeros(120), np.full(120, 0.3), np.linspace(-1, 0, 120)])
def test_fingers_are_found_after_each_arm_or_last(tmp_path, last, finger):
    hand, joints = np.tile(finger[:, None], 7), WAVE[:, 7:]
    blocks = [joints, hand, hand] if last else [joints[:, :22], hand, joints[:, 22:], hand]
    np.savez(tmp_path / "a.npz", qpos=np.hstack([WAVE[:, :7], *blocks]), fps=50)
    np.testing.assert_allclose(poses(tmp_path / "a.npz"), WAVE, atol=2e-6)


def test_fingers_that_move_like_an_arm_need_names(tmp_path):
    qpos = np.hstack([WAVE, np.tile(np.linspace(0, 1, 120)[:, None], 14)])
    np.savez(tmp_path / "a.npz", qpos=qpos, fps=50)
    with pytest.raises(InputError, match="which are the fingers"):
        poses(tmp_path / "a.npz")
    names = [*NAMES, *(f"finger_{i}" for i in range(14))]
    np.savez(tmp_path / "a.npz", qpos=qpos, fps=50, joint_names=names)
    np.testing.assert_allclose(poses(tmp_path / "a.npz"), WAVE, atol=2e-6)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ({"fps": 25, "frame_time": np.arange(120) / 25}, {}),
        ({"frame_time": np.arange(120) / 25}, {"fps": 25}),
        ({"dt": np.full(120, 0.04)}, {}),
    ],
)
def test_a_time_for_each_frame_does_not_hide_the_rate(tmp_path, stored, options):
    np.savez(tmp_path / "a.npz", qpos=WALK, **stored)
    np.testing.assert_allclose(poses(tmp_path / "a.npz", **options)[::2], WALK, atol=2e-6)


def test_a_split_keeps_the_rate_that_chose_among_the_stored_ones(tmp_path):
    (tmp_path / "clips").mkdir()
    for i in range(4):
        np.savez(tmp_path / f"clips/c{i}.npz", qpos=WALK[i:], fps=50, dt=0.005)
    split_motions(find_motions(tmp_path / "clips", fps=50), tmp_path / "split")
    assert all(
        m.frames == 120 - int(m.name[-5]) for m in find_motions(tmp_path / "split/train.json")
    )


def test_bare_numbers_do_not_join_clips_as_one_source():
    names = ["Daily/segment_001.npz", "Daily/segment_002.npz", "Daily/000.npz", "Ground/000.npz"]
    clips = [Lineage(name, name.split("/")[0], "", "") for name in [*names, "Daily/000_M.npz"]]
    labels = source_motions(clips)
    assert len(set(labels)) == 4 and labels[4] == labels[2]
