import dataclasses
import json
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from browser import visit
from common import with_provenance
from scipy import stats
from scipy.spatial.transform import Rotation
from watched_runs import MARKUP, diverged, stiff_and_soft

from mjx_eval import InputError, Results
from mjx_eval.protocols import humantracker
from mjx_eval.results.stored_rollout import rollout_path
from mjx_eval.scorer.plausibility.robot import score_g1
from mjx_eval.viz.replay.playback import full_name, pinned_to_robot
from mjx_eval.viz.report import clips as clip_list
from mjx_eval.viz.report import watch, write_report
from mjx_eval.viz.report.overview import survival
from mjx_eval.viz.report.timelines import timelines

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def runs(pd_evaluator, tmp_path_factory):
    return stiff_and_soft(pd_evaluator, tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def report(runs):
    return write_report(runs, worst=3, clips="wave_0")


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


@pytest.fixture(scope="module")
def opposed(runs, tmp_path_factory):
    """The second run wins all 20 Daily clips, loses both of Few, and ties in Ground."""
    passed, failed = (next(c for c in runs[0].clips if c.success == s) for s in (True, False))

    def run(name, daily, few):
        like = {"Daily": [daily] * 20, "Few": [few] * 2, "Ground": [passed, failed] * 4}
        rows = [
            dataclasses.replace(
                clip,
                clip=f"{family} {i}",
                category=family,
                sha256=f"{family}{i}",
                source="",
                total_frames=300,
            )
            for family, clips in like.items()
            for i, clip in enumerate(clips)
        ]
        return with_provenance(with_rows(runs[0], rows), tracker={"name": name})

    both = [run("old", failed, passed), run("new", passed, failed)]
    return write_report(both, tmp_path_factory.mktemp("opposed"))


def press_family(page, name):
    page.locator("#families").get_by_text(name).click()


def test_the_verdicts_and_plots_follow_the_family(opened, opposed):
    with opened(opposed) as page:
        verdict = page.locator(".comparison:visible summary")
        assert "Succ %: better" in verdict.inner_text()
        press_family(page, "Ground")
        assert "Succ %: not distinguishable" in verdict.inner_text()
        verdict.click()
        families = page.locator(".comparison:visible td:nth-child(2)").all_text_contents()
        assert set(families) == {"Ground"}
        assert "Newly" not in page.inner_text(".comparison:visible")
        assert "on 8 clips" in page.inner_text("header")
        assert "Daily" not in page.text_content("#by-family")


def test_too_few_clips_are_not_called_indistinguishable(opened, opposed):
    with opened(opposed) as page:
        press_family(page, "Few")
        said = page.text_content(".comparison:visible")
        assert "Succ %: too few clips to tell" in said and "distinguishable" not in said


def test_the_replay_follows_the_family(page):
    press_family(page, "Daily")
    expect(page.locator("#clip-name")).to_have_text("Daily/walk_0")
    assert page.is_visible("#replay canvas")


def test_back_and_a_link_bring_the_same_view(page, browser, report):
    def seen(page):
        expect(page.locator("#clip-name")).to_contain_text("reach_0")
        controls = "[...document.querySelectorAll('.bar :is(select, input)')].map(c => c.value)"
        marked = page.locator("[aria-pressed=true], [aria-sort=descending]").all_text_contents()
        return page.evaluate(controls), marked, listed(page), page.inner_text("#clips thead")

    press_family(page, "Interaction")
    page.select_option("#run-a", "1")
    page.select_option("#run-b", "0")
    page.select_option("#ghost", "path")
    choose(page, "reach_0")
    page.get_by_label("Outcome").select_option("only pd passed")
    page.get_by_label("Search").fill("_0")
    for _ in range(2):
        page.get_by_role("button", name="Seconds").click()
    before, link = seen(page), page.url
    assert before[1:3] == (["Interaction", "Seconds"], ["reach_0"])
    page.goto("about:blank")
    page.go_back()
    assert seen(page) == before
    with visit(browser, report) as other:
        other.goto(link)
        assert seen(other) == before


def test_an_address_that_names_nothing_gives_the_usual_view(page):
    usual = listed(page), page.inner_text("#clip-name")
    page.goto(f"{page.url}#family=x&clip=y&a=z&b=7&ghost=constructor&outcome=q&sort=%")
    page.reload()
    page.locator("#clip-name:not(:empty)").wait_for()
    assert (listed(page), page.inner_text("#clip-name")) == usual


def test_the_keyboard_reaches_play_without_choosing_other_clips(page):
    page.locator("#clips tbody tr").nth(1).click()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#clip-name")).to_contain_text(listed(page)[2])
    chosen, play = page.url, page.get_by_role("button", name="Play", exact=True)
    page.keyboard.press("Shift+Tab")
    expect(page.locator("#clips th button").last).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(play).to_be_focused()
    assert page.url == chosen


def test_worst_joints_include_each_runs_own_worst(runs, opened, tmp_path):
    def run(errors):
        clip = runs[0].clips[1]
        metrics = clip.metrics | {"per_joint_error": errors}
        return with_rows(runs[0], [dataclasses.replace(clip, metrics=metrics)])

    with opened(write_report([run([1.0] * 28 + [0.0]), run([0.0] * 28 + [0.1])], tmp_path)) as page:
        assert "right wrist yaw: 0.100" in page.text_content("#joints")


def test_a_search_does_not_join_the_words_of_two_runs(runs, opened, tmp_path):
    def run(*bodies):
        rows = [
            dataclasses.replace(
                runs[0].clips[0], clip=f"clip {i}", failure_body=body, failure_rule="height"
            )
            for i, body in enumerate(bodies)
        ]
        return with_rows(runs[0], rows)

    both = [run("left_wrist_yaw", "pelvis"), run("right_ankle_roll", "left_ankle_roll")]
    with opened(write_report(both, tmp_path)) as page:
        page.get_by_label("Search").fill("left ankle height")
        assert listed(page) == ["clip 1"]


def test_the_outcome_filter_outlasts_a_change_of_run(page):
    page.get_by_label("Outcome").select_option("only pd passed")
    page.select_option("#run-b", "")
    page.select_option("#run-b", "1")
    assert page.inner_text("#outcome :checked") == "only pd passed"
    assert listed(page) == ["reach_0"]


def test_long_names_stay_distinct_and_leave_room_for_both_runs(runs, opened, tmp_path):
    stem = "a_long_name_with_every_setting_in_it_" * 3
    rows = [dataclasses.replace(runs[0].clips[0], clip=f"{stem}take{n}") for n in (1, 2)]
    both = [
        with_provenance(with_rows(runs[0], rows), tracker={"name": f"{stem}step{n}"})
        for n in (1, 2)
    ]
    with opened(write_report(both, tmp_path)) as page:
        for place in ("#run-a option", "#clips th:has(.swatch)"):
            names = page.locator(place).all_text_contents()
            assert [name[-5:] for name in names] == ["step1", "step2"]
        overflowing = page.locator(
            "html, #scroller, #clips td, .wide:has(#leaderboard)"
        ).evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)"
        )
        assert overflowing == []


def test_the_legend_names_the_reference_and_the_rules_limits(page):
    height, rotation = humantracker._LIMITS.ravel()
    legend = page.inner_text("#legend")
    assert "Amber is the reference" in legend
    assert f"{height:g} m in height or {rotation:g} rad in rotation" in legend


def test_the_page_follows_a_dark_theme(page):
    def brightness(selector, part):
        colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{part}")
        return np.mean([int(level) for level in re.findall(r"\d+", colour)[:3]])

    for scheme, dark in [("light", False), ("dark", True)]:
        page.emulate_media(color_scheme=scheme)
        for ground in ("body", ".card", "#search", ".caveats"):
            assert (brightness(ground, "backgroundColor") < 64) == dark
        assert (brightness("#replay canvas", "backgroundImage") < 64) == dark
        assert (brightness("#replay canvas + div", "color") > 192) == dark


def test_a_narrow_window_keeps_the_robots_in_view_and_the_slider_usable(browser, report):
    with visit(browser, report, viewport={"width": 360, "height": 600}) as page:
        robots = page.locator("#replay canvas").first
        choose(page, "wave_0")
        expect(robots).to_be_in_viewport(ratio=0.99)
        page.locator("#timelines").evaluate("e => e.scrollIntoView({ block: 'end' })")
        expect(robots).to_be_in_viewport(ratio=0.99)
        assert page.get_by_label("Frame").bounding_box()["width"] > 150
        assert page.evaluate("document.documentElement.scrollWidth") == 360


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
        picture = frame.locator("#replay canvas").element_handle()
        frame.locator("#ghost").select_option("none")  # the frame has no address to write to
        picture.wait_for_element_state("hidden")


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
