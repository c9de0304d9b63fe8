"""How far labelling has come, and how far the judges agree."""

from collections import Counter

from mjx_eval.scorer.pairs.pair_set import PairSet, describe_labels
from mjx_eval.scorer.pairs.shards import DATASET, Pair
from mjx_eval.scorer.pairs.votes import agreements
from mjx_eval.support.tables import Table, number


def status_tables(pairs: PairSet) -> list[Table]:
    voted = set().union(*pairs.votes.values())

    def row(split: str, members: list[Pair]) -> list[str]:
        n = Counter(pair.choice or pair.record_id in voted for pair in members)
        counts = n["first"] + n["second"], n["similar"], n["bad_traj"], n[True], n[False]
        return [split, *map(str, counts)]

    header = ["Split", "Preference", "Similar", "Cannot compare", "No majority", "No vote"]
    notes = [f"Labels: {describe_labels(pairs.pairs) or 'none yet'}."]
    if cast := [f"{judge} {len(own)}" for judge, own in sorted(pairs.votes.items()) if own]:
        notes.append(f"Votes: {', '.join(cast)}.")
    tables = [Table(header, [row("train", pairs.train), row("test", pairs.test)], "Pairs", notes)]
    stored = {p.record_id: p.choice for p in pairs.pairs if p.choice and p.labelled_by == DATASET}
    if rows := [
        [" and ".join(a.judges), str(a.pairs), number(a.same, 1, 100), number(a.kappa, 2)]
        for a in agreements({DATASET: stored} | pairs.votes)
    ]:
        tables.append(Table(["Judges", "Pairs", "Same %", "Cohen's kappa"], rows, "Agreement"))
    return tables
