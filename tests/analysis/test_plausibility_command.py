import csv
import dataclasses
import io
import json
import re
import sys

import numpy as np
import pytest
from browser import visit
from common import save_clip
from humans import FPS, pose, save_bvh, save_mot, save_npz, walk
from pytest import approx

from mjx_eval import InputError
from mjx_eval.analysis.plausibility import score_plausibility
from mjx_eval.analysis.plausibility.results import Plausibility, ScoredClip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.scorer.plausibility.robot import score_g1
from mjx_eval.scorer.plausibility.scores import ClipScore, MetricScore, Worst


@pytest.fixture
def models(tmp_path):
    """Two generators' clips, and the list of their prompts."""
    folder = tmp_path / "models"
    broken = walk()
    broken["knee_angle_l"][48:72] = -45
    save_npz(folder / "good/walk.npz", pose(walk()))
    save_npz(folder / "poor/walk.npz", pose(broken))
    save_mot(folder / "poor/gait.mot", walk())
    np.savetxt(folder / "good/walk.limbs.csv", np.arange(96) < 24)
    (folder / "prompts.csv").write_text("name,text\nwalk,A person walks.\n")
    return folder


@pytest.fixture
def made_up_page(tmp_path):
    """The clip with the lowest single metric is not the one with the lowest overall."""
    gap = Worst("upper_arm_l and upper_arm_r", 0.5, -3.2, "cm deep", load=-1.6)
    fast = Worst("knee_angle_l", 0.25, 2400, "deg/s", load=2)

    def clip(name, collision, extremes):
        metrics = {
            "self_collision": MetricScore(collision, gap, 24, np.zeros(24)),
            "extremes": MetricScore(extremes, fast, 12, np.repeat([0.5, np.nan], 12)),
        }
        return ScoredClip(name, "all", ClipScore(metrics, 24, 24, 0, ()))

    clips = [clip("one_fault_" * 12, 100, 40), clip("poor", 60, 50)]
    unscored = ScoredClip("empty", "all", dataclasses.replace(clips[0].score, metrics={}))
    Plausibility([unscored, *clips], "paper", {}).save(tmp_path)
    return tmp_path / "plausibility.html"


def standing_g1(knee=0.0):
    qpos = np.tile(G1.model.qpos0, (30, 1))
    qpos[:, 10] = knee
    return derive_clip(qpos)


def test_the_command_prints_and_saves_a_row_for_each_sub_folder(cli, models, tmp_path):
    code, printed, _ = cli("plausibility", models, "--out", tmp_path / "out")
    assert code == 0
    # I: r = p = 0.25 and s = 1. III: r = p = 0.25 and s = 0.5 in one clip of the two.
    assert re.search(
        r"good +1 +52.5( +100.0){5} +76.2( +100.0){2} +92.1 +I II III IV V VI", printed
    )
    assert re.search(r"poor +2 +- +100.0 +83.[78]", printed)
    assert "poor: of 2 clips, II covers 1, IV covers 1." in printed
    assert re.search(r"poor/walk.npz +III Joint range +67.5 +knee_angle_l at 2.\d\d s", printed)

    document = json.loads((tmp_path / "out/plausibility.json").read_text())
    assert document["groups"]["poor"]["extra_limbs"] is None
    assert document["clips"][2]["details"]["joint_range"]["severity"] == approx(0.5)
    rows = list(csv.DictReader((tmp_path / "out/plausibility.csv").read_text().splitlines()))
    assert [row["clip"] for row in rows] == ["good/walk.npz", "poor/gait.mot", "poor/walk.npz"]
    assert (rows[1]["bone_length"], rows[2]["joint_range_worst_part"]) == ("", "knee_angle_l")
    # Half height, from a half to three quarters of the clip.
    assert 'd="M500.0 100v-50H750.0V100z"' in (tmp_path / "out/plausibility.html").read_text()


def test_the_page_starts_with_the_lowest_overall_and_marks_missing_metrics(browser, made_up_page):
    rows = csv.DictReader(made_up_page.with_suffix(".csv").read_text().splitlines())
    assert [row["overall"] for row in rows] == ["", "70.0", "55.0"]
    with visit(browser, made_up_page) as page:
        assert page.locator(".overall b").all_text_contents() == ["55.0", "70.0", "-"]
        first = page.locator(".clip").first
        assert first.locator("h3").text_content() == "poor"
        missing = first.locator(".strip", has_text="Not scored").locator("> :first-child")
        numerals = [text.split()[0] for text in missing.all_text_contents()]
        assert numerals == ["I", "II", "III", "VI"]


def test_the_page_words_a_gap_and_keeps_grey_for_unjudged_frames(browser, made_up_page):
    with visit(browser, made_up_page) as page:
        first = page.locator(".clip").first
        assert first.locator(".moment").all_text_contents() == [
            "upper_arm_l and upper_arm_r at 0.50 s (3.2 cm apart), within limits",
            "knee_angle_l at 0.25 s (2,400 deg/s)",
        ]
        styles = "(all, name) => [...new Set(all.map((it) => getComputedStyle(it)[name]))]"
        assert len(first.locator("h3, .moment").evaluate_all(styles, "color")) == 1
        assert first.locator("svg").evaluate_all(styles, "backgroundColor") == ["rgba(0, 0, 0, 0)"]
        bands = first.locator(".unknown").evaluate_all("all => all.map((it) => it.getBBox().width)")
        assert bands == [0, 500]


@pytest.mark.parametrize("width", [360, 780])
def test_a_narrow_page_cuts_off_no_joint_or_moment(browser, made_up_page, width):
    with visit(browser, made_up_page, viewport={"width": width, "height": 2000}) as page:
        edges = page.locator(".moment, .overall, h3, svg").evaluate_all(
            "all => all.map((it) => it.getBoundingClientRect().left + it.scrollWidth)"
        )
        assert len(edges) == 14 and max(edges) <= width
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_several_inputs_are_a_row_each(models):
    result = score_plausibility([models / "poor", models / "good/walk.npz"])
    assert {group: scores.covers for group, scores in result.groups.items()} == {
        "poor": "II III IV V VI",
        "walk.npz": "I II III IV V VI",
    }


def test_clips_can_be_selected(models):
    result = score_plausibility(models, families=["poor"], match="walk")
    assert [clip.name for clip in result.clips] == ["poor/walk.npz"]


def test_confidences_stay_in_step_when_a_calibration_frame_is_dropped(tmp_path):
    angles = walk()
    for name, values in angles.items():
        values[0] = -90 * name.startswith("arm_add")
    np.savetxt(tmp_path / "a.limbs.csv", np.arange(96) == 48)
    (clip,) = score_plausibility(save_bvh(tmp_path / "a.bvh", angles)).clips
    assert clip.score.frames == 95
    assert clip.score.metrics["extra_limbs"].worst.time == approx(48 / FPS)


def test_references_can_be_screened(cli, tmp_path):
    save_clip(tmp_path / "clips/Daily/stand.npz", standing_g1())
    save_clip(tmp_path / "clips/Ground/fold.npz", standing_g1(knee=2.8))
    for _ in range(2):  # its own output is no input
        words = ("plausibility", tmp_path / "clips", "--out", tmp_path / "clips")
        code, printed, _ = cli(*words, "--min-score", 85)
        low = printed.partition("Below 85")[2]
        assert (code, "Ground/fold.npz" in low, "stand" in low) == (1, True, False)


def test_a_run_is_scored_on_the_robots_poses(pd_evaluator, tmp_path):
    save_clip(tmp_path / "clips/fold.npz", standing_g1(knee=2.8))
    results = pd_evaluator.run(tmp_path / "clips", out=tmp_path / "runs/pd")
    (expected,) = score_g1([results.rollout(results.clips[0]).trace.robot.qpos])
    assert expected.metrics["extremes"].worst.value > 0  # the reference is still
    for given in (results, tmp_path / "runs/pd", tmp_path / "runs"):
        result = score_plausibility(given)
        assert (list(result.groups), result.clips[0].score.metrics) == (["pd"], expected.metrics)


def test_a_bad_clip_stops_the_command_unless_it_may_be_skipped(cli, models, tmp_path):
    (models / "good/cut.bvh").write_text("HIERARCHY\n")
    code, _, complaint = cli("plausibility", models, "--out", tmp_path / "out")
    assert (code, (tmp_path / "out").exists()) == (2, False)
    assert re.search("cut.bvh.*no MOTION.*--skip-invalid", complaint)
    code, printed, _ = cli("plausibility", models, "--skip-invalid")
    assert (code, "cannot be read: good/cut.bvh" in printed) == (0, True)


def test_another_programs_files_are_not_replaced(models, tmp_path):
    (tmp_path / "plausibility.csv").write_text("mine")
    with pytest.raises(InputError, match="another `out="):
        score_plausibility(models, tmp_path)
    assert (tmp_path / "plausibility.csv").read_text() == "mine"


def test_inputs_that_hold_no_motion_are_refused(tmp_path):
    (tmp_path / "notes.md").touch()
    (tmp_path / "videos").mkdir()
    for given, cause in [
        ([], "nothing to score"),
        (tmp_path, "no motion in"),
        (tmp_path / "notes.md", "no motion in"),
        (tmp_path / "gone", "does not exist"),
    ]:
        with pytest.raises(InputError, match=cause):
            score_plausibility(given)
    (tmp_path / "videos/a.mp4").touch()
    with pytest.raises(InputError, match="`pose_model="):
        score_plausibility(tmp_path, skip_invalid=True)


def test_a_mesh_or_a_video_names_the_extra_that_it_needs(cli, tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", vertices=[np.eye(3)], faces=[[0, 1, 2]])
    (tmp_path / "a.mp4").touch()
    for name, module, extra in [
        ("a.npz", "igl.predicates", "mesh"),
        ("a.mp4", "mediapipe", "pose"),
    ]:
        monkeypatch.setitem(sys.modules, module, None)
        code, _, error = cli("plausibility", tmp_path / name, "--pose-model", tmp_path)
        assert code == 2 and f"`{extra}` extra" in error


def test_a_clips_name_stays_text(tmp_path):
    score_plausibility(save_mot(tmp_path / "=<img src=x>.mot", walk()), tmp_path / "out")
    assert "<img" not in (tmp_path / "out/plausibility.html").read_text()
    assert "\n'=<img" in (tmp_path / "out/plausibility.csv").read_text()


def test_each_action_has_a_gentle_and_an_intense_prompt_in_five_parts(cli):
    code, printed, _ = cli("prompts", "--scene", "A park, at noon.")
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert (code, len({row["text"] for row in rows})) == (0, 48)
    assert [row["intensity"] for row in rows] == ["gentle", "intense"] * 24
    assert rows[0]["text"] == (
        "A park, at noon. The person walks across the frame, at a slow, relaxed pace. Each heel"
        " lands first and the arms swing opposite the legs. The camera is fixed, with no cuts or"
        " zoom, and the whole body stays in view."
    )
