"""Remember which files passed their check, so that an unchanged dataset is not unpacked again."""

import contextlib
import hashlib
import json
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from mjx_eval.data.clip import Defect
from mjx_eval.data.motions.motion_file import Checked, MotionFile, Verdicts
from mjx_eval.data.motions.orders import Orders
from mjx_eval.support.files import cache_dir, write_text
from mjx_eval.support.threads import in_threads

_FORMAT_VERSION = 2  # raise it when a check changes
# A file could be rewritten within one tick of its file system's clock, and keep its stamp.
_SETTLED_SECONDS = 3


def check_files(files: Sequence[MotionFile], dataset: Path) -> list[Verdicts]:
    """The cache only saves time: one that cannot be read or written is done without."""
    key = repr([str(dataset.resolve()), _FORMAT_VERSION, metadata.version("mjx-eval")])
    path = cache_dir() / "checked" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
    known, settled = _read(path), time.time_ns() - _SETTLED_SECONDS * 10**9
    found = {}
    for file in files:
        state, verdicts = known.get(str(file.path), (None, {}))
        if state == _state(file):
            found[file] = verdicts
    unknown = [file for file in files if file not in found]
    found.update(zip(unknown, in_threads(MotionFile.check, unknown), strict=True))
    passed = {
        str(file.path): (_state(file), found[file])
        for file in unknown
        if all(isinstance(verdict, Checked) for verdict in found[file].values())
        and all(changed < settled for *_, changed in file.stamp)
    }
    if passed:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, json.dumps(known | passed), tidy=False)
    return [found[file] for file in files]


def _state(file: MotionFile) -> str:
    robot, rate = file.form
    return repr([file.stamp, file.hints, file.borrowed, robot.name, robot.joints, rate])


def _read(path: Path) -> dict[str, tuple[str | None, Verdicts]]:
    def checked(fields: list) -> Checked:
        frames, digest, detected, fps, orders, shown, defects = fields
        flaws = [Defect(*defect) for defect in defects]
        return Checked(frames, digest, detected, fps, Orders(*orders), Orders(*shown), flaws)

    try:
        return {
            file: (state, {part: checked(fields) for part, fields in verdicts.items()})
            for file, (state, verdicts) in json.loads(path.read_bytes()).items()
        }
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
