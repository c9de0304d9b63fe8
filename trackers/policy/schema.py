"""The keys of a policy's TOML file, and their types."""

from pathlib import Path
from typing import Any

import msgspec

from mjx_eval.support.errors import InputError
from mjx_eval.support.files import read_toml
from mjx_eval.support.formats import check_version
from mjx_eval.trackers.policy.joints import unknown

VERSION = 1

type Joints = str | list[str]
type PerJoint = float | list[float] | dict[str, float]
type Entry = str | dict[str, Any]  # a term's name, or its TermTable


class TermTable(msgspec.Struct, omit_defaults=True):
    term: str | None = None
    link: str | None = None
    size: int | None = None
    joints: Joints | None = None
    zero: list[str] | None = None
    pick: list[int] | None = None
    clip: list[float] | None = None
    scale: float | list[float] | None = None
    offsets: list[int] | None = None
    wrap: bool | None = None
    history: int | None = None
    delay: int | None = None
    fill: str | None = None


class ActionTable(msgspec.Struct):
    output: str | None = None
    joints: Joints | None = None
    scale: PerJoint | None = None
    clip: float | None = None
    centre: Entry | None = None


class PolicyTable(msgspec.Struct):
    version: int = VERSION
    onnx: str | None = None
    physics_dt: float | None = None
    control_dt: float | None = None
    joints: Joints | None = None
    default_pose: PerJoint | None = None
    kp: PerJoint | None = None
    kd: PerJoint | None = None
    torque_limit: PerJoint | None = None
    observation: list[Entry] = []
    rows: dict[str, list[Entry]] = {}
    inputs: dict[str, list[Entry]] = {}
    state: dict[str, str] | None = None
    action: ActionTable = msgspec.field(default_factory=ActionTable)


def typed[T: msgspec.Struct](table: dict[str, Any], kind: type[T], what: str) -> T:
    for key in table:
        if key not in kind.__struct_fields__:
            if key in PolicyTable.__struct_fields__:
                raise InputError(f"`{key}` is no {what}; move it above the first [heading]")
            raise unknown(what, key, kind.__struct_fields__)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(
            f"a {what} has the wrong type ({error}); plain keys go above the first [heading]"
        ) from error


def read_policy_table(path: Path) -> PolicyTable:
    table = read_toml(path)
    if isinstance(version := table.get("version"), int):
        check_version(max(version, 1), VERSION, "it")
    if isinstance(table.get("action"), dict):
        typed(table["action"], ActionTable, "key of [action]")
    return typed(table, PolicyTable, "key")
