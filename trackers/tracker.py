"""What a tracker is: two pure functions over an observation, and the gains of its motors."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE, Clip
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError

if TYPE_CHECKING:
    from mjx_eval.trackers.policy.declaration import Policy


class Gains(NamedTuple):
    """The PD law: torque = clip(kp (target - q) - kd qdot, +-limit). Each is (joints,)."""

    kp: Array
    kd: Array
    limit: Array


class Action(NamedTuple):
    target: Array  # (joints,) rad
    output: Array  # the network's output in its own order; HumanScore reads the first 25 values
    centre: Array  # (joints,) the target of a zero output, about which `action_scale` stretches


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Observation:
    """What one robot's tracker sees before it acts."""

    qpos: Array  # (7 + joints,)
    qvel: Array  # (6 + joints,) linear in the world frame, angular in the root's frame, joints
    frame: Array  # () the frame about to be simulated
    length: Array  # () frames in the clip
    tables: Mapping[str, Array]  # this frame's row of each of `Tracker.tables`
    nearby: Clip  # row i is frame (nearby_start + i) mod length; read it with `reference`
    nearby_start: Array
    reach: tuple[int, int] = field(metadata={"static": True})

    def reference(self, offset: Any = 0) -> Clip:
        """The clip `offset` frames from now (a number or an array), held at its ends."""
        offset = np.asarray(offset)
        if offset.min() < self.reach[0] or offset.max() > self.reach[1]:
            raise InputError(
                f"the tracker reads offset {offset} outside its reach {self.reach}; widen `reach`"
            )
        return self.reference_at(jnp.clip(self.frame + offset, 0, self.length - 1))

    def reference_at(self, frames: Array) -> Clip:
        """The clip at these frame numbers, which may wrap past its end. NaN if out of reach."""
        rows = (frames - self.nearby_start) % self.length
        return jax.tree.map(lambda array: jnp.take(array, rows, axis=0, mode="fill"), self.nearby)


class TrackerSource(NamedTuple):
    """What `load_tracker` was given, with paths made absolute."""

    tracker: str
    weights: str | None = None
    runs_own_code: bool = False


def _no_memory(observation: Observation) -> tuple[()]:
    return ()


def _no_tables(clip: Clip) -> Mapping[str, np.ndarray]:
    return {}


@dataclass(frozen=True)
class Tracker:
    """A policy, written for one robot. `memory` is any pytree: histories, recurrent state."""

    name: str
    # (weights, memory, observation) -> (action, memory)
    step: Callable[[Any, Any, Observation], tuple[Action, Any]]
    gains: Gains
    weights: chex.ArrayTree = ()
    # The first observation of a clip -> memory
    init: Callable[[Observation], chex.ArrayTree] = _no_memory
    timestep: float | None = None  # s, of the physics; the protocol's unless given
    reach: tuple[int, int] = (0, 0)  # the lowest and highest frame offset that `step` reads
    reads: tuple[str, ...] = Clip._fields  # the others are None, and not sent to the device
    # Arrays with a row for each frame, made with NumPy once a clip
    tables: Callable[[Clip], Mapping[str, np.ndarray]] = _no_tables
    files: Mapping[str, str] = field(default_factory=dict)  # name -> sha256 of what it came from
    policy: "Policy | None" = None  # its declaration, if it was made from one
    # The benchmark's quirk: the robot starts at x = y = 0, and the clip is not moved with it.
    sees_clip_offset: bool = False
    control_rate: float = BENCHMARK_RATE  # how often `step` is to be called, in Hz
    source: TrackerSource | None = field(default=None, init=False)  # a changed copy has none

    def loaded_from(self, source: TrackerSource) -> "Tracker":
        object.__setattr__(self, "source", source)
        return self

    @property
    def is_told_by_its_files(self) -> bool:
        """Whether `files` and mjx-eval's own code are all of it."""
        return self.source is not None and not self.source.runs_own_code

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[^./\\\0][^/\\\0]*", self.name):
            raise InputError(
                f"a tracker's name is also its folder's, and {self.name!r} cannot be;"
                " choose one with no slash and no leading dot"
            )

    def check_fits(self, robot: Robot) -> None:
        if self.policy and self.policy.robot.joints != robot.joints:
            raise InputError(
                f"{self.name} is for the robot {self.policy.robot.name}, not {robot.name}"
            )
        with _refusing(
            f"{self.name}'s kp, kd and limit need a value for each of {robot.name}'s joints"
        ):
            chex.assert_shape([np.asarray(gain) for gain in self.gains], (len(robot.joints),))

    def checked_step(
        self, weights: chex.ArrayTree, memory: chex.ArrayTree, observation: Observation
    ) -> tuple[Action, chex.ArrayTree]:
        """`step`. The checks are made while it is traced, and cost a run nothing."""
        action, after = self.step(weights, memory, observation)
        with _refusing(f"a tracker must return {len(self.gains.kp)} targets"):
            chex.assert_shape(jnp.asarray(action.target), np.shape(self.gains.kp))
        with _refusing("a tracker's `step` must return memory of the shapes that `init` made"):
            chex.assert_trees_all_equal_shapes(*jax.tree.map(jnp.asarray, (memory, after)))
        return action, after


@contextlib.contextmanager
def _refusing(rule: str) -> Iterator[None]:
    """A shape that chex finds wrong here is the user's mistake, not ours."""
    try:
        yield
    except AssertionError as error:
        raise InputError(f"{rule}: {str(error).partition('failed: ')[2]}") from error
