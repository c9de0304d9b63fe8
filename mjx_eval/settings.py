"""How a run is made. The CLI's flags come from here, so this imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from mjx_eval.data.errors import InputError

EngineName = Literal["auto", "warp", "jax", "native"]
Termination = Literal["whole_body", "trunk"]
MOST_LANES = 16_384  # MJX gains nothing past half of this


@dataclass(frozen=True, kw_only=True)
class Settings:
    termination: Termination = "whole_body"
    """The failure rule. The paper uses whole_body."""
    engine: EngineName = "auto"
    """MJX-Warp, MJX-JAX or C MuJoCo; auto takes the fastest that this machine can run."""
    scene: Path | None = None
    """Your own G1 scene (MJCF), in place of the benchmark's."""
    lanes: int | None = None
    """Robots simulated at once on each device. By default it suits the device and the clips."""
    save_rollouts: bool = False
    """Keep all that rebuilds the feature blocks, and not only poses and foot contacts."""

    def __post_init__(self) -> None:
        for name, kind in (("termination", Termination), ("engine", EngineName)):
            if getattr(self, name) not in get_args(kind):
                choices = ", ".join(get_args(kind))
                raise InputError(f"unknown {name} {getattr(self, name)!r}; choose one of {choices}")
        if self.lanes is not None and not 1 <= self.lanes <= MOST_LANES:
            raise InputError(f"--lanes is {self.lanes}; give 1 to {MOST_LANES:,}")
