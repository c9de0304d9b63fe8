"""A folder of pairs, with each pair's label settled."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mjx_eval.data.datasets.balanced_split import held_out_groups
from mjx_eval.data.downloads.catalogue import cached_path
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.shards import DATASET, STRICT, Pair
from mjx_eval.scorer.pairs.votes import RULE, Votes, majority, read_votes
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing, user_path
from mjx_eval.support.folders import new_folder

_VALIDATION_SHARE = 0.1
_LABEL_SOURCES = {DATASET: "stored in the dataset", "judges": "from judges", RULE: "rule-made"}


@dataclass(frozen=True)
class PairSet:
    folder: Path
    train: list[Pair] = field(repr=False)
    test: list[Pair] = field(repr=False)
    votes: Votes = field(repr=False)
    validating: set[str] | None = field(repr=False)  # record ids, if the manifest names them

    @property
    def pairs(self) -> list[Pair]:
        return self.train + self.test

    @classmethod
    def load(cls, source: "PairSet | str | Path") -> "PairSet":
        """Read a folder's records and votes. `preferences` is the published set, once fetched."""
        if isinstance(source, PairSet):
            return source
        if str(source) == "preferences" and not Path(source, "train.json").exists():
            if not (fetched := cached_path("preferences")):
                raise InputError("the published pairs are not cached; `mjx-eval fetch preferences`")
            source = fetched
        folder = existing(source, "the folder of pairs")
        (train, validating), (test, _) = (shards.read_split(folder, s) for s in shards.SPLITS)
        if crossing := {pair.motion_id for pair in train} & {pair.motion_id for pair in test}:
            raise InputError(
                f"{folder} has the motion {min(crossing)} in both splits; make the pairs again"
            )
        votes = read_votes(folder, {pair.record_id for pair in train + test})
        train, test = ([_settled(pair, votes) for pair in pairs] for pairs in (train, test))
        return cls(folder, train, test, votes, validating)

    def fit_and_validation(self) -> tuple[list[Pair], list[Pair]]:
        """The usable training pairs, a tenth of which validate, taken by whole motion."""
        usable = [pair for pair in self.train if pair.choice in (*STRICT, "similar")]
        if self.validating is None:
            kinds = [
                (p.motion_id, p.family, (tuple(sorted(p.trackers)), p.choice in STRICT))
                for p in usable
            ]
            held = held_out_motions(kinds, _VALIDATION_SHARE)
        else:
            held = {pair.motion_id for pair in usable if pair.record_id in self.validating}
        fit = [pair for pair in usable if pair.motion_id not in held]
        if not fit or not held:
            raise InputError(
                f"{self.folder} has {len(usable)} labelled training pairs, and training needs some"
                " of two motions or more; label more with `mjx-eval scorer label`"
            )
        return fit, [pair for pair in usable if pair.motion_id in held]

    def publish(self, out: str | Path) -> int:
        """Copy the labelled pairs, with their labels in the shards. Returns how many."""
        if not (count := sum(pair.choice is not None for pair in self.pairs)):
            raise InputError(f"{self.folder} has no labels yet; label some pairs first")
        with new_folder(user_path(out)) as draft:
            for split, pairs in zip(shards.SPLITS, (self.train, self.test), strict=True):
                labelled = [pair for pair in pairs if pair.choice]
                rows = (
                    shards.with_label(row, pair.choice, pair.labelled_by)
                    for pair, row in shards.read_rows(labelled, list(shards.COLUMNS))
                )
                shards.write_split(draft, split, rows, len(labelled))
        return count


def held_out_motions(
    pairs: Sequence[tuple[str, str, Sequence[Hashable]]], share: float, seed: int = 0
) -> set[str]:
    """Of each pair's (motion, family, other traits), motions with that share of each kind.

    A trait too rare to have a whole pair in the share is ignored, since holding out one of each
    would swell the share.
    """
    counts = Counter(trait for _, _, traits in pairs for trait in traits)
    strata = [
        ["all", (family,), *(trait for trait in traits if counts[trait] * share >= 1)]
        for _, family, traits in pairs
    ]
    return held_out_groups([motion for motion, _, _ in pairs], strata, share, seed)


def _settled(pair: Pair, votes: Votes) -> Pair:
    """A label in the shards stands. Without one the judges decide, and without them the rule."""
    cast = {judge: own[pair.record_id] for judge, own in votes.items() if pair.record_id in own}
    if pair.choice or not cast:
        return pair
    judged = [choice for judge, choice in cast.items() if judge != RULE]
    choice = majority(judged) if judged else cast[RULE]
    return dataclasses.replace(
        pair, choice=choice, labelled_by=choice and ("judges" if judged else RULE)
    )


def describe_labels(pairs: Iterable[Pair]) -> str:
    """Such as "12 from judges, 40 rule-made"."""
    counts = Counter(pair.labelled_by for pair in pairs if pair.labelled_by)
    return ", ".join(f"{n} {_LABEL_SOURCES.get(by, by)}" for by, n in sorted(counts.items()))
