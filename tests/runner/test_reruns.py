"""Running into a folder again reuses its rows only where they are shown to be this run's."""

import dataclasses
import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import save_clip

from mjx_eval import Action, InputError, Results, Tracker, evaluate, load_tracker
from mjx_eval.data.generate import generate_clip, generated_motion
from mjx_eval.runner import describe as provenance
from mjx_eval.trackers.builtin import pd
from mjx_eval.trackers.fingerprint import fingerprint

MOTIONS = [generated_motion("wave", 5), generated_motion("walk", 60)]
FACTORY = """
from mjx_eval import Action, Tracker
from mjx_eval.trackers.builtin import pd
import lab_tables

def make():
    def step(weights, memory, observation):
        target = observation.tables["target"] + 0.1
        return Action(target, target, target), memory

    return Tracker("mine", step, pd.GAINS, tables=lambda clip: {"target": lab_tables.of(clip)})
"""


def run(tracker, out, motions=MOTIONS):
    return evaluate(tracker, motions, scorer=None, out=out, lanes=1)


def test_a_built_in_tracker_with_another_step_is_another_tracker(tmp_path):
    mini = load_tracker("mini")
    first = run(mini, tmp_path)
    assert run("mini", tmp_path).clips == first.clips
    with pytest.raises(InputError, match="other tracker"):
        run(dataclasses.replace(mini, step=load_tracker("pd").step), tmp_path)


def scripted(change):
    def step(weights, memory, observation):
        target = observation.reference().qpos[7:] + memory
        return Action(target, target, target), change(memory)

    return Tracker("mine", step, pd.GAINS, init=lambda _: np.float32(0))


def test_the_fingerprint_sees_past_the_first_frame_and_into_large_constants():
    table = np.zeros(100_000, np.float32)
    changed = np.where(np.arange(len(table)) == 54_321, 1, table)
    changes = [lambda m: 2 * m, lambda m: 3 * m]
    changes += [lambda m, t=t: jnp.asarray(t)[m.astype(int)] for t in (table, changed)]
    assert len({fingerprint(scripted(change)) for change in changes}) == 4


def test_a_tracker_that_calls_python_is_never_resumed(tmp_path):
    tracker = scripted(
        lambda memory: jax.pure_callback(lambda m: m, memory, memory, vmap_method="sequential")
    )
    run(tracker, tmp_path)
    with pytest.raises(InputError, match="calls Python while it runs"):
        run(tracker, tmp_path)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    (tmp_path / "lab_policy.py").write_text(FACTORY)
    (tmp_path / "lab_tables.py").write_text("def of(clip): return clip.qpos[:, 7:]")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in ("lab_policy", "lab_tables"):
        sys.modules.pop(name, None)


def test_a_change_that_shows_only_in_a_moving_clips_tables_is_seen(lab, monkeypatch):
    first = run("lab_policy:make", lab / "run")
    assert run("lab_policy:make", lab / "run").clips == first.clips
    before = (lab / "run/results.json").read_bytes()
    monkeypatch.setattr("lab_tables.of", lambda clip: np.roll(clip.qpos[:, 7:], -1, axis=0))
    with pytest.raises(InputError, match="other tracker"):
        run("lab_policy:make", lab / "run")
    assert (lab / "run/results.json").read_bytes() == before


def test_a_factory_that_is_edited_in_a_live_process_runs_as_it_is_now(lab):
    first = run("lab_policy:make", None)
    (lab / "lab_policy.py").write_text(FACTORY.replace("0.1", "0.4"))
    second = run("lab_policy:make", None)
    assert second.overall.mpjpe > first.overall.mpjpe + 0.05
    assert second.provenance["tracker"]["files"] != first.provenance["tracker"]["files"]


def test_no_hash_is_recorded_for_a_module_that_the_user_imported(lab):
    __import__("lab_policy")
    (lab / "lab_policy.py").write_text(FACTORY.replace("0.1", "0.4"))
    assert load_tracker("lab_policy:make").files == {}


def test_kept_rows_take_the_manifests_new_notes(tmp_path):
    save_clip(tmp_path / "a.npz", generate_clip("wave", 5))
    for notes in ({}, {"source": "take 1", "description": "waves"}):
        (tmp_path / "m.json").write_text(json.dumps([{"path": "a.npz"} | notes]))
        run("pd", tmp_path / "run", tmp_path / "m.json")
    (row,) = Results.load(tmp_path / "run").clips
    assert (row.source, row.description) == ("take 1", "waves")


def test_rerunning_a_finished_run_changes_no_byte(tmp_path, monkeypatch):
    first = run("pd", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    monkeypatch.setattr(provenance, "cores", lambda: 99)
    assert run("pd", tmp_path).provenance == first.provenance
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_a_deleted_rollout_is_made_again_and_both_sittings_are_recorded(tmp_path):
    first = run("pd", tmp_path)
    wanted = first.rollout(first.clips[1]).trace.robot.qpos
    (tmp_path / "rollouts/000001.npz").unlink()
    second = run("pd", tmp_path)
    assert second.clips == first.clips
    np.testing.assert_array_equal(second.rollout(second.clips[1]).trace.robot.qpos, wanted)
    (earlier,) = second.provenance["resumed_from"]
    assert (earlier["usage"]["frames"], second.provenance["usage"]["frames"]) == (65, 60)
