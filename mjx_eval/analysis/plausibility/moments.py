"""A metric's worst moment in words."""

from mjx_eval.scorer.plausibility.scores import Worst


def describe_moment(worst: Worst) -> str:
    return str(worst) if worst.past_limit else f"{worst}, within limits"
