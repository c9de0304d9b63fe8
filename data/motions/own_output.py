"""Tell what mjx-eval wrote from a user's clips, so that a search never takes it for input."""

import json
from collections.abc import Iterable
from pathlib import Path

from mjx_eval.support.errors import InputError
from mjx_eval.support.files import write_text
from mjx_eval.support.formats import check_version
from mjx_eval.support.text_table import read_json

FORMAT_VERSION = 1
CONVERTED_RECORD = ".converted.json"

# A file that only one of our commands writes, and what that command puts beside it.
_RUN = ("clips.csv", "rollouts/[0-9][0-9][0-9][0-9][0-9][0-9]*.npz")
_WRITTEN_BESIDE = {
    "run.json": _RUN,
    "results.json": _RUN,
    "000/run.json": ("sweep.csv",),
    "plausibility.json": ("plausibility.csv",),
    "training.json": ("scorer.npz", "curves.csv"),
    "rollouts.jsonl": ("motions", "*rlhf_rollout*"),
}


def results_in(folder: Path) -> set[Path]:
    """The files and folders here that are some command's results."""
    signs = [sign for sign in _WRITTEN_BESIDE if (folder / sign).is_file()]
    return {path for sign in signs for name in _WRITTEN_BESIDE[sign] for path in folder.glob(name)}


def converted_in(folder: Path) -> set[Path]:
    """The clips that `convert` wrote with this folder as its output, or had yet to write."""
    return {folder / name for name in _converted_names(folder)}


def record_conversion(folder: Path, names: Iterable[str]) -> None:
    """Nothing in a converted clip tells it from an original. Call this before writing any."""
    files = sorted({*_converted_names(folder), *names})
    folder.mkdir(parents=True, exist_ok=True)
    record = {"format_version": FORMAT_VERSION, "files": files}
    write_text(folder / CONVERTED_RECORD, json.dumps(record))


def _converted_names(folder: Path) -> list[str]:
    if not (path := folder / CONVERTED_RECORD).is_file():
        return []
    match read_json(path):
        case {"format_version": version, "files": [*names]}:
            check_version(version, FORMAT_VERSION, path)
            return [str(name) for name in names]
    raise InputError(f"{path} is damaged; delete it")
