"""Find a run's inputs again, and make sure by their hashes that they are the same."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mjx_eval import provenance
from mjx_eval.conditions import Conditions
from mjx_eval.data.clip import Motion
from mjx_eval.data.errors import InputError
from mjx_eval.data.motions import Motions, find_motions
from mjx_eval.engines.scene import Scene
from mjx_eval.evaluator import Evaluator, ScorerSource, as_tracker
from mjx_eval.results import Results
from mjx_eval.rows import ClipResult
from mjx_eval.scorer.labels import FIRST_PROXY_SHA256, PUBLISHED_LABEL
from mjx_eval.trackers import BUILT_IN, Tracker


def native_evaluator(
    run: Results,
    tracker: str | Tracker | None,
    weights: str | Path | None,
    scorer: ScorerSource,
    scene: Path | None,
) -> Evaluator:
    """The run's evaluator on C MuJoCo. A scorer of "auto" is the run's, if it can be found."""
    loaded, settings = _tracker(run, tracker, weights), run.provenance["settings"]
    recorded = settings["scene"] or {}
    scene = scene or recorded.get("file")
    if scene and Scene(scene, loaded.timestep).digest != recorded.get("sha256"):
        raise InputError(f"{scene} is not the scene that this run used; give that as --scene")
    if scorer == "auto":
        named = _recorded(run, "scorer") or "auto"
        findable = run.score_label and (named != "auto" or run.score_label == PUBLISHED_LABEL)
        replaced = (run.provenance["scorer"] or {}).get("sha256") == FIRST_PROXY_SHA256
        scorer = named if findable and not replaced else None
    evaluator = Evaluator(
        loaded, scorer, engine="native", termination=settings["termination"], scene=scene
    )
    given = provenance.describe_scorer(evaluator.scorer)
    if given and given["sha256"] != (run.provenance["scorer"] or {}).get("sha256"):
        raise InputError("that is not the scorer that this run used; give it as --scorer, or none")
    return evaluator


def conditions_of(run: Results) -> Conditions:
    return Conditions(**{k: v for k, v in run.provenance["off_protocol"].items() if k != "scene"})


def motions_of(
    run: Results, clips: Sequence[ClipResult], source: Motions | None, **reading: Any
) -> list[Motion]:
    if source is None and run.provenance["settings"]["save_rollouts"]:
        return [run.motion(clip) for clip in clips]
    source = _recorded(run, "motions") if source is None else source
    if source is None:
        raise InputError("this run does not say where its clips were; give them as --motions")
    if source == _recorded(run, "motions"):
        reading = (_recorded(run, "reading") or {}) | {k: v for k, v in reading.items() if v}
    found = find_motions(source, skip_invalid=True, **reading)
    by_digest = {motion.digest: motion for motion in found}
    for clip in clips:
        if clip.sha256 not in by_digest:
            raise InputError(
                f"{clip.clip} is missing or has changed since the run; give the run's clips as"
                " --motions, with the flags that it read them with"
            )
    return [by_digest[clip.sha256] for clip in clips]


def _recorded(run: Results, name: str) -> Any:
    return run.provenance.get("command", {}).get(name)


def _tracker(run: Results, tracker: str | Tracker | None, weights: str | Path | None) -> Tracker:
    recorded = run.provenance["tracker"]
    if tracker is None:
        tracker = _recorded(run, "tracker") or recorded["name"]
        # A run may come from someone else, so it is not allowed to name code to import.
        if tracker not in BUILT_IN:
            raise InputError(f"the run's tracker, {tracker}, is not built in; give it as --tracker")
    if weights is None and not isinstance(tracker, Tracker):
        weights = _recorded(run, "weights")
    loaded = as_tracker(tracker, weights)
    # Another version of mjx-eval may lay the same files' weights out differently.
    same_files = (
        loaded.is_as_loaded
        and loaded.files
        and sorted(loaded.files.values()) == sorted(recorded["files"].values())
    )
    if not same_files and provenance.describe_tracker(loaded, None)["sha256"] != recorded["sha256"]:
        files = ", ".join(recorded["files"]) or recorded["name"]
        raise InputError(
            f"these are not the weights and gains that the run used ({files});"
            " give those with --tracker and --weights"
        )
    return loaded
