"""Files of one JSON object a line, which are only added to and survive being killed."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def read_journal(path: Path) -> list[bytes]:
    return _whole_lines(path.read_bytes()).splitlines() if path.exists() else []


def append_to_journal(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """They are on the disk when this returns. The caller keeps other writers out."""
    lines = "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
    with path.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        if file.read(1) not in (b"", b"\n"):
            file.seek(0)
            kept = _whole_lines(file.read())
            file.truncate(len(kept))
            if kept and not kept.endswith(b"\n"):
                file.write(b"\n")
        file.write(lines.encode())
        file.flush()
        os.fsync(file.fileno())


def _whole_lines(content: bytes) -> bytes:
    """Without a last line that was cut short, and that nobody was told was saved."""
    last = content.rpartition(b"\n")[2]
    try:
        json.loads(last)
    except ValueError:
        return content.removesuffix(last)
    return content
