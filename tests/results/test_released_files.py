"""What version 0.1.0 (commit 3a07863) stored still opens. It wrote the files in released.zip."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mjx_eval import InputError, Results, compare, evaluate, find_motions, load_scorer, rescore
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.pair_set import PairSet


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("released.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def holds(found, stored):
    """Whether all that was stored is there."""
    if isinstance(stored, dict):
        return all(holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == (pytest.approx(stored) if isinstance(stored, float) else stored)


@pytest.mark.parametrize("run", ["pd", "mini", "rescored", "stopped"])
def test_a_run_opens_whole(run):
    results = Results.load(run)
    assert holds(results.to_json(), json.loads(Path(run, "results.json").read_text()))
    for clip in results.clips:
        assert len(results.rollout(clip).trace.robot.qpos) == clip.total_frames


def test_the_commands_take_it_and_the_first_proxy_keeps_its_label(cli):
    for words in (
        "report pd mini",
        "plausibility pd",
        "verify pd",
        "rescore pd --termination trunk",
    ):
        code, _, errors = cli(*words.split())
        assert code == 0, errors
    assert Results.load("pd").score_label == "ProxyScore"
    again = evaluate("mini", "clips", scorer=None, lanes=1)
    assert len(compare("mini", again).differences) == 4


def test_a_stopped_run_resumes_and_keeps_its_rows():
    (kept,) = Results.load("stopped").clips
    results = evaluate("policy.toml", find_motions("clips", limit=2), scorer=None, out="stopped")
    assert not results.partial and kept in results.clips
    assert results.provenance.usage["frames"] == 6


@pytest.mark.parametrize(
    ("run", "tracker", "clips", "other"),
    [
        ("stopped_anchored", "anchored.toml", "clips", "tracker"),
        ("stopped_30hz", "pd", "clips30", "clips"),
    ],
)
def test_a_stopped_run_whose_inputs_now_mean_something_else_does_not(run, tracker, clips, other):
    with pytest.raises(InputError, match=f"other {other}"):
        evaluate(tracker, find_motions(clips, limit=2), scorer=None, out=run)
    assert len(Results.load(run).clips) == 1


def test_pairs_and_their_labels_open():
    pairs = PairSet.load("pairs")
    votes = [json.loads(line) for line in Path("pairs/labels.jsonl").read_text().splitlines()]
    assert {p.record_id: p.choice for p in pairs.pairs} == {
        v["record_id"]: v["choice"] for v in votes
    }
    for pair, row in shards.read_rows(pairs.pairs):
        assert shards.candidates(pair, row, ["joint_pos"])[0]["joint_pos"].shape == (6, 29)


def test_a_scorer_gives_the_scores_that_it_gave():
    ours, theirs = rescore("mini", "again", scorer=load_scorer("scorer")), Results.load("rescored")
    assert ours.overall.score == pytest.approx(theirs.overall.score, abs=1e-6)


def test_reading_results_imports_no_jax():
    script = (
        "import sys, mjx_eval; mjx_eval.Results.load('pd').table(); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
