"""Flags that say how a command simulates and scores."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import arg

from mjx_eval.settings import Settings

if TYPE_CHECKING:
    from mjx_eval.runner.evaluator import Evaluator
    from mjx_eval.trackers import Tracker


@dataclass(frozen=True, kw_only=True)
class EvaluatorOptions(Settings):
    scorer: Annotated[str, arg(aliases=["--rm-checkpoint"])] = "auto"
    """A HumanScore checkpoint, proxy, none, or auto for the released one if it is cached."""

    def evaluator_keywords(self) -> dict[str, Any]:
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(Settings)}
        return settings | {"scorer": self.scorer}

    def evaluator(self, tracker: "Tracker") -> "Evaluator":
        from mjx_eval.runner.evaluator import Evaluator

        return Evaluator(tracker, **self.evaluator_keywords())
