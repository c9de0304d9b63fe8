"""ASAP, PBHC and SONIC: a joblib file of named clips."""

import dataclasses

from mjx_eval.data.motions.formats.layout import Layout, Recording, stored_joints
from mjx_eval.data.motions.formats.source import Source

_KEYS = ("root_trans_offset", "root_rot", "dof")


def _parts(source: Source) -> dict[str, Source]:
    if source.has(*_KEYS):
        return {"": source}
    if not isinstance(source.arrays, dict):
        return {}
    clips = {name: clip for name, clip in source.arrays.items() if isinstance(clip, dict)}
    return {
        str(name): dataclasses.replace(source, arrays=clip)
        for name, clip in clips.items()
        if clip.keys() & _KEYS
    }


def _read(source: Source) -> Recording:
    position, quat, joints = _KEYS
    return Recording(
        source.frames(position, 3),
        source.frames(quat, 4),
        stored_joints(source, source.frames(joints, None)),
        source.rate(),
        quat_order="xyzw",
        order_of_23="asap23",
    )


LAYOUT = Layout(
    "ASAP", lambda source: any(p.has(*_KEYS) for p in _parts(source).values()), _read, _parts
)
