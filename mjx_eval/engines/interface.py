"""What the rollout needs from physics. Every array has lanes first."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import chex
import numpy as np

from mjx_eval.data.clip import Reading
from mjx_eval.data.g1 import JOINTS, NQ, NV
from mjx_eval.data.rotations import Array

# All that passes from one frame to the next, so a new state leaves nothing of the old clip.
STATE_WIDTH = NQ + 2 * NV
QPOS, QVEL, WARMSTART = slice(0, NQ), slice(NQ, NQ + NV), slice(NQ + NV, STATE_WIDTH)


class Dynamics(NamedTuple):
    """The physical parameters that may differ between lanes."""

    kp: Array  # (29,)
    kd: Array  # (29,)
    limit: Array  # (29,)
    friction: Array  # () multiplies the floor's
    payload: Array  # () kg


class Drive(NamedTuple):
    """A frame's input."""

    live: Array  # () bool; what other lanes return means nothing
    target: Array  # (29,) rad, finite
    kick: Array  # (3,) m/s, added to the root's velocity first


class Advanced(NamedTuple):
    state: Array
    reading: Reading
    diverged: Array  # () bool
    overflowed: Array  # () bool: a contact was dropped for lack of room


class Engine(Protocol):
    name: str
    platform: str  # of its devices: cpu, gpu or tpu
    skips_idle_lanes: bool  # else they cost as much as live ones, and the batch is narrowed

    @property
    def devices(self) -> list[chex.Device]:
        """This process's devices that the engine runs on."""

    def pack(self, state: np.ndarray) -> np.ndarray:
        """float64 rows of STATE_WIDTH in the form that `advance` takes."""

    def advance(self, state: Array, dynamics: Dynamics, drive: Drive) -> Advanced:
        """Simulate one frame, inside a jitted program."""

    def own_errors(self) -> AbstractContextManager[None]:
        """Wrap a program's run in this, and what `advance` raised in it is raised as it was."""

    def roomier(self) -> "Engine":
        """The same engine with room for more contacts."""


def at_rest(qpos: np.ndarray) -> np.ndarray:
    return np.pad(np.asarray(qpos, float), ((0, 0), (0, STATE_WIDTH - NQ)))


def checked_advance(engine: Engine, state: Array, dynamics: Dynamics, drive: Drive) -> Advanced:
    """`engine.advance`. A wrong shape on either side would otherwise broadcast in silence."""
    lanes = len(state)
    chex.assert_shape(
        [dynamics.kp, dynamics.kd, dynamics.limit, drive.target], (lanes, len(JOINTS))
    )
    chex.assert_shape([dynamics.friction, dynamics.payload, drive.live], (lanes,))
    chex.assert_shape(drive.kick, (lanes, 3))
    advanced = engine.advance(state, dynamics, drive)
    chex.assert_trees_all_equal_shapes_and_dtypes(advanced.state, state)
    chex.assert_tree_shape_prefix(advanced.reading, (lanes,))
    chex.assert_shape([advanced.diverged, advanced.overflowed], (lanes,))
    return advanced
