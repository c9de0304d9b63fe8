"""A run's folder. Clips reach it as they finish, so a run that was stopped can go on."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from mjx_eval.data.errors import InputError
from mjx_eval.data.files import remove_drafts, write_text
from mjx_eval.rows import ClipResult
from mjx_eval.stored_rollout import StoredRollout, rollout_path
from mjx_eval.trackers.tracker import OPAQUE

FORMAT_VERSION = 1
_TABLES = "tables_sha256"
_ELSEWHERE = "choose another --out, or delete that folder"


class RunFolder:
    """`run.json` says which run this is, and each host adds rows to its own `rows.N.jsonl`."""

    def __init__(self, path: Path, identity: Mapping[str, Any], host: int) -> None:
        self.path = path
        self._identity = json.loads(json.dumps(identity))
        self._journal = path / f"rows.{host}.jsonl"
        self.lanes: int | None = None  # of the clips already there
        self.rows: dict[int, ClipResult] = {}
        self.tables: dict[int, str] = {}  # for each row, the digest of the tracker's tables
        self.earlier: Mapping[str, Any] | None = None  # the provenance in its results.json

    @classmethod
    @contextmanager
    def open(cls, path: Path, identity: Mapping[str, Any], host: int = 0) -> Iterator["RunFolder"]:
        """Lock the folder and read what it holds, which must be of this same run."""
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(path / f".lock.{host}").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(
                f"another run is writing {path}; wait for it, or choose another --out"
            ) from error
        with lock:
            folder = cls(path, identity, host)
            folder._read()
            yield folder

    def _read(self) -> None:
        results = [self.path / "results.json", self.path / "clips.csv"]
        if not (self.path / "run.json").exists():
            if any(path.exists() for path in [*results, rollout_path(self.path, 0).parent]):
                raise InputError(f"{self.path} holds other results; {_ELSEWHERE}")
            return
        try:
            stored = json.loads((self.path / "run.json").read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise ValueError("a newer mjx-eval wrote it")
            differing = [k for k, v in self._identity.items() if stored["identity"].get(k) != v]
            journals = {path: path.read_bytes() for path in sorted(self.path.glob("rows.*.jsonl"))}
            # What follows the last newline is a row that was cut off.
            whole = {path: text[: text.rfind(b"\n") + 1] for path, text in journals.items()}
            lines = [line for text in whole.values() for line in text.splitlines()]
            records = [json.loads(line) for line in lines]
            self.tables = {row["traj_id"]: row.pop(_TABLES, "") for row in records}
            rows = [ClipResult.from_json(row) for row in records]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} cannot be resumed ({error!r}); {_ELSEWHERE}") from error
        if differing and (rows or any(path.exists() for path in results)):
            raise self.different_run(differing)
        if rows and self._identity["tracker"]["code_sha256"] == OPAQUE:
            raise InputError(
                f"{self.path} cannot be resumed: the tracker calls Python while it runs, so"
                f" nothing shows that it is the same; {_ELSEWHERE}"
            )
        if self._journal in whole:
            os.truncate(self._journal, len(whole[self._journal]))
        rollouts = [rollout_path(self.path, i) for i in range(self._identity["clips"]["count"])]
        remove_drafts([*rollouts, *results, self.path / "run.json"])
        # A clip whose rollout was deleted is run again.
        self.rows = {row.traj_id: row for row in rows if rollouts[row.traj_id].exists()}
        self.lanes = stored["lanes"] if rows else None
        with suppress(OSError, ValueError, KeyError, TypeError):  # it is about to be written anew
            self.earlier = json.loads(results[0].read_bytes())["provenance"]

    def different_run(self, differing: Sequence[str]) -> InputError:
        return InputError(
            f"{self.path} holds a different run (other {', '.join(differing)}); {_ELSEWHERE}"
        )

    def begin(self, lanes: int) -> None:
        run = {"format_version": FORMAT_VERSION, "identity": self._identity, "lanes": lanes}
        write_text(self.path / "run.json", json.dumps(run, indent=1), tidy=False)
        rollout_path(self.path, 0).parent.mkdir(exist_ok=True)

    def add_rollout(self, index: int, rollout: StoredRollout) -> None:
        with self._writing():
            rollout.save(rollout_path(self.path, index))

    def add_rows(self, rows: Sequence[tuple[ClipResult, str]]) -> None:
        """Each with the digest of its tables."""
        records = (row.to_json() | ({_TABLES: tables} if tables else {}) for row, tables in rows)
        with self._writing(), self._journal.open("a", encoding="utf-8") as journal:
            journal.writelines(json.dumps(record, allow_nan=False) + "\n" for record in records)
            journal.flush()
            os.fsync(journal.fileno())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot write to {self.path} ({error.strerror or error}); finished clips are kept,"
                " so make room and run the same command again"
            ) from error
