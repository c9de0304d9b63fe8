"""Gains made from each motor's rotor inertia, as SONIC and Humanoid-GPT do after BeyondMimic."""

import numpy as np

from mjx_eval.data.g1 import joint_mask, per_joint
from mjx_eval.trackers.tracker import Gains

# Armature in kg m^2, torque limit in N m
LARGE, MEDIUM, SMALL, WRIST = (0.025101925, 139), (0.010177520, 88), (0.003609725, 25), (0.00425, 5)
# 2 for the joints that two motors drive together
PAIRED = 1 + joint_mask("ankle", "waist_roll", "waist_pitch")


def motor_gains(hip_pitch: tuple[float, float]) -> Gains:
    """A 10 Hz spring with a damping ratio of 2. The limit is that of one motor."""
    leg, waist = [hip_pitch, LARGE, MEDIUM, LARGE, SMALL, SMALL], [MEDIUM, SMALL, SMALL]
    parts = leg, waist, [SMALL] * 5 + [WRIST] * 2
    armature, limit = (per_joint(*([motor[i] for motor in part] for part in parts)) for i in (0, 1))
    frequency = 20 * np.pi
    return Gains(PAIRED * armature * frequency**2, PAIRED * 4 * armature * frequency, limit)
