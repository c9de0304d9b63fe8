import json
import re
import sys
from collections import Counter

import motion_writers as write
import numpy as np
import pytest
from common import save_clip
from scipy.spatial.transform import Rotation

from mjx_eval import Motion, find_motions, split_motions
from mjx_eval.data.datasets.convert import convert_motions
from mjx_eval.data.datasets.coverage import coverage
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.robots.reference import derive_clip


@pytest.fixture(scope="module")
def clip():
    return generate_clip("walk", 61)


def listed(manifest):
    return json.loads(manifest.read_text())


def test_convert_writes_what_the_benchmarks_converter_writes(
    cli, shared, tmp_path, converters_timing
):
    source = shared / "formats/gmr.pkl"
    assert cli("convert", source, "--out", tmp_path, "--default-family", "daily")[0] == 0
    with (
        np.load(tmp_path / "Daily/gmr.npz") as ours,
        np.load(shared / "sample/Daily/twist2_walk_008.npz") as theirs,
    ):
        assert sorted(ours) == sorted(theirs)
        assert ours["foot_contact"].dtype == bool
        for key in theirs:
            np.testing.assert_allclose(ours[key], theirs[key], atol=3e-4, err_msg=key)
        row = {"path": "Daily/gmr.npz", "category": "Daily", "frames": len(theirs["qpos"])}
    assert listed(tmp_path / "test.json") == [row]


def test_converted_clips_read_back_the_same(cli, tmp_path):
    assert cli("convert", "demo", "--out", tmp_path)[0] == 0
    for ours, source in zip(find_motions(tmp_path), find_motions("demo"), strict=True):
        assert (ours.name, ours.family) == (f"{source.name}.npz", source.family)
        wanted = source.load()
        wanted.qpos[:, :2] -= wanted.qpos[0, :2].copy()
        np.testing.assert_equal(ours.load(), wanted)


def test_convert_keeps_every_clip_apart_and_inside_its_folder(tmp_path, clip):
    names = ["a/x.csv", "b/x.csv", "y.pkl", "Y.npz", "z.pkl#v1.5"]
    motions = [*(Motion.of(clip, name, "Daily") for name in names), Motion.of(clip, "..", "../up")]
    rows = listed(convert_motions(motions, tmp_path / "out"))
    stems = ["Daily/a_x", "Daily/b_x", "Daily/y", "Daily/Y_2", "Daily/z_v1.5", "_up/_"]
    assert [row["path"] for row in rows] == [f"{stem}.npz" for stem in stems]
    assert len(list(tmp_path.rglob("*.npz"))) == len(find_motions(tmp_path / "out")) == 6


def test_convert_can_be_repeated_and_overwrites_nothing(cli, tmp_path, clip):
    source, out = save_clip(tmp_path / "in/Daily/m.npz", clip), tmp_path / "out"
    assert cli("convert", source, "--out", out)[0] == cli("convert", source, "--out", out)[0] == 0
    save_clip(source, generate_clip("wave", 61))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for folder in (out, tmp_path / "in"):
        code, _, err = cli("convert", source, "--out", folder)
        assert (code, "m.npz exists and holds something else" in err) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_split_is_balanced_and_keeps_each_source_motion_on_one_side(cli, tmp_path):
    for i in range(30):
        folder = tmp_path / "clips" / ("Daily" if i < 20 else "Ground")
        for j, name in enumerate([f"m{i}_seg1", f"m{i}_seg2_flipped", f"copy of {i}"]):
            write.table(folder / f"{name}.csv", write.random_motion([i, j % 2], frames=4))
    command = ["split", tmp_path / "clips", "--fps", 30, "--quat-order", "wxyz", "--out"]
    assert cli(*command, tmp_path / "a")[0] == 0
    train, test = (find_motions(tmp_path / f"a/{side}.json") for side in ("train", "test"))
    assert Counter(motion.family for motion in train) == {"Daily": 48, "Ground": 24}
    assert Counter(motion.family for motion in test) == {"Daily": 12, "Ground": 6}
    sources = [{re.search(r"\d+", motion.name)[0] for motion in side} for side in (train, test)]
    assert not sources[0] & sources[1]
    assert set(train + test) == set(find_motions(tmp_path / "clips", fps=30, quat_order="wxyz"))
    assert cli(*command, tmp_path / "a")[0] == 0
    assert cli(*command, tmp_path / "a", "--seed", 1)[0] == 2


def test_a_split_can_part_the_clips_of_one_file_and_obeys_a_source_column(cli, tmp_path, clip):
    write.opentrack(tmp_path, clip.qpos, 50, cuts=[15, 30, 45])
    (tmp_path / "all.csv").write_text("path,source\nm.npz#0,a\nm.npz#1,b\nm.npz#2,b\nm.npz#3,a\n")
    assert cli("split", tmp_path / "all.csv", "--out", tmp_path / "out")[0] == 0
    sides = [[m.name[-1] for m in find_motions(path)] for path in (tmp_path / "out").iterdir()]
    assert sorted(sides) == [["0", "3"], ["1", "2"]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_whose_name_is_not_utf8_gets_a_printable_one(cli, tmp_path):
    for i, name in enumerate(["caf\udce9", "tea"]):
        write.npz(tmp_path / f"clips/{name}.npz", qpos=write.random_motion(i))
    command = ["split", tmp_path / "clips", "--quat-order", "wxyz", "--out", tmp_path / "out"]
    assert cli(*command)[0] == 0
    names = {find_motions(side)[0].name for side in (tmp_path / "out").iterdir()}
    assert names == {r"caf\udce9.npz", "tea.npz"}


def flawed(qpos, frames, columns, add=0.0, times=1.0):
    qpos = qpos.astype(float)
    qpos[frames, columns] = qpos[frames, columns] * times + add
    return qpos


ALL, QUAT = slice(None), slice(3, 7)


@pytest.mark.parametrize(
    ("flaw", "line"),
    [
        ((0, 2, 1.35), "airborne start, frame 0: 1.35 m above the floor"),
        ((0, 2, -0.2), "sunken start, frame 0: 0.20 m below the floor"),
        ((ALL, 2, 0.14), r"floating, frame \d+: 0.14 m above the floor"),
        ((ALL, 2, -0.05), r"sunken, frame \d+: 0.05 m below the floor"),
        ((slice(17, None), 26, 1.58), "joint jump, frame 17: 79 rad/s at left_wrist_roll"),
        ((5, 27, 2.0), "joint limit, frame 5: 0.39 rad beyond it at left_wrist_pitch"),
        ((slice(9, None), 1, 1.0), "root jump, frame 9: 50 m/s"),
        ((ALL, 0, 12.0), "distant start, frame 0: 12.0 m from the origin"),
        ((30, QUAT, 0, 1.05), "quaternion norm, frame 30: off by 5.0%"),
        ((slice(20, 25), QUAT, 0, -1), "quaternion sign, frame 20: 2 flip"),
    ],
)
def test_check_and_run_name_each_defect_with_its_frame_and_size(
    cli, tmp_path, clip, caplog, flaw, line
):
    write.npz(tmp_path / "clean.npz", qpos=clip.qpos)
    write.gmr(tmp_path, flawed(clip.qpos, *flaw), 50)
    code, out, _ = cli("check", tmp_path)
    assert code == 0
    assert re.search(f"^m.pkl: {line}", out, re.MULTILINE)
    assert "2 usable, 1 of them with defects; 0 invalid" in out
    find_motions(tmp_path)
    kind, _, where = line.partition(", ")
    assert re.search(f"- {kind} in 1 clip; worst m.pkl, {where}", caplog.text)


def test_check_goes_on_past_invalid_clips_and_then_fails(cli, tmp_path, clip):
    save_clip(tmp_path / "Ground/good.npz", clip)
    (tmp_path / "[red]bad.pkl").touch()
    code, out, _ = cli("check", tmp_path)
    assert code == 2
    assert "[red]bad.pkl: invalid: is empty" in out
    assert re.search(r"Ground +0\.000 +1 ", out)


def test_coverage_is_that_of_motions_whose_measures_are_known(clip):
    def motion(size):
        qpos, ramp = np.tile(clip.qpos[0], (101, 1)), np.linspace(0, size, 101)[:, None]
        qpos[:, :3] += ramp * [0.6, 0.8, 0.1]
        qpos[:, 7:] -= ramp
        return Motion.of(derive_clip(qpos), str(size), "Daily")

    ((family, found),) = coverage(map(motion, [1, 2, 3, 4, 9])).items()
    assert (family, found.clips, found.hours) == ("Daily", 5, pytest.approx(505 / 50 / 3600))
    np.testing.assert_allclose(found[2:], [[2, 3, 4], [0.2, 0.3, 0.4], [1, 1.5, 2]], rtol=1e-4)


def test_root_turns_are_scipys_whatever_their_size_and_sign(clip):
    root = Rotation.random(len(clip.qpos), np.random.default_rng(0))
    qpos = clip.qpos.astype(float)
    qpos[:, 3:7] = 1.05 * root.as_quat(scalar_first=True)
    qpos[1, 3:7] = -qpos[0, 3:7]
    root = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    wanted = 50 * (root[1:] * root[:-1].inv()).as_rotvec()
    np.testing.assert_allclose(derive_clip(qpos).qvel[1:, 3:6], wanted, atol=2e-5)


@pytest.mark.parametrize("column", ["source", "motion_id"])
def test_a_manifests_sources_join_the_rule_for_names_and_do_not_replace_it(tmp_path, column):
    rows = []
    for i in range(24):
        name = f"{i // 2}{'_flipped' if i % 2 else ''}.npz"
        save_clip(tmp_path / name, generate_clip("wave", 5 + i))
        rows.append({"path": name, column: f"id{max(i, 2)}"})
    (tmp_path / "m.json").write_text(json.dumps(rows))
    for seed in range(5):
        sides = split_motions(tmp_path / "m.json", tmp_path / f"{seed}", seed=seed)
        train, test = ({int(m.name[:-4].split("_")[0]) for m in side} for side in sides.values())
        assert not train & test
        assert (0 in test) == (1 in test)
