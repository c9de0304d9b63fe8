"""A made-up robot and protocol that share no size or rate with the benchmark's."""

import mujoco
import numpy as np

from mjx_eval import Metric, Protocol, Robot
from mjx_eval.metrics import benchmark, diagnostics
from mjx_eval.protocols.failure import FailureRule

RATE = 25
_LEG = """
<body name="{side}_thigh" pos="0 {y} -0.05">
  <joint name="{side}_hip" axis="0 1 0" armature="0.02" range="-60 60"/>
  <geom type="capsule" size="0.03" fromto="0 0 0 0 0 -0.25" contype="0" conaffinity="0"/>
  <body name="{side}_shoe" pos="0 0 -0.3">
    <joint name="{side}_ankle" axis="0 1 0" pos="0 0 0.02" armature="0.02" range="-60 60"/>
    <geom type="box" size="0.12 0.05 0.02"/>
    <site name="{side}_sole" pos="0 0 -0.02"/>
  </body>
</body>"""
XML = f"""
<mujoco>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/>
    <body name="base" pos="0 0 0.37">
      <freejoint/>
      <geom size="0.08" contype="0" conaffinity="0"/>
      <site name="imu"/>
      <body name="mast" pos="0 0 0.1">
        <joint name="neck" axis="1 0 0" armature="0.02" range="-60 60"/>
        <geom size="0.04" pos="0 0 0.05" contype="0" conaffinity="0"/>
      </body>
      {_LEG.format(side="left", y=0.1)}{_LEG.format(side="right", y=-0.1)}
    </body>
  </worldbody>
</mujoco>"""

STICK = Robot(
    name="stick",
    build=lambda: mujoco.MjSpec.from_string(XML),
    joints=("neck", "left_hip", "left_ankle", "right_hip", "right_ankle"),
    keypoints={name: name for name in ("base", "mast", "left_shoe", "right_shoe")},
    feet=("left_shoe", "right_shoe"),
    hands=(),
    trunk="mast",
    soles=("left_sole", "right_sole"),
    imu="imu",
)


def _too_low(robot, frames, first_error):
    error = abs(frames.robot.qpos[:, 2] - frames.reference.qpos[:, 2])
    return error[:, None, None] / 0.1 * (np.arange(len(robot.keypoints)) == 0)


MOVING_START = Protocol(
    name="moving start",
    robot=STICK,
    rate=RATE,
    physics_step=0.002,
    start=lambda clip: (clip.qpos[0], clip.qvel[0]),
    lead=1,
    rules=(FailureRule("height", ("height",), _too_low),),
    metrics=(
        *benchmark.metrics(RATE),
        *diagnostics.metrics(RATE),
        Metric("height_err", "m", lambda f: abs(f.robot.qpos[2] - f.reference.qpos[2])),
    ),
    headline=("success_rate", "height_err"),
)


def nodding(frames, rate=RATE):
    """It stands 1 m from the origin, and swings its mast."""
    qpos = np.tile(STICK.model.qpos0, (frames, 1))
    qpos[:, 0], qpos[:, 7] = 1, 0.4 * np.sin(4 * np.arange(frames) / rate)
    return qpos
