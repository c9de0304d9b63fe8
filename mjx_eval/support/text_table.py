"""Tables in text files, as programs, spreadsheets and people save them."""

import contextlib
import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mjx_eval.support.errors import InputError
from mjx_eval.support.limits import MOST_TEXT_BYTES, check_size

DELIMITERS = ("\t", ";", "|", ",")
_SPACES = " "
_FILLER = "".join(DELIMITERS) + ' "\xa0\x1a'

type Line = tuple[int, str]  # its number, from 1, and its text


@dataclass(frozen=True)
class NumberTable:
    values: np.ndarray  # (rows, columns) float64; "nan" and "inf" are left for the caller to judge
    header: tuple[str, ...]  # one name for each column, or empty if there are none
    above: tuple[str, ...]  # every line before the numbers: titles, settings, the header


def read_lines(path: Path) -> list[Line]:
    """The lines that hold more than spaces and delimiters."""
    check_size(path.stat().st_size, path, MOST_TEXT_BYTES)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    return [(i, line) for i, line in enumerate(text.split("\n"), 1) if line.lstrip(_FILLER)]


def read_json(path: Path) -> Any:
    check_size(path.stat().st_size, path, MOST_TEXT_BYTES)
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON in UTF-8 ({error}); correct it") from error


def cells_of(line: str, delimiter: str) -> list[str]:
    if delimiter == _SPACES:
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a cell of absurd length
        cells = [line]
    return [cell.strip() for cell in cells]


def letters_of(text: str) -> str:
    """Spellings that differ only in case, spaces and punctuation have the same letters."""
    return re.sub(r"[\W_]", "", text.casefold())


def to_number(cell: str) -> float | None:
    """Accepts a decimal comma. None if the cell is not a number."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    except ValueError:
        return None


def read_number_table(path: Path) -> NumberTable:
    """Rows of numbers below any titles and header. A first column that counts rows is dropped."""
    lines = read_lines(path)
    delimiter = _delimiter([text for _, text in lines[-5:]])
    start = next((i for i, (_, line) in enumerate(lines) if _is_data(line, delimiter)), None)
    if start is None:
        raise InputError(f"{path} holds no rows of numbers; give a table with a row per frame")
    first_row = [to_number(cell) for cell in cells_of(lines[start][1], delimiter)]
    if len(first_row) > 3 and _only_counts(first_row) and len(lines) > start + 1:
        start += 1
    above = tuple(line for _, line in lines[:start])
    values, columns = _parse(path, lines[start:], delimiter)
    header = _header(above, delimiter, columns)
    if _only_counts(values[:, 0].tolist()) and not (
        header and header[0].lower().startswith("time")
    ):
        values, header = values[:, 1:], header[1:]
    return NumberTable(values, header if any(header) else (), above)


def _delimiter(sample: list[str]) -> str:
    """The one that yields the most numbers."""
    present = [d for d in (*DELIMITERS, _SPACES) if d in "".join(sample)] or [_SPACES]
    if len(present) == 1:
        return present[0]
    return max(present, key=lambda d: sum(sum(_are_numbers(line, d)) for line in sample))


def _are_numbers(line: str, delimiter: str) -> list[bool]:
    return [to_number(cell) is not None for cell in cells_of(line, delimiter) if cell]


def _is_data(line: str, delimiter: str) -> bool:
    """Mostly numbers, so that a damaged first row is reported and not taken for a title."""
    numbers = _are_numbers(line, delimiter)
    return sum(numbers) >= 2 and 2 * sum(numbers) > len(numbers)


def _only_counts(numbers: Sequence[float | None]) -> bool:
    """A row or a column that goes up by one is an index, and no part of the data."""
    known = np.array([number for number in numbers if number is not None])
    return len(known) > 1 and known[0].is_integer() and bool((np.diff(known) == 1).all())


def _parse(path: Path, lines: list[Line], delimiter: str) -> tuple[np.ndarray, list[int]]:
    """The numbers, and which cells of a line they came from."""
    with contextlib.suppress(ValueError):  # NumPy is quicker, for the files that it can read
        split_at = None if delimiter == _SPACES else delimiter
        values = np.loadtxt((text for _, text in lines), delimiter=split_at, comments=None, ndmin=2)
        return values, list(range(values.shape[1]))
    lines = [(i, text) for i, text in lines if text[0] != "#" or _is_data(text, delimiter)]
    # Empty columns and columns of notes are left out.
    sample = [cells_of(text, delimiter) for _, text in lines[:3]]
    columns = sorted({i for row in sample for i, x in enumerate(row) if to_number(x) is not None})
    values, marks = np.empty((len(lines), len(columns))), set()
    for row, (number, text) in zip(values, lines, strict=True):
        cells, where = cells_of(text, delimiter), f"{path}, line {number}"
        numbers = {i: x for i, x in enumerate(map(to_number, cells)) if x is not None}
        if odd := numbers.keys() ^ columns:
            cell = "".join(cells[min(odd) : min(odd) + 1])[:40]
            fault = "has no column" if min(odd) in numbers else "is not a number"
            raise InputError(
                f"{where}, column {min(odd) + 1}: {f'{cell!r} {fault}' if cell else 'no value'};"
                " give a plain number in each cell, or remove the row"
            )
        marks |= {mark for mark in ".," if mark in "".join(cells[i] for i in columns)}
        if len(marks) > 1:
            raise InputError(
                f"{where}: the numbers hold both points and commas; save them with one decimal"
                " mark and no thousands separator"
            )
        row[:] = list(numbers.values())
    return values, columns


def _header(above: tuple[str, ...], delimiter: str, columns: list[int]) -> tuple[str, ...]:
    """Of the full lines right above the numbers, the most varied: units and groups repeat."""
    full: list[tuple[str, ...]] = []
    for height, line in enumerate(reversed(above)):
        names = cells_of(line.removeprefix("#"), delimiter)
        if not full and len(names) == columns[-1] and names[0]:  # an index need have no name
            names.insert(0, "")
        sentence = delimiter == _SPACES and len(names) > columns[-1] + 1
        if not sentence and len(names) > columns[-1] and all(names[i] for i in columns[1:]):
            full.insert(0, tuple(names[i] for i in columns))
        elif height:  # the lowest line may hold units for only some columns
            break
    return max(full, key=lambda names: len(set(names)), default=())
