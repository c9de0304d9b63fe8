"""Per-clip metrics. A protocol lists those that it reports, and an Evaluator takes more."""

from mjx_eval.metrics.metric import SCORE, Frame, History, Metric, MetricSpec

__all__ = ["SCORE", "Frame", "History", "Metric", "MetricSpec"]
