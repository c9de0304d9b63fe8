"""holosoma: BeyondMimic's keys, but `joint_pos` starts with the root's pose."""

from mjx_eval.data.motions.formats.layout import Layout, Recording, joints_by_name
from mjx_eval.data.motions.formats.source import Source


def _matches(source: Source) -> bool:
    if not source.has("joint_pos", "joint_names"):
        return False
    return source.shape("joint_pos")[1:] == (7 + len(source.names("joint_names") or []),)


def _read(source: Source) -> Recording:
    qpos = source.frames("joint_pos", None)
    joints = joints_by_name(qpos[:, 7:], source.names("joint_names") or [], source.robot)
    return Recording(qpos[:, :3], qpos[:, 3:7], joints, source.rate())


LAYOUT = Layout("holosoma", _matches, _read)
