"""OpenTrack and LocoMuJoCo: clips end to end in one `qpos`, with named joints."""

import dataclasses
import itertools

from mjx_eval.data.motions.formats.layout import Layout, Recording, joints_by_name
from mjx_eval.data.motions.formats.source import Source
from mjx_eval.support.errors import InputError


def _matches(source: Source) -> bool:
    converted = source.has("kpt2gv_pose") or source.has("kpt_npose")
    return source.has("qpos", "joint_names") and not converted


def _parts(source: Source) -> dict[str, Source]:
    if not source.has("split_points") or len(source.shape("qpos")) != 2:
        return {"": source}
    qpos = source.numbers("qpos")
    cuts = sorted({0, *source.numbers("split_points", int).ravel().tolist(), len(qpos)})
    if cuts[0] < 0 or cuts[-1] > len(qpos):
        raise InputError(f"has split_points outside its {len(qpos)} frames; export it again")
    shared = {k: source.arrays[k] for k in ("joint_names", *source.rate_keys())}
    return {
        str(i): dataclasses.replace(source, arrays=shared | {"qpos": qpos[start:end]})
        for i, (start, end) in enumerate(itertools.pairwise(cuts))
    }


def _read(source: Source) -> Recording:
    qpos, names = source.frames("qpos", None), source.names("joint_names") or []
    if len(names) == qpos.shape[1] - 6:
        names = names[1:]  # the root's free joint
    joints = joints_by_name(qpos[:, 7:], names, source.robot)
    return Recording(qpos[:, :3], qpos[:, 3:7], joints, source.rate())


LAYOUT = Layout("OpenTrack", _matches, _read, _parts)
