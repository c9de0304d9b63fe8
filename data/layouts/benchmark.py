"""HumanTracker and Humanoid-GPT: `qpos`, with any of the arrays that are derived from it."""

import numpy as np

from mjx_eval.data.clip import FRAME_SHAPES, Clip
from mjx_eval.data.g1 import FPS, NQ
from mjx_eval.data.layouts.layout import Layout, Recording, nameless_joints
from mjx_eval.data.layouts.source import Source

_KEYS = {"navi_vel": "gv_vel", "kpt_npose": "kpt2gv_pose", "kpt_cvel": "kpt_cvel_in_gv"}
_KEYS |= {name: name for name in Clip._fields[1:]}  # last, so that these win over the older names


def _read(source: Source) -> Recording:
    qpos = source.frames("qpos", NQ if any(map(source.has, _KEYS)) else None)
    stored = {
        name: source.frames(key, *getattr(FRAME_SHAPES, name), dtype=np.float32)
        for key, name in _KEYS.items()
        if source.has(key)
    }
    # Keypoints are stored only by the benchmark's converter, which writes 50 Hz and no rate.
    fps = source.rate() or (FPS if "kpt2gv_pose" in stored else None)
    joints = nameless_joints(qpos[:, 7:])
    return Recording(qpos[:, :3], qpos[:, 3:7], joints, fps, usual_fps=FPS, stored=stored)


LAYOUT = Layout("HumanTracker", lambda source: source.has("qpos"), _read)
