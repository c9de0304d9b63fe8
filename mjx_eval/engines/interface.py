"""What the rollout needs from physics. Every array has lanes first."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, cast

import chex
import numpy as np

from mjx_eval.data.clip import Reading
from mjx_eval.engines.lanes import LanePolicy
from mjx_eval.support.arrays import Array


class Dynamics(NamedTuple):
    """The physical parameters that may differ between lanes."""

    kp: Array  # (joints,)
    kd: Array  # (joints,)
    limit: Array  # (joints,)
    friction: Array  # () multiplies the floor's
    payload: Array  # () kg


class Drive(NamedTuple):
    """A frame's input."""

    live: Array  # () bool; what other lanes return means nothing
    target: Array  # (joints,) rad, finite
    kick: Array  # (3,) m/s, added to the root's velocity first


class Advanced(NamedTuple):
    state: Array
    reading: Reading
    diverged: Array  # () bool
    overflowed: Array  # () bool: a contact was dropped for lack of room


class Engine(Protocol):
    name: str
    platform: str  # of its devices: cpu, gpu or tpu

    @property
    def packages(self) -> tuple[str, ...]:
        """Those whose versions its results depend on, beyond every run's."""

    @property
    def lanes(self) -> LanePolicy: ...

    @property
    def devices(self) -> list[chex.Device]:
        """This process's devices that the engine runs on."""

    def pack(self, state: np.ndarray) -> np.ndarray:
        """float64 rows of `new_state` in the form that `advance` takes."""

    def advance(self, state: Array, dynamics: Dynamics, drive: Drive) -> Advanced:
        """Simulate one frame, inside a jitted program."""

    def own_errors(self) -> AbstractContextManager[None]:
        """Wrap a program's run in this, and what `advance` raised in it is raised as it was."""

    def roomier(self) -> "Engine":
        """The same engine with room for more contacts."""


def new_state(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """All that passes from one frame to the next, so it leaves nothing of the lane's last clip."""
    return np.concatenate([qpos, qvel, np.zeros_like(qvel)], axis=-1, dtype=float)


def parts_of[A: Array](state: A) -> tuple[A, A, A]:
    """qpos, qvel and the solver's warm start. With a free root, qpos is the longer by one."""
    nv = state.shape[-1] // 3
    return cast(tuple[A, A, A], (state[..., : nv + 1], state[..., nv + 1 : -nv], state[..., -nv:]))


def checked_advance(engine: Engine, state: Array, dynamics: Dynamics, drive: Drive) -> Advanced:
    """`engine.advance`. A wrong shape on either side would otherwise broadcast in silence."""
    lanes = len(state)
    chex.assert_shape(drive.target, (lanes, None))
    chex.assert_equal_shape([dynamics.kp, dynamics.kd, dynamics.limit, drive.target])
    chex.assert_shape([dynamics.friction, dynamics.payload, drive.live], (lanes,))
    chex.assert_shape(drive.kick, (lanes, 3))
    advanced = engine.advance(state, dynamics, drive)
    chex.assert_trees_all_equal_shapes_and_dtypes(advanced.state, state)
    chex.assert_tree_shape_prefix(advanced.reading, (lanes,))
    chex.assert_shape([advanced.diverged, advanced.overflowed], (lanes,))
    return advanced
