"""Helpers that several test files share."""

import dataclasses
import functools
import json
import os
from pathlib import Path

import jax
import mujoco
import numpy as np

from mjx_eval import Clip, Observation, find_motions
from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.robots.g1_model import g1_spec
from mjx_eval.results.provenance import Provenance, as_json
from mjx_eval.scorer.humanscore.model import HumanScoreModel, Scorer, ScorerConfig

SHARED = Path(os.environ.get("MJX_EVAL_SHARED") or Path(__file__).resolve().parents[3] / "shared")
TWIST2_TRACES = ["asap_walk_level1", "asap_jump_forward_level3", "synthetic_supine"]


@functools.cache
def load_trace(tracker, clip):
    """The reference harness's arrays, its result, and the clip it followed."""
    stem = SHARED / "data/traces" / f"{tracker}.{clip}"
    result = json.loads(Path(f"{stem}.json").read_text())
    (motion,) = find_motions(SHARED / "data/sample" / result["clip"])
    return dict(np.load(f"{stem}.npz")), result, motion.load()


def states_before(trace, clip):
    """qpos and qvel at the start of each recorded frame."""
    start = np.concatenate([[0, 0], clip.qpos[0, 2:]])
    return np.vstack([start, trace["qpos"][:-1]]), np.vstack([np.zeros(35), trace["qvel"][:-1]])


def observations(tracker, clip, qpos, qvel):
    """What the tracker would see in each of these states, frames first."""
    count = len(qpos)
    frames, tables = np.arange(count), tracker.tables(clip)
    first = frames + tracker.reach[0]
    rows = (first[:, None] + np.arange(tracker.reach[1] - tracker.reach[0] + 1)) % len(clip.qpos)
    nearby = Clip(*(getattr(clip, f)[rows] if f in tracker.reads else None for f in Clip._fields))
    length = np.full(count, len(clip.qpos))
    tables = {name: table[:count] for name, table in tables.items()}
    return Observation(qpos, qvel, frames, length, tables, nearby, first, tracker.reach)


def random_scorer(**changes):
    sizes = {"d_model": 16, "nhead": 2, "num_layers": 1, "dim_feedforward": 32}
    config = ScorerConfig(**sizes | changes)
    example = np.zeros((config.window, config.feature_width), np.float32)
    shapes = jax.eval_shape(HumanScoreModel(config).init, jax.random.key(0), example, 1)
    random = np.random.default_rng(0)
    return Scorer(
        config, jax.tree.map(lambda a: random.normal(0, 0.4, a.shape).astype("f"), shapes)
    )


def save_clip(path, clip):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **clip._asdict())
    return path


def motor_spec():
    """The G1 as the reference harness has it: plain motors and the implicitfast integrator."""
    spec = g1_spec()
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for joint in JOINTS:
        spec.add_actuator(target=f"{joint}_joint", trntype=mujoco.mjtTrn.mjTRN_JOINT)
    return spec


def plain_loop(model, gains, start, targets, timestep=0.001):
    """The protocol's episode, one step at a time. Yields MjData at the end of each frame."""
    model.opt.timestep = timestep
    data = mujoco.MjData(model)
    data.qpos[2:] = start[2:]
    for target in targets:
        for _ in range(round(0.02 / timestep)):
            torque = gains.kp * (target - data.qpos[7:]) - gains.kd * data.qvel[6:]
            data.ctrl[:] = np.clip(torque, -gains.limit, gains.limit)
            mujoco.mj_step(model, data)
        mujoco.mj_forward(model, data)
        yield data


def with_provenance(run, **fields):
    """The run with these fields of its provenance replaced, given as `results.json` has them."""
    return dataclasses.replace(
        run, provenance=Provenance.from_json(as_json(run.provenance) | fields)
    )
