"""Runs that are stopped, resumed, or spread over devices and hosts, as real processes."""

import dataclasses
import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from common import save_clip

from mjx_eval import Action, Conditions, Evaluator, InputError, Results, Tracker, evaluate
from mjx_eval.data.generate import generate_clip, generated_motion
from mjx_eval.engines.lanes import CoreLanes
from mjx_eval.engines.native import NativeEngine
from mjx_eval.runner import schedule
from mjx_eval.trackers.builtin import pd

CLIPS = 24


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for i in range(CLIPS):
        save_clip(folder / f"Daily/{i:02d}.npz", generate_clip("walk", 100 + 3 * i, seed=i))
    return folder


def start(clips, out, *more, before="", env=None):
    words = ["run", "--tracker", "pd", "--motions", clips, "--out", out, "--lanes", 2, *more]
    script = f"{before}\nfrom mjx_eval.cli import main\nraise SystemExit(main())"
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
    )


def ended(process):
    try:
        _, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    return process.returncode, errors


@pytest.fixture(scope="module")
def uninterrupted(clips, tmp_path_factory):
    return evaluate("pd", clips, out=tmp_path_factory.mktemp("whole"), lanes=2)


def assert_same(folder, wanted):
    found = Results.load(folder)
    assert not found.partial
    assert found.clips == wanted.clips
    for row in found.clips:
        np.testing.assert_array_equal(*(r.rollout(row).trace.robot.qpos for r in (found, wanted)))


def assert_resumes(cli, clips, out, wanted):
    kept = (out / "rows.0.jsonl").read_bytes().count(b"\n")
    assert 0 < kept < CLIPS
    code, _, notes = cli("run", "--tracker", "pd", "--motions", clips, "--out", out)
    assert code == 0
    assert f"kept {kept} of {CLIPS} clips" in notes
    assert Results.load(out).provenance["lanes"] == 2
    assert_same(out, wanted)
    assert not list(out.rglob("*.part"))


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name
)
def test_a_stopped_run_resumes_to_the_same_results(cli, clips, uninterrupted, tmp_path, stop):
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process, journal = start(clips, tmp_path, before=restore), tmp_path / "rows.0.jsonl"
    while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") > 2):
        time.sleep(0.005)
    process.send_signal(stop)
    code, errors = ended(process)
    assert code != 0
    assert "Traceback" not in errors
    if stop == signal.SIGKILL:
        with journal.open("a") as file:
            file.write('{"traj_id": 3, "cli')  # as a machine that loses power may leave it
    else:
        assert json.loads((tmp_path / "results.json").read_text())["partial"]
        assert "partial" in Results.load(tmp_path).table().title
    assert_resumes(cli, clips, tmp_path, uninterrupted)


def test_a_run_that_fills_the_disk_says_so_and_resumes(cli, clips, uninterrupted, tmp_path):
    # From the sixth clip on, the kernel refuses to let any file grow past 9 kB.
    limit = """
import resource
from mjx_eval.results.run_folder import RunFolder
add, added = RunFolder.add_rollout, []
def add_until_full(*arguments):
    added.append(None)
    if len(added) == 6:
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
    add(*arguments)
RunFolder.add_rollout = add_until_full
"""
    code, errors = ended(start(clips, tmp_path, before=limit))
    assert code == 2
    assert "make room and run the same command again" in errors.splitlines()[-1]
    assert_resumes(cli, clips, tmp_path, uninterrupted)


def test_a_folder_with_a_different_run_is_left_alone(pd_evaluator, tmp_path):
    motions = [generated_motion("wave", 10)]
    pd_evaluator.run(motions, out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(InputError, match="other clips"):
        pd_evaluator.run([generated_motion("wave", 11)], out=tmp_path)
    with pytest.raises(InputError, match="other off_protocol"):
        pd_evaluator.run(motions, conditions=Conditions(push=1), out=tmp_path)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_another_programs_results_are_not_overwritten(pd_evaluator, tmp_path):
    (tmp_path / "results.json").write_text("theirs")
    with pytest.raises(InputError, match="holds other results"):
        pd_evaluator.run([generated_motion("wave", 10)], out=tmp_path)
    assert (tmp_path / "results.json").read_text() == "theirs"


def test_an_edited_policy_function_does_not_resume_the_old_results(tmp_path):
    def tracker(offset):
        def step(weights, memory, observation):
            angles = observation.reference().qpos[7:]
            return Action(angles + offset, angles, angles), memory

        return Tracker("mine", step, pd.GAINS)

    motions = [generated_motion("wave", 5)]
    first = evaluate(tracker(0.1), motions, out=tmp_path, lanes=1)
    assert evaluate(tracker(0.1), motions, out=tmp_path).clips == first.clips
    with pytest.raises(InputError, match="other tracker"):
        evaluate(tracker(0.2), motions, out=tmp_path)


def test_two_runs_cannot_write_one_folder(pd_evaluator, tmp_path):
    motions = [generated_motion("wave", 10)]

    def intrude(done, to_do):
        with pytest.raises(InputError, match="another run is writing"):
            pd_evaluator.run(motions, out=tmp_path)
        refusals.append(done)

    refusals = []
    pd_evaluator.run(motions, out=tmp_path, progress=intrude)
    assert refusals == [10]


def test_several_devices_give_the_results_of_one(clips, uninterrupted, tmp_path):
    code, errors = ended(start(clips, tmp_path, env={"JAX_NUM_CPU_DEVICES": "3"}))
    assert code == 0, errors
    assert Results.load(tmp_path).provenance["device"]["count"] == 3
    assert_same(tmp_path, uninterrupted)


def on_two_hosts(clips, out, *options_of_each):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        cluster = "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--hosts", 2
    processes = [
        start(clips, out, *cluster, "--host-index", index, *options)
        for index, options in enumerate(options_of_each)
    ]
    return [ended(process) for process in processes]


def test_two_hosts_merge_into_the_results_of_one(clips, uninterrupted, tmp_path):
    for code, errors in on_two_hosts(clips, tmp_path, (), ()):
        assert code == 0, errors
    assert [(tmp_path / f"rows.{i}.jsonl").read_text().count("\n") for i in range(2)] == [12, 12]
    assert_same(tmp_path, uninterrupted)


def test_hosts_with_different_settings_are_not_merged(clips, tmp_path):
    for code, errors in on_two_hosts(clips, tmp_path, (), ("--termination", "trunk")):
        assert code == 2
        assert "host 1 differs from host 0 in its settings" in errors


def assert_start_alike(folder, wanted):
    found = Results.load(folder)
    assert [row.clip for row in found.clips] == [row.clip for row in wanted.clips[:4]]
    for row in found.clips:
        poses = (run.rollout(row).trace.robot.qpos[:10] for run in (found, wanted))
        np.testing.assert_allclose(*poses, atol=5e-4)
    assert found.overall.mpjpe == pytest.approx(
        Results(wanted.clips[:4], wanted.provenance).overall.mpjpe, rel=0.02
    )
    return found.provenance["device"]


@pytest.mark.parametrize("engine", ["jax", "warp"])
def test_mjx_engines_agree_with_native_on_two_devices(clips, uninterrupted, tmp_path, engine):
    options = "--engine", engine, "--limit", 4, "--lanes", 1
    code, errors = ended(start(clips, tmp_path, *options, env={"JAX_NUM_CPU_DEVICES": "2"}))
    assert code == 0, errors
    assert assert_start_alike(tmp_path, uninterrupted)["count"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["jax", "warp"])
def test_mjx_engines_run_on_two_hosts_of_two_devices(
    clips, uninterrupted, tmp_path, monkeypatch, engine
):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    options = "--engine", engine, "--limit", 4, "--lanes", 1
    for code, errors in on_two_hosts(clips, tmp_path, options, options):
        assert code == 0, errors
    device = assert_start_alike(tmp_path, uninterrupted)
    assert (device["count"], device["hosts"]) == (2, 2)


def test_narrowing_the_batch_changes_no_rollout(monkeypatch, pd_evaluator, tmp_path):
    monkeypatch.setattr(schedule, "_NARROWEST", 1)
    monkeypatch.setattr(schedule, "_SHORTEST_TAIL", 50)
    motions = [generated_motion("wave", frames) for frames in (30, 300, 20, 40, 45, 28)]
    wide = pd_evaluator.run(motions, out=tmp_path / "wide")
    monkeypatch.setattr(CoreLanes, "narrows", True)
    evaluator = Evaluator(pd_evaluator.tracker, pd_evaluator.scorer, lanes=4)
    assert isinstance(evaluator.program.engine, NativeEngine)
    narrowed = evaluator.run(motions, out=tmp_path / "narrowed")
    assert [run.provenance["usage"]["lane_frames"] for run in (narrowed, wide)] == [
        4 * 100 + 200,
        4 * 300,
    ]
    for ours, theirs in zip(narrowed.clips, wide.clips, strict=True):
        np.testing.assert_allclose(ours.window_logits, theirs.window_logits, atol=1e-5)
        assert (
            dataclasses.replace(ours, metrics=theirs.metrics, window_logits=theirs.window_logits)
            == theirs
        )
        poses = [run.rollout(ours).trace.robot.qpos for run in (narrowed, wide)]
        np.testing.assert_array_equal(*poses)
