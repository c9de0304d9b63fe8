import json

import jax
import numpy as np
import pytest
from common import random_scorer
from made_up_pairs import record, steady_is_better, window, write_pairs

from mjx_eval.preferences.align import align
from mjx_eval.scorer.pairs.alignment import align_rates


def rate_of(outcomes):
    """From {(family, motion): [margin, ...]}."""
    rows = [(*key, margin) for key, margins in outcomes.items() for margin in margins]
    families, motions, margins = zip(*rows, strict=True)
    return align_rates({"metric": np.array(margins)}, families, motions)["metric"]


def test_rate_and_interval_match_a_case_worked_out_by_hand():
    # Daily has 4 of 6 right, a tie being wrong, and Ground 1 of 2: the mean is 7/12, not 5/8.
    # Two draws of Daily's motions give 3/4 twice, one of each, or 1/2 twice; of Ground's, 1, 1/2
    # or 0. So the mean's extremes, 1/4 and 7/8, each have a chance of 1/16, which is over 2.5%.
    rate = rate_of(
        {
            ("Daily", "a"): [1, 2, 3, 0],
            ("Daily", "b"): [1, -1],
            ("Ground", "c"): [5],
            ("Ground", "d"): [-5],
        }
    )
    assert rate.families == pytest.approx({"Daily": 2 / 3, "Ground": 1 / 2})
    assert rate.rate == pytest.approx(7 / 12)
    assert rate.interval == pytest.approx((1 / 4, 7 / 8))


def test_the_interval_is_the_binomials_over_motions_however_many_pairs_each_has():
    # Of 10 fair draws, at most 1 is right with a chance of 1.1%, and at most 2 with 5.5%.
    rate = rate_of({("Daily", str(n)): [(-1) ** n] * 30 for n in range(10)})
    assert rate.interval == pytest.approx((0.2, 0.8))


def test_one_motion_in_each_family_gives_no_interval():
    assert rate_of({("Daily", "a"): [1, -1], ("Ground", "b"): [1]}).interval is None


def test_only_strict_test_pairs_of_four_frames_count_and_each_metric_has_its_direction(
    cli, tmp_path
):
    random = np.random.default_rng(0)

    def pair(name, choice, frames=8):
        both = [window(frames, shake, random) for shake in (0.1, 1)]
        both[1]["ref_foot_contact"][:] = 1  # so only the second's feet are as its reference's
        return record(name, name, both, choice)

    test = [pair("a", 0), pair("b", 0, frames=4), pair("c", 0), pair("d", 1)]
    test += [pair("e", 1, frames=3), pair("f", "similar"), pair("g", "bad_traj")]
    folder = write_pairs(tmp_path, [pair("h", 1)], test)
    found = json.loads(cli("scorer", "align", folder, "--json")[1])
    assert found["pairs"] == {"Daily": 4}
    assert {name: rate["rate"] for name, rate in found["rates"].items()} == {
        **dict.fromkeys(["Joint velocity", "MPJPE", "Jerk", "Acceleration"], 0.75),
        **{"Foot contact": 0.25, "Keypoint position, per axis": 0},
    }
    assert "labels: 4 stored in the dataset" in cli("scorer", "align", folder)[1]


def test_a_scorer_sees_a_pair_as_it_sees_a_window_of_a_run(tmp_path):
    scorer = random_scorer(blocks=("joint_vel", "joint_pos"), window=7, downsample_rate=3)
    random, records = np.random.default_rng(0), []
    for i in range(20):
        both = [window(4 + i % 6, 1, random) for _ in range(2)]
        rows = [np.hstack([side["joint_vel"], side["joint_pos"]]) for side in both]
        padded = [np.pad(side, ((0, 3), (0, 0)))[:7] for side in rows]
        records.append((both, padded, len(rows[0])))
    logit = jax.jit(scorer.logit)
    test = [
        record(str(i), str(i), both, int(np.argmax([logit(scorer.weights, x, n) for x in padded])))
        for i, (both, padded, n) in enumerate(records)
    ]
    assert align(write_pairs(tmp_path, [], test), scorer).rates["Score"].rate == 1


@pytest.mark.parametrize("words", [["align"], ["train", "--out", "scorer"]])
def test_pairs_without_labels_are_refused_with_the_remedy(cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path / "pairs", *(steady_is_better(name, 4, labelled=False) for name in "ab"))
    code, _, error = cli("scorer", words[0], "pairs", *words[1:])
    assert code == 2 and "mjx-eval scorer label" in error
