"""Physics alone: robots replay joint targets, with no policy, features or scoring."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import mujoco
import numpy as np
from mujoco.batch import Batch

from mjx_eval import Gains
from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.robots.g1_model import g1_spec

STEPS = 20


def bare_model(gains: Gains, **numerics: int) -> mujoco.MjModel:
    """The benchmark's scene with PD motors. `numerics` are MJX-JAX's options."""
    spec = g1_spec()
    spec.option.timestep = 0.001
    for joint, kp, kd, limit in zip(JOINTS, *gains, strict=True):
        motor = spec.add_actuator(target=f"{joint}_joint", trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.set_to_position(kp=kp, kv=kd)
        motor.forcerange = (-limit, limit)
    for name, value in numerics.items():
        spec.add_numeric(name=name, data=[value], size=1)
    return spec.compile()


def bare_c(model: mujoco.MjModel, start: np.ndarray, targets: np.ndarray) -> float:
    """Frames a second of 64 robots on every core."""
    batch = Batch(model, 64)
    batch.qpos[:] = start
    began = time.perf_counter()
    for target in targets:
        batch.ctrl[:] = target
        batch.step(nstep=STEPS)
    return batch.nsim * len(targets) / (time.perf_counter() - began)


def bare_mjx(
    model: mujoco.MjModel, impl: str, lanes: int, start: np.ndarray, targets: np.ndarray
) -> Callable[[], float]:
    """Compile `vmap(mjx.step)` for one device. Calling the result measures its frames a second."""
    from mujoco import mjx

    on_device, room = mjx.put_model(model, impl=impl), {}
    if impl == "warp":
        import warp

        warp.config.log_level = warp.LOG_WARNING
        on_device = on_device.tree_replace({"opt._impl.warn_overflow": 0})
        room = {"naconmax": 32 * max(lanes, 4), "njmax": 192}
    blank = mjx.make_data(model, impl=impl, **room)

    def replay(qpos: Any, targets: Any) -> Any:
        def step(data: Any, target: Any) -> tuple[Any, None]:
            return mjx.step(on_device, data.replace(ctrl=target)), None

        return jax.lax.scan(step, blank.replace(qpos=qpos), targets)[0].qpos

    arguments = np.tile(start, (lanes, 1)), np.repeat(targets, STEPS, axis=0)
    seconds = stopwatch(jax.vmap(replay, (0, None)), *arguments)
    return lambda: lanes * len(targets) / seconds()


def stopwatch(function: Callable[..., Any], *arguments: Any) -> Callable[[], float]:
    """Compile at full precision. Calling the result times one call."""
    arguments = jax.device_put(arguments)
    with jax.default_matmul_precision("highest"):
        compiled = jax.jit(function).lower(*arguments).compile()

    def seconds() -> float:
        began = time.perf_counter()
        jax.block_until_ready(compiled(*arguments))
        return time.perf_counter() - began

    seconds()
    return seconds


def seconds_of(function: Callable[..., Any], *arguments: Any) -> float:
    seconds = stopwatch(function, *arguments)
    return statistics.median(seconds() for _ in range(11))
