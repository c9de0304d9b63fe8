"""Hashing, safe writing and the cache folder."""

import hashlib
import os
import re
import shutil
import tomllib
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from mjx_eval.support.errors import InputError

_DRAFT = re.compile(r"\.(.+)\.[0-9a-f]{8}\.part", re.DOTALL)


def user_path(path: str | Path) -> Path:
    """A path as a user gave it. In Python no shell has expanded its `~`."""
    return Path(path).expanduser()


def cache_dir() -> Path:
    return user_path(os.environ.get("MJX_EVAL_CACHE") or platformdirs.user_cache_dir("mjx-eval"))


def existing(path: str | Path, option: str) -> Path:
    path = user_path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path given as {option}")
    return path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"it is not TOML in UTF-8 ({cause}); correct that") from error


def draft_of(path: Path) -> Path:
    """Where `path` is written until it is whole."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")


def remove_drafts(paths: Iterable[Path]) -> None:
    """Delete what a killed command left of these files or folders, and no other file's draft."""
    names = defaultdict(set)
    for path in paths:
        names[path.parent].add(path.name)
    for folder, wanted in names.items():
        for draft in folder.glob(".*.part"):
            if (match := _DRAFT.fullmatch(draft.name)) and match[1] in wanted:
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, *, tidy: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on the disk.

    `tidy` removes its earlier drafts. Turn it off where another process may be writing one, or
    for a folder of many files, and call `remove_drafts` once for them all.
    """
    remove_drafts([path] if tidy else [])
    draft = draft_of(path)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, tidy: bool = True) -> None:
    with replacing(path, tidy=tidy) as file:
        file.write(text.encode())


def sync_folder(folder: Path) -> None:
    """A file's name reaches the disk apart from its content."""
    if os.name == "posix":  # Windows cannot open a folder, and does not need to
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
