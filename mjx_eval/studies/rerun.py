"""Find a run's inputs again, and make sure by their hashes that they are the same."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mjx_eval.conditions import Conditions
from mjx_eval.data.clip import Motion
from mjx_eval.data.downloads.catalogue import cached_path
from mjx_eval.data.motions.find import Motions, find_motions
from mjx_eval.protocols import PROTOCOLS
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.runner.describe import clip_starts_at_robot, describe_scorer, tree_digest
from mjx_eval.runner.evaluator import Evaluator, ScorerSource, as_tracker
from mjx_eval.scorer.labels import FIRST_PROXY_SHA256, PUBLISHED_LABEL
from mjx_eval.support.errors import InputError
from mjx_eval.trackers import BUILT_IN, Tracker


def native_evaluator(
    run: Results,
    tracker: str | Tracker | None,
    weights: str | Path | None,
    scorer: ScorerSource,
    scene: Path | None,
) -> Evaluator:
    """The run's evaluator on C MuJoCo. A scorer of "auto" is the run's, if it can be found."""
    loaded, settings, used = (
        _tracker(run, tracker, weights),
        run.provenance.settings,
        run.provenance.scorer,
    )
    if scorer == "auto":
        released = (
            "humanscore"
            if run.score_label == PUBLISHED_LABEL and cached_path("humanscore")
            else None
        )
        named = run.provenance.command.scorer
        scorer = released if named in (None, "auto", "humanscore") else named
        scorer = scorer if used and used.sha256 != FIRST_PROXY_SHA256 else None
    scene = scene or (Path(settings.scene.file) if settings.scene else None)
    options: dict[str, Any] = {
        "engine": "native",
        "termination": settings.termination,
        "scene": scene,
    }
    evaluator = Evaluator(loaded, scorer, protocol=PROTOCOLS[run.protocol.name], **options)
    if scene and not (settings.scene and evaluator.scene.digest == settings.scene.sha256):
        raise InputError(f"{scene} is not the scene that this run used; give that as `scene=`")
    if evaluator.scorer and not (used and describe_scorer(evaluator.scorer).sha256 == used.sha256):
        raise InputError("that is not the scorer that this run used; give it as `scorer=`, or none")
    return evaluator


def conditions_of(run: Results) -> Conditions:
    departures: dict[str, Any] = run.provenance.off_protocol
    return Conditions(
        **{key: value for key, value in departures.items() if hasattr(Conditions, key)}
    )


def motions_of(
    run: Results, clips: Sequence[ClipResult], source: Motions | None, **reading: Any
) -> list[Motion]:
    if source is None and run.provenance.settings.save_rollouts:
        return [run.motion(clip) for clip in clips]
    source = run.provenance.command.motions if source is None else source
    if source is None:
        raise InputError("this run does not say where its clips were; give them as `motions=`")
    if isinstance(source, str) and source == run.provenance.command.motions:
        reading = run.provenance.command.reading | {k: v for k, v in reading.items() if v}
    found = find_motions(
        source, skip_invalid=True, robot=run.protocol.robot, rate=run.protocol.rate, **reading
    )
    by_digest = {motion.digest: motion for motion in found}
    for clip in clips:
        if clip.sha256 not in by_digest:
            raise InputError(
                f"{clip.clip} is missing or has changed since the run; give the run's clips as"
                " `motions=`, with the flags that it read them with. Version 0.1.0 resampled clips"
                " that are not at 50 Hz otherwise, so its runs of those cannot be repeated"
            )
    return [by_digest[clip.sha256] for clip in clips]


def _tracker(run: Results, tracker: str | Tracker | None, weights: str | Path | None) -> Tracker:
    recorded = run.provenance.tracker
    if tracker is None:
        tracker = run.provenance.command.tracker or recorded.name
        # A run may come from someone else, so it is not allowed to name code to import.
        if tracker not in BUILT_IN:
            raise InputError(
                f"the run's tracker, {tracker}, is not built in; give it as `tracker=`"
            )
    if weights is None and not isinstance(tracker, Tracker):
        weights = run.provenance.command.weights
    loaded = as_tracker(tracker, weights)
    # Another version of mjx-eval may lay the same files' weights out differently.
    same_files = (
        loaded.is_told_by_its_files
        and loaded.files
        and sorted(loaded.files.values()) == sorted(recorded.files.values())
    )
    if not same_files and tree_digest((loaded.weights, loaded.gains)) != recorded.sha256:
        files = ", ".join(recorded.files) or recorded.name
        raise InputError(
            f"these are not the weights and gains that the run used ({files});"
            " give those with `tracker=` and `weights=`"
        )
    if clip_starts_at_robot(loaded) and not recorded.clip_starts_at_robot:  # as in version 0.1.0
        return dataclasses.replace(loaded, sees_clip_offset=True)
    return loaded
