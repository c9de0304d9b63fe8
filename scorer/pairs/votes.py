"""Judges' votes on pairs: their journal, the majority, and how far the judges agree."""

import itertools
import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from mjx_eval.scorer.pairs.shards import CHOICES, Choice
from mjx_eval.support.errors import InputError
from mjx_eval.support.formats import check_version
from mjx_eval.support.journal import append_to_journal, read_journal

FORMAT_VERSION = 1
JOURNAL = "labels.jsonl"
RULE = "rule"  # the judge that `label --rule` votes as

type Votes = dict[str, dict[str, Choice]]  # by judge, then by record; the oldest first


class Vote(NamedTuple):
    judge: str
    record_id: str
    choice: Choice | None  # None takes the judge's vote back

    def count_in(self, votes: Votes) -> None:
        own = votes.setdefault(self.judge, {})
        own.pop(self.record_id, None)
        if self.choice:
            own[self.record_id] = self.choice


def known_as(name: str, judges: Iterable[str]) -> str:
    """One person is one judge, however they type their name."""
    if not isinstance(name, str) or not name.strip():
        raise ValueError("the judge has no name")
    name = " ".join(unicodedata.normalize("NFKC", name).split())
    return next((known for known in (RULE, *judges) if known.casefold() == name.casefold()), name)


def read_votes(folder: Path, record_ids: Collection[str]) -> Votes:
    path = folder / JOURNAL
    votes: Votes = {}
    for number, line in enumerate(read_journal(path), start=1):
        if not line.strip():
            continue
        try:
            entry: dict[str, Any] = dict(json.loads(line))
            check_version(entry.get("format_version", 1), FORMAT_VERSION, path)
            vote = Vote(known_as(entry["judge"], votes), entry["record_id"], entry["choice"])
            if vote.choice not in (*CHOICES, None):
                raise ValueError(f"its choice is none of {', '.join(CHOICES)}")
            if vote.record_id not in record_ids:
                raise ValueError(f"there is no pair {vote.record_id} in this folder")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"line {number} of {path} is not a vote ({cause}); mend or remove that line"
            ) from error
        vote.count_in(votes)
    return votes


def append_votes(folder: Path, votes: Iterable[Vote]) -> None:
    """They are on disk when this returns."""
    records = [{"format_version": FORMAT_VERSION} | vote._asdict() for vote in votes]
    with filelock.FileLock(folder / f".{JOURNAL}.lock"):
        append_to_journal(folder / JOURNAL, records)


def majority(choices: Collection[Choice]) -> Choice | None:
    """The choice of more than half."""
    return next((c for c, count in Counter(choices).items() if 2 * count > len(choices)), None)


class Agreement(NamedTuple):
    judges: tuple[str, str]
    pairs: int  # that both voted on
    same: float  # the share of those with the same choice
    kappa: float | None  # Cohen's; None if both always made one and the same choice


def agreements(votes: Mapping[str, Mapping[str, Choice]]) -> list[Agreement]:
    """Between every two judges who have a pair in common."""
    found = []
    for one, other in itertools.combinations(sorted(votes), 2):
        if common := votes[one].keys() & votes[other].keys():
            same = sum(votes[one][key] == votes[other][key] for key in common) / len(common)
            mine, theirs = (Counter(votes[judge][key] for key in common) for judge in (one, other))
            chance = sum(mine[choice] * theirs[choice] for choice in mine) / len(common) ** 2
            kappa = (same - chance) / (1 - chance) if chance < 1 else None
            found.append(Agreement((one, other), len(common), same, kappa))
    return found
