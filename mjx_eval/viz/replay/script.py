"""The Python side of `replay.js`: its script, and arrays in the form that it reads."""

import base64
import json
import zlib
from importlib import resources
from typing import Any

import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.robots.g1_model import g1_table
from mjx_eval.support.arrays import Array

_SCRIPTS = ("body.js", "camera.js", "footprints.js", "replay.js")
_STEP = 1e-3  # m, rad or quaternion units: under a pixel
_LARGEST = 1e6  # a robot about to diverge may be anywhere

# Nothing collides between these links, so the robot would be drawn in pieces without them.
# (link, radius, one end, the other end)
CONNECTORS = (
    ("pelvis", 0.05, (0, -0.07, -0.1), (0, 0.07, -0.1)),
    ("pelvis", 0.045, (0, 0, -0.05), (0, 0, 0.05)),
    ("torso", 0.04, (0, -0.13, 0.25), (0, 0.13, 0.25)),
    ("torso", 0.03, (0, 0, 0.3), (0, 0, 0.36)),
)


def pack(array: Array) -> dict[str, Any]:
    """A (frames, columns) array, such as `qpos`, as JSON that takes about a byte a value."""
    whole = np.rint(np.nan_to_num(np.asarray(array, float)).clip(-_LARGEST, _LARGEST) / _STEP)
    changes = np.diff(whole, axis=0, prepend=0).T.astype("<i4")
    data = base64.b64encode(zlib.compress(changes.tobytes(), 4)).decode()
    return {"shape": list(whole.shape), "step": _STEP, "data": data}


def replay_script() -> str:
    """JavaScript that defines the class `Replay`, for a `<script>` element."""
    robot = json.dumps(_robot(), separators=(",", ":"))
    return "\n".join([f"const REPLAY_ROBOT = {robot};", *map(asset, _SCRIPTS)])


def asset(name: str, package: str = __package__) -> str:
    return resources.files(package).joinpath(name).read_text("utf-8")


def _robot() -> dict[str, Any]:
    robot = g1_table()
    names = list(robot["tree"])
    links = [
        {
            "name": name,
            "parent": names.index(parent),
            "offset": offset,
            "turn": turn[0] if turn else (1, 0, 0, 0),
            "axis": "xyz".index(robot["hinges"][name][1]),
        }
        for name, (parent, offset, *turn) in list(robot["tree"].items())[1:]
    ]
    spheres = [(link, radius, centre, centre) for link, radius, centre in robot["spheres"].values()]
    shapes = [
        {"link": names.index(link), "radius": radius, "ends": ends}
        for link, radius, *ends in [*robot["capsules"].values(), *spheres, *CONNECTORS]
    ]
    return {"fps": BENCHMARK_RATE, "links": [{"name": names[0]}, *links], "shapes": shapes}
