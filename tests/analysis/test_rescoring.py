import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from common import random_scorer

from mjx_eval import Evaluator, InputError, Motion, Results, load_tracker
from mjx_eval.analysis.rescoring import rescore
from mjx_eval.data.generate import generate_clip

LENGTHS = {"walk": 280, "reach": 30, "wave": 2, "sit": 170}


def clips():
    return [Motion.of(generate_clip(kind, frames), kind) for kind, frames in LENGTHS.items()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_rows(found, wanted, but=()):
    for ours, theirs in zip(found.clips, wanted.clips, strict=True):
        for key, value in theirs.to_json().items():
            close = pytest.approx(value, 1e-4, 1e-5) if isinstance(value, float | list) else value
            assert key in but or ours.to_json()[key] == close, (ours.clip, key)


@pytest.fixture(scope="module")
def whole(pd_evaluator, tmp_path_factory):
    return pd_evaluator.run(clips(), out=tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def other_evaluator():
    """Another rule and scorer, and only poses kept. It blows up in frame 20 of a 31-frame clip."""
    pd = load_tracker("pd")

    def step(weights, memory, seen):
        action, memory = pd.step(weights, memory, seen)
        broken = ((seen.length == 31) & (seen.frame == 20)) | (seen.length == 32)
        return action._replace(target=jnp.where(broken, jnp.nan, action.target)), memory

    scorer = random_scorer(window=100, blocks=("foot_acc", "next_ref2acu_gv_vel", "joint_pos"))
    return Evaluator(dataclasses.replace(pd, step=step), scorer, lanes=4, termination="trunk")


@pytest.fixture(scope="module")
def poses_only(other_evaluator, tmp_path_factory):
    return other_evaluator.run(clips(), out=tmp_path_factory.mktemp("poses"))


def test_rescoring_gives_the_run_that_the_other_scorer_and_rule_would_have(
    whole, poses_only, other_evaluator, tmp_path
):
    before = contents(whole.folder)
    rescore(whole.folder, tmp_path / "out", scorer=other_evaluator.scorer, termination="trunk")
    found = Results.load(tmp_path / "out")
    assert_same_rows(found, poses_only)
    assert found.provenance["scorer"] == poses_only.provenance["scorer"]
    assert [c.termination_step for c in found.clips] != [c.termination_step for c in whole.clips]
    assert found.rollout(found.clips[0]).whole
    assert contents(whole.folder) == before


def test_a_default_run_can_change_its_rule_from_the_command_line(cli, whole, poses_only):
    assert cli("rescore", poses_only.folder, "--termination", "whole_body")[0] == 0
    found = Results.load(f"{poses_only.folder}-rescored")
    assert_same_rows(found, whole, but=("score", "window_logits"))
    assert found.overall.score == poses_only.overall.score


def test_diverged_clips_are_rescored_as_they_were_run(other_evaluator, tmp_path, monkeypatch):
    settings = dataclasses.replace(other_evaluator.settings, save_rollouts=True)
    monkeypatch.setattr(other_evaluator, "settings", settings)
    motions = [Motion.of(generate_clip("reach", frames), str(frames)) for frames in (31, 32)]
    run = other_evaluator.run(motions, out=tmp_path / "run")
    assert [clip.nonfinite_frame for clip in run.clips] == [20, 0]
    found = rescore(run, tmp_path / "out", scorer=other_evaluator.scorer, termination="trunk")
    assert_same_rows(found, run)


def test_a_clip_whose_keypoints_its_poses_do_not_give_is_refused(other_evaluator, tmp_path):
    clip = generate_clip("reach", 30)
    clip.kpt2gv_pose[:, 3, 2, 3] += np.linspace(0, 0.02, 30)
    run = other_evaluator.run([Motion.of(clip, "edited")], out=tmp_path / "run")
    with pytest.raises(InputError, match=r"edited.*`save_rollouts="):
        rescore(run, tmp_path / "out", termination="whole_body")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_nothing_is_overwritten_and_what_cannot_be_done_is_named(cli, poses_only):
    run, before = poses_only.folder, contents(poses_only.folder)
    for words, cause in [
        (["--termination", "trunk", "--out", run], "not empty"),
        (["--scorer", "proxy"], "--save-rollouts"),
        ([], "nothing to change"),
    ]:
        code, _, error = cli("rescore", run, *words)
        assert (code, cause in error) == (2, True)
    assert contents(run) == before
