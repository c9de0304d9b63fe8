"""Distil `mini` from TWIST2 by DAgger, on improvised clips only.

Each round simulates new clips, labels every state with TWIST2's output, and trains on all frames
so far. TWIST2 drives in the first round, and the student in ever more lanes after it.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import optax
import tyro
from improvise import improvise_clip

from mjx_eval.data import rotations
from mjx_eval.data.clip import Clip
from mjx_eval.data.g1 import NQ, NV
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.device.tally import where
from mjx_eval.engines.interface import Drive, Dynamics, new_state
from mjx_eval.engines.native import NativeEngine
from mjx_eval.engines.scene import Scene
from mjx_eval.support.arrays import Array
from mjx_eval.trackers import Observation, Tracker, load_tracker
from mjx_eval.trackers.builtin import mini, twist2
from mjx_eval.trackers.policy.declaration import Memory

FRAMES = 200  # of each clip
BATCH = 2048
TEACHER_HISTORY = 10
NETWORK = mini.MiniNetwork()


@dataclass(frozen=True)
class Args:
    out: Path
    """The .npz to write, after every round."""
    teacher: Path | None = None
    """TWIST2's .onnx; by default the fetched one."""
    rounds: int = 26
    clips: int = 192
    """In each round."""
    steps: int = 400
    """Of Optax, in each round."""
    seed: int = 0


class Student(NamedTuple):
    params: Any
    mean: Array
    std: Array
    whitening: Array  # successive frames are so alike that plain inputs train slowly

    def encode(self, inputs: Array) -> Array:
        return (inputs - self.mean) / self.std @ self.whitening

    def save(self, path: Path) -> None:
        """The whitening is folded into the two layers that read it."""
        params = jax.tree.map(np.asarray, self.params)
        for layer in (params["mlp"]["layer_0"], params["linear"]):
            layer["kernel"] = self.whitening @ layer["kernel"]
        mini.save(path, params, self.mean, self.std)


class Classroom:
    """Lanes of robots that either policy can drive while both watch. One that falls starts over."""

    def __init__(self, teacher: Tracker) -> None:
        # The scene file's own step and integrator cost a fifth of the protocol's.
        scene = Scene(G1, None, 0.004, 50)
        scene.stepping.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.teacher, self.engine = teacher, NativeEngine(scene)
        self._act = jax.jit(jax.vmap(self._act_one, (None, 0, 0, 0, 0, 0)))
        self._advance = jax.jit(self.engine.advance)

    def _fresh(self, observation: Observation) -> tuple[Memory, Memory]:
        # The student's history starts full of the first frame, so the teacher's must too.
        memory = self.teacher.init(observation)
        for _ in range(TEACHER_HISTORY):
            *_, memory = twist2.POLICY.observe(memory, observation)
        return memory, Memory(mini.POLICY.layout.blank_histories(), memory.last_action, None)

    def _act_one(
        self, student: Any, memories: Any, robot: Array, wanted: Array, fresh: Array, share: Array
    ) -> tuple[Any, Array, Array, Array]:
        nearby = Clip(wanted[None, :NQ], wanted[None, NQ:], None, None, None, None)
        frame = jnp.where(fresh, 0, 1)  # the policies ask only whether it is the first
        observation = Observation(robot[:NQ], robot[NQ:], frame, 2, {}, nearby, frame, (0, 0))
        start = self._fresh(observation)
        taught, learnt = start if memories is None else where(fresh, start, memories)
        label, taught = self.teacher.step(self.teacher.weights, taught, observation)
        inputs, centre, learnt = mini.POLICY.observe(learnt, observation)
        output = label.output
        if student is not None:
            own = NETWORK.apply({"params": student.params}, student.encode(inputs))
            output += share * (own - output)
        # Both must remember the action that was taken, whoever chose it.
        memories = tuple(memory._replace(last_action=output) for memory in (taught, learnt))
        return memories, inputs, label.output, mini.POLICY.action(output, centre).target

    def collect(
        self, student: Student | None, share: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Inputs, labels, and the number of falls. `share` is the student's part in each lane."""
        lanes = len(share)
        clips = [improvise_clip(FRAMES, random) for _ in range(lanes)]
        references = np.stack([np.hstack([clip.qpos, clip.qvel]) for clip in clips], axis=1)
        gains = (np.tile(gain, (lanes, 1)) for gain in self.teacher.gains)
        dynamics = Dynamics(*gains, np.ones(lanes), np.zeros(lanes))
        state, fresh = new_state(references[0, :, :NQ], np.zeros((lanes, NV))), np.ones(lanes, bool)
        memories, rows, falls = None, [], 0
        for wanted in references:
            state[fresh] = new_state(wanted[fresh, :NQ], np.zeros((fresh.sum(), NV)))
            robot = state[:, : NQ + NV].astype(np.float32)
            memories, inputs, label, target = self._act(
                student, memories, robot, wanted, fresh, share
            )
            rows.append((inputs, label))
            kicks = random.normal(0, 0.2, (lanes, 3)) * (random.random((lanes, 1)) < 0.004)
            drive = Drive(np.ones(lanes, bool), target, kicks)
            moved = self._advance(self.engine.pack(state), dynamics, drive)
            state = np.array(moved.state).view(float)
            fresh = np.asarray(moved.diverged) | _has_fallen(state[:, :NQ], wanted[:, :NQ])
            falls += fresh.sum()
        inputs, labels = map(np.concatenate, zip(*rows, strict=True))
        return inputs, labels, falls


def _has_fallen(qpos: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    up, wanted_up = (rotations.quat_to_matrix(pose[:, 3:7])[:, 2] for pose in (qpos, wanted))
    return ((up * wanted_up).sum(axis=1) < np.cos(0.8)) | (abs(qpos - wanted)[:, 2] > 0.3)


def new_student(inputs: np.ndarray, seed: int) -> Student:
    mean, std = inputs.mean(axis=0), inputs.std(axis=0)
    variances, axes = np.linalg.eigh(np.cov((inputs - mean) / std, rowvar=False))
    whitening = (axes / np.sqrt(variances + 0.1) @ axes.T).astype(np.float32)
    params = NETWORK.init(jax.random.key(seed), inputs[0])["params"]
    return Student(params, mean, std, whitening)


@jax.jit(static_argnums=0)
def update(optimiser: Any, params: Any, moments: Any, inputs: Array, labels: Array) -> Any:
    def loss(params: Any) -> Array:
        outputs = NETWORK.apply({"params": params}, inputs.astype(jnp.float32))
        return optax.huber_loss(outputs, labels, delta=0.2).mean()

    change, moments = optimiser.update(jax.grad(loss)(params), moments, params)
    return optax.apply_updates(params, change), moments


def train(args: Args) -> None:
    random = np.random.default_rng(args.seed)
    classroom, total = Classroom(load_tracker("twist2", args.teacher)), args.rounds * args.steps
    rate = optax.warmup_cosine_decay_schedule(0, 1e-2, total // 50, total, 1e-4)
    optimiser = optax.contrib.muon(rate, weight_decay=0.02, adam_learning_rate=rate)
    inputs, labels, falls = classroom.collect(None, np.zeros(args.clips, np.float32), random)
    student = new_student(inputs, args.seed)
    params, moments, size = student.params, optimiser.init(student.params), len(inputs)
    all_inputs = np.empty((args.rounds * size, inputs.shape[1]), np.float16)
    all_labels = np.empty((args.rounds * size, labels.shape[1]), np.float32)
    for done in range(args.rounds):
        if done:
            share = random.random(args.clips) < min(0.85, 3 * done / args.rounds)
            inputs, labels, falls = classroom.collect(student, share.astype(np.float32), random)
        new = slice(done * size, (done + 1) * size)
        all_inputs[new], all_labels[new] = student.encode(inputs), labels
        error = abs(NETWORK.apply({"params": params}, all_inputs[new]) - labels).mean()
        for rows in random.integers(new.stop, size=(args.steps, BATCH)):
            stepped = update(optimiser, params, moments, all_inputs[rows], all_labels[rows])
            params, moments = jax.block_until_ready(stepped)
        student = student._replace(params=params)
        student.save(args.out)
        print(
            f"round {done}: {falls / args.clips:.2f} falls a clip, error {error:.4f} on new frames,"
            f" {time.process_time():.0f} CPU-s",
            flush=True,
        )


if __name__ == "__main__":
    train(tyro.cli(Args))
