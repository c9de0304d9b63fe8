"""How many robots an engine simulates at once, and in how many parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax

from mjx_eval.support.threads import cores

_LANES_PER_CORE = 16
_MOST_USEFUL = 8192  # MJX gains nothing from more
_BYTES_PER_LANE = 3 * 2**20  # a feature ring, two blocks of input and output, and MJX's buffers


def _busy_lanes(lengths: Sequence[int], devices: int) -> float:
    """The longest clip sets the time. More lanes than can stay busy that long only slow a step."""
    return sum(lengths) / max(lengths) / devices


@dataclass(frozen=True)
class CoreLanes:
    """For an engine that skips idle lanes for free. One width keeps its results exact."""

    devices: Sequence[jax.Device]
    narrows = False

    def batches(self, lanes: int) -> int:
        """One part's physics fills the cores that the other's policy leaves idle."""
        return 2 if lanes >= 32 and lanes % 2 == 0 else 1

    def default(self, lengths: Sequence[int], checkpoints: int, settings: int = 1) -> int:
        """Lanes for each checkpoint on each device, for jobs of these lengths."""
        devices = len(self.devices)
        lanes = _LANES_PER_CORE * max(1, cores() // devices)
        # More lanes spread a frame's fixed costs further, if there are clips to fill them.
        # One setting's clips decide, so that a sweep rounds as a run does.
        if _busy_lanes(lengths, devices) / settings >= 8 * lanes:
            lanes *= 4
        elif len(lengths) / settings / devices >= 2 * lanes:
            lanes *= 2
        return min(256, lanes)


@dataclass(frozen=True)
class WideLanes:
    """For an engine on which an idle lane costs as much as a live one."""

    devices: Sequence[jax.Device]
    narrows = True

    def batches(self, lanes: int) -> int:
        return 1

    def default(self, lengths: Sequence[int], checkpoints: int, settings: int = 1) -> int:
        useful = _busy_lanes(lengths, len(self.devices)) / checkpoints
        memory = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**28)
        fitting = min(_MOST_USEFUL, memory // 2 // _BYTES_PER_LANE) / checkpoints
        return 2 ** max(0, min(math.ceil(math.log2(useful)), math.floor(math.log2(fitting))))


type LanePolicy = CoreLanes | WideLanes
