"""The reference harness's flags that have no plain alias among ours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mjx_eval.settings import Termination


@dataclass(frozen=True, kw_only=True)
class HarnessOptions:
    termination_metric: Termination | None = None
    """Reference harness: the same as --termination."""
    xml_path: Path | None = None
    """Reference harness: the same as --scene."""
    output_json: Path | None = None
    """Reference harness: also write the results to this file; --out defaults to NAME.run."""
    rollout_dir: Path | None = None
    """Reference harness: export every rollout's features here, in its layout."""
    device: str | None = None
    """Reference harness: cpu means --engine native; anything else leaves the choice to --engine."""
    workers: int | None = None
    """Reference harness: has no effect, since every core is used."""

    def as_settings(self, engine: str) -> dict[str, Any]:
        """The `Settings` that these flags override."""
        settings = {
            "termination": self.termination_metric,
            "scene": self.xml_path,
            "save_rollouts": self.rollout_dir is not None,
            "engine": "native" if self.device == "cpu" and engine == "auto" else None,
        }
        return {name: value for name, value in settings.items() if value}
