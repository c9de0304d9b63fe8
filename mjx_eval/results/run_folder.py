"""A run's folder. Clips reach it as they finish, so a run that was stopped can go on."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from mjx_eval.results.provenance import OPAQUE, Identity, Provenance, as_json
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.stored_rollout import StoredRollout, rollout_path
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import remove_drafts, write_text
from mjx_eval.support.folders import differing_keys, holds_another, locked
from mjx_eval.support.formats import check_version
from mjx_eval.support.journal import append_to_journal, read_journal

FORMAT_VERSION = 1
_TABLES = "tables_sha256"
_ELSEWHERE = "choose another `out=`, or delete that folder"


class RunFolder:
    """`run.json` says which run this is, and each host adds rows to its own `rows.N.jsonl`."""

    def __init__(self, path: Path, provenance: Provenance, host: int) -> None:
        self.path, self._identity = path, provenance.part(Identity)
        self._metric_keys = {metric.key for metric in provenance.metrics}
        self._journal = path / f"rows.{host}.jsonl"
        self.lanes: int | None = None  # of the clips already there
        self.rows: dict[int, ClipResult] = {}
        self.tables: dict[int, str] = {}  # for each row, the digest of the tracker's tables
        self.earlier: Provenance | None = None  # as its results.json has it

    @classmethod
    @contextmanager
    def open(cls, path: Path, provenance: Provenance, host: int = 0) -> Iterator["RunFolder"]:
        """Lock the folder and read what it holds, which must be of this same run."""
        busy = f"another run is writing {path}; wait for it, or choose another `out=`"
        with locked(path / f".lock.{host}", busy):
            folder = cls(path, provenance, host)
            folder._read()
            yield folder

    def _read(self) -> None:
        results, identity = [self.path / "results.json", self.path / "clips.csv"], self._identity
        if not (self.path / "run.json").exists():
            if any(path.exists() for path in [*results, rollout_path(self.path, 0).parent]):
                raise InputError(f"{self.path} holds other results; {_ELSEWHERE}")
            return
        try:
            stored = json.loads((self.path / "run.json").read_bytes())
            check_version(stored["format_version"], FORMAT_VERSION, "it")
            theirs = msgspec.convert(stored["identity"], Identity)
            journals = sorted(self.path.glob("rows.*.jsonl"))
            records = [json.loads(line) for path in journals for line in read_journal(path)]
            self.tables = {row["traj_id"]: row.pop(_TABLES, "") for row in records}
            rows = [ClipResult.from_json(row) for row in records]
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise InputError(f"{self.path} cannot be resumed ({error!r}); {_ELSEWHERE}") from error
        with suppress(OSError, ValueError, KeyError, TypeError, msgspec.ValidationError):
            self.earlier = Provenance.from_json(json.loads(results[0].read_bytes())["provenance"])
        if (
            self.earlier
            and self.earlier.command.tracker == theirs.tracker.name
            and not theirs.tracker.files
        ):
            # Version 0.1 traced even a built-in tracker, if it had no file.
            theirs = replace(theirs, tracker=replace(theirs.tracker, code_sha256=None))
        differing = differing_keys(as_json(theirs), as_json(identity))
        if differing and (rows or any(path.exists() for path in results)):
            raise holds_another(self.path, "run", differing)
        code = identity.tracker.code_sha256, identity.protocol.sha256, identity.own_metrics_sha256
        if rows and OPAQUE in code:
            raise InputError(
                f"{self.path} cannot be resumed: the tracker or a metric calls Python while it"
                f" runs, so nothing shows that it is the same; {_ELSEWHERE}"
            )
        rollouts = [rollout_path(self.path, index) for index in range(identity.clips.count)]
        remove_drafts([*rollouts, *results, self.path / "run.json"])
        # A clip is run again if its rollout was deleted, or its row is from before some metric.
        self.rows = {
            row.traj_id: row
            for row in rows
            if rollouts[row.traj_id].exists() and self._metric_keys <= row.metrics.keys()
        }
        self.lanes = stored["lanes"] if rows else None

    def begin(self, lanes: int) -> None:
        run = {
            "format_version": FORMAT_VERSION,
            "identity": as_json(self._identity),
            "lanes": lanes,
        }
        write_text(self.path / "run.json", json.dumps(run, indent=1), tidy=False)
        rollout_path(self.path, 0).parent.mkdir(exist_ok=True)

    def add_rollout(self, index: int, rollout: StoredRollout) -> None:
        with self._writing():
            rollout.save(rollout_path(self.path, index))

    def add_rows(self, rows: Sequence[tuple[ClipResult, str]]) -> None:
        """Each with the digest of its tables."""
        records = (row.to_json() | ({_TABLES: tables} if tables else {}) for row, tables in rows)
        with self._writing():
            append_to_journal(self._journal, records)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot write to {self.path} ({error.strerror or error}); finished clips are kept,"
                " so make room and run the same command again"
            ) from error
