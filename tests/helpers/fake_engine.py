"""An engine with no physics, which compiles in a moment and is scheduled as an accelerator's is."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.data.clip import Reading
from mjx_eval.engines.interface import Advanced, parts_of
from mjx_eval.engines.lanes import WideLanes

FOLLOWS = 0.5  # the share of the way to its target that a joint goes in a frame


class FakeEngine:
    """It overflows while the first joint's target is beyond its room, and then loses the frame."""

    name, platform, packages = "fake", "cpu", ()
    own_errors = contextlib.nullcontext

    def __init__(self, room=1):
        self.room, self.devices = room, jax.local_devices()
        self.lanes = WideLanes(self.devices)

    def roomier(self):
        return FakeEngine(4 * self.room)

    def pack(self, state):
        return state.astype(np.float32)

    def advance(self, state, dynamics, drive):
        return jax.vmap(self._frame)(state, drive.target)

    def _frame(self, state, target):
        overflowed = target[0] > self.room
        state = state.at[7:36].add(jnp.where(overflowed, 0, FOLLOWS * (target - state[7:36])))
        feet, poses = jnp.zeros((2, 3)), jnp.tile(jnp.eye(4), (14, 1, 1))
        reading = Reading(
            *(*parts_of(state)[:2], target, poses, jnp.zeros((14, 6)), jnp.zeros(3)),
            *(feet, feet, jnp.ones(2, bool), feet, jnp.zeros(29, bool)),
        )
        return Advanced(state, reading, jnp.array(False), overflowed)


def joints_following(clip):
    """What the fake does under pd, in plain NumPy."""
    joints = [clip.qpos[0, 7:]]
    for target in clip.qpos[:, 7:]:
        joints.append(joints[-1] + FOLLOWS * (target - joints[-1]))
    return np.array(joints[1:])
