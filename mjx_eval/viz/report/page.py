"""Put the page together."""

import functools
import html
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from mjx_eval.data.clip import family_label, in_paper_order
from mjx_eval.figures import DIAGNOSTICS, SUCCESS, Statistic
from mjx_eval.results.run import Results, as_results
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import user_path, write_text
from mjx_eval.viz.replay.playback import require_drawable
from mjx_eval.viz.replay.script import asset, replay_script
from mjx_eval.viz.report import facts
from mjx_eval.viz.report.clips import Entry, choose_replays, list_clips
from mjx_eval.viz.report.overview import family_view

type Run = Results | str | Path

_MARK = '<meta name="generator" content="mjx-eval report">'
# Amber is the ghost's and red is a failure's.
_COLOURS = ("#3b74c4", "#14967f", "#8b5cc7", "#d1609b", "#7a8b2a", "#2aa7c9", "#9a6a45", "#5b6b7f")
_SCRIPTS = (
    "charts.js",
    "data.js",
    "view.js",
    "overview.js",
    "timelines.js",
    "clip.js",
    "clips.js",
    "main.js",
)


def write_report(
    runs: Run | Iterable[Run],
    out: str | Path | None = None,
    *,
    worst: int = 24,
    clips: str | Sequence[str] = (),
) -> Path:
    """Write one HTML file that works offline, by default `report.html` in the first run's folder.

    It has replays of the `worst` clips, and of those named in `clips`.
    """
    results = _load(runs)
    if worst < 0:
        raise InputError(f"`worst=` is {worst}; give 0 or more")
    path = _destination(out, results[0])
    page = _page(results, worst, [clips] if isinstance(clips, str) else clips, whole=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, page)
    return path


@dataclass(frozen=True, repr=False)
class Embedded:
    """A page that a notebook shows in a frame of its own."""

    page: str

    def _repr_html_(self) -> str:
        style = "width:100%;height:720px;border:0"
        page = html.escape(self.page)
        return (
            f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe></div>'
        )


def watch(runs: Run | Iterable[Run], clip: str | None = None) -> Embedded:
    """A clip's replay and timelines, for a notebook. Without a name, it is the worst clip."""
    results = _load(runs)
    if not any(run.folder for run in results):
        raise InputError("these results have no folder, so no rollouts; run with `out=`")
    return Embedded(_page(results, int(clip is None), [] if clip is None else [clip], whole=False))


def _load(runs: Run | Iterable[Run]) -> list[Results]:
    results = [
        as_results(run) for run in ([runs] if isinstance(runs, Results | str | Path) else runs)
    ]
    if not results or not all(run.clips for run in results):
        raise InputError("there is no clip to report on; give the folders of finished runs")
    for run in results:
        require_drawable(run)
    return results


def _destination(out: str | Path | None, first: Results) -> Path:
    place = first.folder if out is None else user_path(out)
    if place is None:
        raise InputError(f"{first.title} has no folder to put the report in; give `out=`")
    path = place / "report.html" if place.is_dir() or not place.suffix else place
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} would not open as a web page; give an `out=` that ends in .html")
    if path.exists():
        with path.open("rb") as file:
            if _MARK.encode() not in file.read(1000):
                raise InputError(f"{path} is not an earlier report; choose another `out=`")
    return path


def _page(runs: Sequence[Results], worst: int, clips: Sequence[str], *, whole: bool) -> str:
    names, entries = facts.run_names(runs), list_clips(runs)
    replays = choose_replays(entries, worst, clips)
    listed = entries if whole else list(replays) or entries[:1]
    families = [None, *in_paper_order({family for run in runs for family in run.families})]
    compared = facts.comparisons(runs, names) if whole else []
    return _template().render(
        mark=Markup(_MARK),
        style=Markup(asset("page.css", __package__)),
        script=Markup(
            "\n".join([replay_script(), *(asset(name, __package__) for name in _SCRIPTS)])
        ),
        whole=whole,
        title=facts.title(names),
        subtitles=[facts.subtitle(entries, family) for family in families],
        caveats=facts.caveats(runs, names, entries),
        comparisons=[[facts.verdicts(each, family) for each in compared] for family in families],
        provenance=facts.provenance(runs, names),
        data=_data(runs, names, families, listed, list(replays)),
        replays=dict(enumerate(replays.values())),
    )


def _data(
    runs: Sequence[Results],
    names: Sequence[str],
    families: Sequence[str | None],
    entries: Sequence[Entry],
    played: list[Entry],
) -> dict[str, Any]:
    headline = list(dict.fromkeys(figure for run in runs for figure in run.headline))
    measured = [f for f in DIAGNOSTICS if any(r.overall.figures[f.key] is not None for r in runs)]
    figures = headline + measured
    of_clips = [figure for figure in figures if figure != SUCCESS]
    replay_numbers = {entry: {"replay": number} for number, entry in enumerate(played)}

    def described(figures: Sequence[Statistic]) -> list[dict[str, Any]]:
        return [
            asdict(f) | {"label": f.label.replace("_", " "), "headline": f in headline}
            for f in figures
        ]

    return {
        "runs": [
            {
                "name": name,
                "colour": _COLOURS[number % len(_COLOURS)],
                "scoreLabel": run.score_label,
                "window": (run.provenance.scorer and run.provenance.scorer.window),
            }
            for number, (run, name) in enumerate(zip(runs, names, strict=True))
        ],
        "figures": described(figures),
        "clipFigures": described(of_clips),
        "joints": [joint.replace("_", " ") for joint in runs[0].provenance.robot.joints],
        "families": [
            {"name": family_label(f), "views": [family_view(run, f, figures) for run in runs]}
            for f in families
        ],
        "clips": [entry.to_json(of_clips) | replay_numbers.get(entry, {}) for entry in entries],
    }


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(asset("page.html", __package__))
