from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mjx_eval.data.datasets.balanced_split import held_out_groups


@given(st.integers(0, 2**32))
def test_every_label_has_its_share_held_out_whatever_the_order(seed):
    random = np.random.default_rng(seed)
    family = random.choice(list("ABCD"), 200, p=[0.4, 0.3, 0.2, 0.1])
    members = random.integers(0, 200, 1000)
    groups = [str(group) for group in members]
    labels = [(family[group], random.choice(["left", "right"])) for group in members]
    held = held_out_groups(groups, labels, 0.2, seed)
    everywhere = Counter(label for pair in labels for label in pair)
    in_test = Counter(x for g, pair in zip(groups, labels, strict=True) if g in held for x in pair)
    assert all(abs(in_test[label] - 0.2 * total) <= 6 for label, total in everywhere.items())
    assert held_out_groups(groups[::-1], labels[::-1], 0.2, seed) == held
    assert held_out_groups(groups, labels, 0.2, seed + 1) != held


def test_a_label_with_two_groups_is_on_both_sides():
    assert len(held_out_groups(list("aabb"), [["Ground"]] * 4, 0.1)) == 1
