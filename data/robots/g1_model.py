"""The G1 on a flat floor, built from the figures in g1.toml."""

import functools
import tomllib
from importlib import resources
from typing import Any

import mujoco

from mjx_eval.data.g1 import JOINTS, KEYPOINTS, body_name
from mjx_eval.data.robots.robot import Robot

_AXES = {"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1)}
_CONTACT_KINDS: dict[str, dict[str, Any]] = {
    "sole": {"condim": 3, "solref": (0.008, 1)},
    "rubbing": {"condim": 3},
    "frictionless": {"condim": 1},
}


@functools.cache
def g1_table() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("g1.toml").read_text())


def g1_spec() -> mujoco.MjSpec:
    """The benchmark's robot, floor and solver settings, without actuators or sensors."""
    spec = mujoco.MjSpec()
    spec.modelname = "g1"
    spec.compiler.degree = False
    spec.option.iterations = 5
    spec.option.ls_iterations = 8
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
    spec.default.geom.contype = spec.default.geom.conaffinity = 0
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 0.01))
    _add_links(spec)
    _add_shapes(spec)
    for site, (link, offset) in g1_table()["sites"].items():
        spec.body(body_name(link)).add_site(name=site, pos=offset)
    for kind, shapes in g1_table()["contacts"].items():
        for shape, others in shapes.items():
            for other in others:
                spec.add_pair(
                    geomname1=_geom_name(shape), geomname2=_geom_name(other), **_CONTACT_KINDS[kind]
                )
    return spec


def _geom_name(shape: str) -> str:
    return shape if shape == "floor" else f"{shape}_collision"


def _add_links(spec: mujoco.MjSpec) -> None:
    for link, (parent, offset, *turn) in g1_table()["tree"].items():
        mass, centre, moments, axes = g1_table()["inertia"][link]
        body = spec.body(body_name(parent)).add_body(
            name=body_name(link),
            pos=offset,
            quat=turn[0] if turn else (1, 0, 0, 0),
            explicitinertial=True,
            mass=mass,
            ipos=centre,
            inertia=moments,
            iquat=axes,
        )
        if parent == "world":
            body.add_freejoint(name="floating_base_joint")
            continue
        joint, axis, limits, motor = g1_table()["hinges"][link]
        torque = g1_table()["motors"][motor]["torque"]
        body.add_joint(
            name=f"{joint}_joint",
            axis=_AXES[axis],
            range=limits,
            armature=g1_table()["motors"][motor]["armature"],
            actfrcrange=(-torque, torque),
            frictionloss=0.1,
            solref_limit=(0.008, 1),
            solimp_limit=(0, 0.99, 0.01, 0.5, 2),
        )


def _add_shapes(spec: mujoco.MjSpec) -> None:
    def add(shape: str, link: str, kind: mujoco.mjtGeom, **placement: Any) -> None:
        spec.body(body_name(link)).add_geom(name=_geom_name(shape), type=kind, **placement)

    for shape, (link, radius, centre) in g1_table()["spheres"].items():
        add(shape, link, mujoco.mjtGeom.mjGEOM_SPHERE, size=(radius, 0, 0), pos=centre)
    for shape, (link, half_sizes, centre) in g1_table()["boxes"].items():
        add(shape, link, mujoco.mjtGeom.mjGEOM_BOX, size=half_sizes, pos=centre)
    for shape, (link, radius, start, end) in g1_table()["capsules"].items():
        add(shape, link, mujoco.mjtGeom.mjGEOM_CAPSULE, size=(radius, 0, 0), fromto=start + end)


G1 = Robot(
    name="g1",
    build=g1_spec,
    joints=JOINTS,
    keypoints={link: body_name(link) for link in KEYPOINTS},
    feet=("left_ankle_roll", "right_ankle_roll"),
    hands=("left_wrist_yaw", "right_wrist_yaw"),
    trunk="torso",
    soles=("left_foot", "right_foot"),
    imu="imu_in_pelvis",
)
