"""HumanTracker and Humanoid-GPT: `qpos`, with any of the arrays that are derived from it."""

import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE, Clip
from mjx_eval.data.motions.formats.layout import Layout, Recording, nameless_joints, stored_joints
from mjx_eval.data.motions.formats.source import Source

_KEYS = {"navi_vel": "gv_vel", "kpt_npose": "kpt2gv_pose", "kpt_cvel": "kpt_cvel_in_gv"}
_KEYS |= {name: name for name in Clip._fields[1:]}  # last, so that these win over the older names


def _read(source: Source) -> Recording:
    qpos = source.frames("qpos", source.robot.nq if any(map(source.has, _KEYS)) else None)
    frame = Clip.blank(len(source.robot.joints), len(source.robot.keypoints))
    stored = {
        name: source.frames(key, *getattr(frame, name).shape, dtype=np.float32)
        for key, name in _KEYS.items()
        if source.has(key)
    }
    # Keypoints are stored only by the benchmark's converter, which writes 50 Hz and no rate.
    fps = source.rate() or (BENCHMARK_RATE if "kpt2gv_pose" in stored else None)
    # Derived arrays would not follow joints that were put in another order by name.
    angles = qpos[:, 7:]
    joints = nameless_joints(angles, source.robot) if stored else stored_joints(source, angles)
    return Recording(
        qpos[:, :3], qpos[:, 3:7], joints, fps, usual_fps=BENCHMARK_RATE, stored=stored
    )


LAYOUT = Layout("HumanTracker", lambda source: source.has("qpos"), _read)
