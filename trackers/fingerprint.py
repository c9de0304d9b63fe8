"""Tell whether two trackers do the same with their weights."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from mjx_eval.data.clip import Clip
from mjx_eval.data.g1 import NQ, NV
from mjx_eval.data.reference import derive_clip
from mjx_eval.trackers.tracker import OPAQUE, Observation, Tracker


def example_observation(tracker: Tracker) -> Observation:
    """What the tracker would see of a robot that stands still, as its clip does."""
    lowest, highest = tracker.reach
    upright = np.r_[0, 0, 0.8, 1, np.zeros(NQ - 4)].astype(np.float32)
    clip = derive_clip(np.tile(upright, (highest - lowest + 2, 1)))
    tables = {name: table[0] for name, table in tracker.tables(clip).items()}
    nearby = Clip(*(getattr(clip, f) if f in tracker.reads else None for f in Clip._fields))
    frame, length, start = np.array([0, len(clip.qpos), lowest], np.int32)
    at_rest = np.zeros(NV, np.float32)
    return Observation(upright, at_rest, frame, length, tables, nearby, start, tracker.reach)


def fingerprint(tracker: Tracker) -> str:
    """A hash of all but the weights' values: the traced program, its constants, and the gains.

    It changes with JAX's version too. OPAQUE if the tracker calls Python while it runs.
    """
    example = example_observation(tracker)
    with jax.enable_x64(False):
        # Apart, or `step` could be traced for the first frame's memory alone.
        memory = jax.eval_shape(tracker.init, example)
        traces = (
            jax.jit(lambda *a: tracker.init(*a), keep_unused=True).trace(example),
            jax.jit(lambda *a: tracker.step(*a), keep_unused=True).trace(
                tracker.weights, memory, example
            ),
        )
        program = "".join(traced.lower().as_text() for traced in traces)
    if re.search(r"custom_call @\w*python\w*callback", program):
        return OPAQUE
    settings = tracker.timestep, tracker.reach, tracker.sees_clip_offset
    digest = hashlib.sha256(f"{program} {settings}".encode())
    for array in jax.tree.leaves((tracker.gains, example.tables)):
        digest.update(np.asarray(array, float).tobytes())
    for constant in _constants([traced.jaxpr for traced in traces]):
        is_key = jax.dtypes.issubdtype(getattr(constant, "dtype", float), jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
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
