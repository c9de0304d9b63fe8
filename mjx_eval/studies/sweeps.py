"""Run many settings as lanes of one compiled program, and rank them."""

import importlib.util
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax

from mjx_eval.conditions import Conditions
from mjx_eval.data.motions.find import Motions
from mjx_eval.results.run import Results
from mjx_eval.runner.evaluator import Evaluator, Progress, ScorerSource, Variant, as_tracker
from mjx_eval.studies.sweep_plan import WEIGHTS, Axes, plan_settings
from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import replacing, user_path, write_text
from mjx_eval.support.tables import Table, csv_text
from mjx_eval.trackers import Tracker

log = logging.getLogger(__name__)

_FILES = ("sweep.csv", "sweep.png")


@dataclass(frozen=True)
class Sweep:
    settings: Sequence[Mapping[str, Any]]  # each one's value on each axis; weights by name
    results: Sequence[Results] = field(repr=False)

    def ranking(self) -> list[int]:
        """Indices of the settings: by success rate, then fewest diverged clips, then MPJPE.

        A diverged clip is in no mean, so MPJPE alone would reward diverging on the hardest.
        """

        def merit(index: int) -> tuple[float, int, float]:
            overall = self.results[index].overall
            mpjpe = float("inf") if overall.mpjpe is None else overall.mpjpe
            return -overall.success_rate, overall.diverged, mpjpe

        return sorted(range(len(self.results)), key=merit)

    def table(self) -> Table:
        headline = self.results[0].headline
        rows = [
            [
                f"{index:03d}",
                *(v if isinstance(v, str) else f"{v:g}" for v in self.settings[index].values()),
                *(f.text(self.results[index].overall.figures[f.key]) for f in headline),
                str(self.results[index].overall.diverged),
                "off" if self.results[index].provenance.off_protocol else "on",
            ]
            for index in self.ranking()
        ]
        header = [
            "Setting",
            *self.settings[0],
            *(f.label for f in headline),
            "Diverged",
            "Protocol",
        ]
        title = f"{self.results[0].provenance.tracker.name}, best first"
        return Table(header, rows, title, self.results[0].score_notes)

    def plot(self) -> Any:
        """A Matplotlib figure: each headline figure of every setting against each axis."""
        figures, axes = self.results[0].headline, list(self.settings[0])
        figure = require("matplotlib.figure", "plot").Figure(
            figsize=(1 + 3 * len(axes), 2.4 * len(figures)), layout="constrained"
        )
        grid = figure.subplots(len(figures), len(axes), sharex="col", sharey="row", squeeze=False)
        best = self.ranking()[0]
        for row, shown in zip(grid, figures, strict=True):
            values = [result.overall.figures[shown.key] for result in self.results]
            values = [float("nan") if value is None else shown.scale * value for value in values]
            row[0].set_ylabel(shown.label)
            for panel, axis in zip(row, axes, strict=True):
                places = [setting[axis] for setting in self.settings]
                places = [p.replace("$", r"\$") if isinstance(p, str) else p for p in places]
                panel.plot(places, values, "o", alpha=0.6)
                panel.plot(places[best], values[best], "*", markersize=14, label="ranked first")
                panel.grid(alpha=0.3)
        for panel, axis in zip(grid[-1], axes, strict=True):
            panel.set_xlabel(axis)
            panel.tick_params("x", rotation=30 if axis == WEIGHTS else 0)
        grid[0, 0].legend()
        return figure

    def save(self, folder: Path) -> None:
        figures = list(self.results[0].statistics)
        rows = (
            [
                rank,
                f"{index:03d}",
                *self.settings[index].values(),
                bool(self.results[index].provenance.off_protocol),
                *(self.results[index].overall.figures[key] for key in figures),
                self.results[index].overall.diverged,
            ]
            for rank, index in enumerate(self.ranking(), 1)
        )
        header = ["rank", "setting", *self.settings[0], "off_protocol", *figures, "diverged"]
        write_text(folder / "sweep.csv", csv_text(header, rows))
        if not importlib.util.find_spec("matplotlib"):
            log.info("no sweep.png: install the `plot` extra and run the same command again")
            return
        with replacing(folder / "sweep.png") as file:
            self.plot().savefig(file, format="png", dpi=120)


def sweep(
    tracker: str | Tracker,
    motions: Motions,
    axes: Axes,
    *,
    weights: str | Path | None = None,
    samples: int | None = None,
    sample_seed: int = 0,
    scorer: ScorerSource = "auto",
    out: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Sweep:
    """Evaluate every combination of `axes`, or `samples` random ones. The rest is as `evaluate`.

    An axis is a field of `Conditions`, or "weights": files of a named tracker, or pytrees.
    """
    planned = plan_settings(axes, samples, sample_seed)
    if out is not None and not (user_path(out) / "000").exists():
        for path in filter(Path.exists, (user_path(out) / name for name in _FILES)):
            raise InputError(f"{path} is not from this sweep; choose another `out=`")
    sources = {id(setting[WEIGHTS]): setting[WEIGHTS] for setting in planned if WEIGHTS in setting}
    files = {key: source for key, source in sources.items() if isinstance(source, str | Path)}
    checkpoints = sources | {key: as_tracker(tracker, file) for key, file in files.items()}
    names = {key: str(files.get(key, f"checkpoint {i}")) for i, key in enumerate(sources)}
    if len({Path(name).name for name in names.values()}) == len(names):
        names = {key: Path(name).name for key, name in names.items()}

    base = checkpoints[next(iter(files))] if files else as_tracker(tracker, weights)
    evaluator = Evaluator(base, scorer, **settings)
    variants = [
        Variant(
            Conditions(**{axis: value for axis, value in setting.items() if axis != WEIGHTS}),
            checkpoints.get(id(setting.get(WEIGHTS))),
            None if out is None else user_path(out) / f"{index:03d}",
        )
        for index, setting in enumerate(planned)
    ]
    shown = [s | {WEIGHTS: names[id(s[WEIGHTS])]} if WEIGHTS in s else s for s in planned]
    finished = Sweep(shown, evaluator.run_many(motions, variants, progress=progress))
    if out is not None and jax.process_index() == 0:
        finished.save(user_path(out))
    return finished
