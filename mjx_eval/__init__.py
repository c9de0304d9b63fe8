"""A massively parallel evaluator for humanoid motion trackers."""

import importlib
from typing import Any

# Imported on first use: JAX takes longer to import than `mjx-eval --help` may.
_PUBLIC = {
    "Action": "trackers",
    "Clip": "data.clip",
    "ClipResult": "results.run",
    "Conditions": "conditions",
    "Evaluator": "runner.evaluator",
    "Gains": "trackers",
    "InputError": "support.errors",
    "Metric": "metrics",
    "Protocol": "protocols",
    "Robot": "data.robots.robot",
    "Motion": "data.clip",
    "Observation": "trackers",
    "Policy": "trackers.policy.declaration",
    "Results": "results.run",
    "Settings": "settings",
    "Span": "studies.sweep_plan",
    "Term": "trackers.policy.layout",
    "Tracker": "trackers",
    "Variant": "runner.evaluator",
    "align": "preferences.align",
    "compare": "analysis.comparison",
    "convert_motions": "data.datasets.convert",
    "demo_motions": "data.generate",
    "describe_tracker": "trackers.inspection",
    "evaluate": "runner.evaluator",
    "fetch": "data.downloads.fetch",
    "find_motions": "data.motions.find",
    "load_scorer": "scorer.humanscore.checkpoint",
    "load_tracker": "trackers",
    "make_pairs": "preferences.pairs",
    "render_videos": "viz.video",
    "repeat": "studies.repeats",
    "rescore": "analysis.rescoring",
    "restore_weights": "trackers.checkpoints",
    "run_leaderboard": "studies.leaderboard",
    "score_plausibility": "analysis.plausibility",
    "split_motions": "data.datasets.split",
    "survey_motions": "data.motions.find",
    "sweep": "studies.sweeps",
    "train_scorer": "scorer.training.train",
    "verify": "studies.verification",
    "video_prompts": "scorer.plausibility.prompts",
    "watch": "viz.report",
    "write_report": "viz.report",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
