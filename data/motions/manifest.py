"""Lists of clips in JSON or CSV, with a family, a rate or a description for each."""

import csv
import dataclasses
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from mjx_eval.data.motions.decode import Hints
from mjx_eval.data.motions.formats import motion_suffixes
from mjx_eval.data.motions.formats.source import TABLES
from mjx_eval.support.errors import InputError
from mjx_eval.support.limits import checked_rate
from mjx_eval.support.text_table import (
    DELIMITERS,
    cells_of,
    letters_of,
    read_json,
    read_lines,
    to_number,
)

_SPELLINGS = {
    "path": ("path", "file", "filename", "filepath"),
    "family": ("category", "family"),
    "fps": ("fps", "rate", "framerate", "frequency"),
    "description": ("description", "text", "caption"),
    "source": ("source", "motionid"),
    "quat_order": ("quatorder",),
    "joint_order": ("jointorder",),
}
_FIELDS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_LINES_BEFORE_HEADER = 20

type _Row = list[tuple[str, Any]]  # column and value


@dataclass(frozen=True)
class Listed:
    """One row of a manifest."""

    path: str  # with forward slashes
    family: str = ""
    description: str = ""
    source: str = ""  # the motion that it was cut or mirrored from
    hints: Hints = Hints()  # noqa: RUF009 (frozen)


def is_manifest(path: Path) -> bool:
    if path.suffix.lower() not in TABLES:
        return path.suffix.lower() == ".json"
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(2**13).split("\n")[:_LINES_BEFORE_HEADER]
    return _first_row(start) is not None


def read_manifest(path: Path) -> list[Listed]:
    rows = _json_rows(path) if path.suffix.lower() == ".json" else _csv_rows(path)
    listed, problems = [], []
    for where, row in rows:
        try:
            listed.append(_listed(row))
        except InputError as error:
            problems.append(f"{where}: {error}")
    if len(problems) > 1:
        raise InputError("\n- ".join([f"{path} has {len(problems)} bad rows:", *problems]))
    if problems:
        raise InputError(f"{path}, {problems[0]}")
    return listed


def manifest_entry(listed: Listed) -> dict[str, Any]:
    """The row as JSON, under the benchmark's key names."""
    more = {"description": listed.description, "source": listed.source}
    more |= dataclasses.asdict(listed.hints)
    return {"path": listed.path, "category": listed.family} | {k: v for k, v in more.items() if v}


def _spelling(column: str) -> str:
    """A column's name without its unit."""
    return letters_of(column.partition("(")[0])


def _field(column: str) -> str | None:
    return _FIELDS.get(_spelling(column))


def _json_rows(path: Path) -> list[tuple[str, _Row]]:
    rows = read_json(path)
    if isinstance(rows, dict):
        lists = [value for value in rows.values() if isinstance(value, list)]
        rows = lists[0] if len(lists) == 1 and not any(map(_field, rows)) else [rows]
    if not isinstance(rows, list):
        raise InputError(f'{path} is not a manifest; give a list of {{"path", "category"}} entries')
    return [
        (f"entry {i}", list(row.items()) if isinstance(row, dict) else [("path", row)])
        for i, row in enumerate(rows, 1)
    ]


def _first_row(lines: list[str]) -> tuple[int, str, bool] | None:
    """The header or else the first clip: its index, its delimiter, and whether it is a header."""
    bare = None
    for i, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        delimiter = max(reversed(DELIMITERS), key=lambda d: len(cells_of(line, d)))
        cells = cells_of(line, delimiter) or [""]
        if all(to_number(cell) is not None for cell in cells if cell) and sum(map(bool, cells)) > 6:
            return None  # a motion, whatever its title says
        if "path" in map(_field, cells) and not any(map(_names_a_file, cells)):
            return i, delimiter, True
        if bare is None and _names_a_file(cells[0]):
            bare = i, delimiter, False
    return bare


def _names_a_file(cell: str) -> bool:
    return cell.lower().endswith(motion_suffixes())


def _csv_rows(path: Path) -> list[tuple[str, _Row]]:
    lines = read_lines(path)
    if (first := _first_row([text for _, text in lines])) is None:
        raise InputError(f"{path} has no column named path; add a header such as path,family")
    start, delimiter, has_header = first
    header = cells_of(lines[start][1], delimiter) if has_header else ["path", "family"]
    lines = [line for line in lines[start + has_header :] if not line[1].startswith("# ")]
    reader = csv.reader(
        (f"{text}\n" for _, text in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows = []
    try:
        for cells in reader:
            if "".join(cells[len(header) :]).strip():
                raise csv.Error(f"it has more cells than the columns {', '.join(header)}")
            rows.append(
                (f"line {lines[reader.line_num - 1][0]}", list(zip(header, cells, strict=False)))
            )
    except csv.Error as error:
        raise InputError(
            f"{path}, line {lines[reader.line_num - 1][0]}: {error}; name each column in a header,"
            f" and put text that holds {delimiter!r} in quotes"
        ) from error
    return rows


def _listed(row: _Row) -> Listed:
    fields: dict[str, str] = {}
    # Where a row has both `path` and `file`, say, the first of our spellings wins.
    known = [(_spelling(key), key, value) for key, value in row]
    for spelling, name in _FIELDS.items():
        for _, key, value in (cell for cell in known if cell[0] == spelling):
            if name == "description" and isinstance(value, list):
                value = " ".join(map(str, value))
            if isinstance(value, dict | list):
                raise InputError(f"its {key} is not one value; give text or a number")
            if text := "" if value is None else str(value).strip():
                fields.setdefault(name, text)
    if not fields.get("path"):
        raise InputError("has no path; add it, or remove the row")
    fps = None
    if (rate := fields.pop("fps", None)) and (fps := to_number(rate)) is None:
        raise InputError(f"its rate {rate!r} is not a number; give frames per second")
    orders = (fields.pop(name, "").lower() or None for name in ("quat_order", "joint_order"))
    hints = Hints(fps and checked_rate(fps, "its rate"), *orders)
    return Listed(**fields | {"path": PureWindowsPath(fields["path"]).as_posix()}, hints=hints)
