"""Write a folder whole or not at all."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from mjx_eval.data.errors import InputError
from mjx_eval.data.files import draft_of, remove_drafts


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
