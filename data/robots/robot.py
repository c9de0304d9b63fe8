"""What mjx-eval must know of a humanoid."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from mjx_eval.support.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Robot:
    """A free root and hinge joints, on a floor."""

    name: str
    # Makes its model anew, with a geom called "floor". Actuators and sensors are added later.
    build: Callable[[], mujoco.MjSpec]
    joints: tuple[str, ...]  # as users name them, in the model's order
    keypoints: Mapping[str, str]  # the bodies that are tracked, by their short names; root first
    feet: tuple[str, str]  # keypoints; left, then right
    hands: tuple[str, ...]  # keypoints
    trunk: str  # the keypoint that carries a payload
    soles: tuple[str, str]  # a site under each foot
    imu: str  # a site on the root

    def __post_init__(self) -> None:
        if unknown := {*self.feet, *self.hands, self.trunk} - self.keypoints.keys():
            raise InputError(f"{', '.join(sorted(unknown))} must be among {self.name}'s keypoints")

    @property
    def root(self) -> str:
        return next(iter(self.keypoints))

    @property
    def nq(self) -> int:
        return 7 + len(self.joints)

    @property
    def nv(self) -> int:
        return 6 + len(self.joints)

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """It is shared, so copy it before changing it."""
        model = self.build().compile()
        if (model.nq, model.njnt) != (self.nq, 1 + len(self.joints)):
            raise InputError(
                f"{self.name}'s model must have a free root and {len(self.joints)} hinges"
            )
        return model

    @functools.cached_property
    def links(self) -> dict[str, int]:
        """Every body's id, by its name without `_link`."""
        bodies = range(1, self.model.nbody)
        return {self.model.body(body).name.removesuffix("_link"): body for body in bodies}

    @functools.cached_property
    def keypoint_bodies(self) -> list[int]:
        return [self.model.body(body).id for body in self.keypoints.values()]

    @property
    def foot_keypoints(self) -> list[int]:
        return [list(self.keypoints).index(foot) for foot in self.feet]

    @property
    def joint_limits(self) -> np.ndarray:
        """(2, joints) lowest and highest angles."""
        limited = self.model.jnt_limited[1:].astype(bool)
        return np.where(limited, self.model.jnt_range[1:].T, [[-np.inf], [np.inf]])


def torque_limits(model: mujoco.MjModel) -> np.ndarray:
    """(joints,) the most that each joint passes on."""
    return np.where(model.jnt_actfrclimited, model.jnt_actfrcrange[:, 1], np.inf)[1:]


def geoms_on_floor(model: mujoco.MjModel) -> np.ndarray:
    """The ids of those that can touch it."""
    floor = model.geom("floor").id
    paired = np.union1d(
        model.pair_geom1[model.pair_geom2 == floor], model.pair_geom2[model.pair_geom1 == floor]
    )
    matched = (model.geom_contype & model.geom_conaffinity[floor]) | (
        model.geom_conaffinity & model.geom_contype[floor]
    )
    return np.union1d(paired, np.flatnonzero((matched != 0) & (model.geom_bodyid > 0))).astype(int)
