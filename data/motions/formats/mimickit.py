"""MimicKit: each row of `frames` is the root's position and rotation vector, then the joints."""

import numpy as np

from mjx_eval.data.motions.formats.layout import Layout, Recording, stored_joints
from mjx_eval.data.motions.formats.source import Source


def _read(source: Source) -> Recording:
    frames = source.frames("frames", None)
    joints, turn = stored_joints(source, frames[:, 6:]), frames[:, 3:6]
    angle = np.linalg.norm(turn, axis=1, keepdims=True)
    # sinc stays finite where the root is not turned, and a NaN is left for the caller to name.
    quat = np.hstack([np.cos(angle / 2), turn * np.sinc(angle / (2 * np.pi)) / 2])
    return Recording(frames[:, :3], quat, joints, source.rate(), "named")


LAYOUT = Layout("MimicKit", lambda source: source.has("loop_mode", "frames"), _read)
