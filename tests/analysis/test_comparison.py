import csv
import dataclasses
import io
import json

import numpy as np
import pytest
from common import with_provenance
from scipy import stats

from mjx_eval import ClipResult, InputError, Results
from mjx_eval.analysis.comparison import compare
from mjx_eval.results.provenance import Provenance
from mjx_eval.scorer.labels import FIRST_PROXY_SHA256
from mjx_eval.studies.leaderboard import Leaderboard
from mjx_eval.studies.repeats import Repeats
from mjx_eval.studies.sweeps import Sweep


def make_run(errors, passes=True, families="Daily", frames=100, scores=None, **provenance):
    """Results with these joint errors. The other arguments give a value for all clips or each."""
    rule, clips = provenance.pop("rule", "whole_body"), []
    for i, (error, passed, family, length) in enumerate(
        zip(
            *(a.tolist() for a in np.broadcast_arrays(errors, passes, families, frames)),
            strict=True,
        )
    ):
        ending = "diverged" if error is None else "finished" if passed else "lost_track"
        step = length if ending == "finished" else length // 2
        metrics = {"joint_pos_mae": error, "score": None if scores is None else scores[i]}
        names = f"{family}/{i}.npz", f"{i}.npz", family
        row = i, *names, ending, step / length, step, length, rule, metrics, step / 50
        clips.append(ClipResult(*row, score_frames=length))
    usual = {
        "tracker": {"name": "made-up"},
        "scorer": None if scores is None else {"label": "Score", "sha256": "a"},
        "clips": {"count": len(clips), "skipped": {}},
        "settings": {"termination": rule},
        "off_protocol": {},
    }
    return Results(clips, Provenance.from_json(usual | provenance))


def saved(results, folder):
    folder.mkdir()
    results.save(folder)
    return folder


def test_intervals_match_scipys_stratified_bootstrap():
    random = np.random.default_rng(1)
    daily, ground = random.normal(0.1, 0.01, 300), random.normal(0.5, 0.03, 100)
    run = make_run([*daily, *ground], families=["Daily"] * 300 + ["Ground"] * 100)

    def scipys(*families):
        def mean(*samples, axis):
            return np.concatenate(samples, axis).mean(axis)

        return stats.bootstrap(families, mean, method="percentile", rng=0).confidence_interval

    # Mixing the families would make the overall interval ten times as wide.
    for family, wanted in [(None, scipys(daily, ground)), ("Ground", scipys(ground))]:
        width = wanted.high - wanted.low
        assert run.intervals[family]["MPJPE"] == pytest.approx(wanted, abs=0.05 * width)
    assert make_run(daily).intervals == make_run(daily).intervals


def test_intervals_hold_the_true_figure_about_95_percent_of_the_time():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        passes = random.random(80) < np.repeat([0.9, 0.5], 40)
        families, frames = np.repeat(["Daily", "Ground"], 40), random.integers(100, 900, 80)
        found = make_run(random.gamma(10, 0.01, 80), passes, families, frames).intervals[None]
        truth = {"success_rate": 0.7, "MPJPE": 0.1}
        covered.append([found[key][0] <= value <= found[key][1] for key, value in truth.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


@pytest.mark.parametrize("passed", [0, 8])
def test_a_unanimous_family_gets_the_exact_binomial_interval(passed):
    found = make_run([0.1] * 8, bool(passed)).intervals["Daily"]["success_rate"]
    assert found == pytest.approx(stats.binomtest(passed, 8).proportion_ci())


def test_families_of_one_clip_claim_no_precision_and_still_widen_the_overall_interval():
    run = make_run([0.1, 0.2, 0.3, 0.4], families=list("abcd"))
    assert "MPJPE" not in run.intervals["a"]
    low, high = run.intervals[None]["MPJPE"]
    assert low < 0.17 and high > 0.33


@pytest.mark.parametrize("errors", [[], [0.1], [None], [None, 0.1, 0.2]])
def test_a_partial_run_of_few_clips_is_saved_shown_and_read_back(errors, tmp_path):
    run = make_run(np.array(errors, object), clips={"count": 9})
    loaded = Results.load(saved(run, tmp_path / "run"))
    assert loaded.table() == run.table()
    assert f"partial: {len(errors)} of 9" in loaded._repr_html_()
    assert len(loaded.to_dataframe()) == len(errors)


def test_the_table_names_what_makes_a_run_unlike_the_papers():
    run = make_run(
        [None, 0.1],
        rule="trunk",
        clips={"count": 2, "skipped": {"cut.npz": "unreadable"}},
        off_protocol={"friction": 0.5},
    )
    for form in (run.table().markdown(), run.table().latex(), run._repr_html_()):
        assert all(word in form for word in ("cut.npz", "friction=0.5", "trunk", "Daily/0.npz"))


def test_the_dataframe_is_clips_csv(tmp_path):
    pandas = pytest.importorskip("pandas")
    run = make_run([0.25, None, 0.5], [True, True, False])
    frame, file = run.to_dataframe(), pandas.read_csv(saved(run, tmp_path / "run") / "clips.csv")
    assert list(frame.columns) == list(file.columns)
    assert frame.success.tolist() == file.success.tolist() == [True, False, False]
    assert frame.joint_pos_mae.mean() == file.joint_pos_mae.mean() == 0.375


def chaotic_run(random, difficulty, frames):
    """Clips differ far more than two runs of one clip do, and a few runs of a clip go wild."""
    noise = random.standard_t(3, (2, len(frames)))
    errors = 0.1 * np.exp(0.5 * difficulty + 0.05 * noise[0])
    return make_run(errors, difficulty + noise[1] < 0.5, frames=frames)


def false_alarms(clips, trials):
    random, alarms = np.random.default_rng(clips), []
    for _ in range(trials):
        dataset = random.normal(size=clips), random.lognormal(6, 1, clips).astype(int) + 2
        found = compare(chaotic_run(random, *dataset), chaotic_run(random, *dataset))
        alarms.append(
            [found[k].verdict != "not distinguishable" for k in ("success_rate", "MPJPE")]
        )
    return np.mean(alarms, axis=0)


@pytest.mark.parametrize("clips", [10, 100])
def test_equal_runs_are_called_different_about_5_percent_of_the_time(clips):
    success, mpjpe = false_alarms(clips, 500)
    assert 0.025 < mpjpe < 0.075  # 2.6 standard errors
    assert success < 0.06  # counts of clips move in steps, which makes it cautious


def test_a_shift_far_smaller_than_the_spread_of_clips_is_found_by_pairing():
    random = np.random.default_rng(0)
    errors, shifts = random.uniform(0.05, 0.5, 200), random.normal(0.002, 0.004, 200)
    scores = errors.tolist(), (errors + shifts).tolist()
    found = compare(make_run(errors, scores=scores[0]), make_run(errors + shifts, scores=scores[1]))
    assert (found["MPJPE"].verdict, found["score"].verdict) == ("worse", "better")
    assert found["MPJPE"].change == pytest.approx(shifts.mean())
    wanted = stats.ttest_1samp(shifts, 0).confidence_interval()
    assert found["MPJPE"].interval == pytest.approx(wanted, abs=5e-5)


@pytest.mark.parametrize(("gained", "lost"), [(4, 0), (7, 0), (12, 7), (20, 5), (2, 14)])
def test_the_verdict_on_success_is_mcnemars(gained, lost):
    before = np.repeat([False, True, True], [gained, lost, 50])
    after = np.repeat([True, False, True], [gained, lost, 50])
    found = compare(make_run(0.1, before), make_run(0.1, after))
    differs = stats.binomtest(gained, gained + lost).pvalue < 0.05
    wanted = ("better" if gained > lost else "worse") if differs else "not distinguishable"
    assert found["success_rate"].verdict == wanted
    assert found.newly_passing == [f"Daily/{i}.npz" for i in range(gained)]
    assert found.newly_failing == [f"Daily/{gained + i}.npz" for i in range(lost)]


@pytest.mark.parametrize("clips", [6, 7, 10])
def test_a_small_familys_interval_is_where_the_exact_sign_flip_test_changes_its_mind(clips):
    shifts = np.random.default_rng(0).normal(0.01, 0.02, clips)
    low, high = compare(make_run([0.5] * clips), make_run(0.5 + shifts))["MPJPE"].interval

    def rejected(change):
        test = stats.permutation_test([shifts - change], np.mean, permutation_type="samples")
        return test.pvalue <= 0.05

    assert rejected(low - 1e-9) and rejected(high + 1e-9)
    assert not rejected(low + 1e-9) and not rejected(high - 1e-9)


def test_each_family_has_its_own_verdict_and_five_clips_are_too_few():
    families = np.repeat(["Daily", "Interaction", "Ground"], [10, 10, 5])
    after = np.repeat([0.1, 0.3, 0.9], [10, 10, 5])
    found = compare(make_run(0.2, families=families), make_run(after, families=families))
    verdicts = [found["MPJPE", family].verdict for family in ("Daily", "Interaction", "Ground")]
    assert verdicts == ["better", "worse", "not distinguishable"]
    assert found["MPJPE", "Ground"].interval is None


def test_diverging_on_the_hard_clips_fails_them_and_does_not_lower_the_error():
    found = compare(make_run([0.1] * 10 + [0.9] * 10), make_run([0.1] * 10 + [None] * 10))
    assert (found["MPJPE"].change, found["MPJPE"].clips) == (0, 10)
    assert found["success_rate"].verdict == "worse"


def with_a_changed_clip(run):
    changed = dataclasses.replace(run.clips[0], sha256="other")
    return dataclasses.replace(run, clips=[changed, *run.clips[1:]])


SCORED = {"errors": [0.1] * 8, "scores": [0.5] * 8}
ALL = {"success_rate", "MPJPE", "score"}


@pytest.mark.parametrize(
    ("other", "cause", "figures", "clips"),
    [
        (make_run([0.1] * 6, scores=[0.5] * 6), "Daily/6.npz", ALL, 6),
        (with_a_changed_clip(make_run(**SCORED)), "Daily/0.npz", ALL, 7),
        (make_run(**SCORED, passes=False, rule="trunk"), "rules", {"MPJPE", "score"}, 8),
        (
            make_run(**SCORED, scorer={"label": "Score", "sha256": "b"}),
            "scorers",
            ALL - {"score"},
            8,
        ),
    ],
)
def test_unlike_runs_are_refused_unless_told_to_use_what_they_share(other, cause, figures, clips):
    with pytest.raises(InputError, match=f"{cause}.*`shared="):
        compare(make_run(**SCORED), other)
    found = compare(make_run(**SCORED), other, shared=True)
    assert {difference.figure.key for difference in found.differences} == figures
    assert (found["MPJPE"].clips, found.newly_failing) == (clips, [])
    assert cause in found.notes[0]


def harness_file(path, run):
    """The run as the reference harness would write it, had it raised on the first clip."""
    keys = "traj_id", "file_name", "category", "length_ratio", "joint_pos_mae", "score"
    counts = "termination_step", "total_frames", "score_frames"
    rows = [{key: clip.to_json()[key] for key in keys + counts} for clip in run.clips]
    raised = {"error": "boom", "length_ratio": 0, "joint_pos_mae": None, "score": None}
    rows[0] = {key: rows[0][key] for key in keys} | raised
    path.write_text(json.dumps({"termination_metric": "whole_body", "per_trajectory": rows}))
    return path


def test_a_harness_file_is_compared_by_file_name_and_its_unnamed_scorer_is_not_trusted(tmp_path):
    run = make_run(**SCORED)
    file = harness_file(tmp_path / "theirs.json", run)
    found = compare(file, run)
    assert (found.newly_passing, found["MPJPE"].clips) == (["Daily/0.npz"], 7)
    assert "score" not in {difference.figure.key for difference in found.differences}
    assert compare(file, run, figures=["score"])["score"].change == 0


def test_the_harnesss_own_file_gives_back_its_summary(shared):
    file = shared / "expected/twist2_results.json"
    wanted, found = json.loads(file.read_text())["overall_summary"], Results.load(file).overall
    assert {key: found.to_json()[key] for key in wanted} == pytest.approx(wanted)


@pytest.fixture
def folders(tmp_path):
    passes = [np.arange(20) >= 10, True, np.arange(20) >= 12]
    return [
        saved(make_run([0.3 - 0.1 * i] * 20, p), tmp_path / f"{i}") for i, p in enumerate(passes)
    ]


def test_the_command_prints_verdicts_and_changed_clips_in_every_format(cli, folders):
    code, text, _ = cli("compare", *folders)
    assert code == 0
    assert "Succ %: better; MPJPE rad: better" in text
    assert "Newly failing (2): Daily/10.npz, Daily/11.npz" in text
    rows = list(csv.DictReader(io.StringIO(cli("compare", *folders, "--format", "csv")[1])))
    assert [float(row["Change"]) for row in rows[1::2]] == [50, -0.1, -10, -0.2]
    assert cli("compare", *folders, "--format", "latex")[1].count(r"\begin{tabular}") == 2
    listing = cli("compare", *folders, "--clips", "--format", "markdown")[1]
    assert "| Daily/11.npz | Daily | passes | fails at 1.00 s |" in listing


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "cannot be read"),
        ("[1]", "cannot be read"),
        ('{"format_version": 1}', "per_trajectory"),
        ('{"format_version": 99}', "version 99"),
        ('{"termination_metric": "trunk", "per_trajectory": []}', "share no clip"),
    ],
)
def test_a_file_that_is_no_run_gets_one_line(cli, folders, tmp_path, content, cause):
    (tmp_path / "bad.json").write_text(content)
    code, _, error = cli("compare", folders[0], tmp_path / "bad.json")
    assert (code, error.count("\n")) == (2, 1)
    assert cause in error


def test_a_lone_run_and_a_figure_that_the_runs_lack_are_refused(cli, folders):
    assert "two runs" in cli("compare", folders[0])[2]
    for figure in ("slip", "foot_slip"):  # these runs have no diagnostics, like the harness's
        code, _, error = cli("compare", *folders, "--figures", figure)
        assert code == 2 and error.endswith("choose from success_rate, avg_traj_length, MPJPE\n")


def with_mirrored_copies(run):
    """Each clip again, with the same result, as a symmetric policy gives."""
    copies = [
        dataclasses.replace(c, clip=c.clip.replace(".npz", "_flipped.npz")) for c in run.clips
    ]
    count = {"count": 2 * len(copies), "skipped": {}}
    return with_provenance(Results([*run.clips, *copies], run.provenance), clips=count)


def test_mirrored_copies_add_nothing_to_an_interval():
    random = np.random.default_rng(0)
    families = np.repeat(["Daily", "Ground"], 20)
    run = make_run(random.gamma(10, 0.01, 40), random.random(40) < 0.7, families)
    for family, intervals in with_mirrored_copies(run).intervals.items():
        for key, interval in intervals.items():
            assert interval == pytest.approx(run.intervals[family][key])


def test_equal_runs_on_mirrored_sets_are_called_different_at_most_5_percent_of_the_time():
    random, trials, wrong = np.random.default_rng(0), 1000, 0
    for _ in range(trials):
        runs = [with_mirrored_copies(make_run(random.gamma(10, 0.01, 10))) for _ in range(2)]
        wrong += compare(*runs, figures=["MPJPE"])["MPJPE"].verdict != "not distinguishable"
    assert 0.02 < wrong / trials <= 0.05


def test_a_source_with_clips_in_two_families_counts_once():
    errors = np.random.default_rng(0).gamma(10, 0.01, 60)
    both = make_run([*errors, *errors], families=np.repeat(["Daily", "Ground"], 60))
    cuts = [dataclasses.replace(clip, source=str(clip.traj_id % 60)) for clip in both.clips]
    found, wanted = Results(cuts, both.provenance).intervals, make_run(errors).intervals
    width = np.ptp(wanted[None]["MPJPE"])
    assert found[None]["MPJPE"] == pytest.approx(wanted[None]["MPJPE"], abs=0.1 * width)


def test_a_policy_that_diverges_after_falling_ranks_below_one_that_does_not():
    passes = [True, True, False]
    plain, nan = make_run([0.1, 0.1, 0.9], passes), make_run([0.1, 0.1, None], passes)
    assert nan.overall.mpjpe < plain.overall.mpjpe
    found = Sweep([{"weights": "nan"}, {"weights": "plain"}], [nan, plain])
    column = found.table().header.index("Diverged")
    assert [(row[1], row[column]) for row in found.table().rows] == [("plain", "0"), ("nan", "1")]


def test_every_table_with_the_proxys_score_says_what_it_is():
    scorer = {"label": "ProxyScore", "sha256": FIRST_PROXY_SHA256}
    run = make_run([0.1, 0.2], scores=[0.5, 0.6], scorer=scorer)
    tables = [run.table(), compare(run, run).table(), Sweep([{"seed": 0}], [run]).table()]
    tables += [Leaderboard({"a": run, "b": run}).table(), Repeats([run, run]).tables()[0]]
    for table in tables:
        (note,) = (note for note in table.notes if "ProxyScore is a stand-in" in note)
        assert "direction that the robot faces" in note


def test_means_over_axes_are_labelled_so():
    for key in ("root_pos_err_mm", "root_vel_err_mms", "kpt_pos_mae"):
        assert make_run([0.1]).statistics[key].label.endswith("per axis")
