"""SONIC's deployment folder: one table each for joints, body positions and body quaternions."""

import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.g1 import JOINTS
from mjx_eval.data.motions.formats.layout import Layout, Recording, nameless_joints
from mjx_eval.data.motions.formats.source import Source
from mjx_eval.support.errors import InputError
from mjx_eval.support.text_table import read_number_table

_FILES = ("joint_pos.csv", "body_pos.csv", "body_quat.csv")
_UNREAD = ("joint_vel.csv", "body_lin_vel.csv", "body_ang_vel.csv")


def _in_order(values: np.ndarray, header: tuple[str, ...], names: list[str]) -> np.ndarray:
    """The named columns; if the header does not have those names, the first ones."""
    found = [name.lower() for name in header]
    if set(names) <= set(found):
        return values[:, [found.index(name) for name in names]]
    return values[:, : len(names)]


def _pelvis(source: Source, file: str, axes: str) -> np.ndarray:
    if not source.path.with_name(file).is_file():
        raise InputError(f"has no {file} beside its joint_pos.csv; copy the whole folder")
    table = read_number_table(source.path.with_name(file))
    if table.values.shape[1] % len(axes):
        raise InputError(f"its {file} does not have {len(axes)} columns a body; export it again")
    return _in_order(table.values, table.header, [f"body_0_{axis}" for axis in axes])


def _read(source: Source) -> Recording:
    assert source.table
    joints = source.table.values
    if joints.shape[1] != len(JOINTS):
        raise InputError(f"has {joints.shape[1]} joints where the G1 has 29; retarget it to the G1")
    names = [f"joint_{i}" for i in range(len(JOINTS))]
    return Recording(
        _pelvis(source, _FILES[1], "xyz"),
        _pelvis(source, _FILES[2], "wxyz"),
        nameless_joints(_in_order(joints, source.table.header, names), source.robot),
        BENCHMARK_RATE,
        joint_order="isaac",
    )


LAYOUT = Layout(
    "SONIC deploy", lambda source: source.path.name == _FILES[0], _read, folder=_FILES + _UNREAD
)
