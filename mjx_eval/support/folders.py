"""Folders that are written whole or not at all, and those that a stopped job goes on in."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from mjx_eval.support.errors import InputError
from mjx_eval.support.files import draft_of, remove_drafts


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` once it is whole. Nothing is ever overwritten."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not empty; choose another folder")
    path = path.resolve()
    remove_drafts([path])
    draft = draft_of(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def locked(lock: Path, busy: str) -> Iterator[None]:
    """Hold the file `lock`, or raise `busy` at once if another process does."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(busy) from error
    with held:
        yield


def differing_keys(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Compared as JSON, which has no tuples."""
    return [
        key for key, value in json.loads(json.dumps(wanted)).items() if stored.get(key) != value
    ]


def holds_another(folder: Path, job: str, differing: list[str]) -> InputError:
    return InputError(
        f"{folder} holds a different {job} (other {', '.join(differing)});"
        " choose another `out=`, or delete that folder"
    )
