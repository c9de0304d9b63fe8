"""BONES-SEED: a table with named columns, in centimetres and degrees."""

import numpy as np

from mjx_eval.data.motions.formats.layout import Layout, Recording, joints_by_name
from mjx_eval.data.motions.formats.pose_table import check_even_steps
from mjx_eval.data.motions.formats.source import Source
from mjx_eval.support.errors import InputError
from mjx_eval.support.text_table import letters_of

_ROOT = [f"root{move}{axis}" for move in ("translate", "rotate") for axis in "xyz"]


def _names(source: Source) -> list[str]:
    return [letters_of(name) for name in source.table.header] if source.table else []


def _read(source: Source) -> Recording:
    from scipy.spatial.transform import Rotation  # slow to import

    assert source.table
    names, values = _names(source), source.table.values
    if missing := [name for name in _ROOT if names.count(name) != 1]:
        raise InputError(f"lacks or repeats the column {missing[0]}; export it again")
    if "frame" in names:
        check_even_steps(values[:, names.index("frame")], "Frame")
    position, euler = np.hsplit(values[:, [names.index(name) for name in _ROOT]], 2)
    finite = np.isfinite(euler).all(axis=1)
    quat = np.full((len(euler), 4), np.nan)
    if finite.any():
        turns = np.unwrap(euler[finite], period=360, axis=0)  # a wrap would flip the sign
        quat[finite] = Rotation.from_euler("xyz", turns, True).as_quat(scalar_first=True)
    joints = joints_by_name(np.radians(values), source.table.header, source.robot)
    return Recording(position / 100, quat, joints, None, "named")


LAYOUT = Layout("BONES-SEED", lambda source: bool(set(_ROOT) & set(_names(source))), _read)
