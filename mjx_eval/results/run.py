"""A run's results, in memory and as `results.json` and `clips.csv`."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from mjx_eval.data.clip import Clip, Motion, family_label, in_paper_order
from mjx_eval.figures import SUCCESS, TRACKED, Statistic, statistics_of
from mjx_eval.metrics import SCORE, MetricSpec
from mjx_eval.protocols import PROTOCOLS, Protocol
from mjx_eval.results.harness_results import read_harness_results
from mjx_eval.results.intervals import Intervals, bootstrap
from mjx_eval.results.provenance import Provenance, as_json
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.stored_rollout import StoredRollout, rollout_path
from mjx_eval.results.summary import Summary, summarise
from mjx_eval.scorer.labels import notes_on
from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import existing, user_path, write_text
from mjx_eval.support.formats import check_version
from mjx_eval.support.names import first_few
from mjx_eval.support.tables import Table, csv_text

if TYPE_CHECKING:
    import pandas

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Results:
    clips: Sequence[ClipResult] = field(repr=False)  # in the dataset's order
    provenance: Provenance = field(repr=False)
    folder: Path | None = None

    @functools.cached_property
    def _summaries(self) -> tuple[Summary, dict[str, Summary]]:
        return summarise(self.clips, self.metrics)

    @property
    def overall(self) -> Summary:
        return self._summaries[0]

    @property
    def families(self) -> dict[str, Summary]:
        return self._summaries[1]

    @property
    def partial(self) -> bool:
        """Whether the run stopped before its last clip."""
        return len(self.clips) < self.provenance.clips.count

    @property
    def score_label(self) -> str | None:
        """What tables call `score`; None if no scorer ran."""
        return self.provenance.scorer.label if self.provenance.scorer else None

    @property
    def metrics(self) -> list[MetricSpec]:
        """Those that a row has a key for. Without a scorer, the score's holds no value."""
        return [*self.provenance.metrics, dataclasses.replace(SCORE, label=self.score_label or "")]

    @functools.cached_property
    def statistics(self) -> dict[str, Statistic]:
        """All that a table of this run can show, by their keys in a summary."""
        measured = self.metrics if self.score_label else self.provenance.metrics
        return {shown.key: shown for shown in (SUCCESS, TRACKED, *statistics_of(measured))}

    @property
    def protocol(self) -> Protocol:
        """With the run's failure rule first. Only built-in code can be had again from a name."""
        protocol, robot = self.provenance.protocol, self.provenance.robot
        if protocol.sha256 or robot.sha256 or protocol.name not in PROTOCOLS:
            raise InputError(
                f"{self.folder or self.title} was run with a robot or protocol that is not built in"
                f" ({robot.name}, {protocol.name}), and this needs their code"
            )
        return PROTOCOLS[protocol.name].adapted(rule=self.provenance.settings.termination)

    def rollout(self, clip: ClipResult) -> StoredRollout:
        if self.folder is None:
            raise InputError("these results have no folder, so no rollouts; run with `out=`")
        return StoredRollout.load(rollout_path(self.folder, clip.traj_id))

    def motion(self, clip: ClipResult) -> Motion:
        """The clip that was followed. Only a run with `--save-rollouts` keeps all its arrays."""

        def load() -> Clip:
            return self.rollout(clip).reference

        notes = clip.description, clip.source
        return Motion(
            clip.clip,
            clip.category,
            clip.total_frames,
            clip.sha256,
            load,
            *notes,
            self.provenance.protocol.rate,
        )

    @functools.cached_property
    def intervals(self) -> Intervals:
        """95% bootstrap intervals by family (None for all clips), and then by figure."""
        return bootstrap(self.clips, self.metrics)

    @property
    def headline(self) -> list[Statistic]:
        """Those of the benchmark's own table."""
        return [self.statistics[key] for key in self.provenance.headline if key in self.statistics]

    @property
    def title(self) -> str:
        title = self.provenance.tracker.name
        if self.provenance.off_protocol:
            title += " (off-protocol)"
        if self.partial:
            title += f" (partial: {len(self.clips)} of {self.provenance.clips.count} clips)"
        return title

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before setting these figures beside the paper's."""
        found = []
        if departures := self.provenance.off_protocol:
            found.append(f"Off-protocol: {', '.join(f'{k}={v}' for k, v in departures.items())}.")
        rule, known = (
            self.provenance.settings.termination,
            PROTOCOLS.get(self.provenance.protocol.name),
        )
        if known and rule != known.rule.name:
            found.append(f"Failure rule: {rule}; the paper uses {known.rule.name}.")
        if skipped := list(self.provenance.clips.skipped):
            found.append(f"Skipped, and in no figure ({len(skipped)}): {first_few(skipped)}.")
        if diverged := [clip.clip for clip in self.clips if not clip.valid]:
            found.append(f"Diverged, so failed ({len(diverged)}): {first_few(diverged)}.")
        if undriven := self.provenance.undriven_joints:
            found.append(
                f"{undriven} joints are not driven by the policy. They count in MPJPE, which"
                " flatters it where the clips hardly move them."
            )
        return found + self.score_notes

    @property
    def score_notes(self) -> list[str]:
        """For every table that shows the score."""
        scorer = self.provenance.scorer
        return notes_on(scorer.label, scorer.sha256) if scorer else []

    def table(self, figures: Sequence[Statistic] | None = None, *, intervals: bool = True) -> Table:
        """The paper's table, or the same with other figures."""
        figures = figures or self.headline

        def cell(summary: Summary, figure: Statistic) -> str:
            ends = self.intervals[summary.category].get(figure.key) if intervals else None
            span = f" ({figure.text(ends[0])}-{figure.text(ends[1])})" if ends else ""
            return figure.text(summary.figures[figure.key]) + span

        rows = [
            [family_label(summary.category), str(summary.total)]
            + [cell(summary, figure) for figure in figures]
            for summary in [
                *(self.families[f] for f in in_paper_order(self.families)),
                self.overall,
            ]
        ]
        notes = ["In brackets: 95% intervals over source motions."] if intervals else []
        header = ["Family", "Clips", *(figure.label for figure in figures)]
        return Table(header, rows, self.title, notes + self.caveats)

    def _repr_html_(self) -> str:
        return self.table().html()

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each clip, with the columns of `clips.csv`."""
        header, rows = self._flat_rows()
        return require("pandas", "pandas").DataFrame(rows, columns=header)

    def _flat_rows(self) -> tuple[list[str], list[list[Any]]]:
        rows = [clip.to_flat(self.metrics, self.provenance.robot.joints) for clip in self.clips]
        left_out = () if self.score_label else ("score", "score_frames")
        header = [k for k in dict.fromkeys(k for row in rows for k in row) if k not in left_out]
        return header, [[row.get(key) for key in header] for row in rows]

    def to_json(self) -> dict[str, Any]:
        def with_intervals(summary: Summary) -> dict[str, Any]:
            found = {key: list(ends) for key, ends in self.intervals[summary.category].items()}
            return summary.to_json() | ({"intervals": found} if summary.valid else {})

        return {
            "format_version": FORMAT_VERSION,
            "partial": self.partial,
            "termination_metric": self.provenance.settings.termination,
            "overall_summary": with_intervals(self.overall),
            "category_summaries": [with_intervals(summary) for summary in self.families.values()],
            "provenance": as_json(self.provenance),
            "per_trajectory": [clip.to_json() for clip in self.clips],
        }

    def save(self, folder: str | Path) -> None:
        """Write `results.json` and `clips.csv`. Those of another run are not replaced."""
        folder = user_path(folder)
        taken = any((folder / name).exists() for name in ("results.json", "clips.csv"))
        if taken and Results.load(folder).provenance != self.provenance:
            raise InputError(f"{folder} holds other results; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        self.write(folder)

    def write(self, folder: Path) -> None:
        write_text(folder / "clips.csv", csv_text(*self._flat_rows()))
        write_text(folder / "results.json", json.dumps(self.to_json(), indent=1, allow_nan=False))

    @classmethod
    def load(cls, path: str | Path) -> "Results":
        """Read a run's folder, its `results.json`, or a result file of the reference harness."""
        file = existing(path, "the run")
        if file.is_dir():
            file /= "results.json"
            if not file.exists():
                raise InputError(f"{path} holds no results.json; give a finished run's folder")
        try:
            results = cls._from_json(json.loads(file.read_bytes()), file)
            results.table(intervals=False)  # reads every field, so a wrong one is found here
        except InputError:
            raise
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
            msgspec.ValidationError,
        ) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{file} cannot be read as a run's results ({cause}); give a results.json"
                " that mjx-eval or the reference harness wrote"
            ) from error
        return results

    @classmethod
    def _from_json(cls, document: Mapping[str, Any], file: Path) -> "Results":
        if "format_version" not in document:
            return cls(*read_harness_results(document, file.stem))
        check_version(document["format_version"], FORMAT_VERSION, file)
        clips = [ClipResult.from_json(row) for row in document["per_trajectory"]]
        return cls(clips, Provenance.from_json(document["provenance"]), file.parent)


def caveats_of(runs: Mapping[str, Results]) -> list[str]:
    """Those that several runs all share stand once, and the others under their run's name."""
    each = [run.caveats for run in runs.values()]
    common = [caveat for caveat in each[0] if all(caveat in own for own in each)]
    named = zip(runs, each, strict=True)
    return common + [f"{name}: {c}" for name, own in named for c in own if c not in common]


def as_results(run: "Results | str | Path") -> Results:
    return run if isinstance(run, Results) else Results.load(run)


def with_rollouts(run: Results | str | Path) -> Results:
    """A run that has clips, and a folder with their rollouts."""
    results = as_results(run)
    if not results.clips:
        raise InputError(f"{run} has no finished clip; run its command again to resume it")
    if not (results.folder and rollout_path(results.folder, 0).parent.is_dir()):
        raise InputError(f"{run} has no rollouts; give the whole folder that `mjx-eval run` wrote")
    return results
