"""A clip's rollout on disk: one NPZ with the robot's arrays and the reference's."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mjx_eval.data.clip import Clip, Reading, Trace
from mjx_eval.data.robots.kinematics import keypoint_poses
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.array_files import load_npz
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import replacing
from mjx_eval.support.formats import check_version

FORMAT_VERSION = 1
ALWAYS_KEPT = ("qpos", "foot_contact")  # of the robot and of the reference


def rollout_path(folder: Path, index: int) -> Path:
    return folder / "rollouts" / f"{index:06d}.npz"


class StoredRollout(NamedTuple):
    """Without `--save-rollouts`, all but ALWAYS_KEPT is None. A divergence cuts `trace` short."""

    trace: Trace
    reference: Clip

    @property
    def whole(self) -> bool:
        return self.trace.target is not None

    def with_keypoints(self, robot: Robot) -> "StoredRollout":
        """Those that were not stored are made from the poses."""
        if self.whole:
            return self
        ours, theirs = (
            keypoint_poses(robot, np.asarray(side.qpos))
            for side in (self.trace.robot, self.reference)
        )
        trace = self.trace._replace(robot=self.trace.robot._replace(kpt_pose=ours))
        return StoredRollout(trace, self.reference._replace(kpt2gv_pose=theirs))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = self.trace.robot._asdict()
        arrays |= {"target": self.trace.target, "action": self.trace.action}
        arrays |= {
            f"ref_{k}": v
            for k, v in self.reference._asdict().items()
            if self.whole or k in ALWAYS_KEPT
        }
        with replacing(path, tidy=False) as file:
            kept = {name: array for name, array in arrays.items() if array is not None}
            np.savez(file, format_version=FORMAT_VERSION, **kept)

    @classmethod
    def load(cls, path: Path) -> "StoredRollout":
        try:
            file: dict[str, Any] = {name: np.array(array) for name, array in load_npz(path).items()}
            check_version(file["format_version"], FORMAT_VERSION, "it")
            robot = Reading._make(map(file.get, Reading._fields))
            reference = Clip._make(file.get(f"ref_{name}") for name in Clip._fields)
            return cls(Trace._make([robot, file.get("target"), file.get("action")]), reference)
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{path} cannot be read as a rollout ({error})") from error
