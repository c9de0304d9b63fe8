"""The Align Rate table: a scorer and the six analytic metrics against the test labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjx_eval.data.clip import in_paper_order
from mjx_eval.preferences.measures import ANALYTIC, MEASURED, measure
from mjx_eval.scorer.humanscore.checkpoint import load_scorer
from mjx_eval.scorer.humanscore.model import Scorer
from mjx_eval.scorer.labels import notes_on
from mjx_eval.scorer.pairs.alignment import DRAWS, AlignRate, align_rates
from mjx_eval.scorer.pairs.pair_set import PairSet, describe_labels
from mjx_eval.scorer.pairs.shards import FEWEST_FRAMES, STRICT, Pair
from mjx_eval.scorer.training.learner import PairModel
from mjx_eval.scorer.training.stream import Batch
from mjx_eval.support.errors import InputError
from mjx_eval.support.tables import Table, number

FORMAT_VERSION = 1
_BATCH = 4


@dataclass(frozen=True)
class Alignment:
    rates: Mapping[str, AlignRate]  # by the scorer's label, and the metrics' names
    pairs: Mapping[str, int]  # by family
    motions: int
    labels: str  # where they came from
    scorer_sha256: str | None

    def table(self) -> Table:
        families = in_paper_order(self.pairs)
        rows = [
            [
                name,
                *(
                    number(share, 1, 100)
                    for share in [*map(rate.families.get, families), rate.rate]
                ),
                "-".join(number(end, 1, 100) for end in rate.interval or ()) or "-",
            ]
            for name, rate in self.rates.items()
        ]
        rows.append(["Pairs", *(str(self.pairs[family]) for family in families), "", ""])
        notes = [
            f"Strict test pairs of {self.motions} motions; labels: {self.labels}.",
            f"Intervals: {DRAWS:,} bootstrap draws of motions within each family.",
            *notes_on(next(iter(self.rates)), self.scorer_sha256),
        ]
        return Table(["Metric", *families, "Mean", "95%"], rows, "Align Rate, %", notes)

    def _repr_html_(self) -> str:
        return self.table().html()

    def to_json(self) -> dict[str, Any]:
        rates = {name: rate._asdict() for name, rate in self.rates.items()}
        return {"format_version": FORMAT_VERSION, **vars(self), "rates": rates}


def align(
    pairs: PairSet | str | Path,
    scorer: Scorer | str | Path | None = None,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> Alignment:
    """Without a scorer, only the analytic metrics are measured."""
    found = PairSet.load(pairs)
    strict = [p for p in found.test if p.choice in STRICT and p.frames >= FEWEST_FRAMES]
    if not strict:
        raise InputError(
            f"no test pair in {found.folder} has a preference; label some with"
            " `mjx-eval scorer label`"
        )
    loaded = load_scorer(scorer) if isinstance(scorer, str | Path) else scorer
    done = 0

    def advance(count: int = 1) -> None:
        nonlocal done
        done += count
        if progress:
            progress(done, len(strict) * (2 if loaded else 1))

    values = {loaded.label: _logits(loaded, strict, advance)} if loaded else {}
    measured = [
        [side.metrics for side in both] for _, both in measure(strict, lambda *_: advance())
    ]
    for key, name in ANALYTIC.items():
        sign = 1 if MEASURED[key].better == "higher" else -1
        values[name] = sign * np.array([[side[key] for side in both] for both in measured])
    towards = np.array([(1, -1) if pair.choice == "first" else (-1, 1) for pair in strict])
    families, motions = [p.family for p in strict], [p.motion_id for p in strict]
    margins = {name: (value * towards).sum(axis=1) for name, value in values.items()}
    return Alignment(
        align_rates(margins, families, motions),
        dict(Counter(families)),
        len(set(motions)),
        describe_labels(strict),
        loaded.sha256 if loaded else None,
    )


def _logits(scorer: Scorer, pairs: list[Pair], advance: Callable[[int], None]) -> np.ndarray:
    model = PairModel(scorer.config)

    def batches() -> Iterator[Batch]:
        for batch in model.stream(pairs, _BATCH).in_order():
            yield batch
            advance(int(batch.weight.sum()))

    with jax.enable_x64(False):
        return model.logits(scorer.weights, batches())[0][0]
