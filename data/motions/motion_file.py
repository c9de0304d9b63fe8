"""Check one motion file now, and load its clips later."""

import hashlib
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mjx_eval.data.clip import Clip, Defect
from mjx_eval.data.motions.decode import ClipForm, Decoded, Hints, decode
from mjx_eval.data.motions.defects import find_defects
from mjx_eval.data.motions.formats import files_read_for, layout_of, open_motion
from mjx_eval.data.motions.orders import Orders
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import sha256_of


class Checked(NamedTuple):
    """What is known of a valid clip without loading it."""

    frames: int
    digest: str
    detected: str  # the layout and how it was read; empty for the benchmark's own
    stored_fps: float | None
    orders: Orders  # as it was read
    shown: Orders  # those of them that its motion shows
    defects: list[Defect]


type Verdicts = dict[str, Checked | str]  # by part, "" for a file's only clip; text is a refusal


class NoRoom(InputError):
    """No fault of the file that was being read."""


class Spool:
    """Decoded poses, in a temporary file: each file is parsed once, and memory does not grow."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def put(self, qpos: np.ndarray) -> tuple[int, int]:
        with self._lock:
            try:
                if self._file is None:
                    # Unbuffered, so that a full disk shows here and not when the file is closed.
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                start, content = self._file.seek(0, os.SEEK_END), qpos.tobytes()
                while content:
                    content = content[self._file.write(content) :]
            except OSError as error:
                raise NoRoom(
                    f"cannot write to the temporary folder {tempfile.tempdir or ''}"
                    f" ({error.strerror}); make room there, or set TMPDIR to another"
                ) from error
            return start, qpos.nbytes

    def get(self, start: int, size: int) -> np.ndarray:
        assert self._file
        with self._lock:
            self._file.seek(start)
            return np.frombuffer(self._file.read(size), np.float32).copy()


class MotionFile:
    def __init__(
        self, path: Path, hints: Hints, borrowed: Orders, form: ClipForm, spool: Spool
    ) -> None:
        self.path, self.hints, self.borrowed, self.form = path, hints, borrowed, form
        self._spool, self._lock = spool, threading.Lock()
        self._spooled: dict[str, tuple[int, int]] = {}
        self.stamp = self._stamp()

    def check(self) -> Verdicts:
        verdicts: Verdicts = {}
        content = None
        try:
            for part, layout, decoded in self._decode():
                if isinstance(decoded, str):
                    verdicts[part] = decoded
                    continue
                content = content or [sha256_of(file) for file in files_read_for(self.path)]
                verdicts[part] = _describe(decoded, layout, [*content, part])
                if not decoded.stored:
                    self._spooled[part] = self._spool.put(decoded.poses())
        except NoRoom:
            raise
        except InputError as error:
            return {"": self._cause(error)}
        return verdicts

    def load(self, part: str) -> Clip:
        with self._lock:
            if part not in self._spooled:
                if self._stamp() != self.stamp:
                    raise InputError(f"{self.path} changed after it was checked; start again")
                for name, _, decoded in self._decode():
                    if isinstance(decoded, Decoded) and not decoded.stored:
                        self._spooled[name] = self._spool.put(decoded.poses())
                    elif isinstance(decoded, Decoded) and name == part:
                        return derive_clip(
                            decoded.poses(), self.form.robot, self.form.rate, **decoded.stored
                        )
        poses = self._spool.get(*self._spooled[part]).reshape(-1, self.form.robot.nq)
        return derive_clip(poses, *self.form)

    def _stamp(self) -> list[list[int]]:
        """Changes whenever the files are written to. Empty if there are none."""
        try:
            stats = [file.stat() for file in files_read_for(self.path)]
        except (OSError, ValueError):
            return []
        return [[s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns] for s in stats]

    def _decode(self) -> Iterator[tuple[str, str, Decoded | str]]:
        """Each part's name, the layout's name, and the part's poses or why it has none."""
        if not os.path.isfile(self.path):
            cause = "is not a file" if self.stamp else "does not exist"
            raise InputError(f"{cause}; check the path (in a manifest, it starts from its folder)")
        if not all(os.access(file, os.R_OK) for file in files_read_for(self.path)):
            raise InputError("may not be read; check its permissions")
        with open_motion(self.path, self.hints.fps, self.form.robot) as source:
            layout = layout_of(source)
            parts = (layout.parts and layout.parts(source)) or {"": source}
            names = [re.sub(r"[/\\#]", "_", name) for name in parts] if len(parts) > 1 else [""]
            if len(set(names)) < len(names):
                names = [f"{i}_{name}" for i, name in enumerate(names)]
            for name, part in zip(names, parts.values(), strict=True):
                try:
                    yield (
                        name,
                        layout.name,
                        decode(layout.read(part), self.form, self.hints, self.borrowed),
                    )
                except InputError as error:
                    yield name, layout.name, self._cause(error)

    def _cause(self, error: InputError) -> str:
        """Without the path, which is said once for all the files that share a cause."""
        text = str(error).removeprefix(str(self.path)).lstrip(", ")
        return text.removeprefix(f"{self.path.parent}{os.sep}")


def _describe(decoded: Decoded, layout: str, content: list[str]) -> Checked:
    quat, joint, stored_rate = decoded.quat, decoded.joint, decoded.fps_from == "file"
    identity = [*content, float(decoded.fps), quat.order, joint.order]
    if joint.order == "asap23":
        identity[-1] = "mujoco"  # as stored runs have it: the poses are the same
    if decoded.fps != decoded.form.rate:
        identity.append(f"frame k at k / {decoded.form.rate:g} s")  # version 0.1's had other poses
    detected = [
        layout,
        "its own rate" if stored_rate else f"{decoded.fps:g} Hz ({decoded.fps_from})",
    ]
    for choice, what in ((quat, "quaternions"), (joint, "joint order")):
        if choice.reason:
            detected.append(f"{choice.order} {what} ({choice.reason})")
    if decoded.locked:
        detected.append(
            f"{len(decoded.locked)} joints locked at zero ({', '.join(decoded.locked)})"
        )
    defects = find_defects(
        decoded.form.robot, decoded.qpos, decoded.fps, converted=not decoded.as_is
    )
    for choice, kind in ((quat, "quaternion order"), (joint, "joint order")):
        if choice.doubt:
            defects.append(Defect(kind, 0, 1, choice.doubt))
    return Checked(
        decoded.frames,
        hashlib.sha256(repr(identity).encode()).hexdigest(),
        "" if decoded.as_is and not (quat.reason or joint.reason) else ", ".join(detected),
        decoded.fps if stored_rate else None,
        Orders(quat.order, joint.order),
        Orders(*(choice.order if choice.shown else None for choice in (quat, joint))),
        defects,
    )
