"""Hold out whole groups, so that nothing related is on both sides of a split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from mjx_eval.support.errors import InputError


def held_out_groups(
    groups: Sequence[str], labels: Sequence[Iterable[Hashable]], fraction: float, seed: int = 0
) -> set[str]:
    """The groups to hold out, so that each label has about `fraction` of its items among them.

    Item i belongs to `groups[i]` and carries all of `labels[i]`. The answer depends on the seed,
    and not on the order of the items.
    """
    if not 0 < fraction < 1:
        raise InputError(f"the test fraction is {fraction}; give a number between 0 and 1")
    counts: dict[str, Counter[Hashable]] = defaultdict(Counter)
    totals: Counter[Hashable] = Counter()
    for group, carried in zip(groups, map(set, labels), strict=True):
        counts[group].update(carried)
        totals.update(carried)
    order = sorted(counts, key=lambda group: hashlib.sha256(f"{seed}/{group}".encode()).digest())
    held: set[str] = set()
    held_counts: Counter[Hashable] = Counter()

    def cost(label: Hashable, count: int) -> float:
        one_sided = count in (0, totals[label])
        return (count - fraction * totals[label]) ** 2 / totals[label] + one_sided

    moved = True
    while moved:  # each move lowers the summed cost, so this ends
        moved = False
        for group in order:
            step = {label: -n if group in held else n for label, n in counts[group].items()}
            gain = sum(
                cost(label, held_counts[label]) - cost(label, held_counts[label] + n)
                for label, n in step.items()
            )
            if gain > 1e-9:
                held ^= {group}
                held_counts.update(step)
                moved = True
    return held
