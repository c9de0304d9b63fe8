"""Keep the lanes full, longest clip first, and hand back clips as they finish."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np

from mjx_eval.data.clip import Reading, Trace
from mjx_eval.device.block import BLOCK_FRAMES, BlockOutput, Feed, Lanes, Shared
from mjx_eval.device.program import Program
from mjx_eval.results.stored_rollout import ALWAYS_KEPT
from mjx_eval.runner.jobs import Finished, Job, Running, next_feed
from mjx_eval.support.threads import in_threads

# Each width is another compilation, so narrow in large steps and only for a long tail.
_NARROW_BY, _NARROWEST, _SHORTEST_TAIL = 4, 32, 500


@dataclasses.dataclass
class Usage:
    """How a run spent its lanes and its time."""

    frames: int = 0
    lane_frames: int = 0
    frames_while_waiting: int = 0  # of the blocks started while clips still waited for a lane
    lane_frames_while_waiting: int = 0
    reruns: int = 0
    load_seconds: float = 0
    feed_seconds: float = 0
    compile_seconds: float = 0  # with tracing
    device_wait_seconds: float = 0  # compiling included


@dataclasses.dataclass
class Scheduler:
    program: Program
    shared: Shared
    checkpoints: int
    width: int  # lanes for each checkpoint on each device
    whole_trace: bool
    usage: Usage
    on_frames: Callable[[int], None]
    # Shared by the batches, which would otherwise both compile.
    compiling: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def run(self, jobs: Sequence[Job]) -> Iterator[list[Finished]]:
        """Yield the clips that end in each block."""
        queues: list[collections.deque[Job]] = [
            collections.deque() for _ in range(self.checkpoints)
        ]
        for job in sorted(jobs, key=lambda job: (-job.motion.frames, job.index)):
            queues[job.checkpoint].append(job)
        count = self.program.engine.lanes.batches(self.width)
        with self.program.engine.own_errors(), contextlib.ExitStack() as stack:
            parts = (dataclasses.replace(self, width=self.width // count) for _ in range(count))
            batches = [stack.enter_context(contextlib.closing(p._blocks(queues))) for p in parts]
            for blocks in itertools.zip_longest(*batches, fillvalue=()):
                yield list(itertools.chain(*blocks))

    def _blocks(
        self, queues: list[collections.deque[Job]]
    ) -> Generator[list[Finished], None, None]:
        """Run one batch until the queues are empty, yielding what has finished at each launch."""
        running: list[Running | None] = [None] * len(self._checkpoint_of_lanes())
        # On a GPU a launch waits for the block's loops, so it gets a thread of its own, and the
        # host prepares the next block and reads the previous one meanwhile.
        launcher = ThreadPoolExecutor(1)
        launched: Future[tuple[Lanes, BlockOutput]] | None = None
        stepped: list[tuple[int, Running, int]] = []
        try:
            for number in itertools.count():
                self._refill(running, queues)
                if not any(running):
                    break
                kept = None if any(queues) else self._narrow(running)
                feed = self._feed(running)
                lanes, output = self._wait(launched.result) if launched else (None, None)
                if lanes and kept is not None:
                    lanes = self.program.take(lanes, kept)
                launched = launcher.submit(self._launch, number, lanes, feed)
                before, stepped = stepped, self._move_on(running, waiting=any(queues))
                yield self._collect(output, before) if output else []
            if launched:
                yield self._collect(self._wait(launched.result)[1], stepped)
        finally:
            # A block that calls back into Python while the interpreter exits would hang it.
            launcher.shutdown()
            if launched and not launched.exception():
                jax.block_until_ready(launched.result()[1])

    def _feed(self, running: list[Running | None]) -> Feed:
        started = time.perf_counter()
        feed = next_feed(running, self.program.tracker)
        self.usage.feed_seconds += time.perf_counter() - started
        return feed

    def _launch(self, number: int, lanes: Lanes | None, feed: Feed) -> tuple[Lanes, BlockOutput]:
        # JAX runs a program that calls back within the launch, so later ones must not take turns.
        with self.compiling if number == 0 else contextlib.nullcontext():
            started, compilations = time.perf_counter(), self.program.compilations
            launched = self.program.step(self.shared, number, lanes, feed)
            if self.program.compilations > compilations:
                self.usage.compile_seconds += time.perf_counter() - started
        return launched

    def _wait[T](self, result: Callable[[], T]) -> T:
        started = time.perf_counter()
        value = result()
        self.usage.device_wait_seconds += time.perf_counter() - started
        return value

    def _checkpoint_of_lanes(self) -> np.ndarray:
        return np.tile(np.repeat(range(self.checkpoints), self.width), len(self.program.devices))

    def _lanes_of(self, checkpoint: int) -> np.ndarray:
        """This checkpoint's lanes, taking the devices in turn so that they share the work."""
        lanes = np.flatnonzero(self._checkpoint_of_lanes() == checkpoint)
        return lanes.reshape(-1, self.width).T.ravel()

    def _refill(self, running: list[Running | None], queues: list[collections.deque[Job]]) -> None:
        started = time.perf_counter()
        starting = {
            lane: queue.popleft()
            for checkpoint, queue in enumerate(queues)
            for lane in self._lanes_of(checkpoint)
            if queue and running[lane] is None
        }
        # The settings of a sweep share each clip.
        clips = {other.job.index: other.clip for other in running if other}
        missing = {job.index: job.motion for job in starting.values() if job.index not in clips}

        def start(job: Job) -> Running:
            return Running(job, clips[job.index], self.program)

        loaded = in_threads(lambda motion: motion.load(), missing.values())
        clips.update(zip(missing, loaded, strict=True))
        for lane, job in zip(starting, in_threads(start, starting.values()), strict=True):
            running[lane] = job
        self.usage.load_seconds += time.perf_counter() - started

    def _width_needed(self, running: list[Running | None], frames_from_now: int) -> int:
        busy = [job.job.checkpoint for job in running if job and job.frames_left > frames_from_now]
        needed = np.bincount(busy, minlength=1).max() / len(self.program.devices)
        width = self.width
        while width // _NARROW_BY >= max(needed, _NARROWEST / self.checkpoints):
            width //= _NARROW_BY
        return width

    def _narrow(self, running: list[Running | None]) -> np.ndarray | None:
        """Drop idle lanes if that pays. Returns the old number of each lane that is left."""
        width = self._width_needed(running, 0)
        if (
            not self.program.engine.lanes.narrows
            or width == self.width
            or self._width_needed(running, _SHORTEST_TAIL // 2) < width
            or max(job.frames_left for job in running if job) < _SHORTEST_TAIL
        ):
            return None
        busy_first = [
            sorted(self._lanes_of(checkpoint), key=lambda lane: running[lane] is None)
            for checkpoint in range(self.checkpoints)
        ]
        self.width = width
        kept = np.zeros(len(self._checkpoint_of_lanes()), np.int32)
        for checkpoint, old in enumerate(busy_first):
            new = self._lanes_of(checkpoint)
            kept[new] = old[: len(new)]
        running[:] = [running[lane] for lane in kept]
        return kept

    def _move_on(
        self, running: list[Running | None], waiting: bool
    ) -> list[tuple[int, Running, int]]:
        """Free the lanes whose clips end in this block. Returns (lane, job, its first frame)."""
        stepped = [(lane, job, job.next_frame) for lane, job in enumerate(running) if job]
        frames = sum(min(BLOCK_FRAMES, job.frames_left) for _, job, _ in stepped)
        self.usage.frames += frames
        self.usage.lane_frames += len(running) * BLOCK_FRAMES
        self.usage.frames_while_waiting += waiting * frames
        self.usage.lane_frames_while_waiting += waiting * len(running) * BLOCK_FRAMES
        for lane, job, _ in stepped:
            job.next_frame += BLOCK_FRAMES
            if job.frames_left <= 0:
                running[lane] = None
        return stepped

    def _collect(
        self, output: BlockOutput, stepped: list[tuple[int, Running, int]]
    ) -> list[Finished]:
        if not self.whole_trace:
            output = output._replace(trace=_poses_and_contacts(output.trace))
        output = self._wait(functools.partial(jax.device_get, output))
        trace, structure = jax.tree.flatten(output.trace)
        self.on_frames(sum(job.keep(first, trace, lane) for lane, job, first in stepped))
        finished = []
        for lane, job, first_frame in stepped:
            if output.logits and output.logits.filled[lane]:
                job.logits += output.logits.values[lane, : output.logits.filled[lane]].tolist()
            if first_frame + BLOCK_FRAMES >= job.job.motion.frames:
                outcome = jax.tree.map(lambda array, lane=lane: array[lane], output.outcome)
                finished.append(job.finish(outcome, bool(output.overflowed[lane]), structure))
        return finished


def _poses_and_contacts(trace: Trace) -> Trace:
    kept = (getattr(trace.robot, f) if f in ALWAYS_KEPT else None for f in Reading._fields)
    return Trace._make([Reading._make(kept), None, None])
