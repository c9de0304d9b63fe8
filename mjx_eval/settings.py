"""How a run is made. The CLI's flags come from here, so this imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from mjx_eval.support.errors import InputError

EngineName = Literal["auto", "warp", "jax", "native"]
Termination = Literal["whole_body", "trunk"]
MOST_LANES = 16_384  # MJX gains nothing past half of this


@dataclass(frozen=True, kw_only=True)
class Settings:
    termination: str | None = None
    """The failure rule: whole_body, the paper's and the default, or trunk."""
    engine: EngineName = "auto"
    """MJX-Warp, MJX-JAX or C MuJoCo; auto takes the fastest that this machine can run."""
    scene: Path | None = None
    """Your own G1 scene (MJCF), in place of the benchmark's."""
    lanes: int | None = None
    """Robots simulated at once on each device. By default it suits the device and the clips."""
    save_rollouts: bool = False
    """Keep all that rebuilds the feature blocks, and not only poses and foot contacts."""

    def __post_init__(self) -> None:
        if self.engine not in (engines := get_args(EngineName)):
            raise InputError(f"unknown engine {self.engine!r}; choose one of {', '.join(engines)}")
        if self.lanes is not None and not 1 <= self.lanes <= MOST_LANES:
            raise InputError(f"`lanes=` is {self.lanes}; give 1 to {MOST_LANES:,}")
