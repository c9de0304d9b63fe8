"""C MuJoCo on the CPU's threads, called from the jitted block."""

import contextlib
import copy
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import mujoco
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from mujoco.batch import Batch, SimulationError

from mjx_eval.engines.interface import Advanced, Drive, Dynamics, parts_of
from mjx_eval.engines.lanes import CoreLanes
from mjx_eval.engines.mujoco_globals import silent_and_untimed
from mjx_eval.engines.scene import Scene
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.support.threads import cores

_WARNING = mujoco.mjtWarning
_BLOW_UPS = [
    int(_WARNING.mjWARN_BADQPOS),
    int(_WARNING.mjWARN_BADQVEL),
    int(_WARNING.mjWARN_BADQACC),
]
_OUT_OF_ROOM = [int(_WARNING.mjWARN_CONTACTFULL), int(_WARNING.mjWARN_CNSTRFULL)]


class NativeEngine:
    name = "native"
    platform = "cpu"
    packages: tuple[str, ...] = ()

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._spare: dict[int, list[_Simulator]] = defaultdict(list)  # by lane count
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._read = jax.jit(jax.vmap(scene.read))

    @property
    def devices(self) -> list[jax.Device]:
        try:
            return jax.local_devices(backend="cpu")
        except RuntimeError as error:
            raise InputError("the native engine needs the CPU; add cpu to JAX_PLATFORMS") from error

    @property
    def lanes(self) -> CoreLanes:
        return CoreLanes(self.devices)

    def roomier(self) -> "NativeEngine":
        # MuJoCo's default holds thousands of contacts, so only a scene's own limit gets here.
        raise InputError("the scene has too little room for contacts; raise its <size memory>")

    def pack(self, state: np.ndarray) -> np.ndarray:
        # The program has no float64, so it carries the bits of each as two integers.
        return state.view(np.uint32)

    def advance(self, state: Array, dynamics: Dynamics, drive: Drive) -> Advanced:
        def per_lane(*shape: int, dtype: type = np.float32) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((len(state), *shape), dtype)

        model, keypoints = self._scene.sensing, len(self._scene.keypoint_bodies)
        sizes = model.nq, model.nv, model.nu, model.nsensordata
        raw = *map(per_lane, sizes), per_lane(keypoints, 6)
        flag = per_lane(dtype=np.bool_)
        result = per_lane(state.shape[1], dtype=np.uint32), raw, flag, flag
        state, raw, *flags = buffer_callback(self._fill, result)(state, dynamics, drive)
        return Advanced(state, self._read(dynamics.limit, *raw), *flags)

    def _fill(self, context: Any, outputs: Any, *inputs: Any) -> None:
        try:
            values = jax.tree.leaves(self._simulate(*jax.tree.map(np.asarray, inputs)))
        except BaseException as failure:
            self._failure = failure
            raise
        for output, value in zip(jax.tree.leaves(outputs), values, strict=True):
            np.asarray(output)[...] = value

    @contextlib.contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            # Only an exception's text crosses XLA.
            failure, self._failure = self._failure, None
            if failure is None:
                raise
            raise failure from None

    def advance_now(self, state: np.ndarray, dynamics: Dynamics, drive: Drive) -> Advanced:
        """`advance` outside a program, which works even if JAX was told to leave the CPU alone."""
        state, raw, *flags = self._simulate(state, dynamics, drive)
        return Advanced(state, self._read(dynamics.limit, *raw), *flags)

    def _simulate(self, packed: np.ndarray, dynamics: Dynamics, drive: Drive) -> tuple:
        wanted = b"".join(array.tobytes() for array in dynamics)
        with self._lock:
            # Calls overlap, so each takes a simulator to itself, if it can one that is set up.
            spare = self._spare[len(packed)]
            spare.sort(key=lambda simulator: simulator.dynamics == wanted)
            simulator = spare.pop() if spare else _Simulator(self._scene, len(packed))
        if simulator.dynamics != wanted:
            simulator.set_up(dynamics)
            simulator.dynamics = wanted
        with silent_and_untimed():
            state, *rest = simulator.frame(packed.view(np.float64), drive)
        with self._lock:
            spare.append(simulator)
        return self.pack(state), *rest


class _Simulator:
    """A batch of each of the scene's two models."""

    def __init__(self, scene: Scene, lanes: int) -> None:
        self._scene = scene
        self.dynamics = b""
        models = [copy.copy(scene.stepping), copy.copy(scene.sensing)]
        for model in models:
            # One robot is one island, and looking for others costs a tenth of a step.
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
        self._stepping, self._sensing = (Batch(model, lanes, cores()) for model in models)
        self._stepping.bind("actuator_force")
        self._sensing.bind("sensordata")
        self._sensing.bind("cvel")
        self._inputs = {
            batch: [batch.bind(name) for name in ("qpos", "qvel", "qacc_warmstart", "ctrl")]
            for batch in (self._stepping, self._sensing)
        }

    def set_up(self, dynamics: Dynamics) -> None:
        shared, actuators = self._scene.lane_fields(dynamics)
        for batch, fields in ((self._stepping, shared | actuators), (self._sensing, shared)):
            for name, values in fields.items():
                if values.size:
                    batch.expand(name)[:] = values

    def frame(self, state: np.ndarray, drive: Drive) -> tuple:
        stepping, sensing, state = self._stepping, self._sensing, state.copy()
        parts_of(state)[1][:, :3] += drive.kick
        self._load(stepping, state, drive.target)
        # A lane that raises keeps its state and is flagged in `status`.
        with contextlib.suppress(SimulationError):
            stepping.step(drive.live, self._scene.steps)
        state = np.hstack(self._inputs[stepping][:3])
        torque = stepping.actuator_force.copy()
        self._load(sensing, state, torque)
        with contextlib.suppress(SimulationError):
            sensing.forward(drive.live)
        warned = (stepping.warning + sensing.warning)[..., 1] > 0
        raised = (stepping.status != 0) | (sensing.status != 0)
        sensed = sensing.sensordata.copy(), sensing.cvel[:, self._scene.keypoint_bodies]
        return (
            state,
            (*parts_of(state)[:2], torque, *sensed),
            # MuJoCo resets a state that blew up, and leaves only a warning behind.
            warned[:, _BLOW_UPS].any(axis=1) | raised,
            warned[:, _OUT_OF_ROOM].any(axis=1),
        )

    def _load(self, batch: Batch, state: np.ndarray, ctrl: Array) -> None:
        values = *parts_of(state), ctrl
        for view, value in zip(self._inputs[batch], values, strict=True):
            view[:] = value
        batch.warning[:] = 0
