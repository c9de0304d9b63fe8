"""OmniRetarget: `qpos` holds the quaternion first, and an object's pose last."""

from mjx_eval.data.g1 import NQ
from mjx_eval.data.motions.formats.layout import Layout, Recording, nameless_joints
from mjx_eval.data.motions.formats.source import Source

_WIDTH = NQ + 7


def _read(source: Source) -> Recording:
    qpos = source.frames("qpos", _WIDTH)
    return Recording(
        qpos[:, 4:7], qpos[:, :4], nameless_joints(qpos[:, 7:NQ], source.robot), source.rate()
    )


LAYOUT = Layout(
    "OmniRetarget",
    lambda source: source.has("qpos") and source.shape("qpos")[1:] == (_WIDTH,),
    _read,
)
