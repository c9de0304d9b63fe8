import dataclasses

import mujoco
import numpy as np
import pytest
from common import save_clip, with_provenance

from mjx_eval import Conditions, Evaluator, InputError, evaluate, load_tracker
from mjx_eval.data.generate import generate_clip
from mjx_eval.engines.scene import Scene
from mjx_eval.studies.verification import verify


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for frames, kind in enumerate(["walk", "reach", "wave"] * 2, 20):
        save_clip(folder / kind / f"{frames}.npz", generate_clip(kind, frames))
    return folder


@pytest.fixture(scope="module")
def run(clips, tmp_path_factory):
    return evaluate("pd", clips, scorer=None, engine="native", out=tmp_path_factory.mktemp("run"))


def test_a_sound_run_agrees_given_only_its_folder(cli, run):
    code, text, _ = cli("verify", run.folder)
    assert (code, "Agrees" in text) == (0, True)


def test_a_wrong_integrator_is_caught(cli, clips, tmp_path, monkeypatch):
    prepare = Scene._prepare

    def implicit(self, spec):
        model = prepare(self, spec)
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        return model

    with monkeypatch.context() as patch:
        patch.setattr(Scene, "_prepare", implicit)
        evaluate("pd", clips, scorer=None, engine="native", out=tmp_path)
    code, text, _ = cli("verify", tmp_path)
    assert (code, "DISAGREES" in text, "Joints in the first 0.2 s, rad: " in text) == (
        1,
        True,
        True,
    )


def test_disturbances_are_replayed_and_wrong_scores_or_a_blow_up_are_caught(
    pd_evaluator, clips, tmp_path
):
    noisy = Conditions(reference_noise=0.02, kp_scale=0.8, seed=7)
    run = pd_evaluator.run(clips, conditions=noisy, out=tmp_path)
    rows = [
        dataclasses.replace(clip, metrics=clip.metrics | {"score": clip.metrics["score"] + 0.05})
        for clip in run.clips
    ]
    rows[0] = dataclasses.replace(rows[0], ending="diverged")
    found = verify(dataclasses.replace(run, clips=rows), scorer=pd_evaluator.scorer)
    outside = {check.name: len(check.outside) for check in found.checks if check.outside}
    assert outside == {"Score, 0 to 1": 6, "Diverges only in this run": 1}
    assert not any(check.passed for check in found.checks if check.outside)
    # Other noise would move the joints by hundredths of a radian.
    assert found.checks[0].chaos < 1e-3


def test_other_inputs_than_the_runs_are_refused(run, pd_evaluator, tmp_path):
    save_clip(tmp_path / "other.npz", generate_clip("walk", 9))
    pd = load_tracker("pd")
    softer = dataclasses.replace(pd, gains=pd.gains._replace(kp=pd.gains.kp / 2))
    for change, cause in [
        ({"tracker": pd, "motions": tmp_path}, "has changed"),
        ({"tracker": softer}, "not the weights"),
        ({"scorer": pd_evaluator.scorer}, "not the scorer"),
        ({"clips": 2}, "3 or more"),
    ]:
        with pytest.raises(InputError, match=cause):
            verify(run, **change)


def test_a_run_cannot_name_code_to_import(run, tmp_path):
    (tmp_path / "policy.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    command = {"command": {"tracker": f"{tmp_path / 'policy.py'}:tracker"}}
    with pytest.raises(InputError, match="`tracker="):
        verify(with_provenance(run, **command))
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_mjx_agrees(clips, tmp_path):
    run = Evaluator(load_tracker("mini"), None, engine="jax").run(clips, out=tmp_path)
    assert verify(run, motions=clips).agrees


@pytest.mark.parametrize(
    ("words", "folder"),
    [("leaderboard --trackers pd", "pd"), ("sweep --tracker pd --set kp_scale=0.9", "000")],
)
def test_any_commands_run_finds_its_clips_and_how_they_were_read(cli, tmp_path, words, folder):
    for seed in range(3):
        np.save(tmp_path / f"{seed}.npy", generate_clip("wave", 12, seed).qpos)
    reading = "--motions", tmp_path, "--fps", 30, "--quat-order", "wxyz"
    assert cli(*words.split(), *reading, "--out", tmp_path / "out")[0] == 0
    code, out, err = cli("verify", tmp_path / "out" / folder)
    assert code == 0 and "Agrees" in out, err
