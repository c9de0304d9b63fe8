"""The provenance of a run, from what goes into it."""

import hashlib
import platform
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import jax
import numpy as np

from mjx_eval.data.clip import Trace
from mjx_eval.data.motions.find import MotionList
from mjx_eval.device.tally import add_frames, blank_frame, empty_tally, outcome_of
from mjx_eval.engines.interface import Engine
from mjx_eval.protocols import Protocol
from mjx_eval.results import provenance as records
from mjx_eval.scorer.humanscore.model import Scorer
from mjx_eval.support.threads import cores
from mjx_eval.trackers import Tracker
from mjx_eval.trackers.fingerprint import example_clip, program_digest

_PACKAGES = ("mjx-eval", "jax", "jaxlib", "flax", "mujoco-core", "mujoco-mjx", "numpy")


def tree_digest(tree: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def clip_starts_at_robot(tracker: Tracker) -> bool:
    """True only of a policy that can tell where the clip is."""
    terms = tracker.policy.layout.terms if tracker.policy else []
    reads_position = any(term.source in ("anchor_pos", "xy_error") for term in terms)
    return reads_position and not tracker.sees_clip_offset


def describe_tracker(tracker: Tracker, timestep: float, code: str | None) -> records.TrackerRecord:
    return records.TrackerRecord(
        name=tracker.name,
        files=dict(tracker.files),
        sha256=tree_digest((tracker.weights, tracker.gains)),
        code_sha256=code,
        timestep=timestep,
        clip_starts_at_robot=clip_starts_at_robot(tracker),
    )


def describe_scorer(scorer: Scorer) -> records.ScorerRecord:
    sha256, window = scorer.sha256 or tree_digest(scorer.weights), scorer.config.window
    return records.ScorerRecord(label=scorer.label, file=scorer.file, sha256=sha256, window=window)


def describe_clips(motions: MotionList) -> records.ClipsRecord:
    listing = repr([(motion.name, motion.family, motion.digest) for motion in motions])
    return records.ClipsRecord(
        count=len(motions),
        frames=sum(motion.frames for motion in motions),
        sha256=hashlib.sha256(listing.encode()).hexdigest(),
        skipped=motions.skipped,
    )


def describe_command(
    tracker: Tracker, motions: MotionList, scorer: Scorer | None
) -> records.Command:
    return records.Command(
        tracker=tracker.source.tracker if tracker.source else None,
        weights=tracker.source.weights if tracker.source else None,
        motions=motions.location,
        scorer=scorer.source if scorer else None,
        reading=motions.reading,
    )


def describe_sitting(engine: Engine) -> records.Sitting:
    kind, count = engine.devices[0].device_kind, len(engine.devices)
    versions = {package: metadata.version(package) for package in (*_PACKAGES, *engine.packages)}
    return records.Sitting(
        device=records.DeviceRecord(
            kind=kind, count=count, hosts=jax.process_count(), cpu_cores=cores()
        ),
        versions={"python": platform.python_version(), **versions},
        date=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def protocol_digest(protocol: Protocol) -> str:
    """Of how it starts and judges a clip, for one that holds a user's code."""
    blank = jax.tree.map(lambda array: array[None], blank_frame(protocol))
    frames = Trace(blank.robot, blank.target, blank.target), blank.reference, np.ones(1, bool)

    def judge(*inputs: Any) -> Any:
        return outcome_of(protocol, add_frames(protocol, *inputs))

    clip = example_clip(protocol.robot, 2)
    start = protocol.start(clip._replace(qpos=clip.qpos + 1, qvel=clip.qvel + 1))
    settings = repr([protocol.lead, protocol.last_frame_may_fail, protocol.rule.tests])
    digest = program_digest(judge, (empty_tally(protocol), *frames), (start, settings))
    return digest or records.OPAQUE
