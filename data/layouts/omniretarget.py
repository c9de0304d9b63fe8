"""OmniRetarget: `qpos` holds the quaternion first, and an object's pose last."""

from mjx_eval.data.g1 import NQ
from mjx_eval.data.layouts.layout import Joints, Layout, Recording
from mjx_eval.data.layouts.source import Source

_WIDTH = NQ + 7


def _read(source: Source) -> Recording:
    qpos = source.frames("qpos", _WIDTH)
    return Recording(qpos[:, 4:7], qpos[:, :4], Joints(qpos[:, 7:NQ]), source.rate())


LAYOUT = Layout(
    "OmniRetarget",
    lambda source: source.has("qpos") and source.shape("qpos")[1:] == (_WIDTH,),
    _read,
)
