"""Check a dataset's files. One whose motion leaves an order open takes that of its neighbours."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mjx_eval.data.motions.decode import ClipForm, Hints
from mjx_eval.data.motions.listing import Entry
from mjx_eval.data.motions.motion_file import Checked, MotionFile, Spool, Verdicts
from mjx_eval.data.motions.orders import UNSETTLED_23, UNSETTLED_QUAT, Orders
from mjx_eval.data.motions.verdict_cache import check_files


class Checker:
    def __init__(
        self, dataset: Path, entries: Sequence[Entry], hints: Hints, form: ClipForm
    ) -> None:
        """`entries` are all of the dataset's, so that a selection changes no clip's reading."""
        self._dataset, self._hints = dataset, hints
        self._open = functools.cache(functools.partial(MotionFile, form=form, spool=Spool()))
        self._verdicts: dict[MotionFile, Verdicts] = {}
        self._shown: dict[tuple[Path, str], Orders] = {}
        self._saved_together = defaultdict(list)
        for entry in entries:
            self._saved_together[_batch_of(entry)].append(entry)

    def clips(
        self, entries: Sequence[Entry], limit: int | None
    ) -> Iterator[tuple[Entry, MotionFile, Checked | str]]:
        """Each clip's verdict. With a limit, later files are checked only if they are asked for."""
        start, size = 0, limit or len(entries)
        while batch := entries[start : start + size]:
            files = self._checked([self._file(entry) for entry in batch])
            files = self._checked(list(map(self._helped, batch, files)))
            for entry, file in zip(batch, files, strict=True):
                parts = self._verdicts[file]
                if entry.part is not None and not isinstance(parts.get(""), str):
                    missing = "is not a clip of that file; `mjx-eval check FILE` lists their names"
                    parts = {entry.part: parts.get(entry.part, missing)}
                for part, verdict in parts.items():
                    yield dataclasses.replace(entry, part=part or entry.part), file, verdict
            start, size = start + size, 2 * size

    def _file(self, entry: Entry, borrowed: Orders = Orders()) -> MotionFile:  # noqa: B008 (frozen)
        return self._open(entry.file, self._hints.unless(entry.listed.hints), borrowed)

    def _checked(self, files: list[MotionFile]) -> list[MotionFile]:
        if new := [file for file in dict.fromkeys(files) if file not in self._verdicts]:
            self._verdicts.update(zip(new, check_files(new, self._dataset), strict=True))
        return files

    def _helped(self, entry: Entry, file: MotionFile) -> MotionFile:
        """The file with its neighbours' orders, if it needs them."""
        if not any(v in (UNSETTLED_QUAT, UNSETTLED_23) for v in self._verdicts[file].values()):
            return file
        if (batch := _batch_of(entry)) not in self._shown:
            files = self._checked([self._file(other) for other in self._saved_together[batch]])
            verdicts = [v for other in dict.fromkeys(files) for v in self._verdicts[other].values()]
            shown = [verdict.shown for verdict in verdicts if isinstance(verdict, Checked)]
            kinds = [{orders[i] for orders in shown} - {None} for i in range(len(Orders._fields))]
            self._shown[batch] = Orders(*(kind.pop() if len(kind) == 1 else None for kind in kinds))
        return self._file(entry, self._shown[batch])


def _batch_of(entry: Entry) -> tuple[Path, str]:
    return entry.file.parent, entry.file.suffix.lower()
