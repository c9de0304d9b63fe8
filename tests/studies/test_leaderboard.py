import csv
import dataclasses
import re

import numpy as np
import pytest
from common import save_clip

from mjx_eval import InputError, Results, load_tracker
from mjx_eval.data.downloads.catalogue import CATALOGUE
from mjx_eval.data.generate import generate_clip
from mjx_eval.results.provenance import Provenance
from mjx_eval.results.rows import ClipResult
from mjx_eval.studies.leaderboard import Leaderboard, _entries, run_leaderboard
from mjx_eval.studies.published import published_figures
from mjx_eval.trackers.builtin.mini import SHIPPED

SPLIT = {"Daily": 974, "HighlyDynamic": 268, "Interaction": 1094, "Ground": 164}
# Successes, MPJPE and score that give TWIST2's published row.
TWIST2 = {
    "Daily": (585, 0.105, 0.101),
    "HighlyDynamic": (107, 0.112, 0.169),
    "Interaction": (999, 0.111, 0.283),
    "Ground": (0, 0.341, 0.045),
}


def made_up_run(download="twist2", figures=TWIST2, frames=2_687_461, **provenance):
    """Results as a run on the real split with the published weights would have them."""
    lengths = iter(map(len, np.array_split(np.empty((frames, 0)), sum(SPLIT.values()))))
    clips = []
    for family, count in SPLIT.items():
        successes, mpjpe, score = figures[family]
        for i in range(count):
            ending, length = "finished" if i < successes else "lost_track", next(lengths)
            metrics = {"joint_pos_mae": mpjpe, "score": score}
            row = (len(clips), f"{family}/{i}", str(i), family, ending, 1, length, length)
            clips.append(ClipResult(*row, "whole_body", metrics, score_frames=length))
    files = {file.name: file.digest for file in CATALOGUE[download].source}
    usual = {
        "tracker": {"name": download, "files": files},
        "scorer": {"label": "HumanScore"},
        "clips": {"count": len(clips)},
        "settings": {"termination": "whole_body"},
    }
    return Results(clips, Provenance.from_json(usual | provenance))


def test_the_published_figures_are_the_papers(shared):
    text = (shared.parent / "spec/protocol.md").read_text()
    names = {"GMT": "gmt", "TWIST2": "twist2", "Humanoid-GPT": "hgpt"}
    for title, name in (names | {"SONIC": "sonic-1.0", "SONIC 1.1": "sonic-1.1"}).items():
        row = re.search(rf"^\| {title} \|(.*)", text, re.MULTILINE)[1]
        found = published_figures(made_up_run(name))
        ours = [found[f, key] for f in SPLIT for key in ("success_rate", "MPJPE", "score")]
        assert ours == [float(figure) for figure in re.findall(r"[\d.]+", row)]


def test_a_run_that_repeats_the_paper_gets_no_mark():
    ours, theirs = Leaderboard({"twist2": made_up_run()}).table().rows
    assert ours[1:13] == theirs[1:13] and theirs[:4] == ["(published)", "60.1", "0.105", "10.1"]


def test_only_differences_beyond_the_authors_spread_are_marked():
    figures = TWIST2 | {"Daily": (600, 0.108, 0.096), "Interaction": (981, 0.115, 0.289)}
    board = Leaderboard({"twist2": made_up_run(figures=figures)})
    ours = board.table().rows[0]
    assert ours[1:4] == ["61.6", "0.108", "9.6"]
    assert [cell for cell in ours if "*" in cell] == ["89.7*", "0.115*", "28.9*"]
    assert [table.rows[0][3] for table in board.narrow_tables()] == ["89.7*", "0.115*", "28.9*"]
    (plain,) = board.table(published=False).rows
    assert plain == [cell.rstrip("*") for cell in ours]


@pytest.mark.parametrize(
    "change",
    [
        {"frames": 2_687_460},
        {"tracker": {"name": "twist2", "files": {"twist2_1017_25k.onnx": "0" * 64}}},
        {"tracker": {"name": "mine", "files": {"x": CATALOGUE["twist2"].source[0].digest}}},
        {"settings": {"termination": "trunk"}},
        {"off_protocol": {"scene": "mine.xml"}},
    ],
)
def test_other_clips_weights_or_rules_are_not_set_beside_the_paper(change):
    assert len(Leaderboard({"twist2": made_up_run(**change)}).table().rows) == 1


def test_another_scorer_is_not_set_beside_humanscore():
    table = Leaderboard({"twist2": made_up_run(scorer={"label": "Score"})}).table()
    assert table.rows[1][1:4] == ["60.1", "0.105", "-"] and "*" not in "".join(table.rows[0])


def test_each_row_is_its_trackers_own_run(tmp_path, cli):
    for kind, family in (("lift", "Interaction"), ("step", "Daily")):
        save_clip(tmp_path / f"clips/{family}/{kind}.npz", generate_clip(kind, 100))
    words = ["--trackers", "pd", "mini", "--motions", tmp_path / "clips", "--out", tmp_path / "out"]
    code, out, _ = cli("leaderboard", *words, "--format", "csv", "--lanes", 2)
    rows = {row["Tracker"]: row for row in csv.DictReader(out.splitlines())}
    assert code == 0 and list(rows) == ["pd", "mini"]
    assert [row["Daily Succ %"] for row in rows.values()] == ["0.0", "100.0"]
    for name, row in rows.items():
        run = Results.load(tmp_path / "out" / name)
        assert run.provenance["tracker"]["name"] == name
        assert row["Interaction MPJPE rad"] == f"{run.families['Interaction'].mpjpe:.3f}"
    code, out, err = cli("leaderboard", *words)
    assert code == 0 and err.count("kept 2 of 2") == 2
    assert re.search(r"mini +100.0 +100.0 +100.0", out)


def test_trackers_of_one_name_get_folders_of_their_own():
    odd = dataclasses.replace(load_tracker("pd"), name="PD")
    labels = _entries(["pd", "pd", odd, "mini", f"mini={SHIPPED}"])
    assert list(labels) == ["pd", "pd-2", "PD-3", "mini", "mini-mini"]


def test_a_wrong_name_is_found_before_anything_runs(tmp_path):
    clip = save_clip(tmp_path / "clip.npz", generate_clip("wave", 5))
    with pytest.raises(InputError, match="twist3"):
        run_leaderboard(["pd", "twist3"], clip, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_with_nothing_named_or_cached_it_says_what_to_fetch(cli):
    code, _, err = cli("leaderboard", "--motions", "clips")
    assert code == 2 and "mjx-eval fetch gmt" in err
