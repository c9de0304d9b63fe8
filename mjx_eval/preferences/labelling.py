"""Which pair each judge sees next, on which sides, and what a key press then records."""

import hashlib
from collections import Counter
from typing import Any

from mjx_eval.preferences.measures import POSE_BLOCKS, reference_qpos, robot_qpos
from mjx_eval.scorer.pairs import shards
from mjx_eval.scorer.pairs.pair_set import PairSet
from mjx_eval.scorer.pairs.shards import DATASET, STRICT, Choice
from mjx_eval.scorer.pairs.votes import RULE, Vote, append_votes, known_as
from mjx_eval.support.errors import InputError
from mjx_eval.viz.replay.script import pack

_LONGEST_NAME = 40


def _scrambled(*words: str) -> bytes:
    return hashlib.sha256(repr(words).encode()).digest()


def _sides(judge: str, record_id: str) -> list[int]:
    """The candidates on the left and the right. The same after a restart, as an open page needs."""
    return [0, 1] if _scrambled(judge, record_id)[0] % 2 else [1, 0]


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
        self._showing: dict[str, str] = {}

    def judge_named(self, name: str) -> str:
        if not 0 < len(name.strip()) <= _LONGEST_NAME or not "".join(name.split()).isprintable():
            raise InputError(f"give a name of 1 to {_LONGEST_NAME} characters")
        if (judge := known_as(name, [DATASET, *self._votes])) in (RULE, DATASET):
            raise InputError(f"{judge} is kept for labels that no judge gave; give another name")
        return judge

    def show(self, judge: str, record_id: str | None = None) -> dict[str, Any]:
        own = self._votes.get(judge, {})
        cast = Counter(key for votes in self._votes.values() for key in votes)
        waiting = [key for key in self._pairs if key not in own and cast[key] < self._wanted]
        self._showing.pop(judge, None)
        cast.update(self._showing.values())  # a pair on another's screen is about to get a vote
        record_id = record_id or min(waiting, key=lambda k: cast[k] >= self._wanted, default=None)
        state = {"judge": judge, "done": len(own), "waiting": len(waiting), "pair": record_id}
        if record_id is None:
            return state
        self._showing[judge] = record_id
        ((pair, row),) = shards.read_rows([self._pairs[record_id]])
        both = shards.candidates(pair, row, POSE_BLOCKS)
        left, right = (pack(robot_qpos(both[index])) for index in _sides(judge, record_id))
        return state | {"left": left, "right": right, "reference": pack(reference_qpos(both[0]))}

    def vote(self, judge: str, record_id: str, answer: str) -> dict[str, Any]:
        left, right = (STRICT[index] for index in _sides(judge, record_id))
        choices: dict[str, Choice] = {"similar": "similar", "cannot_compare": "bad_traj"}
        choices |= {"left": left, "right": right}
        if record_id not in self._pairs or answer not in choices:
            raise InputError("there is no such pair or answer; reload the page")
        self._record(Vote(judge, record_id, choices[answer]))
        return self.show(judge)

    def undo(self, judge: str) -> dict[str, Any]:
        """Take back the judge's latest vote, and show its pair again."""
        if record_id := next(reversed(self._votes.get(judge, {})), None):
            self._record(Vote(judge, record_id, None))
        return self.show(judge, record_id)

    def _record(self, vote: Vote) -> None:
        append_votes(self._folder, [vote])
        vote.count_in(self._votes)
