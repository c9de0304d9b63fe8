import dataclasses
import json
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from browser import chromium, visit
from common import with_provenance
from scipy import stats
from scipy.spatial.transform import Rotation
from watched_runs import MARKUP, diverged, stiff_and_soft

from mjx_eval import InputError, Results
from mjx_eval.results.stored_rollout import rollout_path
from mjx_eval.scorer.plausibility.robot import score_g1
from mjx_eval.viz.replay.playback import full_name, pinned_to_robot
from mjx_eval.viz.report import clips as clip_list
from mjx_eval.viz.report import watch, write_report
from mjx_eval.viz.report.overview import survival
from mjx_eval.viz.report.timelines import timelines


@pytest.fixture(scope="module")
def runs(pd_evaluator, tmp_path_factory):
    return stiff_and_soft(pd_evaluator, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def report(runs):
    return write_report(runs, worst=3, clips="wave_0")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser):
    @contextmanager
    def open_report(path):
        with visit(browser, path) as page:
            page.locator("#clip-name:not(:empty)").wait_for()
            yield page

    return open_report


@pytest.fixture
def page(opened, report):
    with opened(report) as page:
        yield page


def page_data(path):
    return json.loads(re.search('id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def played(path):
    clips = [clip for clip in page_data(path)["clips"] if "replay" in clip]
    return [clip["name"] for clip in sorted(clips, key=lambda clip: clip["replay"])]


def listed(page, column=2):
    return page.locator(f"#clips tbody td:nth-child({column})").all_text_contents()


def choose(page, name):
    page.locator("#clips tbody tr", has_text=name).click()
    page.locator("#clip-name", has_text=name).wait_for()


def with_rows(run, rows, folder=None):
    return with_provenance(Results(rows, run.provenance, folder), clips={"count": len(rows)})


def test_survival_is_the_kaplan_meier_estimate(runs):
    random = np.random.default_rng(0)
    steps, failed = random.integers(1, 40, 200), random.random(200) < 0.4
    rows = [
        dataclasses.replace(
            runs[0].clips[0], termination_step=step, ending="lost_track" if lost else "finished"
        )
        for step, lost in zip(steps, failed, strict=True)
    ]
    times, shares = np.array(survival(rows)).T
    expected = stats.ecdf(stats.CensoredData.right_censored(steps / 50, ~failed)).sf
    np.testing.assert_allclose(shares, expected.evaluate(times), atol=1e-4)
    assert set(steps[failed] / 50) <= set(times) and times[-1] == steps.max() / 50


def test_timelines_give_the_verdicts_and_errors_that_the_run_recorded(runs):
    assert {clip.success for clip in runs[0].clips} == {True, False}
    for run in runs:
        for clip in run.clips:
            lines = timelines(run.rollout(clip), run.protocol)
            beyond = [*np.flatnonzero(lines["nearness"] > 1) + 1, clip.total_frames]
            assert beyond[0] == clip.termination_step
            assert lines["joints"].mean() == pytest.approx(clip.metrics["joint_pos_mae"], rel=1e-4)


@pytest.mark.parametrize("pitch", [0, 90, -90])
def test_the_pinned_ghost_covers_a_robot_that_is_only_shifted_and_turned(runs, pitch):
    clip = runs[0].clips[0]
    trace, reference = rollout = runs[0].rollout(clip)
    lying = Rotation.from_euler("y", pitch, degrees=True)
    reference.qpos[:, 3:7] = lying.as_quat(scalar_first=True)
    trace.robot.qpos[:] = reference.qpos
    trace.robot.qpos[:, :2] += (3, -2)
    trace.robot.qpos[:, 3:7] = (Rotation.from_euler("z", 2) * lying).as_quat(scalar_first=True)
    np.testing.assert_allclose(pinned_to_robot(rollout, clip), trace.robot.qpos, atol=1e-5)


def test_a_clip_can_be_named_without_its_folder_or_extension():
    names = ["Daily/walk 1.npz", "Daily/run.npz", "Ground/run.npz"]
    for short in ("walk 1", "walk 1.npz", "Daily/walk 1", "Daily/walk 1.npz"):
        assert full_name(short, names) == names[0]
    with pytest.raises(InputError, match=r"could be Daily/run.npz, Ground/run.npz"):
        full_name("run", names)
    with pytest.raises(InputError, match=r"nearest names are Daily/walk 1.npz"):
        full_name("Daily/walk 2.npz", names)


def test_replays_go_to_each_familys_worst_before_any_familys_second(runs, tmp_path):
    like = runs[0].clips[2]
    rows = [
        dataclasses.replace(like, clip=name, category=name[0], length_ratio=ratio, ending=ending)
        for name, ratio, ending in [
            ("c1", 1.0, "finished"),
            ("a2", 0.2, "lost_track"),
            ("b1", 0.9, "lost_track"),
            ("a1", 0.1, "lost_track"),
            ("a3", 0.3, "lost_track"),
        ]
    ]
    path = write_report(with_rows(runs[0], rows, runs[0].folder), tmp_path, worst=3, clips=["c1"])
    assert played(path) == ["c1", "a1", "b1", "a2"]


def test_replays_stop_at_the_size_limit_but_named_clips_are_kept(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(clip_list, "MOST_REPLAY_BYTES", 1)
    assert played(write_report(runs[0], tmp_path, clips="walk_0")) == ["Daily/walk_0"]


def test_the_leaderboard_shows_each_runs_figures_and_follows_the_family(page, runs):
    def check(family):
        for run, row in zip(runs, page.locator("#leaderboard tr").all()[1:], strict=True):
            summary = run.families[family] if family else run.overall
            low, high = run.intervals[family]["success_rate"]
            assert row.locator("td > .headline").all_text_contents() == [
                f"{100 * summary.success_rate:.1f}",
                f"{summary.mpjpe:.3f}",
                f"{100 * summary.score:.1f}",
            ]
            assert f"{100 * low:.1f}\u2013{100 * high:.1f}" in row.text_content()

    check(None)
    assert "pd (off-protocol) against pd" in page.inner_text(".comparison summary")
    assert "torque_limit_scale=0.02" in page.inner_text(".caveats")
    page.locator("#families").get_by_text("Interaction").click()
    check("Interaction")
    assert sorted(listed(page)) == ["reach_0", "wave_0"]


def test_the_plot_of_causes_counts_every_failure(page, runs):
    bars = page.locator("#causes title").all_text_contents()
    for run in runs:
        counts = [int(bar.split(": ")[1]) for bar in bars if bar.startswith(f"{run.title},")]
        assert sum(counts) == run.overall.total - run.overall.success_count > 0


def test_the_table_sorts_and_filters(page, runs):
    page.get_by_role("button", name="Seconds").click()
    assert listed(page, 4) == ["1.6", "2.4", "3.0", "4.0", "6.0"]
    page.get_by_role("button", name="Seconds").click()
    assert listed(page, 4) == ["6.0", "4.0", "3.0", "2.4", "1.6"]
    page.get_by_label("Search").fill("_0 INTER")
    assert listed(page) == ["wave_0", "reach_0"]
    page.get_by_label("Search").fill("")
    page.get_by_label("Outcome").select_option("only pd passed")
    passed = [
        a.file_name for a, b in zip(*(r.clips for r in runs), strict=True) if a.success > b.success
    ]
    assert listed(page) == passed != []


def test_scrubbing_a_timeline_moves_both_replays_and_reads_out_that_frame(page, runs):
    choose(page, "wave_0")
    pictures = "[...document.querySelectorAll('#replay canvas')].map(c => c.toDataURL())"
    before = page.evaluate(pictures)
    page.locator("#timelines svg").click()
    frame = int(page.get_by_label("Frame").input_value())
    assert 120 < frame < 160
    assert len({*before, *page.evaluate(pictures)}) == 4
    errors = page.locator("[data-plot^='Joint error']").all_text_contents()
    scores = page.locator("[data-plot$='each window']").all_text_contents()
    for run, error, score in zip(runs, errors, scores, strict=True):
        trace, reference = run.rollout(run.clips[0])
        expected = abs(trace.robot.qpos - reference.qpos)[frame, 7:].mean()
        assert float(error) == pytest.approx(expected, abs=1e-3)
        assert score == f"{100 / (1 + np.exp(-run.clips[0].window_logits[0])):.1f}"
    page.get_by_label("Frame").fill("299")
    last = page.locator("[data-plot$='each window']").first.text_content()
    assert last == f"{100 / (1 + np.exp(-runs[0].clips[0].window_logits[1])):.1f}"


def test_a_clip_opens_at_its_failure_with_its_plausibility(page, runs):
    choose(page, "wave_0")
    clip = runs[1].clips[0]
    assert page.get_by_label("Frame").input_value() == str(clip.termination_step - 1)
    (score,) = score_g1([runs[1].rollout(clip).trace.robot.qpos])
    shown = page.inner_text("#plausibility summary")
    assert f"(off-protocol) {score.scores.overall:.1f} (III IV V VI)" in shown


def test_names_and_descriptions_stay_text(runs, opened, tmp_path):
    marked = with_provenance(runs[0], tracker={"name": f"tracker{MARKUP}"})
    with opened(write_report([marked, runs[1]], tmp_path, worst=0, clips=f"name{MARKUP}")) as page:
        assert page.locator("img").count() == 0
        assert page.text_content("#clip-name") == f"name{MARKUP}"
        assert page.text_content("#clip-description").endswith(f"about{MARKUP}")
        assert f"family{MARKUP}" in page.text_content("#families")
        for place in ("h1", "#leaderboard", "#replay", "#provenance", ".comparison"):
            assert f"tracker{MARKUP}" in page.text_content(place)


def test_the_page_names_no_folder_of_this_machine(report, runs):
    assert report == runs[0].folder / "report.html"
    assert str(runs[0].folder.parent) not in report.read_text("utf-8")


def test_thousands_of_clips_are_all_reached_by_scrolling_and_searching(runs, opened, tmp_path):
    rows = [dataclasses.replace(runs[0].clips[i % 5], clip=f"clip {i}") for i in range(2500)]
    with opened(write_report(with_rows(runs[0], rows), tmp_path)) as page:
        assert page.is_visible("#no-replay") and len(listed(page)) == 100
        page.locator("#clips tbody tr").last.scroll_into_view_if_needed()
        page.locator("#clips tbody tr").nth(199).wait_for()
        page.get_by_label("Search").fill("2499")
        assert listed(page) == ["clip 2499"]


@pytest.mark.parametrize("sound", [0, 1])
def test_a_rollout_cut_short_by_divergence_still_plays(runs, opened, tmp_path, sound):
    with opened(write_report(diverged(runs[0], sound, tmp_path))) as page:
        page.get_by_label("Frame").fill("50")
        assert f"diverged at {(sound + 1) / 50:.2f} s" in page.inner_text("#clip-figures")
        assert page.is_visible("#replay canvas")


def test_runs_of_different_clips_are_not_mixed_and_say_so(runs, opened, tmp_path):
    changed = dataclasses.replace(runs[0].clips[0], sha256="another file")
    other = with_rows(runs[0], [changed, runs[0].clips[1]])
    with opened(write_report([runs[0], other], tmp_path, worst=0)) as page:
        assert "different clips (1 of 6 are in all)" in page.inner_text(".caveats")
        assert listed(page).count("wave_0") == 2
        assert page.inner_text("h1") == "pd [stiff] vs pd"
        page.locator("#families").get_by_text("Daily").click()
        assert page.locator("#leaderboard tr").count() == 2


def test_the_harnesss_results_get_a_page_without_replays(shared, opened, tmp_path, cli):
    file = shared / "expected/twist2_results.json"
    assert cli("report", file, "--out", tmp_path / "harness.html")[0] == 0
    rate = json.loads(file.read_text())["overall_summary"]["success_rate"]
    with opened(tmp_path / "harness.html") as page:
        assert page.locator("td > .headline").first.text_content() == f"{100 * rate:.1f}"
        assert page.is_visible("#no-replay") and len(listed(page)) == 34


def test_watch_plays_a_clip_inside_a_notebook(runs, browser, tmp_path):
    cell = tmp_path / "cell.html"
    cell.write_text(f"<meta charset=utf-8>{watch(runs[0], f'name{MARKUP}')._repr_html_()}", "utf-8")
    with visit(browser, cell) as page:
        frame = page.frame_locator("iframe")
        assert frame.locator("#clip-name:not(:empty)").text_content() == f"name{MARKUP}"
        assert frame.locator("#replay canvas").is_visible()
        assert not frame.locator("#leaderboard").is_visible()


def test_a_report_replaces_only_an_earlier_report(runs, tmp_path, cli):
    folder = shutil.copytree(runs[0].folder, tmp_path / "run")
    for _ in range(2):
        assert cli("report", folder, "--worst", 0)[:2] == (0, f"Wrote {folder}/report.html\n")
    (folder / "notes.html").write_text("mine")
    for name, cause in [("notes.html", "not an earlier report"), ("results.json", "ends in .html")]:
        before = (folder / name).read_bytes()
        code, _, error = cli("report", folder, "--out", folder / name)
        assert code == 2 and cause in error and (folder / name).read_bytes() == before


def test_bad_requests_get_one_message(runs, tmp_path, cli):
    folder = shutil.copytree(runs[0].folder, tmp_path / "run")
    shutil.copy(rollout_path(folder, 1), rollout_path(folder, 0))
    rollout_path(folder, 2).unlink()
    for words, cause in [
        ([], "give the folders"),
        ([tmp_path], "no results.json"),
        ([folder, "--worst", -1], "give 0 or more"),
        ([folder, "--clip", "wakl"], "no clip is named"),
        ([folder, "--clip", "wave_0"], "is of another run"),
        ([folder, "--clip", "walk_0"], "cannot be read as a rollout"),
    ]:
        code, _, error = cli("report", *words)
        assert code == 2 and cause in error and error.count("\n") == 1
