"""MJX's two implementations. Only this module touches their private fields."""

import contextlib
import copy
import functools
import io
import warnings
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjx_eval.engines.interface import Advanced, Drive, Dynamics, new_state, parts_of
from mjx_eval.engines.lanes import WideLanes
from mjx_eval.engines.scene import Scene
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError

with contextlib.redirect_stdout(io.StringIO()):  # it prints when Warp is not installed
    from mujoco import mjx

# NumPy 2.6 warns MJX of a change to the type of an index, which users can do nothing about.
warnings.filterwarnings("ignore", "np.append converted", FutureWarning, r"mujoco\.mjx\.")

_JACOBIAN = mujoco.mjtJacobian


class _MjxEngine:
    name: str
    packages: tuple[str, ...] = ()

    def __init__(
        self, scene: Scene, room: int = 1, devices: Sequence[jax.Device] = (), platform: str = ""
    ) -> None:
        """`devices` and `platform` are for building a program for hardware that is not here."""
        self._scene, self._room = scene, room
        self.devices = list(devices or jax.local_devices())
        self.lanes = WideLanes(self.devices)
        self.platform = platform or self.devices[0].platform
        # MJX commits what it makes to one device, and every device needs it. So it is kept on
        # the host, and becomes a constant of the program.
        self._workbench = jax.local_devices()[0]
        try:
            self._models = jax.device_get((self._put(scene.stepping), self._put(scene.sensing)))
        except NotImplementedError as error:
            raise InputError(
                f"the {self.name} engine cannot run this scene ({error}); use `engine='native'`"
            ) from error
        in_the_air = scene.stepping.qpos0 + 10 * (np.arange(scene.robot.nq) == 2)
        self._idle = self.pack(new_state(in_the_air, np.zeros(scene.robot.nv)))

    def _put(self, model: mujoco.MjModel) -> Any:
        raise NotImplementedError

    def _blank_data(self, lanes: int) -> Any:
        raise NotImplementedError

    def _overflowed(self, data: Any) -> Array:
        raise NotImplementedError

    def own_errors(self) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def roomier(self) -> Self:
        return type(self)(self._scene, 4 * self._room, self.devices, self.platform)

    def pack(self, state: np.ndarray) -> np.ndarray:
        return state.astype(np.float32)

    def advance(self, state: Array, dynamics: Dynamics, drive: Drive) -> Advanced:
        # Idle lanes hang in the air, where they take no contacts and few solver iterations.
        state = jnp.where(drive.live[:, None], state, self._idle)
        no_mesh = jax.sharding.AbstractMesh((), ())
        with jax.sharding.use_abstract_mesh(no_mesh), jax.ensure_compile_time_eval():
            blank = jax.device_get(self._blank_data(len(state)))
        models, blank = jax.tree.map(jnp.asarray, (self._models, blank))
        frame = functools.partial(self._frame, models, blank)
        return jax.vmap(frame)(state, self._scene.lane_fields(dynamics), dynamics.limit, drive)

    def _frame(
        self, models: Any, blank: Any, state: Array, fields: Any, limit: Array, drive: Drive
    ) -> Advanced:
        shared, actuators = fields
        stepping, sensing = models[0].replace(**shared, **actuators), models[1].replace(**shared)

        def step(carry: tuple[Any, Array, Array], _: None) -> tuple[Any, None]:
            data, diverged, overflowed = carry
            data = mjx.step(stepping, data)
            # C MuJoCo's test. NaN fails it too.
            sound = (abs(jnp.concatenate([data.qvel, data.qacc])) < mujoco.mjMAXVAL).all()
            return (data, diverged | ~sound, overflowed | self._overflowed(data)), None

        qpos, qvel, warmstart = parts_of(jnp.asarray(state))
        qvel = qvel.at[:3].add(drive.kick)
        data = blank.replace(qpos=qpos, qvel=qvel, qacc_warmstart=warmstart, ctrl=drive.target)
        start = data, jnp.array(False), jnp.array(False)
        (data, diverged, overflowed), _ = jax.lax.scan(step, start, length=self._scene.steps)
        torque = data.actuator_force
        sensed = mjx.forward(sensing, data.replace(ctrl=torque))
        cvel = sensed.cvel[self._scene.keypoint_bodies]
        return Advanced(
            jnp.concatenate([data.qpos, data.qvel, data.qacc_warmstart]),
            self._scene.read(limit, data.qpos, data.qvel, torque, sensed.sensordata, cvel),
            diverged,
            overflowed | self._overflowed(sensed),
        )


class JaxEngine(_MjxEngine):
    name = "jax"

    def _put(self, model: mujoco.MjModel) -> Any:
        model = copy.copy(model)
        model.numeric("max_contact_points").data[:] *= self._room
        self._slots = int(model.numeric("max_contact_points").data[0])
        if self.platform == "tpu" and model.opt.jacobian == _JACOBIAN.mjJAC_AUTO:
            model.opt.jacobian = _JACOBIAN.mjJAC_SPARSE  # MJX's choice, for the default backend
        self._blueprint = model
        return mjx.put_model(model, self._workbench, impl="jax")

    def _blank_data(self, lanes: int) -> Any:
        return mjx.make_data(self._blueprint, self._workbench, impl="jax")

    def _overflowed(self, data: Any) -> Array:
        """MJX keeps the deepest contacts of each dimension: if all touch, more may have."""
        contact = data._impl.contact
        touching = contact.dist < contact.includemargin
        counts = [touching[contact.dim == dim].sum() for dim in np.unique(contact.dim)]
        return (jnp.array(counts) >= self._slots).any()


class WarpEngine(_MjxEngine):
    name = "warp"
    packages: tuple[str, ...] = ("warp-lang",)
    _CONTACTS_PER_LANE = 32  # pooled over all lanes
    _CONSTRAINTS_PER_LANE = 192

    def _put(self, model: mujoco.MjModel) -> Any:
        from mjx_eval.engines import warp_runtime

        warp_runtime.report_compilation()
        if self._workbench.platform != "cpu":
            warp_runtime.require_driver()
        graph_mode = warp_runtime.graph_mode(self.platform)
        model = copy.copy(model)
        # The feet's boxes then meet by a formula. The general convex kernel would take half of
        # the first compilation, and 30 times the scratch memory.
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD)
        # With x64 off a contact sensor's bit overflows the two masks, and -1 means every type.
        return mjx.put_model(model, self._workbench, "warp", graph_mode).tree_replace(
            {
                "_impl.sensor_plain_types": -1,
                "_impl.sensor_maybe_plain_types": -1,
                "opt._impl.warn_overflow": 0,
            }
        )

    def _blank_data(self, lanes: int) -> Any:
        return mjx.make_data(
            self._scene.stepping,
            self._workbench,
            impl="warp",
            naconmax=self._CONTACTS_PER_LANE * self._room * max(lanes, 4),
            njmax=self._CONSTRAINTS_PER_LANE * self._room,
        )

    def _overflowed(self, data: Any) -> Array:
        from mujoco.mjx.third_party.mujoco_warp import OverflowType as Kind

        # The protocol caps the solver's iterations, so reaching those caps is no overflow.
        buffers = Kind.NEFC | Kind.NJMAX_NNZ | Kind.BROADPHASE | Kind.NARROWPHASE | Kind.CCD
        return (data._impl.overflow & int(buffers | Kind.CONTACT_MATCH)) != 0
