import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from improvise import improvise_clip

from mjx_eval import Evaluator, InputError
from mjx_eval.data.generate import demo_motions
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.trackers.builtin import mini


@pytest.fixture(scope="module")
def evaluator():
    return Evaluator(mini.load(), None, lanes=6)


def test_the_weights_are_under_a_megabyte():
    assert mini.SHIPPED.stat().st_size < 1_000_000


def test_it_finishes_the_demos_daily_and_interaction_clips_and_walks_two_metres(
    evaluator, tmp_path
):
    motions = [motion for motion in demo_motions() if motion.family in ("Daily", "Interaction")]
    results = evaluator.run(motions, out=tmp_path)
    assert [clip.ending for clip in results.clips] == ["finished"] * 6
    walk = results.rollout(next(clip for clip in results.clips if "walk" in clip.clip))
    for qpos in (walk.reference.qpos, walk.trace.robot.qpos):
        assert np.linalg.norm(qpos[-1, :2] - qpos[0, :2]) > 2


@pytest.mark.slow
def test_it_lasts_longer_than_pd_on_real_motions(evaluator, pd_evaluator, shared):
    ours, baseline = (
        each.run(shared / "sample").overall.figures["avg_traj_length"]
        for each in (evaluator, pd_evaluator)
    )
    assert ours > baseline + 0.15


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"mean": np.zeros(3)}, "another shape"),
        ({"params/linear/kernel": np.zeros(3)}, "another shape"),
        ({"std": np.array([print])}, "does not hold"),
    ],
)
def test_other_files_are_refused(tmp_path, change, cause):
    np.savez(tmp_path / "other.npz", **dict(np.load(mini.SHIPPED)) | change)
    with pytest.raises(InputError, match=cause):
        mini.load(tmp_path / "other.npz")


def test_improvised_clips_are_seeded_varied_and_within_the_joint_limits():
    def draw():
        random = np.random.default_rng(0)
        return np.stack([improvise_clip(100, random).qpos for _ in range(20)])

    qpos, (lowest, highest) = draw(), G1.model.jnt_range[1:].T.astype(np.float32)
    np.testing.assert_array_equal(qpos, draw())
    assert ((lowest <= qpos[..., 7:]) & (qpos[..., 7:] <= highest)).all()
    assert qpos[:, -1, 7:].std(axis=0).min() > 0.02


@pytest.mark.slow
def test_the_training_script_is_repeatable_and_learns(tmp_path, shared):
    def train(name):
        script = Path(__file__).parents[2] / "benchmarks/train_mini.py"
        words = ["--out", tmp_path / name, "--teacher", shared / "weights/twist2_1017_25k.onnx"]
        words += ["--rounds", "3", "--clips", "16", "--steps", "15"]
        log = subprocess.check_output([sys.executable, script, *words], text=True)
        errors = [float(line.split("error ")[1].split()[0]) for line in log.splitlines()]
        return mini.load(tmp_path / name).weights["params"]["linear"]["kernel"], errors

    (first, errors), (second, _) = train("first.npz"), train("second.npz")
    np.testing.assert_array_equal(first, second)
    assert errors[-1] < errors[0]
