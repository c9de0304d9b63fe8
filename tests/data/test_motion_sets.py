import json
import os
import subprocess
import sys

import motion_writers as write
import numpy as np
import pytest
from common import save_clip

from mjx_eval import InputError, find_motions
from mjx_eval.cli import parse
from mjx_eval.data.downloads import catalogue as downloads
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.motions import motion_file, verdict_cache


@pytest.fixture(scope="module")
def clip():
    return generate_clip("walk", 61)


@pytest.fixture
def dataset(tmp_path, clip):
    save_clip(tmp_path / "daily/a walk.npz", clip)
    save_clip(tmp_path / "daily/a walk_flipped.npz", clip)
    write.unitree(tmp_path / "highly-dynamic/deep", clip.qpos, 30)
    write.sonic_deploy(tmp_path / "My Dances/tango", clip.qpos, 50)
    (tmp_path / "door").mkdir()
    write.hdmi(tmp_path / "door", clip.qpos, 25)
    for ignored in ("README.txt", "daily/._a walk.npz"):
        (tmp_path / ignored).write_text("not a motion")
    return tmp_path


def summary(motions):
    return [(m.name, m.family, m.frames, m.description) for m in motions]


def names(source, **options):
    return [motion.name for motion in find_motions(source, fps=30, **options)]


def test_a_folder_of_mixed_layouts_takes_its_families_from_sub_folders(dataset):
    (dataset / "daily/loop").symlink_to(dataset)
    assert summary(find_motions(dataset, fps=30)) == [
        ("My Dances/tango", "My Dances", 61, ""),
        ("daily/a walk.npz", "Daily", 61, ""),
        ("daily/a walk_flipped.npz", "Daily", 61, ""),
        ("door", "Other", 121, ""),
        ("highly-dynamic/deep/m.csv", "HighlyDynamic", 101, ""),
    ]


ROWS = [
    {"path": "highly-dynamic\\deep\\m.csv", "category": "GROUND", "fps": 37.5, "text": "up, down"},
    {"path": "./daily/a walk.npz"},
    {"path": "My Dances/tango/", "category": "Tango"},
]
CSV = (
    'path,family,fps,description\nhighly-dynamic/deep/m.csv,Ground,37.5,"up, down"\n'
    "daily/a walk.npz,,,\nMy Dances/tango,Tango\n"
)
MANIFESTS = {
    "list.json": json.dumps(ROWS).encode(),
    "wrapped.json": json.dumps({"name": "mine", "clips": ROWS}).encode("utf-16"),
    "clean.csv": CSV.encode(),
    "titled.csv": ("\ufeffMy clips,,\n\n" + CSV.replace("\n", "\r\n\r\n")).encode(),
    "german.csv": b";File Name;Category;Frame rate (Hz);Caption\n"
    b"1;highly-dynamic\\deep\\m.csv;ground;37,5;up, down\n2;daily\\a walk.npz;;;\n"
    b"3;My Dances\\tango;Tango;;\n;;;;\n",
    "tabs.tsv": CSV.replace(",", "\t").replace('"up\t down"', "up, down").encode(),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_as_people_save_it_gives_the_same_clips(dataset, name):
    (dataset / name).write_bytes(MANIFESTS[name])
    assert summary(find_motions(dataset / name, fps=120)) == [
        ("highly-dynamic/deep/m.csv", "Ground", 81, "up, down"),
        ("daily/a walk.npz", "Daily", 61, ""),
        ("My Dances/tango", "Tango", 61, ""),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.json", '[{"path": "door"},]', "not valid JSON"),
        ("m.json", '[{"category": "Daily"}, {"path": "door", "fps": "x"}]', "(?s)entry 1.*entry 2"),
        ("m.json", '["door", "gone.npz"]', "gone.npz: does not exist"),
        ("m.json", '["door", "./door/motion.npz"]', r"door \(again\): is listed more than once"),
        ("m.json", '["door/motion.npz#2"]', "is not a clip of that file"),
        ("m.json", "[]", "no clips"),
        ("m.csv", "path,description\ndoor,up, down\n", "line 2: it has more cells"),
        ("m.csv", 'path,description\ndoor,"up\ndoor,down\n', "in quotes"),
        ("m.csv", "path,fps\ndoor,-3\n", "line 2: its rate is -3"),
    ],
)
def test_a_bad_manifest_is_refused_with_the_row(dataset, name, content, cause):
    (dataset / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        find_motions(dataset / name)


def test_a_manifest_from_macos_finds_accented_names(tmp_path, clip):
    save_clip(tmp_path / "caf\u00e9.npz", clip)
    (tmp_path / "test.json").write_text(json.dumps(["cafe\u0301.npz"]))
    assert len(find_motions(tmp_path)) == 1


def test_clips_are_selected_without_reading_the_others(dataset):
    (dataset / "zebra.npz").write_text("broken")
    walks = ["daily/a walk.npz", "daily/a walk_flipped.npz"]
    assert names(dataset, families=["DAILY"]) == names(dataset, match="A W*.npz") == walks
    assert names(dataset, families=["Daily,my dances"], skip_flipped=True) == [
        "My Dances/tango",
        walks[0],
    ]
    assert names(dataset, limit=3) == ["My Dances/tango", *walks]
    assert names("demo", families=["Ground"], limit=1) == ["Ground/crouch_0"]
    with pytest.raises(
        InputError, match=r"`families=.*takes Daily, HighlyDynamic, My Dances, Other"
    ):
        names(dataset, families=["Dayly"])
    with pytest.raises(InputError, match="no clip is selected"):
        names(dataset, match="swim")


def test_all_problems_are_listed_together_or_skipped_by_name(dataset):
    (dataset / "0.npz").write_text("broken")
    with pytest.raises(InputError, match=r"`skip_invalid=.*to use the other 4") as refusal:
        find_motions(dataset)
    listed = [line.split(":")[0] for line in str(refusal.value).splitlines()[1:]]
    assert listed == ["- 0.npz", "- highly-dynamic/deep/m.csv"]
    motions = find_motions(dataset, skip_invalid=True)
    assert (len(motions), list(motions.skipped)) == (4, ["0.npz", "highly-dynamic/deep/m.csv"])
    assert len(find_motions(dataset, skip_invalid=True, limit=2)) == 2
    with pytest.raises(InputError, match=r"0\.npz"):
        find_motions(dataset / "0.npz", skip_invalid=True)


def test_a_skipped_clip_is_named_in_the_result_and_is_no_failure(pd_evaluator, tmp_path):
    save_clip(tmp_path / "clips/good.npz", generate_clip("wave", 10))
    (tmp_path / "clips/bad.npz").write_text("broken")
    pd_evaluator.run(find_motions(tmp_path / "clips", skip_invalid=True), out=tmp_path / "run")
    text = (tmp_path / "run/results.json").read_text()
    overall = json.loads(text)["overall_summary"]
    assert (overall["total"], overall["success_rate"]) == (1, 1)
    assert '"bad.npz": "cannot be read' in text


def test_the_harnesss_clip_flags_are_understood(dataset, tmp_path_factory):
    lists = tmp_path_factory.mktemp("lists")
    paths = ["door", "daily/a walk_flipped.npz", "daily/a walk.npz", "My Dances/tango"]
    (lists / "test.json").write_text(json.dumps(paths))
    flags = ["--mocap_path", dataset, "--test_json", lists / "test.json", "--skip_flipped"]
    flags += ["--categories", "Daily", "My Dances", "--max_trajs", 1]
    _, arguments = parse(["run", "--tracker", "pd", *map(str, flags)])
    motions = arguments.find_motions()
    assert [motion.name for motion in motions] == ["daily/a walk.npz"]


def test_humantracker_is_the_fetched_split_unless_a_path_has_that_name(dataset, clip, monkeypatch):
    monkeypatch.chdir(dataset)
    with pytest.raises(InputError, match="mjx-eval fetch humantracker"):
        find_motions("humantracker")
    monkeypatch.setattr(downloads, "cached_path", {"humantracker": dataset / "door"}.get)
    assert names("humantracker") == ["door"]
    for name in ("humantracker", "demo"):
        save_clip(dataset / name / "mine.npz", clip)
        assert names(name) == ["mine.npz"]


@pytest.fixture
def opened(monkeypatch):
    """The files that are parsed. Verdicts are cached at once, however new the file."""
    paths, open_motion = [], motion_file.open_motion
    monkeypatch.setattr(verdict_cache, "_SETTLED_SECONDS", -1)
    monkeypatch.setattr(
        motion_file, "open_motion", lambda path, *a: paths.append(path) or open_motion(path, *a)
    )
    return paths


def test_the_digest_follows_the_file_its_sidecar_and_the_options(dataset, clip, opened):
    def digests(**options):
        return {m.name: m.digest for m in find_motions(dataset, **{"fps": 30} | options)}

    def changed(after):
        return [name for name in before if before[name] != after[name]]

    before, table = digests(), "highly-dynamic/deep/m.csv"
    assert changed(digests(fps=60)) == changed(digests(quat_order="wxyz")) == [table]
    meta = dataset / "door/meta.json"
    stamp = meta.stat()
    meta.write_text(meta.read_text().replace('"fps": 25', '"fps": 26'))
    os.utime(meta, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    write.table(dataset / "My Dances/tango/body_pos.csv", clip.qpos[:, :3] * 1.01)
    assert changed(digests()) == ["My Dances/tango", "door"]


def test_an_unchanged_dataset_is_not_read_again_until_it_is_used(
    dataset, opened, tmp_path_factory, monkeypatch
):
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MJX_EVAL_CACHE", str(cache))
    first = find_motions(dataset, fps=30)
    second = find_motions(dataset, fps=30)
    assert len(opened) == len(first)
    assert (second, second.defects) == (first, first.defects)
    for cold, warm in zip(first, second, strict=True):
        np.testing.assert_equal(warm.load(), cold.load())
    (record,) = cache.glob("checked/*.json")
    record.write_text('{"cut sho')
    assert find_motions(dataset, fps=30) == first


def test_a_file_of_many_clips_is_parsed_once_for_all_of_them(tmp_path, clip, opened):
    path = write.opentrack(tmp_path, clip.qpos, 50, cuts=range(10, 60, 10))
    for _ in ("cold", "warm"):
        opened.clear()
        assert [len(motion.load().qpos) for motion in find_motions(path)] == [10] * 5 + [11]
        assert opened == [path]


def test_a_file_that_changes_after_its_check_is_not_used(tmp_path, clip):
    (motion,) = find_motions(save_clip(tmp_path / "m.npz", clip))
    save_clip(tmp_path / "m.npz", generate_clip("wave", 10))
    with pytest.raises(InputError, match="changed after it was checked"):
        motion.load()


def test_clips_load_without_slow_libraries(dataset):
    script = (
        "import sys, mjx_eval; [m.load() for m in mjx_eval.find_motions(sys.argv[1], fps=30)];"
        " assert not {'scipy', 'jax', 'joblib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, dataset], check=True)
