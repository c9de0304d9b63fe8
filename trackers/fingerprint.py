"""Tell whether two trackers do the same with their weights."""

import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from mjx_eval.data.clip import Clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.data.robots.robot import Robot
from mjx_eval.trackers.tracker import Observation, Tracker


def example_clip(robot: Robot, frames: int) -> Clip:
    """The robot standing still."""
    return derive_clip(np.tile(robot.model.qpos0.astype(np.float32), (frames, 1)), robot)


def example_observation(tracker: Tracker, robot: Robot = G1) -> Observation:
    """What the tracker would see of a robot that stands still, as its clip does."""
    lowest, highest = tracker.reach
    clip = example_clip(robot, highest - lowest + 2)
    tables = {name: table[0] for name, table in tracker.tables(clip).items()}
    nearby = Clip._make(getattr(clip, f) if f in tracker.reads else None for f in Clip._fields)
    frame, length, start = (np.array(n, np.int32) for n in (0, len(clip.qpos), lowest))
    state = clip.qpos[0], clip.qvel[0]
    return Observation(*state, frame, length, tables, nearby, start, tracker.reach)


def fingerprint(tracker: Tracker, robot: Robot = G1) -> str | None:
    """A hash of all but the weights' values. None if it calls Python while it runs."""
    example = example_observation(tracker, robot)
    with jax.enable_x64(False):
        memory = jax.eval_shape(tracker.init, example)

    def both(weights: Any, memory: Any, observation: Observation) -> Any:
        # Apart, or `step` could be traced for the first frame's memory alone.
        return tracker.init(observation), tracker.step(weights, memory, observation)

    settings = tracker.timestep, tracker.control_rate, tracker.reach, tracker.sees_clip_offset
    values = tracker.gains, example.tables, repr(settings)
    return program_digest(both, (tracker.weights, memory, example), values)


def program_digest(function: Callable[..., Any], arguments: tuple, values: Any) -> str | None:
    """A hash of the traced function and of these values. It changes with JAX's version too."""
    with jax.enable_x64(False):
        traced = jax.jit(function, keep_unused=True).trace(*arguments)
        program = traced.lower().as_text()
    if re.search(r"custom_call @\w*python\w*callback", program):
        return None
    digest = hashlib.sha256(program.encode())
    for value in (*jax.tree.leaves(values), *_constants(traced.jaxpr)):
        is_key = jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(value) if is_key else value).tobytes())
    return digest.hexdigest()


def _constants(programs: Any) -> Iterator[Any]:
    """JAX passes the large ones as arguments, so the program's text does not hold them."""
    for program in jax.tree.leaves(programs):
        yield from getattr(program, "consts", ())
        if hasattr(program, "eqns"):
            jaxpr: Any = getattr(program, "jaxpr", program)
            values = [*jaxpr.outvars, *(value for eqn in jaxpr.eqns for value in eqn.invars)]
            yield from (value.val for value in values if isinstance(value, Literal))
            yield from _constants([list(eqn.params.values()) for eqn in jaxpr.eqns])
