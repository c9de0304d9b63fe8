"""What we write is never read back as input, never replaces a user's file, and leaves no drafts."""

import json
import os
from pathlib import Path

import pytest
from common import save_clip

from mjx_eval import InputError, Results, convert_motions, evaluate, find_motions, repeat, sweep
from mjx_eval.data.generate import demo_motions, generate_clip, generated_motion
from mjx_eval.preferences.export import export_rollouts
from mjx_eval.support.folders import new_folder

NAMES = ["a.npz", "b.npz"]


@pytest.fixture(autouse=True)
def two_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(NAMES):
        save_clip(tmp_path / name, generate_clip("wave", 10, seed))


def found(source="."):
    return [motion.name for motion in find_motions(source)]


@pytest.mark.parametrize("out", ["runs/pd", "."])
def test_a_search_enters_no_run(pd_evaluator, out, caplog):
    export_rollouts(pd_evaluator.run(".", out=out), "exported")
    assert found() == NAMES
    assert "manifest" not in caplog.text


def test_a_search_enters_no_sweep_or_scores(cli):
    sweep("pd", ".", {"kp_scale": [1, 2]}, out="sweep", lanes=1)
    assert cli("plausibility", "a.npz", "--out", "scores")[0] == 0
    assert found() == NAMES


def test_converted_copies_do_not_double_their_folder(cli):
    for _ in range(2):
        code, out, _ = cli("convert", ".", "--out", "conv")
        assert code == 0 and "Wrote 2 clip" in out
    Path("conv/test.json").unlink()  # as if it had been interrupted
    assert found() == NAMES
    assert found("conv") == [f"Other/{name}" for name in NAMES]


def test_a_folder_of_nothing_but_conversions_is_a_dataset():
    for name in NAMES:
        convert_motions(name, f"all/{name[0]}")
    assert found("all") == ["a/Other/a.npz", "b/Other/b.npz"]


def test_results_in_a_folder_called_demo_are_not_the_demos_clips(pd_evaluator):
    pd_evaluator.run(".", out="demo/pd")
    assert found("demo") == [motion.name for motion in demo_motions()]


def test_output_json_replaces_earlier_results_and_nothing_else(cli):
    Path("m.json").write_text(manifest := json.dumps(NAMES))
    words = "run", "--tracker", "pd", "--motions", "m.json", "--lanes", 1, "--output-json"
    code, _, err = cli(*words, "m.json")
    assert code == 2 and "m.json exists and holds no results" in err
    assert Path("m.json").read_text() == manifest
    assert [cli(*words, "out.json")[0] for _ in range(2)] == [0, 0]


def test_a_sweep_does_not_replace_a_users_table():
    Path("sweep.csv").write_text("mine")
    with pytest.raises(InputError, match="is not from this sweep"):
        sweep("pd", "a.npz", {"kp_scale": [1]}, out=".")


def test_a_tilde_is_the_home_folder_everywhere(pd_evaluator, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    pd_evaluator.run(NAMES, out="~/run").save("~/saved")
    repeat(pd_evaluator, NAMES, 1, out="~/repeats")
    sweep("pd", NAMES, {"kp_scale": [1]}, out="~/sweep", lanes=1)
    assert set(os.listdir(home)) >= {"repeats", "run", "saved", "sweep"}
    assert not Path("~").exists()
    assert Results.load("~/saved").clips == Results.load("~/run").clips


def test_saving_results_does_not_replace_another_runs(pd_evaluator):
    first, second = (pd_evaluator.run(name) for name in NAMES)
    for _ in range(2):
        first.save("saved")
    with pytest.raises(InputError, match="holds other results"):
        second.save("saved")


def test_paths_in_a_list_are_named_below_their_common_folder():
    other = save_clip(Path("Ground/a.npz"), generate_clip("sit", 10))
    results = evaluate("pd", ["a.npz", other], scorer="none", lanes=1)
    assert [row.clip for row in results.clips] == ["a.npz", "Ground/a.npz"]
    assert results.clips[1].category == "Ground" and results.score_label is None
    with pytest.raises(InputError, match="only paths"):
        find_motions(["a.npz", generated_motion("wave", 5)])


def test_a_rerun_removes_its_own_drafts_and_no_others(pd_evaluator):
    def everything():
        pd_evaluator.run(NAMES, out="run")
        convert_motions(NAMES, "conv")

    everything()
    ours = ["run/.results.json", "run/.run.json", "run/rollouts/.000001.npz", "conv/Other/.a.npz"]
    for name in [*ours, "conv/.test.json", "conv/Other/.theirs.npz"]:
        Path(f"{name}.0123abcd.part").touch()
    Path(".new.0123abcd.part/inner").mkdir(parents=True)
    everything()
    with new_folder(Path("new")):
        pass
    assert [path.name for path in Path().rglob("*.part")] == [".theirs.npz.0123abcd.part"]


def test_converted_clips_are_on_the_disk_before_their_manifest_is(monkeypatch):
    synced, sync = set(), os.fsync

    def record(descriptor):
        sync(descriptor)
        if not Path("conv/test.json").exists():
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record)
    convert_motions(".", "conv")
    assert {path.stat().st_ino for path in Path("conv").rglob("*")} <= synced
