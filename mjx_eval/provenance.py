"""What a result came from."""

import hashlib
import os
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjx_eval.data.files import user_path
from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.motions import MotionList
from mjx_eval.data.threads import cores
from mjx_eval.engines.scene import Scene
from mjx_eval.program import Program
from mjx_eval.scorer.model import Scorer
from mjx_eval.settings import Settings
from mjx_eval.trackers import BUILT_IN, Tracker


def tree_digest(tree: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def describe_tracker(tracker: Tracker, code: str | None) -> dict[str, Any]:
    described = {
        "name": tracker.name,
        "files": dict(tracker.files),
        "sha256": tree_digest((tracker.weights, tracker.gains)),
        "code_sha256": code,
        "timestep": tracker.timestep,
    }
    terms = tracker.policy.layout.terms if tracker.policy else []
    if not tracker.sees_clip_offset and any(t.source in ("anchor_pos", "xy_error") for t in terms):
        described["clip_starts_at_robot"] = True  # stored runs without this saw the clip's offset
    return described


def undriven_joints(tracker: Tracker) -> int:
    return len(JOINTS) - len(tracker.policy.driven) if tracker.policy else 0


def describe_scorer(scorer: Scorer | None) -> dict[str, Any] | None:
    if scorer is None:
        return None
    return {
        "label": scorer.label,
        "file": scorer.file,
        "sha256": scorer.sha256 or tree_digest(scorer.weights),
        "window": scorer.config.window,
    }


def describe_setup(
    program: Program, settings: Settings, scene: Scene, motions: MotionList
) -> dict[str, Any]:
    return {
        "scorer": describe_scorer(program.scorer),
        "clips": _describe_motions(motions),
        "settings": {
            "termination": settings.termination,
            "save_rollouts": settings.save_rollouts,
            "scene": settings.scene and {"file": str(settings.scene), "sha256": scene.digest},
        },
        "engine": program.engine.name,
    }


def describe_command(**inputs: Any) -> dict[str, str | None]:
    """Names as given and paths made absolute; None for what was given as an object."""

    def locate(source: str | Path) -> str:
        path = user_path(source)
        is_name = source in (*BUILT_IN, "auto") or not os.path.exists(path)
        return str(source) if is_name else os.path.abspath(path)

    return {k: locate(v) if isinstance(v, str | Path) else None for k, v in inputs.items()}


def _describe_motions(motions: MotionList) -> dict[str, Any]:
    listing = repr([(motion.name, motion.family, motion.digest) for motion in motions])
    return {
        "count": len(motions),
        "frames": sum(motion.frames for motion in motions),
        "sha256": hashlib.sha256(listing.encode()).hexdigest(),
        "skipped": motions.skipped,
    }


def describe_machine(program: Program) -> dict[str, Any]:
    packages = ["mjx-eval", "jax", "jaxlib", "flax", "mujoco-core", "mujoco-mjx", "numpy"]
    packages += ["warp-lang"] if program.engine.name == "warp" else []
    return {
        "device": {
            "kind": program.devices[0].device_kind,
            "count": len(program.devices),
            "hosts": jax.process_count(),
            "cpu_cores": cores(),
        },
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in packages},
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
    }
