"""The Python API: evaluate a tracker on clips."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from mjx_eval.conditions import Conditions
from mjx_eval.data.downloads.catalogue import cached_path
from mjx_eval.data.motions.find import MotionList, Motions, find_motions
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot
from mjx_eval.device.block import Shared
from mjx_eval.device.program import Program
from mjx_eval.engines import choose_engine
from mjx_eval.engines.scene import Scene
from mjx_eval.metrics import Metric
from mjx_eval.protocols import HUMANTRACKER, PROTOCOLS, Protocol
from mjx_eval.results import provenance as records
from mjx_eval.results.run import Results
from mjx_eval.results.summary import refuse_taken_keys
from mjx_eval.runner import describe, hosts
from mjx_eval.runner.jobs import Finished, Job, tables_now
from mjx_eval.runner.ledger import Ledger
from mjx_eval.runner.schedule import Scheduler, Usage
from mjx_eval.scorer.humanscore.checkpoint import load_scorer
from mjx_eval.scorer.humanscore.model import Scorer
from mjx_eval.settings import Settings
from mjx_eval.support.errors import InputError
from mjx_eval.support.program_cache import cache_compiled_programs
from mjx_eval.support.threads import require_own_process
from mjx_eval.trackers import Tracker, load_tracker
from mjx_eval.trackers.fingerprint import fingerprint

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


class Evaluator:
    """Compiles once, then runs any clips with any weights of the tracker's architecture.

    `scorer` is a checkpoint, "auto" for the released HumanScore if it is cached, or None or "none".
    `robot` takes the place of the protocol's, and `metrics` are computed beside the protocol's.
    The other keywords are those of `Settings`.
    """

    def __init__(
        self,
        tracker: Tracker,
        scorer: ScorerSource = "auto",
        *,
        protocol: Protocol = HUMANTRACKER,
        robot: Robot | None = None,
        metrics: Sequence[Metric] = (),
        **settings: Any,
    ) -> None:
        cache_compiled_programs()
        self.tracker, self.settings = tracker, Settings(**settings)
        self._given, self._own_metrics = protocol, tuple(metrics)
        self.protocol = protocol = protocol.adapted(robot, self.settings.termination, metrics)
        refuse_taken_keys(protocol.metrics)
        tracker.check_fits(protocol.robot)
        _require_rate(f"{tracker.name} acts", tracker.control_rate, protocol)
        self._timestep = protocol.physics_step if tracker.timestep is None else tracker.timestep
        self.scene = Scene(protocol.robot, self.settings.scene, self._timestep, protocol.rate)
        self.scorer = _resolve_scorer(scorer, protocol)
        with jax.enable_x64(False):
            engine, self._engine_reason = choose_engine(self.settings.engine, self.scene)
        log.info("engine: %s (%s)", engine.name, self._engine_reason)
        self.program = Program(tracker, protocol, engine, self.scorer)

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
        motions = find_motions(motions, robot=self.protocol.robot, rate=self.protocol.rate)
        for motion in motions:
            _require_rate(f"{motion.name} was read", motion.rate, self.protocol)
        distinct = {id(variant.weights): variant.weights for variant in variants}
        checkpoints = [self._with_weights(weights) for weights in distinct.values()]
        checkpoint_of = [list(distinct).index(id(variant.weights)) for variant in variants]
        jobs = [
            Job(motion, index, setting, variant.conditions, checkpoint_of[setting])
            for setting, variant in enumerate(variants)
            for index, motion in enumerate(motions)
        ]
        outs = [variant.out for variant in variants]
        stored = any(out is not None for out in outs)
        plain = [self._describe(checkpoint, motions, stored) for checkpoint in checkpoints]
        provenances = [
            msgspec.structs.replace(
                plain[k], off_protocol=v.conditions.off_protocol() | plain[k].off_protocol
            )
            for k, v in zip(checkpoint_of, variants, strict=True)
        ]
        with Ledger.open(self.protocol, provenances, outs) as ledger:
            ledger.bring_up_to_date(jobs, functools.partial(tables_now, program=self.program))
            lengths = [job.motion.frames for job in hosts.this_hosts_share(jobs) or jobs]
            default = self.program.engine.lanes.default(lengths, len(checkpoints), len(variants))
            lanes = ledger.begin(self.settings.lanes, default)
            jobs = hosts.this_hosts_share([job for job in jobs if not ledger.holds(job)])
            simulation = self._simulate(jobs, checkpoints, lanes, ledger.usage, progress)
            with contextlib.closing(simulation):
                for finished in simulation:
                    ledger.add(finished)
            return ledger.finish()

    def _describe(self, tracker: Tracker, motions: MotionList, stored: bool) -> records.Provenance:
        """Of a run under the protocol's own conditions."""
        protocol, robot, scene = self.protocol, self.protocol.robot, self.settings.scene
        own_protocol = PROTOCOLS.get(protocol.name) is not self._given
        own_robot = own_protocol or robot is not self._given.robot
        departures: dict[str, Any] = {
            "scene": scene and Path(scene).name,
            "robot": robot is not self._given.robot and robot.name,
            "protocol": own_protocol and protocol.name in PROTOCOLS and "changed",
        }
        # No file stands for a tracker made or changed in Python.
        code = (
            self._fingerprint or records.OPAQUE
            if stored and not tracker.is_told_by_its_files
            else None
        )
        own_metrics = dataclasses.replace(protocol, metrics=self._own_metrics)
        return records.Provenance(
            tracker=describe.describe_tracker(tracker, self._timestep, code),
            scorer=describe.describe_scorer(self.scorer) if self.scorer else None,
            clips=describe.describe_clips(motions),
            settings=records.SettingsRecord(
                termination=protocol.rule.name,
                save_rollouts=self.settings.save_rollouts,
                scene=records.SceneRecord(file=str(scene), sha256=self.scene.digest)
                if scene
                else None,
            ),
            engine=self.program.engine.name,
            off_protocol={key: value for key, value in departures.items() if value},
            protocol=records.ProtocolRecord(
                name=protocol.name,
                rate=float(protocol.rate),
                sha256=describe.protocol_digest(protocol) if own_protocol else None,
            ),
            robot=records.RobotRecord(
                name=robot.name,
                joints=robot.joints,
                sha256=self.scene.digest if own_robot else None,
            ),
            own_metrics_sha256=describe.protocol_digest(own_metrics)
            if own_metrics.metrics
            else None,
            metrics=tuple(metric.spec for metric in protocol.metrics),
            headline=protocol.headline,
            undriven_joints=len(robot.joints) - len(tracker.policy.driven) if tracker.policy else 0,
            engine_reason=self._engine_reason,
            command=describe.describe_command(tracker, motions, self.scorer),
            **msgspec.structs.asdict(describe.describe_sitting(self.program.engine)),
        )

    @functools.cached_property
    def _fingerprint(self) -> str | None:
        return fingerprint(self.tracker, self.protocol.robot)

    def _with_weights(self, weights: Any) -> Tracker:
        if weights is None or weights is self.tracker:
            return self.tracker
        if isinstance(weights, Tracker):
            if fingerprint(weights, self.protocol.robot) != self._fingerprint:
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
            shared = program.share(Shared(stacked, scorer_weights))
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
                if program.engine.lanes.narrows:
                    lanes = min(lanes, program.engine.lanes.default(lengths, len(checkpoints)))
                usage.reruns, to_do = usage.reruns + len(jobs), to_do + sum(lengths)
        raise InputError(f"{jobs[0].motion.name} makes too many contacts; use `engine='native'`")


def _require_rate(what: str, rate: float, protocol: Protocol) -> None:
    if not math.isclose(rate, protocol.rate, rel_tol=1e-4):
        raise InputError(f"{what} at {rate:g} Hz, and {protocol.name} runs at {protocol.rate:g} Hz")


def _resolve_scorer(source: ScorerSource, protocol: Protocol) -> Scorer | None:
    fits = (protocol.robot.joints, protocol.robot.keypoints, protocol.rate, protocol.lead) == (
        G1.joints,
        G1.keypoints,
        HUMANTRACKER.rate,
        HUMANTRACKER.lead,
    )
    if source is None or source == "none" or (source == "auto" and not fits):
        return None
    if not fits:
        raise InputError(
            "a scorer reads only the G1 under HumanTracker's timing; give `scorer='none'`"
        )
    if isinstance(source, Scorer):
        return source
    if source != "auto" or cached_path("humanscore"):
        return load_scorer("humanscore" if source == "auto" else source)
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
    """Evaluate one tracker once. The other keywords are those of `Evaluator`."""
    evaluator = Evaluator(as_tracker(tracker, weights), scorer, **settings)
    return evaluator.run(motions, out=out, progress=progress)


def as_tracker(tracker: str | Tracker, weights: str | Path | None) -> Tracker:
    if not isinstance(tracker, Tracker):
        cache_compiled_programs()  # importing weights compiles a check of them
        return load_tracker(tracker, weights)
    if weights is not None:
        raise InputError("a Tracker already holds its weights; leave out `weights`")
    return tracker
