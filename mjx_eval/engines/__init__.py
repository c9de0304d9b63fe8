"""Choose the physics engine, and try it before trusting it."""

import importlib.util
import logging
from collections.abc import Callable

import jax
import numpy as np

from mjx_eval.data.clip import Reading
from mjx_eval.data.robots.kinematics import lowest_point
from mjx_eval.engines.interface import Advanced, Drive, Dynamics, Engine, new_state
from mjx_eval.engines.native import NativeEngine
from mjx_eval.engines.scene import Scene
from mjx_eval.settings import EngineName
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError

log = logging.getLogger(__name__)

_CHECK_FRAMES = 3
_CHECK_FREQUENCY = 60  # rad/s, of the joints' springs
_CHECK_TOLERANCES = {
    "qpos": 1e-3,
    "kpt_pose": 1e-3,
    "kpt_cvel": 0.05,
    "foot_contact": 0.5,
    "foot_force": 10,  # N, of the robot's 331
}


def make_engine(name: str, scene: Scene) -> Engine:
    if name == "native":
        return NativeEngine(scene)
    if name == "warp" and not importlib.util.find_spec("warp"):
        raise InputError("the warp engine needs Warp; install mjx-eval with the `warp` extra")
    from mjx_eval.engines import mjx

    return mjx.WarpEngine(scene) if name == "warp" else mjx.JaxEngine(scene)


def choose_engine(wanted: EngineName, scene: Scene) -> tuple[Engine, str]:
    """The engine, and why it was taken."""
    device = jax.local_devices()[0]
    candidates = {wanted: "as asked"} if wanted != "auto" else _candidates(device)
    refused: list[str] = []
    for name, reason in candidates.items():
        if name == "native" or device.platform == "cpu":
            return make_engine(name, scene), "; ".join([reason, *refused])
        try:
            engine = make_engine(name, scene)
            check_against_c(engine, scene)
        except Exception as error:  # drivers fail in many ways, and each means "not this engine"
            refused.append(f"{name} failed its check: {str(error).partition(chr(10))[0]}")
            log.warning(refused[-1])
        else:
            return engine, "; ".join([reason, "it agrees with C MuJoCo", *refused])
    raise InputError(f"{refused[0]}; use `engine='auto'` or `engine='native'`")


def _candidates(device: jax.Device) -> dict[str, str]:
    """Engines to try in turn, each with its reason."""
    if device.platform == "cpu":
        return {"native": "JAX sees no accelerator, and C MuJoCo is the fastest on a CPU"}
    fallback = {"native": "no MJX engine works here"}
    if "nvidia" not in device.device_kind.lower() and "cuda" not in str(device).lower():
        return {"jax": f"Warp does not run on a {device.device_kind}"} | fallback
    if not importlib.util.find_spec("warp"):
        return {"jax": "Warp is not installed; the `warp` extra is faster on this GPU"} | fallback
    return {"warp": "an NVIDIA GPU, with Warp installed", "jax": "the next fastest"} | fallback


def check_against_c(engine: Engine, scene: Scene) -> dict[str, float]:
    """The errors after a few frames of standing and of falling. Raises if one is too large."""
    reference = NativeEngine(scene)
    found, wanted = (
        _probe(scene, engine, jax.jit(engine.advance)),
        _probe(scene, reference, reference.advance_now),
    )
    errors = {}
    for field, tolerance in _CHECK_TOLERANCES.items():
        ours, theirs = (np.asarray(getattr(reading, field), float) for reading in (found, wanted))
        error = errors[field] = abs(ours - theirs).max()
        if not error < tolerance:
            raise RuntimeError(f"its {field} is {error:.1e} from C MuJoCo's")
    return errors


def _probe(scene: Scene, engine: Engine, advance: Callable[..., Advanced]) -> Reading:
    robot, qpos = scene.robot, np.tile(scene.robot.model.qpos0, (2, 1))
    qpos[:, 2] += np.array([-0.001, 0.2]) - lowest_point(robot, qpos)
    targets = qpos[:, 7:] + np.outer([0, 0.2], np.cos(np.arange(len(robot.joints))))
    inertia = np.tile(1 / robot.model.dof_invweight0[6:], (2, 1))
    kp, kd, limit = inertia * _CHECK_FREQUENCY**2, inertia * _CHECK_FREQUENCY, 0 * inertia + 50
    dynamics = Dynamics(kp, kd, limit, np.ones(2), np.zeros(2))
    drive = Drive(np.ones(2, bool), targets, np.zeros((2, 3)))
    state: Array = engine.pack(new_state(qpos, np.zeros((2, robot.nv))))
    with jax.default_matmul_precision("highest"):
        for _ in range(_CHECK_FRAMES):
            state, reading, _, _ = advance(state, dynamics, drive)
    return jax.device_get(reading)
