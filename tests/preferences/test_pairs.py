import dataclasses
import io
import json
import shutil
import sys
from collections import Counter

import numpy as np
import pyarrow.parquet
import pytest
from common import save_clip, with_provenance
from hypothesis import given
from hypothesis import strategies as st
from made_up_pairs import npz, record, steady_is_better, window, write_pairs

from mjx_eval import InputError, Motion
from mjx_eval.conditions import Conditions
from mjx_eval.data.clip import FAMILIES
from mjx_eval.data.generate import generate_clip
from mjx_eval.preferences import pairs as drawing
from mjx_eval.preferences.measures import ANALYTIC, measure
from mjx_eval.preferences.pairs import make_pairs
from mjx_eval.preferences.rule import Faults, choose, faults_of
from mjx_eval.runner.evaluator import Variant
from mjx_eval.scorer.humanscore.features import BLOCK_WIDTHS
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.pair_set import PairSet

CLIPS = {
    "lift": ("lift", 290),
    "lift_flipped": ("lift", 30),
    "a/walk": ("walk", 140),
    "b/walk": ("walk", 20),
    "wave": ("wave", 252),
    "reach": ("reach", 20),
}


@pytest.fixture(scope="module")
def runs(pd_evaluator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    motions = [Motion.of(generate_clip(*clip), name, "Daily") for name, clip in CLIPS.items()]
    settings = {"calm": 0, "shaky": 0.02, "wild": 0.1}
    variants = [Variant(Conditions(reference_noise=n), out=folder / k) for k, n in settings.items()]
    return dict(zip(settings, pd_evaluator.run_many(motions, variants), strict=True))


@pytest.fixture(scope="module")
def every_pair(runs, tmp_path_factory):
    return make_pairs(runs.values(), tmp_path_factory.mktemp("all") / "pairs", count=21)


def stored(folder, split):
    return pyarrow.parquet.read_table(folder / split).to_pylist()


def test_a_pair_holds_the_same_frames_of_two_runs_in_the_published_layout(runs, every_pair):
    rows = []
    for split in ("train", "test"):
        rows += (of_split := stored(every_pair.folder, split))
        manifest = json.loads((every_pair.folder / f"{split}.json").read_text())
        assert manifest["split"] == split
        assert manifest["record_ids"] == [row["record_id"] for row in of_split]
        assert [row["record_idx"] for row in of_split] == list(range(len(of_split)))
    lengths = Counter(row["num_frames"] for row in rows)
    assert lengths == {250: 6, 40: 3, 30: 3, 140: 3, 20: 6}  # a tail of 2 frames is too short
    for row in (row for row in rows if row["num_frames"] == 40):
        assert (row["source_start_frame"], row["source_end_frame"], row["fps"]) == (250, 290, 50)
        for index in (0, 1):
            run = runs[row[f"candidate_{index}_tracker"]]
            trace, clip = run.rollout(run.clips[0])
            blocks = np.load(io.BytesIO(row[f"candidate_{index}_npz"]))
            assert all(blocks[name].shape == (40, n) for name, n in BLOCK_WIDTHS.items())
            np.testing.assert_array_equal(blocks["joint_pos"], trace.robot.qpos[250:, 7:])
            wanted = np.gradient(trace.robot.foot_vel.reshape(-1, 6), 0.02, axis=0)[250:]
            np.testing.assert_allclose(blocks["foot_acc"], wanted, atol=1e-4)
        np.testing.assert_array_equal(
            np.load(io.BytesIO(row["motion_npz"]))["qpos"], clip.qpos[250:]
        )


@pytest.mark.parametrize("seed", range(3))
def test_no_motion_crosses_the_split_not_even_as_a_mirrored_copy(runs, tmp_path, seed):
    made = make_pairs(runs.values(), tmp_path / "pairs", seed=seed)
    train, test = ({pair.motion_id for pair in pairs} for pairs in (made.train, made.test))
    assert train and test and not train & test
    lifts = [pair for pair in made.pairs if pair.frames in (30, 40)]
    assert len(made.pairs) == 7 and lifts[0].motion_id == lifts[1].motion_id


def test_cuts_that_a_manifest_gives_one_source_are_one_motion(pd_evaluator, tmp_path):
    sources = {"lift": "take 1", "wave": "take 1", "walk": "take 2"}
    for kind in sources:
        save_clip(tmp_path / f"{kind}.npz", generate_clip(kind, 20))
    rows = [{"path": f"{kind}.npz", "source": source} for kind, source in sources.items()]
    (tmp_path / "test.json").write_text(json.dumps(rows))
    outs = [tmp_path / "a", tmp_path / "b"]
    variants = [Variant(Conditions(reference_noise=n / 10), out=out) for n, out in enumerate(outs)]
    pd_evaluator.run_many(tmp_path / "test.json", variants)
    made = make_pairs(outs, tmp_path / "pairs")
    assert Counter(pair.motion_id for pair in made.pairs) == {"take 1": 2, "take 2": 1}


@given(st.integers(1, 60), st.integers(2, 5), st.floats(0, 1), st.integers(0, 99))
def test_windows_matches_and_slots_are_all_used_evenly(windows, trackers, share, seed):
    names, matches = list("abcde"[:trackers]), trackers * (trackers - 1) // 2
    count = max(1, round(share * windows * matches))
    draws = drawing._draw(range(windows), names, count, np.random.default_rng(seed))
    assert len({(draw.window, draw.match) for draw in draws}) == len(draws) == count
    for uses, kinds in [
        (Counter(d.window for d in draws), windows),
        (Counter(d.match for d in draws), matches),
    ]:
        assert set(uses.values()) <= {count // kinds, count // kinds + 1}
    assert np.diff([-1, *(draw.window for draw in draws), windows]).max() <= windows / count + 1
    for name in names:
        slots = Counter(draw.trackers.index(name) for draw in draws if name in draw.trackers)
        assert abs(slots[0] - slots[1]) <= (trackers + 1) // 2


@pytest.mark.parametrize(("motions", "trackers"), [(1200, 4), (110, 12), (60, 8)])
def test_a_fifth_is_held_out_even_when_two_runs_seldom_meet(motions, trackers):
    windows = [
        drawing._Window({}, f"m{m}", FAMILIES[m % 7 % 4], start, 0)
        for m in range(motions)
        for start in range(1 + m % 3)
    ]
    draws = drawing._draw(windows, list("abcdefghijkl"[:trackers]), None, np.random.default_rng(0))
    held = drawing._test_motions(draws, 0)
    assert np.mean([d.window.motion_id in held for d in draws]) == pytest.approx(0.2, abs=0.02)
    for kind in (lambda d: d.window.family, lambda d: d.match):
        in_test = Counter(kind(d) for d in draws if d.window.motion_id in held)
        for key, count in Counter(map(kind, draws)).items():
            assert abs(in_test[key] - 0.2 * count) < 3


def test_frames_after_a_divergence_are_in_no_pair(runs, tmp_path):
    calm = runs["calm"]
    cut = dataclasses.replace(calm, clips=[dataclasses.replace(calm.clips[0], nonfinite_frame=77)])
    assert [p.frames for p in make_pairs([cut, runs["wild"]], tmp_path / "pairs").pairs] == [77]


def test_a_windows_metrics_are_the_evaluators_when_it_is_the_whole_clip(runs, every_pair):
    for pair, both in measure([pair for pair in every_pair.pairs if pair.frames == 140]):
        for tracker, side in zip(pair.trackers, both, strict=True):
            wanted = runs[tracker].clips[2].metrics
            assert [side.metrics[key] for key in ANALYTIC] == pytest.approx(
                [wanted[key] for key in ANALYTIC], rel=1e-4
            )
            assert 0.1 < faults_of(side).fallen < 0.9  # pd topples as it starts to walk
    assert pair.frames == 140


def test_the_rule_goes_down_the_judges_criteria_in_order():
    good = Faults(fallen=0, jitter=300, sliding=0.02, gait=0.1, posture=0.02)
    bad = Faults(fallen=0.3, jitter=900, sliding=0.2, gait=0.4, posture=0.1)
    for rank in range(5):
        worse_only_here = good._replace(**{Faults._fields[rank]: bad[rank]})
        worse_in_all_later = Faults(*good[: rank + 1], *bad[rank + 1 :])
        assert choose(worse_in_all_later, worse_only_here) == "first"
        assert choose(worse_only_here, worse_in_all_later) == "second"
    assert choose(good, good._replace(jitter=400)) == "similar"
    assert choose(good._replace(fallen=0.6), bad._replace(fallen=1)) == "bad_traj"


def test_rule_labels_are_named_as_such_and_can_be_published(cli, every_pair, tmp_path):
    folder = shutil.copytree(every_pair.folder, tmp_path / "pairs")
    code, out, _ = cli("scorer", "label", folder, "--rule", "--publish", tmp_path / "published")
    assert code == 0 and "21 rule-made" in out
    labelled, published = PairSet.load(folder), PairSet.load(tmp_path / "published")
    assert not published.votes
    assert [(p.record_id, p.choice, "rule") for p in labelled.pairs] == [
        (p.record_id, p.choice, p.labelled_by) for p in published.pairs
    ]
    rows = stored(published.folder, "train") + stored(published.folder, "test")
    short = [r for r in rows if r["num_frames"] == 20 and r["tracker_pair_key"] == "calm__vs__wild"]
    assert [r[f"candidate_{r['preferred_candidate_idx']}_tracker"] for r in short] == ["calm"] * 2
    for row in rows:
        assert json.loads(row["annotation_json"])["preference"]["choice_type"] == row["choice_type"]


def test_an_export_has_the_harnesss_layout(cli, runs, tmp_path):
    assert cli("scorer", "export", runs["calm"].folder, "--out", tmp_path / "out")[0] == 0
    records = [json.loads(p.read_text()) for p in tmp_path.glob("out/*_pd_*/traj_csv/*.meta.json")]
    assert len({record["motion_id"] for record in records}) == len(CLIPS)  # two are called walk
    (record,) = (record for record in records if record["motion_id"] == "Daily_lift")
    arrays, (trace, clip) = (
        np.load(record["rollout_npz_path"]),
        runs["calm"].rollout(runs["calm"].clips[0]),
    )
    assert set(arrays) == {*BLOCK_WIDTHS, "qpos", "qvel"}
    assert record["num_frames"] == record["source_end_frame"] == len(arrays["foot_acc"]) == 290
    np.testing.assert_array_equal(arrays["qvel"], trace.robot.qvel)
    np.testing.assert_array_equal(np.load(record["source_motion_path"])["qpos"], clip.qpos)


def test_runs_that_make_no_pairs_are_refused_and_nothing_is_overwritten(runs, tmp_path):
    calm, wild, out = runs["calm"], runs["wild"], tmp_path / "out"
    light = with_provenance(wild, settings={"termination": "trunk"})
    for given_runs, options, cause in [
        ([calm], {}, "takes two runs"),
        (str(calm.folder), {}, "takes two runs"),
        ([calm, calm], {}, "given twice"),
        ([calm, light], {}, "`save_rollouts=True`"),
        ([calm, dataclasses.replace(wild, clips=[])], {}, "no clip in common"),
        ([calm, wild], {"count": 8}, "7 different pairs"),
        ([calm, dataclasses.replace(wild, folder=tmp_path / "gone")], {}, "as a rollout"),
    ]:
        with pytest.raises(InputError, match=cause):
            make_pairs(given_runs, out, **options)
    assert not list(tmp_path.iterdir())
    out.mkdir()
    (out / "labels.jsonl").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        make_pairs([calm, wild], out)


def test_without_the_train_extra_the_message_names_it(cli, runs, every_pair, tmp_path, monkeypatch):
    for module in ("pyarrow", "pyarrow.parquet"):
        monkeypatch.setitem(sys.modules, module, None)
    for words in (
        ["pairs", runs["calm"].folder, runs["wild"].folder, "--out", tmp_path / "pairs"],
        ["label", every_pair.folder, "--status"],
        ["train", every_pair.folder, "--out", tmp_path / "scorer"],
        ["align", every_pair.folder],
    ):
        code, _, error = cli("scorer", *words)
        assert code == 2 and "`train` extra" in error
    assert not list(tmp_path.iterdir())


def read_everything(folder):
    for pair, row in shards.read_rows(PairSet.load(folder).pairs):
        shards.candidates(pair, row, list(BLOCK_WIDTHS))


def flip_a_byte(shard):
    content = bytearray(shard.read_bytes())
    column = pyarrow.parquet.read_metadata(shard).row_group(0).column(15)
    assert column.path_in_schema == "candidate_0_npz"
    content[column.data_page_offset + column.total_compressed_size // 2] ^= 1
    shard.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_byte,
        lambda shard: shard.write_bytes(shard.read_bytes()[:-1000]),
        lambda shard: shard.write_text("version https://git-lfs.github.com/spec/v1\n"),
        lambda shard: pyarrow.parquet.write_table(pyarrow.table({"other": [1]}), shard),
    ],
)
def test_a_damaged_shard_is_refused_by_name(every_pair, tmp_path, damage):
    folder = shutil.copytree(every_pair.folder, tmp_path / "pairs")
    damage(folder / "train/train-00000-of-00001.parquet")
    with pytest.raises(InputError, match=r"train-00000-of-00001.parquet is damaged"):
        read_everything(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"candidate_1_npz": b"PK"}, "00001-of-00002.parquet is damaged"),
        ({"candidate_1_npz": npz(window(2, 1, np.random.default_rng(0)))}, "record a3 is .2, 7"),
        ({"candidate_1_npz": npz(window(8, np.inf, np.random.default_rng(0)))}, "not finite"),
        ({"preferred_candidate_idx": None}, "00001-of-00002.parquet is damaged"),
        ({"choice_type": "left"}, "choice_type 'left'"),
        ({"motion_id": None}, "a3 has no motion_id"),
        ({"motion_id": "b-0"}, "b-0 in both splits"),
        ({"record_id": "a0"}, "lists other records"),
    ],
)
def test_a_wrong_record_is_refused(tmp_path, change, cause):
    train = steady_is_better("a", 4)
    train[3] |= change
    with pytest.raises(InputError, match=cause):
        read_everything(write_pairs(tmp_path, train, steady_is_better("b", 2)))


def test_a_missing_shard_or_a_newer_format_is_named(tmp_path):
    write_pairs(tmp_path / "one", steady_is_better("a", 2), [])
    (tmp_path / "one/train/train-00000-of-00002.parquet").unlink()
    with pytest.raises(InputError, match=r"train-00000-of-00002.parquet is missing"):
        PairSet.load(tmp_path / "one")
    with pytest.raises(InputError, match="format version 2"):
        PairSet.load(write_pairs(tmp_path / "two", [], [], format_version=2))


def test_preferences_is_the_fetched_set(tmp_path, monkeypatch):
    monkeypatch.setenv("MJX_EVAL_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="mjx-eval fetch preferences"):
        PairSet.load("preferences")
    write_pairs(tmp_path / "preferences", steady_is_better("a", 2), [])
    assert len(PairSet.load("preferences").train) == 2


def test_the_rule_copes_with_a_pair_of_one_frame(cli, tmp_path):
    both = [window(1, shake, np.random.default_rng(0)) for shake in (0, 1)]
    write_pairs(tmp_path, [record("a", "a", both, None)], [])
    assert "1 rule-made" in cli("scorer", "label", tmp_path, "--rule")[1]
