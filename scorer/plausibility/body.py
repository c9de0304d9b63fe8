"""The human body as the metrics see it, with the published limits.

Coordinates have the names and signs of OpenSim's Rajagopal model. The limits are those of
"HumanScore: Benchmarking Human Motions in Generated Videos" and its authors' release.
"""

import itertools
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

Variant = Literal["revised", "paper"]
SIDES = ("l", "r")


def _both_sides[T](table: Mapping[str, T]) -> dict[str, T]:
    return {f"{name}_{side}": value for side in SIDES for name, value in table.items()}


class Limits(NamedTuple):
    speed: float  # deg/s
    acceleration: float  # deg/s^2
    low: float = np.nan  # deg
    high: float = np.nan


LIMITS = {
    "pelvis_tilt": Limits(360, 8_000),
    "pelvis_list": Limits(360, 8_000),
    "pelvis_rotation": Limits(720, 12_000),
    "lumbar_extension": Limits(720, 12_000, -90, 90),
    "lumbar_bending": Limits(720, 12_000, -90, 90),
    "lumbar_rotation": Limits(720, 12_000, -90, 90),
} | _both_sides(
    {
        "hip_flexion": Limits(800, 20_000, -30, 120),
        "hip_adduction": Limits(600, 15_000, -50, 30),
        "hip_rotation": Limits(800, 20_000, -40, 40),
        "knee_angle": Limits(900, 25_000, 0, 120),
        "ankle_angle": Limits(800, 22_000, -40, 30),
        "subtalar_angle": Limits(600, 18_000),
        "mtp_angle": Limits(600, 18_000),
        "arm_flex": Limits(1_200, 30_000, -90, 180),
        "arm_add": Limits(1_200, 30_000, -180, 90),
        "arm_rot": Limits(4_000, 60_000, -90, 90),
        "elbow_flex": Limits(2_500, 60_000, 0, 150),
        "pro_sup": Limits(2_000, 50_000),
        "wrist_flex": Limits(2_000, 50_000),
        "wrist_dev": Limits(2_000, 50_000),
    }
)
COORDINATES = tuple(LIMITS)
SPEED_LIMITS = np.array([limits.speed for limits in LIMITS.values()], np.float32)
ACCELERATION_LIMITS = np.array([limits.acceleration for limits in LIMITS.values()], np.float32)
RANGE_TOLERANCE = 15  # deg
_PAPER_RANGES = _both_sides({"arm_flex": (-90, 90), "arm_add": (-120, 90)})

PAPER_FPS = 24  # the rate that the limits were set for


def ranges(variant: Variant) -> np.ndarray:
    """(2, coordinates) the lowest and highest angles in degrees; NaN where none is published."""
    older = _PAPER_RANGES if variant == "paper" else {}
    return np.array([older.get(name, LIMITS[name][2:]) for name in COORDINATES], np.float32).T


# The top speed of each part's centre, m/s.
PART_SPEEDS = {"pelvis": 12, "torso": 15, "head": 18} | _both_sides(
    {"thigh": 25, "shank": 25, "foot": 30, "upper_arm": 35, "forearm": 40, "hand": 45}
)
PARTS = tuple(PART_SPEEDS)
BONES = ("torso", *_both_sides(dict.fromkeys(["thigh", "shank", "upper_arm", "forearm"])))

_CHAINS = [("pelvis", "torso", "head")] + [
    chain
    for s in SIDES
    for chain in (
        ("pelvis", f"thigh_{s}", f"shank_{s}", f"foot_{s}"),
        ("torso", f"upper_arm_{s}", f"forearm_{s}", f"hand_{s}"),
        ("torso", f"thigh_{s}"),  # they meet in the groin whenever the hip bends
    )
]
_ADJACENT = {frozenset(pair) for chain in _CHAINS for pair in itertools.pairwise(chain)}
APART = tuple(pair for pair in itertools.combinations(PARTS, 2) if frozenset(pair) not in _ADJACENT)
