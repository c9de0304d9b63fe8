"""A robot's scene made ready for every engine: PD actuators, sensors, and per-lane parameters."""

import copy
import hashlib
import math
from pathlib import Path

import jax.numpy as jnp
import mujoco
import numpy as np

from mjx_eval.data import rotations
from mjx_eval.data.clip import Reading
from mjx_eval.data.robots.robot import Robot, geoms_on_floor, torque_limits
from mjx_eval.engines.interface import Dynamics
from mjx_eval.support.arrays import Array, absolute
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing

_SENSOR, _OBJECT, _FLAG = mujoco.mjtSensor, mujoco.mjtObj, mujoco.mjtDisableBit
_FOUND_FORCE_TANGENT = 1 << 0 | 1 << 1 | 1 << 6
_NEAREST_FIRST = 1  # reduce="mindist"; with "none" MJX-JAX returns other contacts' forces
# MJX-JAX solves for this many contacts of each dimension, where the scene could make 47 and 41.
# A robot on both soles makes 12.
JAX_CONTACT_SLOTS = 16
SHORTEST_STEP = 1e-5  # s


class Scene:
    """Two models of one scene.

    `stepping` has the PD law in its actuators, so a frame's steps need no Python. `sensing` has
    plain motors, for one forward pass at the end of the frame under the last step's torque.
    """

    def __init__(self, robot: Robot, file: Path | None, timestep: float, rate: float) -> None:
        """`file` is a scene of the user's for this robot. A frame lasts 1 / `rate` s."""
        self.robot, self._frame_seconds = robot, 1 / rate
        if not timestep >= SHORTEST_STEP:
            raise InputError(
                f"a physics step of {timestep} s is too short; give {SHORTEST_STEP} or more"
            )
        self.steps = round(self._frame_seconds / timestep)
        if not math.isclose(self.steps * timestep, 1 / rate, rel_tol=1e-6):
            raise InputError(
                f"a physics step of {timestep} s does not divide a {1 / rate:g} s frame"
            )
        self._sensor_groups: dict[str, list[str]] = {}
        try:
            spec = (
                mujoco.MjSpec.from_file(str(existing(file, "`scene=`"))) if file else robot.build()
            )
            self.sensing = self._prepare(spec)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{file or robot.name} is not a usable scene of {robot.name}: {error}"
            ) from error
        self.stepping = copy.copy(self.sensing)
        self.stepping.opt.disableflags |= int(_FLAG.mjDSBL_SENSOR)
        self.stepping.actuator_biastype[:] = mujoco.mjtBias.mjBIAS_AFFINE
        self.stepping.actuator_forcelimited[:] = True
        self.stepping.actuator_forcerange[:] = (-1, 1)
        self.keypoint_bodies = np.array([self.sensing.body(b).id for b in robot.keypoints.values()])

        binary = np.zeros(mujoco.mj_sizeModel(self.sensing), np.uint8)
        mujoco.mj_saveModel(self.sensing, buffer=binary)
        self.digest = hashlib.sha256(binary.tobytes() + self._motor_limit.tobytes()).hexdigest()

    def _prepare(self, spec: mujoco.MjSpec) -> mujoco.MjModel:
        original = spec.compile()
        _check_holds(original, self.robot)
        self._motor_limit = _motor_limit(original)
        for element in (*spec.sensors, *spec.keys, *spec.actuators):
            spec.delete(element)
        for joint in _hinge_names(original):
            spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        self._add_sensors(spec, original)
        if spec.numeric("max_contact_points"):
            spec.delete(spec.numeric("max_contact_points"))
        spec.add_numeric(name="max_contact_points", data=[JAX_CONTACT_SLOTS], size=1)
        spec.compiler.discardvisual = True
        spec.option.timestep = self._frame_seconds / self.steps
        # An implicit integrator would make kd implicit too, where the harness's is explicit.
        # Euler can still treat the scene's own joint damping implicitly.
        if (
            spec.option.integrator != mujoco.mjtIntegrator.mjINT_EULER
            and original.dof_damping.any()
        ):
            spec.option.disableflags &= ~int(_FLAG.mjDSBL_EULERDAMP)
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
        return spec.compile()

    def _add_sensors(self, spec: mujoco.MjSpec, original: mujoco.MjModel) -> None:
        def add(group: str, kind: int, objtype: int, objname: str, **more: object) -> None:
            names = self._sensor_groups.setdefault(group, [])
            names.append(f"{group}_{len(names)}")
            spec.add_sensor(name=names[-1], type=kind, objtype=objtype, objname=objname, **more)

        robot = self.robot
        add("pelvis_vel", _SENSOR.mjSENS_VELOCIMETER, _OBJECT.mjOBJ_SITE, robot.imu)
        for body in robot.keypoints.values():
            add("kpt_pos", _SENSOR.mjSENS_FRAMEPOS, _OBJECT.mjOBJ_XBODY, body)
            add("kpt_quat", _SENSOR.mjSENS_FRAMEQUAT, _OBJECT.mjOBJ_XBODY, body)
        for site in robot.soles:
            add("foot_pos", _SENSOR.mjSENS_FRAMEPOS, _OBJECT.mjOBJ_SITE, site)
            add("foot_vel", _SENSOR.mjSENS_FRAMELINVEL, _OBJECT.mjOBJ_SITE, site)
        feet = [robot.keypoints[foot] for foot in robot.feet]
        soles = [(foot, geom) for foot in feet for geom in _sole_geoms(original, foot)]
        self._sole_of_foot = np.array([[own == foot for own, _ in soles] for foot in feet])
        kinds = original.geom_type[[geom for _, geom in soles]]
        self._sole_is_capsule = kinds == int(mujoco.mjtGeom.mjGEOM_CAPSULE)
        slots = 2 if self._sole_is_capsule.all() else 4
        geoms = {geom.id: geom for geom in spec.geoms}
        for _, geom_id in soles:
            name = geoms[geom_id].name = geoms[geom_id].name or f"sole_{geom_id}"
            add("sole_axis", _SENSOR.mjSENS_FRAMEZAXIS, _OBJECT.mjOBJ_GEOM, name)
            intprm = (_FOUND_FORCE_TANGENT, _NEAREST_FIRST, slots)
            more = {"reftype": _OBJECT.mjOBJ_GEOM, "refname": name, "intprm": intprm}
            add("sole_contact", _SENSOR.mjSENS_CONTACT, _OBJECT.mjOBJ_GEOM, "floor", **more)

    def lane_fields(self, dynamics: Dynamics) -> tuple[dict[str, Array], dict[str, Array]]:
        """Each lane's model fields: those of both models, and those of `stepping` alone."""
        model, xp = self.sensing, dynamics.kp.__array_namespace__()
        floor, torso = model.geom("floor").id, model.body(self.robot.keypoints[self.robot.trunk]).id
        on_floor = (model.pair_geom1 == floor) | (model.pair_geom2 == floor)
        carries_torso, body = np.arange(model.nbody) == 0, torso
        while body:
            carries_torso[body], body = True, model.body_parentid[body]
        friction, payload = dynamics.friction[:, None, None], dynamics.payload[:, None]
        sliding = on_floor[:, None] & (np.arange(5) < 2)
        shared = {
            "pair_friction": model.pair_friction * xp.where(sliding, friction, 1),
            "geom_friction": model.geom_friction * xp.where(np.arange(3) == 0, friction, 1),
            "body_mass": model.body_mass + payload * (np.arange(model.nbody) == torso),
            "body_subtreemass": model.body_subtreemass + payload * carries_torso,
        }
        kp, kd, slot = dynamics.kp[..., None], dynamics.kd[..., None], np.eye(mujoco.mjNGAIN)
        limit = xp.minimum(dynamics.limit, self._motor_limit)[..., None]
        return shared, {
            "actuator_gainprm": kp * slot[0],
            "actuator_biasprm": -kp * slot[1] - kd * slot[2],
            "actuator_forcerange": limit * np.array([-1, 1]),
        }

    def read(
        self, limit: Array, qpos: Array, qvel: Array, torque: Array, sensors: Array, cvel: Array
    ) -> Reading:
        """One robot's reading, from `sensing`'s `sensordata` and its keypoints' `cvel`."""

        def group(name: str) -> Array:
            members = [self.sensing.sensor(sensor) for sensor in self._sensor_groups[name]]
            return sensors[np.array([s.adr[0] + np.arange(s.dim[0]) for s in members])]

        contacts = group("sole_contact").reshape(len(self._sole_is_capsule), -1, 7)
        force = _along_capsules(contacts, group("sole_axis"), self._sole_is_capsule).sum(axis=1)
        limit = jnp.minimum(limit, np.minimum(self._motor_limit, torque_limits(self.sensing)))
        return Reading(
            qpos=qpos,
            qvel=qvel,
            torque=torque,
            kpt_pose=rotations.in_heading_frame(qpos, group("kpt_pos"), group("kpt_quat")),
            kpt_cvel=rotations.cvel_in_heading_frame(qpos, cvel),
            pelvis_vel=group("pelvis_vel")[0],
            foot_pos=group("foot_pos"),
            foot_vel=group("foot_vel"),
            foot_contact=(self._sole_of_foot & (contacts[:, 0, 0] > 0)).any(axis=1),
            foot_force=jnp.where(self._sole_of_foot[..., None], force, 0).sum(axis=1),
            saturated=absolute(torque) >= limit * (1 - 1e-6),
        )


def _along_capsules(contacts: Array, axis: Array, is_capsule: np.ndarray) -> Array:
    """Contact forces with the first tangent along the capsule, as C MuJoCo reports them.

    MJX-JAX takes world y instead when the capsule is steep.
    """
    normal, first, second = (contacts[..., i] for i in (1, 2, 3))
    tangent = contacts[..., 4] + 1j * contacts[..., 5]
    wanted = (axis[:, 0] + 1j * axis[:, 1])[:, None]
    defined = is_capsule[:, None] & (abs(wanted) > 1e-6)
    friction = (first + 1j * second) * jnp.where(defined, tangent * abs(wanted) / wanted, 1)
    return jnp.stack([normal, friction.real, friction.imag], axis=-1)


def _hinge_names(model: mujoco.MjModel) -> list[str]:
    return [model.joint(i).name for i in range(1, model.njnt)]


def _check_holds(model: mujoco.MjModel, robot: Robot) -> None:
    if model.nq != robot.nq or _hinge_names(model) != _hinge_names(robot.model):
        raise ValueError(
            f"it must have a free joint, its {len(robot.joints)} joints in order, and no others"
        )
    needed = [(_OBJECT.mjOBJ_BODY, body) for body in robot.keypoints.values()]
    needed += [(_OBJECT.mjOBJ_SITE, site) for site in (robot.imu, *robot.soles)]
    for kind, name in [*needed, (_OBJECT.mjOBJ_GEOM, "floor")]:
        if mujoco.mj_name2id(model, kind, name) < 0:
            raise ValueError(f"add a {mujoco.mju_type2Str(kind)} named {name!r}")
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        raise ValueError("RK4 cannot hold a torque through a step; use Euler or implicitfast")


def _motor_limit(model: mujoco.MjModel) -> np.ndarray:
    """(joints,) the torque past which the scene's own motors would clip the harness's command."""
    limit = np.full(model.njnt - 1, 1e6)
    for i in range(model.nu):
        joint = model.actuator_trnid[i, 0] - 1
        if model.actuator_ctrllimited[i] and not model.actuator_biastype[i]:
            limit[joint] = model.actuator_ctrlrange[i, 1] * model.actuator_gear[i, 0]
        if model.actuator_forcelimited[i]:
            limit[joint] = min(limit[joint], model.actuator_forcerange[i, 1])
    return limit


def _sole_geoms(model: mujoco.MjModel, foot: str) -> list[int]:
    """The geoms of this body that can touch the floor."""
    geoms = geoms_on_floor(model)
    if not (soles := geoms[model.geom_bodyid[geoms] == model.body(foot).id].tolist()):
        raise ValueError(f"no geom of {foot} can touch the floor; add a contact pair")
    return soles
