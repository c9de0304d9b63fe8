"""The rows of the settings that run together, kept in memory and in their folders."""

import contextlib
import dataclasses
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import msgspec

from mjx_eval.protocols import Protocol
from mjx_eval.results.provenance import Identity, Provenance, Sitting
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results
from mjx_eval.results.run_folder import RunFolder
from mjx_eval.results.stored_rollout import StoredRollout
from mjx_eval.runner import hosts
from mjx_eval.runner.jobs import Finished, Job
from mjx_eval.runner.schedule import Usage
from mjx_eval.support.files import user_path
from mjx_eval.support.folders import holds_another
from mjx_eval.support.threads import in_threads

log = logging.getLogger(__name__)

_PARTIAL_RESULTS_EVERY = 60  # s


class Ledger:
    def __init__(
        self,
        protocol: Protocol,
        provenances: Sequence[Provenance],
        folders: Mapping[int, RunFolder],
    ) -> None:
        self._protocol, self._provenances, self._folders = protocol, provenances, folders
        self._rows = [
            dict(folders[s].rows) if s in folders else {} for s in range(len(provenances))
        ]
        self._unchanged = {s for s, folder in folders.items() if folder.earlier}
        self._lanes, self._began = 0, time.monotonic()
        self._next_save = self._began + _PARTIAL_RESULTS_EVERY
        self.usage = Usage()

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        protocol: Protocol,
        provenances: Sequence[Provenance],
        outs: Sequence[str | Path | None],
    ) -> Iterator["Ledger"]:
        """With a provenance and an output folder, or None, for each setting."""
        hosts.require_the_same_everywhere([provenance.part(Identity) for provenance in provenances])
        with contextlib.ExitStack() as locks:
            folders = {
                setting: locks.enter_context(
                    RunFolder.open(user_path(out), provenances[setting], jax.process_index())
                )
                for setting, out in enumerate(outs)
                if out is not None
            }
            ledger = cls(protocol, provenances, folders)
            try:
                yield ledger
            except BaseException:
                with contextlib.suppress(OSError):  # a full disk may be what stopped the run
                    if ledger._lanes:
                        ledger._save(ledger._results())
                raise

    def bring_up_to_date(self, jobs: Sequence[Job], tables_of: Callable[[Job], str]) -> None:
        """Check the kept rows against the tracker's tables, and give them the manifest's notes."""
        for job in filter(self.holds, jobs):
            folder = self._folders[job.setting]
            if (kept := folder.tables.get(job.index)) and kept != tables_of(job):
                raise holds_another(folder.path, "run", ["tracker"])
        self._merge_hosts()
        for job in filter(self.holds, jobs):
            rows, motion = self._rows[job.setting], job.motion
            notes: dict[str, Any] = {"description": motion.description, "source": motion.source}
            rows[job.index] = dataclasses.replace(rows[job.index], **notes)
        self._unchanged -= {job.setting for job in jobs if not self.holds(job)}
        if kept_rows := sum(map(len, self._rows)):
            log.info("resuming: kept %d of %d clips", kept_rows, len(jobs))

    def begin(self, asked: int | None, default: int) -> int:
        """The lane count. A resumed run keeps its own, on which a result's last bits depend."""
        earlier = [folder.lanes for folder in self._folders.values() if folder.lanes]
        lanes = earlier[0] if earlier else asked or default
        if asked not in (None, lanes):
            log.warning("keeping the %d lanes that this run began with", lanes)
        for folder in self._folders.values():
            folder.begin(lanes)
        self._lanes = lanes
        return lanes

    def holds(self, job: Job) -> bool:
        return job.index in self._rows[job.setting]

    def add(self, finished: Sequence[Finished]) -> None:
        """Rows go last, so a clip that has one is whole."""
        rows: dict[int, list[tuple[ClipResult, str]]] = defaultdict(list)
        for one, row in zip(finished, in_threads(self._keep_rollout, finished), strict=True):
            rows[one.job.setting].append((row, one.tables_sha256))
        for setting, new in rows.items():
            if setting in self._folders:
                self._folders[setting].add_rows(new)
            self._rows[setting].update((row.traj_id, row) for row, _ in new)
        if time.monotonic() > self._next_save:
            self._save(self._results())

    def _keep_rollout(self, finished: Finished) -> ClipResult:
        job = finished.job
        if job.setting in self._folders:
            rollout = StoredRollout(finished.trace, finished.clip)
            self._folders[job.setting].add_rollout(job.index, rollout)
        return ClipResult.from_outcome(
            job.index, job.motion, self._protocol, finished.outcome, finished.logits
        )

    def finish(self) -> list[Results]:
        self._merge_hosts()
        self._save(results := self._results())
        return results

    def _merge_hosts(self) -> None:
        if jax.process_count() > 1:
            own = [[row.to_json() for row in rows.values()] for rows in self._rows]
            for host in hosts.from_every_host(own):
                for rows, theirs in zip(self._rows, host, strict=True):
                    rows.update({row["traj_id"]: ClipResult.from_json(row) for row in theirs})

    def _results(self) -> list[Results]:
        return [
            Results(
                [rows[index] for index in sorted(rows)],
                self._provenance(setting),
                self._folders[setting].path if setting in self._folders else None,
            )
            for setting, rows in enumerate(self._rows)
        ]

    def _provenance(self, setting: int) -> Provenance:
        """It tells of the sittings that simulated the rows, and of no other."""
        folder = self._folders.get(setting)
        earlier = folder.earlier if folder and folder.rows else None
        if earlier and setting in self._unchanged:
            sitting = msgspec.structs.asdict(earlier.part(Sitting))
            return msgspec.structs.replace(
                self._provenances[setting],
                lanes=earlier.lanes,
                engine_reason=earlier.engine_reason,
                resumed_from=earlier.resumed_from,
                rescored_from=earlier.rescored_from,
                **sitting,
            )
        return msgspec.structs.replace(
            self._provenances[setting],
            lanes=self._lanes,
            usage=dataclasses.asdict(self.usage) | {"seconds": time.monotonic() - self._began},
            resumed_from=(*earlier.resumed_from, earlier.part(Sitting)) if earlier else (),
        )

    def _save(self, results: Sequence[Results]) -> None:
        started = time.monotonic()
        for result in results:
            if result.folder and result.clips and jax.process_index() == 0:
                result.write(result.folder)
        # A save takes longer as the rows pile up, so a large sweep saves less often.
        now = time.monotonic()
        self._next_save = now + max(_PARTIAL_RESULTS_EVERY, 50 * (now - started))
