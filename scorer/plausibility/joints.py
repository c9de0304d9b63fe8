"""Joint coordinates from the orientations of body parts.

An orientation's columns are the part's forward, up and right axes, as in OpenSim. Three angles
describe a ball joint in two ways. Ranges are judged on the way that fits them best, and
derivatives on the way that goes on from the frame before.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.metrics import range_excess, wrap_degrees
from mjx_eval.scorer.plausibility.movement import stacked
from mjx_eval.support.arrays import absolute

LUMBAR = ("lumbar_extension", "lumbar_bending", "lumbar_rotation")
LEG = ("hip_flexion", "hip_adduction", "hip_rotation", "knee_angle")
ARM = ("arm_flex", "arm_add", "arm_rot", "elbow_flex")

# An angle about an axis that is within this of its partner's is mostly noise, and is left out:
# flexion and rotation near gimbal lock, and the rotation of a straight limb seen as keypoints.
NEARLY_PARALLEL = 20  # deg
# Otherwise a hanging arm that faces backwards would pass as flexed and abducted by 180 degrees.
_RAISED = np.cos(np.radians(45))


@dataclass
class Joints:
    """Collects (frames,) coordinates in degrees, as `Movement` has them in two ways."""

    fitting: dict[str, np.ndarray] = field(default_factory=dict)
    smooth: dict[str, np.ndarray] = field(default_factory=dict)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return stacked(self.fitting, body.COORDINATES), stacked(self.smooth, body.COORDINATES)

    def add_hinge(self, name: str, angle: np.ndarray) -> None:
        self.fitting[name] = self.smooth[name] = angle

    def add_pelvis(self, pelvis: np.ndarray) -> None:
        """Turns about its own axes, summed: they depend on neither the heading nor what is up."""
        known = np.isfinite(pelvis).all(axis=(1, 2))
        turns = np.zeros((len(pelvis), 3))
        if (both := known[:-1] & known[1:]).any():
            steps = pelvis[:-1][both].mT @ pelvis[1:][both]
            turns[1:][both] = Rotation.from_matrix(steps).as_rotvec(degrees=True)
        summed = np.where(known[:, None], wrap_degrees(turns.cumsum(axis=0)), np.nan)
        for axis, name in enumerate(("pelvis_list", "pelvis_rotation", "pelvis_tilt")):
            self.add_hinge(name, summed[:, axis])

    def add_trunk(self, pelvis: np.ndarray, torso: np.ndarray) -> None:
        self._add(LUMBAR, pelvis.mT @ torso)

    def add_limb(
        self, limb: tuple[str, ...], side: str, turn: np.ndarray, bend: np.ndarray, signed: bool
    ) -> None:
        """A ball joint's `turn` in its parent's frame, and the `bend` of the hinge below it.

        Keypoints give a bend with no sign: bent backwards looks like turned round and bent.
        """
        mirror = np.array([1, 1, -1 if side == "l" else 1])
        names = tuple(f"{name}_{side}" for name in limb)
        self._add(names, turn * mirror * mirror[:, None], bend, signed)

    def _add(
        self,
        names: tuple[str, ...],
        turn: np.ndarray,
        bend: np.ndarray | None = None,
        signed: bool = True,
    ) -> None:
        first = _euler_angles(turn) if bend is None else np.c_[_euler_angles(turn), bend]
        second = first.copy()
        second[:, :3] = wrap_degrees(180 + first[:, :3] * [1, -1, 1])
        unknown = np.zeros(first.shape, bool)
        unknown[:, [0, 2]] = abs(first[:, 1:2]) > 90 - NEARLY_PARALLEL
        ways = np.stack([first, np.where(turn[:, 1:2, 1] < _RAISED, second, first)])
        if not signed:
            unknown[:, 2] |= ~(first[:, 3] > NEARLY_PARALLEL)
            ways = np.concatenate([ways, wrap_degrees(ways * [1, 1, 1, -1] + [0, 0, 180, 0])])
        for table, angles in (
            (self.fitting, _best_fit(names, np.where(unknown, np.nan, ways))),
            (self.smooth, np.where(unknown, np.nan, _continued(first, second))),
        ):
            table.update(zip(names, angles.T, strict=True))


def _euler_angles(turn: np.ndarray) -> np.ndarray:
    """(frames, 3) about z, the new x and the new y. SciPy's would refuse the unknown frames."""
    x, y, z = turn[:, :, 1].T
    angles = np.atan2(-x, y), np.atan2(z, np.hypot(x, y)), np.atan2(-turn[:, 2, 0], turn[:, 2, 2])
    return np.degrees(np.stack(angles, axis=-1))


def _best_fit(names: tuple[str, ...], ways: np.ndarray) -> np.ndarray:
    """Of (ways, frames, names) angles, each frame's way with the least excess."""
    low, high = body.ranges("revised")[:, [body.COORDINATES.index(name) for name in names]]
    excess = np.nansum(np.maximum(range_excess(ways, low, high), 0), axis=-1)
    return ways[excess.argmin(axis=0), np.arange(ways.shape[1])]


def _continued(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Change from one way to the other wherever that is the shorter step."""
    stay, change = (
        np.nansum(absolute(wrap_degrees(way[1:] - first[:-1])), axis=-1) for way in (first, second)
    )
    changed = np.r_[0, np.cumsum(change < stay)] % 2 == 1
    return np.where(changed[:, None], second, first)
