"""What the scheduler does only for accelerators: narrowing the batch, and rerunning overflows."""

import numpy as np
import pytest
from fake_engine import FakeEngine, joints_following

from mjx_eval import Evaluator, InputError, Motion, Variant, engines, load_tracker
from mjx_eval.data.generate import generate_clip, generated_motion
from mjx_eval.runner import schedule


@pytest.fixture
def evaluator(monkeypatch):
    monkeypatch.setattr(engines, "make_engine", lambda name, scene: FakeEngine())
    return lambda **settings: Evaluator(load_tracker("pd"), None, **settings)


def assert_each_clip_was_followed_once(results, motions):
    assert [row.clip for row in results.clips] == [motion.name for motion in motions]
    for row, motion in zip(results.clips, motions, strict=True):
        joints = results.rollout(row).trace.robot.qpos[:, 7:]
        np.testing.assert_allclose(joints, joints_following(motion.load()), atol=1e-5)


def crowded(name, frames, room):
    """A clip that needs this much room in its last frames."""
    clip = generate_clip("wave", frames)
    clip.qpos[-3:, 7] = room
    return Motion.of(clip, name)


def test_a_long_tail_runs_on_a_narrower_batch(evaluator, tmp_path):
    lengths = [700, 40, 650, *[30] * 125]
    motions = [Motion.of(generate_clip("wave", n, seed=i), f"{i}") for i, n in enumerate(lengths)]
    wide = evaluator(lanes=128)
    results = wide.run(motions, out=tmp_path)
    assert results.provenance["usage"]["lane_frames"] == 128 * 50 + 32 * 650
    assert wide.program.compilations == 2
    assert_each_clip_was_followed_once(results, motions)


def test_a_short_tail_is_not_worth_another_compilation(evaluator):
    motions = [generated_motion("wave", n, seed=i) for i, n in enumerate([400, *[30] * 127])]
    wide = evaluator(lanes=128)
    assert wide.run(motions).provenance["usage"]["lane_frames"] == 128 * 400
    assert wide.program.compilations == 1


def test_each_setting_keeps_its_own_lanes_through_narrowing(evaluator, monkeypatch, tmp_path):
    monkeypatch.setattr(schedule, "_NARROWEST", 1)
    monkeypatch.setattr(schedule, "_SHORTEST_TAIL", 50)
    motions = [generated_motion("wave", n, seed=n) for n in (30, 200, 20, 40)]
    variants = [Variant(out=tmp_path / name) for name in "ab"]
    for results in evaluator(lanes=8).run_many(motions, variants):
        assert results.provenance["usage"]["lane_frames"] == 8 * 50 + 2 * 150
        assert_each_clip_was_followed_once(results, motions)


def test_clips_that_overflow_run_again_until_they_have_room(evaluator, tmp_path):
    motions = [crowded("fits", 60, 0.5), crowded("four", 30, 3), crowded("sixteen", 40, 10)]
    progress = []
    results = evaluator().run(motions, out=tmp_path, progress=lambda *p: progress.append(p))
    assert results.provenance["usage"]["reruns"] == 2 + 1
    assert progress[-1] == (130 + 70 + 40,) * 2
    assert_each_clip_was_followed_once(results, motions)


def test_a_clip_that_never_has_room_is_named_and_the_others_are_kept(evaluator, tmp_path):
    with pytest.raises(InputError, match="absurd makes too many contacts"):
        evaluator().run([crowded("fits", 30, 0.5), crowded("absurd", 30, 1e3)], out=tmp_path)
    assert (tmp_path / "rows.0.jsonl").read_text().count("\n") == 1
