"""Which pair each judge sees next, on which sides, and what a key press then records."""

import hashlib
import logging
import time
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from mjx_eval.preferences.measures import POSE_BLOCKS, reference_qpos, robot_qpos
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.pair_set import PairSet
from mjx_eval.scorer.pairs.shards import DATASET, STRICT, Choice
from mjx_eval.scorer.pairs.votes import RULE, Vote, append_votes, known_as, majority
from mjx_eval.support.errors import InputError
from mjx_eval.viz.replay.script import pack

log = logging.getLogger(__name__)

_LONGEST_NAME = 40
_HOLD_SECONDS = 120  # a judge who walks away must not keep a pair from the others


class _Hold(NamedTuple):
    """A pair on a judge's screen, which is about to get a vote."""

    record_id: str
    since: float


def _scrambled(*words: str) -> bytes:
    return hashlib.sha256(repr(words).encode()).digest()


def _sides(judge: str, record_id: str) -> list[int]:
    """The candidates on the left and the right, the same for every spelling of the name."""
    return [0, 1] if _scrambled(judge.casefold(), record_id)[0] % 2 else [1, 0]


def _choices_by_answer(judge: str, record_id: str) -> dict[str, Choice]:
    left, right = (STRICT[index] for index in _sides(judge, record_id))
    return {"left": left, "right": right, "similar": "similar", "cannot_compare": "bad_traj"}


class Labelling:
    """Each method returns what the judge's page shows next, which never names a tracker."""

    def __init__(self, pairs: PairSet, votes_wanted: int) -> None:
        if votes_wanted < 1:
            raise InputError(f"`votes=` is {votes_wanted}; give 1 or more")
        self._folder, self._wanted = pairs.folder, votes_wanted
        # One order for all, so that judges who stop early still have pairs in common.
        order = sorted(pairs.pairs, key=lambda pair: _scrambled(pair.record_id))
        self._pairs = {pair.record_id: pair for pair in order}
        self._votes = {judge: dict(own) for judge, own in pairs.votes.items() if judge != RULE}
        self._holds: dict[str, _Hold] = {}  # by the judge's case-folded name
        self._damaged: set[str] = set()

    def judge_named(self, name: str) -> str:
        if not 0 < len(name.strip()) <= _LONGEST_NAME or not "".join(name.split()).isprintable():
            raise InputError(f"give a name of 1 to {_LONGEST_NAME} characters")
        if (judge := known_as(name, [DATASET, *self._votes])) in (RULE, DATASET):
            raise InputError(f"{judge} is kept for labels that no judge gave; give another name")
        return judge

    def show(self, judge: str, again: str | None = None) -> dict[str, Any]:
        """The pair `again`, or else the first that the judge can help with and that can be read."""
        self._holds.pop(judge.casefold(), None)
        own = self._votes.get(judge, {})
        lacking = {key: count for key, count in self._votes_lacking().items() if key not in own}
        held = self._holders()
        free = [key for key, count in lacking.items() if count > held[key]]
        shown: dict[str, Any] = {"pair": None}
        for record_id in [again, *free] if again else free:
            if motions := self._motions(judge, record_id):
                self._holds[judge.casefold()] = _Hold(record_id, time.monotonic())
                shown = {"pair": record_id, **motions}
                break
        return shown | {
            "judge": judge,
            "done": len(own),
            "waiting": len(lacking.keys() - self._damaged),
            "damaged": len(self._damaged),
            "latest": self._latest_vote(judge),
        }

    def vote(self, judge: str, record_id: str, answer: str) -> dict[str, Any]:
        choices = _choices_by_answer(judge, record_id)
        if record_id not in self._pairs or answer not in choices:
            raise InputError("there is no such pair or answer; reload the page")
        self._record(Vote(judge, record_id, choices[answer]))
        return self.show(judge)

    def undo(self, judge: str, record_id: str) -> dict[str, Any]:
        """Take back the vote on this pair, and show it again. Asking twice does no more."""
        if record_id not in self._pairs:
            raise InputError("there is no such pair; reload the page")
        if record_id in self._votes.get(judge, {}):
            self._record(Vote(judge, record_id, None))
        return self.show(judge, record_id)

    def _votes_lacking(self) -> dict[str, int]:
        """For each pair that is not settled. One without a majority always lacks a vote."""
        cast = defaultdict(list)
        for own in self._votes.values():
            for record_id, choice in own.items():
                cast[record_id].append(choice)
        return {
            key: max(1, self._wanted - len(cast[key]))
            for key in self._pairs
            if len(cast[key]) < self._wanted or not majority(cast[key])
        }

    def _holders(self) -> Counter[str]:
        oldest = time.monotonic() - _HOLD_SECONDS
        return Counter(hold.record_id for hold in self._holds.values() if hold.since > oldest)

    def _motions(self, judge: str, record_id: str) -> dict[str, Any] | None:
        """None for a damaged pair, which is left out from then on."""
        if record_id in self._damaged:
            return None
        try:
            ((pair, row),) = shards.read_rows([self._pairs[record_id]])
            both = shards.candidates(pair, row, POSE_BLOCKS)
        except InputError as error:
            log.warning("pair %s is left out: %s", record_id, error)
            self._damaged.add(record_id)
            return None
        left, right = (pack(robot_qpos(both[index])) for index in _sides(judge, record_id))
        return {"left": left, "right": right, "reference": pack(reference_qpos(both[0]))}

    def _latest_vote(self, judge: str) -> dict[str, str] | None:
        if not (own := self._votes.get(judge)):
            return None
        record_id, choice = next(reversed(own.items()))
        answers = {c: answer for answer, c in _choices_by_answer(judge, record_id).items()}
        return {"pair": record_id, "answer": answers[choice]}

    def _record(self, vote: Vote) -> None:
        append_votes(self._folder, [vote])
        vote.count_in(self._votes)
