"""Read a policy's TOML file, and check its keys and their types."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mjx_eval.data.errors import InputError
from mjx_eval.data.files import read_toml
from mjx_eval.trackers.joints import unknown

VERSION = 1


class Kind(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Kind") -> "Kind":
        both = f"{self.description}, or {other.description}"
        return Kind(both, lambda value: self.accepts(value) or other.accepts(value))

    def listed(self, plural: str) -> "Kind":
        return Kind(f"a list of {plural}", lambda v: type(v) is list and all(map(self.accepts, v)))

    def by_name(self, plural: str) -> "Kind":
        return Kind(
            f"a table of {plural}", lambda v: type(v) is dict and all(map(self.accepts, v.values()))
        )


_TEXT = Kind("text in quotes", lambda value: type(value) is str)
_TABLE = Kind("a table", lambda value: type(value) is dict)
_WHOLE = Kind("a whole number", lambda value: type(value) is int)
_NUMBER = Kind("a number", lambda value: type(value) in (int, float) and not math.isnan(value))
_NUMBERS = _NUMBER.listed("numbers")
_JOINTS = Kind('"mujoco" or "isaac"', _TEXT.accepts) | _TEXT.listed("joint names")
_PER_JOINT = _NUMBER | _NUMBERS | _NUMBER.by_name("joint names and numbers")
_TERMS = (_TEXT | _TABLE).listed("terms")

_TOP = {
    "version": _WHOLE,
    "onnx": _TEXT,
    "physics_dt": _NUMBER,
    "control_dt": _NUMBER,
    "joints": _JOINTS,
    "default_pose": _PER_JOINT,
    "kp": _PER_JOINT,
    "kd": _PER_JOINT,
    "torque_limit": _PER_JOINT,
    "observation": _TERMS,
    "rows": _TERMS.by_name("lists of terms (other keys go above the first [heading])"),
    "inputs": _TERMS.by_name("lists of terms (other keys go above the first [heading])"),
    "state": _TEXT.by_name("output names"),
    "action": _TABLE,
}
_ACTION = {
    "output": _TEXT,
    "joints": _JOINTS,
    "scale": _PER_JOINT,
    "clip": _NUMBER,
    "centre": _TEXT | _TABLE,
}
TERM = {
    "term": _TEXT,
    "link": _TEXT,
    "size": _WHOLE,
    "joints": _JOINTS,
    "zero": _TEXT.listed("joint names"),
    "pick": _WHOLE.listed("whole numbers"),
    "clip": _NUMBERS,
    "scale": _NUMBER | _NUMBERS,
    "offsets": _WHOLE.listed("whole numbers"),
    "wrap": Kind("true or false", lambda value: type(value) is bool),
    "history": _WHOLE,
    "delay": _WHOLE,
    "fill": _TEXT,
}


def check(table: Mapping[str, Any], kinds: Mapping[str, Kind], what: str) -> None:
    for key, value in table.items():
        if key not in kinds and key in _TOP:
            raise InputError(f"`{key}` is no {what}; move it above the first [heading]")
        if key not in kinds:
            raise unknown(what, key, kinds)
        if not kinds[key].accepts(value):
            raise InputError(f"the {what} `{key}` must be {kinds[key].description}")


def read_settings(path: Path) -> dict[str, Any]:
    settings = read_toml(path)
    if _WHOLE.accepts(version := settings.get("version", VERSION)) and version > VERSION:
        raise InputError(f"it has version {version}, and this reads {VERSION}; upgrade mjx-eval")
    check(settings, _TOP, "key")
    check(settings.get("action", {}), _ACTION, "[action] key")
    return settings
