"""All of a tracker but its network: what it observes, and how outputs become joint targets."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.policy.joints import joint_indices
from mjx_eval.trackers.policy.layout import Layout, Term
from mjx_eval.trackers.tracker import Action, Gains, Observation, Tracker

_ONLY_INPUT, _CENTRE = "observation", " centre"


class Memory(NamedTuple):
    histories: Mapping[int, Array]
    last_action: Array
    state: Any  # the network's


@dataclass(frozen=True, eq=False, kw_only=True)
class Policy:
    """target = centre + action_scale * clip(output). Per-joint values are in MuJoCo's order."""

    # The network gets a list as one flat array, and a mapping as a dict of them.
    observation: Sequence[str | Term] | Mapping[str, Sequence[str | Term]]
    gains: Gains
    default_pose: Array  # (joints,) rad
    action_scale: Array | float  # a number, or (joints,)
    action_clip: float | None = None
    centre: Term | None = None  # the default pose unless given; undriven joints are held there
    joints: str | Sequence[str] = "mujoco"  # the order in which the network sees them
    action_joints: str | Sequence[str] | None = None  # those it drives; `joints` unless given
    timestep: float | None = None  # s, of the physics; the protocol's unless given
    control_rate: float = BENCHMARK_RATE  # Hz
    robot: Robot = G1
    # GMT's quirk: HumanScore reads its output clipped, and spread over all joints.
    reports_spread_output: bool = False
    sees_clip_offset: bool = False  # see `Tracker`

    def __post_init__(self) -> None:
        arrays = {"default_pose": self.default_pose, **self.gains._asdict()}
        for name, array in (arrays | {"action_scale": self._scale}).items():
            if np.shape(array) != (len(self.robot.joints),) or not np.isfinite(array).all():
                raise InputError(
                    f"{name} must be a number for each of the {len(self.robot.joints)} joints"
                )
        kp, kd, limit = np.asarray(self.gains)
        if min(kp.min(), limit.min()) <= 0 or kd.min() < 0:
            raise InputError("every kp and torque limit must be above 0, and every kd at least 0")
        if self.action_clip is not None and not self.action_clip > 0:
            raise InputError("the action's clip must be above 0; leave it out for no clipping")
        centre = self.centre
        if centre and self.layout.width(self.layout.inputs[_CENTRE]) != len(self.robot.joints):
            raise InputError("the centre must be one frame of joint angles, as ref_joint_pos_abs")
        for term in self.inputs.values():
            self.layout.width(term)

    @functools.cached_property
    def driven(self) -> list[int]:
        return joint_indices(
            self.joints if self.action_joints is None else self.action_joints, self.robot
        )

    @functools.cached_property
    def inputs(self) -> dict[str, Term]:
        rows = self.observation
        named = rows if isinstance(rows, Mapping) else {_ONLY_INPUT: rows}
        return {name: Term(terms) for name, terms in named.items()}

    @functools.cached_property
    def layout(self) -> Layout:
        inputs = dict(self.inputs)
        if self.centre:
            inputs[_CENTRE] = dataclasses.replace(self.centre, joints="mujoco")
        pose = np.asarray(self.default_pose, np.float32)
        return Layout(
            inputs,
            joint_indices(self.joints, self.robot),
            len(self.driven),
            pose,
            self.robot,
            self.control_rate,
        )

    @property
    def _scale(self) -> np.ndarray:
        scale = np.asarray(self.action_scale, np.float32)
        return scale if scale.ndim else np.full(len(self.robot.joints), scale)

    def observe(self, memory: Memory, observation: Observation) -> tuple[Any, Array, Memory]:
        """The network's input, the centre of the action, and the memory with this frame in it."""
        inputs, histories = self.layout.observe(memory.histories, memory.last_action, observation)
        centre = inputs.pop(_CENTRE, self.layout.default_pose)
        given = inputs if isinstance(self.observation, Mapping) else inputs[_ONLY_INPUT]
        return given, centre, memory._replace(histories=histories)

    def action(self, output: Array, centre: Array) -> Action:
        if jnp.shape(output) != (len(self.driven),):
            raise InputError(
                f"the network returns shape {jnp.shape(output)} for {len(self.driven)} joints;"
                " list the joints that it drives, in its order"
            )
        limit = self.action_clip
        moves = output if limit is None else jnp.clip(output, -limit, limit)
        if self.driven != [*range(len(self.robot.joints))]:
            places = [
                self.driven.index(j) if j in self.driven else -1
                for j in range(len(self.robot.joints))
            ]
            moves = jnp.append(moves, 0)[np.array(places)]
        return Action(
            centre + self._scale * moves, moves if self.reports_spread_output else output, centre
        )

    def tracker(
        self,
        name: str,
        network: Callable[..., Any],
        weights: Any = (),
        *,
        state: Any = None,
        files: Mapping[str, str] | None = None,
    ) -> Tracker:
        """`network(weights, x)` gives the output for one robot.

        With the initial `state` of a recurrent one, `network(weights, x, state)` gives both anew.
        """

        def init(observation: Observation) -> Memory:
            return Memory(self.layout.blank_histories(), jnp.zeros(len(self.driven)), state)

        def step(weights: Any, memory: Memory, observation: Observation) -> tuple[Action, Memory]:
            x, centre, memory = self.observe(memory, observation)
            if state is None:
                output, after = network(weights, x), None
            else:
                output, after = network(weights, x, memory.state)
            return self.action(output, centre), Memory(memory.histories, output, after)

        return Tracker(
            name,
            step,
            self.gains,
            weights,
            init,
            self.timestep,
            self.layout.reach,
            self.layout.reads or ("qpos",),
            self.layout.tables,
            files or {},
            self,
            self.sees_clip_offset,
            self.control_rate,
        )
