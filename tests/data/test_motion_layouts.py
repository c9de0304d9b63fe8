import json
import logging
import tempfile
from pathlib import Path

import joblib
import motion_writers as write
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from motion_writers import ISAAC, NAMES, WRITERS, random_motion
from scipy.spatial.transform import Rotation, Slerp

from mjx_eval import InputError, find_motions
from mjx_eval.data.datasets.convert import convert_motions
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.motions import formats as layouts
from mjx_eval.data.motions.formats.layout import Joints, Layout, Recording


def poses(source, **options):
    (motion,) = find_motions(source, **options)
    qpos = motion.load().qpos
    assert len(qpos) == motion.frames
    return qpos


def resampled(qpos, fps):
    """The protocol's resampling, with SciPy."""
    times = np.arange(50 * (len(qpos) - 1) // fps + 1) * fps / 50
    frames = np.arange(len(qpos))
    result = np.column_stack([np.interp(times, frames, column) for column in qpos.T])
    turn = Slerp(frames, Rotation.from_quat(qpos[:, 3:7], scalar_first=True))
    result[:, 3:7] = turn(times).as_quat(scalar_first=True)
    return result


@pytest.fixture(scope="module")
def walk():
    return generate_clip("walk", 100).qpos.astype(float)


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=10)
@given(st.integers(0, 2**32), st.sampled_from([24, 30, 50, 60, 120]))
def test_a_random_motion_reads_back_the_same_in_each_layout(layout, seed, fps):
    writer, options = WRITERS[layout]
    qpos, fps = random_motion(seed, wrists=layout != "asap"), 50 if "sonic" in layout else fps
    with tempfile.TemporaryDirectory() as folder:
        found = poses(writer(Path(folder), qpos, fps), fps=fps, **options)
    if layout == "bones_seed":  # Euler angles carry no sign
        found[:, 3:7] *= np.sign(found[0, 3:7] @ qpos[0, 3:7])
    np.testing.assert_allclose(found, resampled(qpos, fps), atol=1e-6)


def test_a_new_kind_of_file_needs_only_its_layout(tmp_path, walk, monkeypatch):
    def read(source):
        position, quat, angles = np.hsplit(source.frames("raw", 36), [3, 7])
        return Recording(position, quat, Joints(angles), fps=50)

    loaders = {".raw": lambda path: {"raw": np.fromfile(path).reshape(-1, 36)}}
    known = [*layouts.layouts(), Layout("raw", lambda s: s.has("raw"), read, loaders=loaders)]
    monkeypatch.setattr(layouts, "layouts", lambda: known)
    walk.tofile(tmp_path / "m.raw")
    walk[0, 1:].tofile(tmp_path / "cut.raw")
    motions = find_motions(tmp_path, skip_invalid=True)
    assert "cannot be read as a raw file" in motions.skipped["cut.raw"]
    convert_motions(motions, tmp_path / "out")
    np.testing.assert_allclose(poses(tmp_path / "out/Other/m.npz"), walk, atol=1e-6)


def test_real_files_decode_to_their_poses_and_to_the_converters_arrays(shared, converters_timing):
    expected = json.loads((shared / "formats/expected.json").read_text())
    assert len(expected) >= 17
    for name, entry in expected.items():
        motions = find_motions(
            shared / "formats" / name, fps=7 if entry["fps_in_file"] else entry["fps"]
        )
        assert len(motions) == entry.get("clips", 1)
        first, last = np.array(entry["first_qpos"]), np.array(entry["last_qpos"])
        clip, start = motions[-1].load(), first[:2].copy()
        if len(motions) == 1:
            assert len(clip.qpos) == int(50 * (entry["frames"] - 1) / entry["fps"]) + 1, name
        else:
            with np.load(shared / "formats" / name) as file:
                start = file["qpos"][file["split_points"][-2], :2]
        first[:2], last[:2] = 0, last[:2] - start
        np.testing.assert_allclose(motions[0].load().qpos[0], first, atol=2e-5, err_msg=name)
        np.testing.assert_allclose(clip.qpos[-1], last, atol=2e-5, err_msg=name)
        if "converts_to" in entry:
            with np.load(shared / entry["converts_to"]) as theirs:
                assert (clip.foot_contact != theirs["foot_contact"]).mean() <= 0.001, name
                for key in clip._fields[:-1]:
                    atol = 3e-4 if "vel" in key else 1e-5
                    ours = getattr(clip, key)
                    np.testing.assert_allclose(ours, theirs[key], atol=atol, err_msg=name + key)


def test_real_bad_files_are_refused_together_each_with_its_cause(shared):
    causes = {
        "git_lfs_pointer.pkl": "git lfs pull",
        "joints_in_degrees.npz": "degrees",
        "nan_in_frame_41.npz": "NaN or infinity in frame 41",
        "other_robot_26_columns.csv": "26 columns",
        "skeleton_without_joint_angles.npz": "no G1 joint angles",
        "truncated.npz": "truncated or damaged",
    }
    assert causes.keys() == {path.name for path in (shared / "formats/refuse").iterdir()}
    with pytest.raises(InputError) as refusal:
        find_motions(shared / "formats/refuse")
    lines = dict(line[2:].split(": ", 1) for line in str(refusal.value).splitlines()[1:])
    assert all(cause in lines[name] for name, cause in causes.items())


def test_the_feet_never_give_the_wrong_quaternion_order_on_real_clips(shared, tmp_path):
    unclear = set()
    for motion in find_motions(shared / "sample"):
        qpos = motion.load().qpos
        for layout in ("unitree", "kimodo"):
            try:
                found = poses(WRITERS[layout][0](tmp_path, qpos, 50), fps=50)
                np.testing.assert_allclose(found, qpos, atol=1e-6)
            except InputError as error:
                assert "`quat_order=`" in str(error)
                unclear.add(motion.name)
    assert unclear == {"Ground/synthetic_prone.npz", "Ground/synthetic_supine.npz"}


def test_what_a_file_cannot_tell_is_asked_for_by_option(tmp_path):
    still = generate_clip("wave", 20).qpos
    path = write.unitree(tmp_path, still, 50)
    with pytest.raises(InputError, match=r"m\.csv: stores no frame rate; give `fps="):
        find_motions(path)
    with pytest.raises(InputError, match="give `quat_order="):
        find_motions(path, fps=50)
    np.testing.assert_allclose(poses(path, fps=50, quat_order="xyzw"), still, atol=1e-6)


def test_feet_that_carry_no_weight_are_no_evidence(tmp_path, walk):
    flying = walk + np.eye(36)[2]
    with pytest.raises(InputError, match="its feet do not show it"):
        find_motions(write.unitree(tmp_path, flying, 50), fps=50)


def test_a_pelvis_alone_does_not_settle_the_joint_order(tmp_path, walk):
    root = {"body_pos_w": walk[:, None, :3], "body_quat_w": walk[:, None, 3:7]}
    path = write.npz(tmp_path / "m.npz", fps=50, joint_pos=walk[:, 7:][:, ISAAC], **root)
    with pytest.raises(InputError, match="give `joint_order="):
        find_motions(path)
    np.testing.assert_allclose(poses(path, joint_order="isaac"), walk, atol=1e-6)


def test_a_file_that_contradicts_its_layout_is_not_guessed_at(tmp_path, walk):
    isaac = write.table(tmp_path / "m.csv", np.hstack([walk[:, :7], walk[:, 7:][:, ISAAC]]))
    with pytest.raises(InputError, match="`joint_order="):
        find_motions(isaac, fps=50)
    np.testing.assert_allclose(poses(isaac, fps=50, joint_order="isaac"), walk, atol=1e-6)
    flipped = np.hstack([walk[:, :3], write.xyzw(walk[:, 3:7]), walk[:, 7:]])
    path = write.npz(tmp_path / "m.npz", qpos=flipped)
    with pytest.raises(InputError, match="`quat_order="):
        find_motions(path)
    np.testing.assert_allclose(poses(path, quat_order="xyzw"), walk, atol=1e-6)


def test_options_change_no_file_that_tells_for_itself(tmp_path, walk):
    for layout in ("qpos", "gmr", "mjlab"):
        path = WRITERS[layout][0](tmp_path, walk, 50)
        for order in ("wxyz", "xyzw"):
            (told,) = find_motions(path, fps=120, quat_order=order, joint_order="isaac")
            np.testing.assert_allclose(told.load().qpos, walk, atol=1e-6)
            assert told.digest == find_motions(path)[0].digest


def test_each_layout_is_announced_once(tmp_path, walk, caplog):
    for folder in "ab":
        write.unitree(tmp_path / folder, walk, 30)
    write.gmr(tmp_path, walk, 29.9)
    with caplog.at_level(logging.INFO):
        find_motions(tmp_path, fps=30)
    assert caplog.messages == [
        "2 clips: Unitree or Kimodo table, 30 Hz (given), xyzw quaternions (from the feet)",
        "1 clip: GMR, its own rate, xyzw quaternions (as in this layout)",
    ]


def test_a_header_gives_the_orders_and_a_time_column_the_rate(tmp_path):
    qpos = random_motion(1, frames=31)
    header = ["time", "x", "y", "z", "qx", "qy", "qz", "qw", *NAMES[ISAAC]]
    time = (np.arange(31) / 30).round(3)
    values = np.column_stack([time, qpos[:, :3], write.xyzw(qpos[:, 3:7]), qpos[:, 7:][:, ISAAC]])
    found = poses(write.table(tmp_path / "m.csv", values, header))
    np.testing.assert_allclose(found, resampled(qpos, 30), atol=1e-6)
    backwards = write.table(tmp_path / "m.csv", values[:, ::-1], header[::-1])
    np.testing.assert_array_equal(poses(backwards), found)
    with pytest.raises(InputError, match=r"time goes from 0\.133 to 0\.2;"):
        find_motions(write.table(tmp_path / "m.csv", np.delete(values, 5, axis=0), header))


def test_a_csv_from_a_german_spreadsheet_gives_the_same_clip(tmp_path, walk):
    clean = write.unitree(tmp_path, walk, 30)
    rows = clean.read_text().replace(",", ";").replace(".", ",").splitlines()
    header = ";".join(["", *(f"c{i}" for i in range(36))])
    lines = ["\ufeffGehen;;", "", header, *(f"{i};{row}" for i, row in enumerate(rows, 1)), ";;"]
    (tmp_path / "saved.CSV").write_bytes("\r\n".join(lines).encode())
    np.testing.assert_array_equal(poses(tmp_path / "saved.CSV", fps=30), poses(clean, fps=30))


def test_each_clip_of_a_file_is_named_and_judged_on_its_own(tmp_path):
    clips = {name: random_motion(i, wrists=False) for i, name in enumerate(["a/1", "bad", "c"])}
    clips["bad"][3, 9] = np.nan
    joblib.dump({name: write.asap_clip(q, 50) for name, q in clips.items()}, tmp_path / "m.pkl")
    motions = find_motions(tmp_path, skip_invalid=True)
    assert [motion.name for motion in motions] == ["m.pkl#a_1", "m.pkl#c"]
    assert "frame 3" in motions.skipped["m.pkl#bad"]
    assert motions[0].digest != motions[1].digest
    np.testing.assert_allclose(poses(tmp_path, match="#c"), clips["c"], atol=1e-6)


def test_a_converted_clip_is_repaired_and_keeps_its_first_quaternions_sign(tmp_path, walk):
    wanted = walk * np.repeat([1, -1, 1], [3, 4, 29])
    flawed = wanted.copy()
    flawed[:, :2] += 1000
    flawed[:, 3:7] *= 1.05
    flawed[40:60, 3:7] *= -1
    found = poses(write.gmr(tmp_path, flawed, 30))
    np.testing.assert_allclose(found, resampled(wanted, 30), atol=1e-6)


def test_a_benchmark_clip_keeps_its_place_and_its_stored_arrays(tmp_path):
    clip = generate_clip("walk", 20)
    clip.qpos[:, 0] += 3
    older = {"navi_vel": clip.gv_vel + 1, "kpt_npose": clip.kpt2gv_pose + 1}
    (motion,) = find_motions(write.npz(tmp_path / "m.npz", qpos=clip.qpos, **older), fps=30)
    found = motion.load()
    np.testing.assert_array_equal(found.qpos, clip.qpos)
    np.testing.assert_array_equal(found.gv_vel, older["navi_vel"])
    np.testing.assert_array_equal(found.kpt2gv_pose, older["kpt_npose"])
    np.testing.assert_allclose(found.kpt_cvel_in_gv, clip.kpt_cvel_in_gv, atol=3e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda q: {"qpos": q[:1]}, "at least 2"),
        (lambda q: {"qpos": q[:0]}, "at least 2"),
        (lambda q: {"qpos": q[:2], "fps": 120}, "at least 2"),
        (lambda q: {"qpos": q[:, :31]}, "24 joints"),
        (lambda q: {"qpos": q.astype(str), "fps": "fast"}, "fps is not"),
        (lambda q: {"qpos": q, "fps": 0}, "fps is 0"),
        (lambda q: {"qpos": q, "fps": [30, 60]}, "one rate"),
        (lambda q: {"qpos": q, "qvel": q[1:, 1:]}, "different lengths"),
        (lambda q: {"qpos": q, "qvel": q[:, 1:] + np.inf}, "in its qvel"),
        (lambda q: {"qpos": q * np.repeat([100, 1], [3, 33])}, "metres"),
        (lambda q: {"qpos": q * np.repeat([1, 0, 1], [3, 4, 29])}, "quaternion of length 0"),
        (lambda q: {"qpos": q, "joint_names": ["hip"] * 29}, "left_hip_pitch"),
        (lambda q: {"qpos": q, "joint_names": NAMES, "split_points": [500]}, "split_points"),
    ],
)
def test_nonsense_is_refused_with_the_file_and_the_cause(tmp_path, walk, change, cause):
    with pytest.raises(InputError, match=rf"^m\.npz: .*{cause}"):
        find_motions(write.npz(tmp_path / "m.npz", **change(walk)))


@pytest.mark.parametrize("layout", ["qpos", "gmr", "asap", "unitree", "opentrack"])
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, layout):
    path = WRITERS[layout][0](tmp_path, random_motion(0, frames=4), 30)
    content, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(60):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(len(content), size=2)] = random.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            assert np.isfinite(poses(path, fps=30, quat_order="xyzw")).all()
        except InputError:
            refused += 1
    assert refused
