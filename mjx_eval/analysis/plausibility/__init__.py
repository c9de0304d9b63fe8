"""Plausibility of files, folders and runs. The metrics and readers are in `scorer.plausibility`."""

from mjx_eval.analysis.plausibility.score import score_plausibility

__all__ = ["score_plausibility"]
