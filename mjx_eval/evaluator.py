"""The Python API: evaluate a tracker on clips."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjx_eval import hosts, provenance
from mjx_eval.conditions import Conditions
from mjx_eval.data.downloads import cached_path
from mjx_eval.data.errors import InputError
from mjx_eval.data.motions import Motions, find_motions
from mjx_eval.data.threads import require_own_process
from mjx_eval.engines import choose_engine
from mjx_eval.engines.scene import Scene
from mjx_eval.failure import watched_by
from mjx_eval.jobs import Finished, Job, tables_now
from mjx_eval.ledger import Ledger
from mjx_eval.program import Program, cache_compiled_programs
from mjx_eval.results import Results
from mjx_eval.rollout import Shared
from mjx_eval.schedule import Scheduler, Usage
from mjx_eval.scorer.checkpoint import load_scorer
from mjx_eval.scorer.model import Scorer
from mjx_eval.settings import Settings
from mjx_eval.trackers import Tracker, load_tracker

log = logging.getLogger(__name__)

type Progress = Callable[[int, int], None]  # (frames done, frames to do)
type ScorerSource = Scorer | str | Path | None

_MOST_RERUNS = 3


@dataclass(frozen=True)
class Variant:
    """One of the settings that `Evaluator.run_many` runs side by side."""

    conditions: Conditions = Conditions()  # noqa: RUF009 (frozen)
    weights: Any = None  # a pytree like the tracker's own, or a loaded Tracker that holds one
    out: str | Path | None = None
    weights_file: str | Path | None = None  # where `weights` came from, for `verify`


class Evaluator:
    """Compiles once, then runs any clips with any weights of the tracker's architecture.

    `scorer` is a checkpoint, "auto" for the released HumanScore if it is cached, or None or "none".
    The keywords are those of `Settings`.
    """

    def __init__(self, tracker: Tracker, scorer: ScorerSource = "auto", **settings: Any) -> None:
        cache_compiled_programs()
        self.tracker, self.settings = tracker, Settings(**settings)
        self._scene = Scene(self.settings.scene, tracker.timestep)
        self.scorer = _resolve_scorer(scorer)
        with jax.enable_x64(False):
            engine, self._engine_reason = choose_engine(self.settings.engine, self._scene)
        log.info("engine: %s (%s)", engine.name, self._engine_reason)
        self.program = Program(tracker, engine, self.scorer)
        self.command: dict[str, str | None] = {}  # where the inputs were, for `verify`

    def run(
        self,
        motions: Motions,
        *,
        weights: Any = None,
        conditions: Conditions | None = None,
        out: str | Path | None = None,
        progress: Progress | None = None,
    ) -> Results:
        """`weights` replaces the tracker's for this run. Nothing is written without `out`."""
        variant = Variant(conditions or Conditions(), weights, out)
        return self.run_many(motions, [variant], progress=progress)[0]

    def run_many(
        self, motions: Motions, variants: Sequence[Variant], *, progress: Progress | None = None
    ) -> list[Results]:
        """Run every clip under every variant, as lanes of one program."""
        require_own_process()
        started, motions = time.perf_counter(), find_motions(motions)
        distinct = {id(variant.weights): variant.weights for variant in variants}
        checkpoints = [self._with_weights(weights) for weights in distinct.values()]
        checkpoint_of = [list(distinct).index(id(variant.weights)) for variant in variants]
        jobs = [
            Job(motion, index, setting, variant.conditions, checkpoint_of[setting])
            for setting, variant in enumerate(variants)
            for index, motion in enumerate(motions)
        ]
        common = provenance.describe_setup(self.program, self.settings, self._scene, motions)
        stored = any(variant.out is not None for variant in variants)
        # No file stands for a tracker made or changed in Python.
        trackers = [
            provenance.describe_tracker(
                t, self._fingerprint if stored and not t.is_as_loaded else None
            )
            for t in checkpoints
        ]
        own_scene = {"scene": Path(self.settings.scene).name} if self.settings.scene else {}
        # All that decides a run's numbers. A folder is resumed only if this is the same.
        identities = [
            {
                "tracker": trackers[k],
                **common,
                "off_protocol": v.conditions.off_protocol() | own_scene,
            }
            for k, v in zip(checkpoint_of, variants, strict=True)
        ]
        usage, machine = Usage(), provenance.describe_machine(self.program)

        def circumstances(setting: int) -> dict[str, Any]:
            file = variants[setting].weights_file
            return machine | {
                "engine_reason": self._engine_reason,
                "undriven_joints": provenance.undriven_joints(self.tracker),
                "command": self.command
                | {"motions": motions.location, "reading": motions.reading}
                | (provenance.describe_command(weights=file) if file else {}),
                "usage": dataclasses.asdict(usage) | {"seconds": time.perf_counter() - started},
            }

        with Ledger.open(identities, [v.out for v in variants], circumstances) as ledger:
            ledger.bring_up_to_date(jobs, functools.partial(tables_now, tracker=self.tracker))
            lengths = [job.motion.frames for job in hosts.this_hosts_share(jobs) or jobs]
            default = self.program.default_lanes(lengths, len(checkpoints), len(variants))
            lanes = ledger.begin(self.settings.lanes, default)
            jobs = hosts.this_hosts_share([job for job in jobs if not ledger.holds(job)])
            simulation = self._simulate(jobs, checkpoints, lanes, usage, progress)
            with contextlib.closing(simulation):
                for finished in simulation:
                    ledger.add(finished)
            return ledger.finish()

    @functools.cached_property
    def _fingerprint(self) -> str:
        return _fingerprint_of(self.tracker)

    def _with_weights(self, weights: Any) -> Tracker:
        if weights is None or weights is self.tracker:
            return self.tracker
        if isinstance(weights, Tracker):
            if _fingerprint_of(weights) != self._fingerprint:
                raise InputError(
                    f"{', '.join(weights.files) or weights.name} differs from the first tracker in"
                    " more than its weights (graph, gains, observation or action); run it alone"
                )
            return weights
        wanted, given = (
            {jax.tree_util.keystr(path): np.shape(a) for path, a in jax.tree.leaves_with_path(tree)}
            for tree in (self.tracker.weights, weights)
        )
        for path in wanted | given:
            if wanted.get(path) != given.get(path):
                raise InputError(
                    f"the weights have shape {given.get(path)} at {path}, where {self.tracker.name}"
                    f" has {wanted.get(path)}; give weights of the same architecture"
                )
        return dataclasses.replace(self.tracker, weights=weights, files={})

    def _simulate(
        self,
        jobs: list[Job],
        checkpoints: Sequence[Tracker],
        lanes: int,
        usage: Usage,
        progress: Progress | None,
    ) -> Generator[list[Finished], None, None]:
        """Yield each job once. One that ran out of room for contacts is run again with more."""
        done, to_do = 0, sum(job.motion.frames for job in jobs)

        def on_frames(frames: int) -> None:
            nonlocal done
            done += frames
            if progress:
                progress(done, to_do)

        program = self.program
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *(c.weights for c in checkpoints))
        scorer_weights = self.scorer.weights if self.scorer else None
        with jax.enable_x64(False):
            shared = program.share(
                Shared(stacked, scorer_weights, watched_by(self.settings.termination))
            )
            for _ in range(1 + _MOST_RERUNS):
                scheduler = Scheduler(
                    program,
                    shared,
                    len(checkpoints),
                    lanes,
                    self.settings.save_rollouts,
                    usage,
                    on_frames,
                )
                cramped: list[Job] = []
                for finished in scheduler.run(jobs):
                    cramped += [one.job for one in finished if one.overflowed]
                    yield [one for one in finished if not one.overflowed]
                if not cramped:
                    return
                log.info("running %d clips again with room for more contacts", len(cramped))
                jobs, program, lengths = (
                    cramped,
                    program.roomier,
                    [j.motion.frames for j in cramped],
                )
                if program.narrows:
                    lanes = min(lanes, program.default_lanes(lengths, len(checkpoints)))
                usage.reruns, to_do = usage.reruns + len(jobs), to_do + sum(lengths)
        raise InputError(f"{jobs[0].motion.name} makes too many contacts; use --engine native")


def _fingerprint_of(tracker: Tracker) -> str:
    from mjx_eval.trackers.fingerprint import fingerprint  # SciPy is slow to import

    return fingerprint(tracker)


def _resolve_scorer(source: ScorerSource) -> Scorer | None:
    if source is None or isinstance(source, Scorer):
        return source
    if source == "none":
        return None
    if source != "auto":
        return load_scorer(source)
    if released := cached_path("humanscore"):
        return load_scorer(released)
    log.info("no HumanScore column: `mjx-eval fetch humanscore` downloads the model")
    return None


def evaluate(
    tracker: str | Tracker,
    motions: Motions,
    *,
    weights: str | Path | None = None,
    scorer: ScorerSource = "auto",
    out: str | Path | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Results:
    """Evaluate one tracker once. The other keywords are those of `Settings`."""
    loaded, found = as_tracker(tracker, weights), find_motions(motions)
    evaluator = Evaluator(loaded, scorer, **settings)
    evaluator.command = provenance.describe_command(tracker=tracker, weights=weights, scorer=scorer)
    return evaluator.run(found, out=out, progress=progress)


def as_tracker(tracker: str | Tracker, weights: str | Path | None) -> Tracker:
    if not isinstance(tracker, Tracker):
        cache_compiled_programs()  # importing weights compiles a check of them
        return load_tracker(tracker, weights)
    if weights is not None:
        raise InputError("a Tracker already holds its weights; leave out `weights`")
    return tracker
