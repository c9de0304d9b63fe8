"""A metric's worst moment in words."""

import dataclasses

from mjx_eval.scorer.plausibility.scores import Worst


def describe_moment(worst: Worst) -> str:
    if worst.unit == "cm deep" and worst.value < 0:  # the nearest two parts do not touch
        worst = dataclasses.replace(worst, value=-worst.value, unit="cm apart")
    return str(worst) if worst.past_limit else f"{worst}, within limits"
