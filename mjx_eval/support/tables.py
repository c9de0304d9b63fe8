"""Tables of text, and the forms they are written in."""

import csv
import html
import io
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import rich.box
import rich.console
import rich.table
from rich.text import Text

_LATEX = {ord(mark): rf"\{mark}" for mark in "&%$#_{}"} | str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these two would be read as part of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)
_LATEX_ROWS = 30  # a float cannot be longer than its page
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*)?")  # or the dash that stands for no value


@dataclass(frozen=True)
class Table:
    """Rich prints it and a notebook shows it. Cells are plain text, whatever they hold."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    notes: Sequence[str] = ()  # lines below the table
    groups: Sequence[str] = ()  # what each column's header starts with; LaTeX writes it once

    def _escaped(self, escape: Callable[[str], str]) -> "Table":
        def each(texts: Iterable[str]) -> list[str]:
            return [escape(one_line(text)) for text in texts]

        (title,) = each([self.title])
        rows = [each(row) for row in self.rows]
        return Table(each(self.header), rows, title, each(self.notes), each(self.groups))

    def __rich__(self) -> rich.console.Group:
        text = self._escaped(str)
        table = rich.table.Table(
            box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
        )
        for i, name in enumerate(text.header):
            table.add_column(Text(name), justify="right" if i else "left", overflow="fold")
        for row in text.rows:
            table.add_row(*map(Text, row))
        title = [Text(text.title, "bold")] if text.title else []
        return rich.console.Group(*title, table, *map(Text, text.notes), "")

    def markdown(self) -> str:
        text = self._escaped(lambda cell: re.sub(r"[\\`*_\[\]<>|&~#$]", r"\\\g<0>", cell))
        rule = ["---:" if i else ":---" for i in range(len(text.header))]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in [text.header, rule, *text.rows])
        title = [f"**{text.title}**"] if text.title else []
        return "\n\n".join([*title, grid, *text.notes]) + "\n"

    def latex(self) -> str:
        """Floats that need booktabs and graphicx. The title and notes are the caption."""
        text = self._escaped(lambda cell: re.sub("-(?=-)", "-{}", cell.translate(_LATEX)))
        caption = " ".join([f"{text.title}." if text.title else "", *text.notes]).strip()
        kind, floats = "table*" if text.groups else "table", []
        for start in range(0, len(text.rows) or 1, _LATEX_ROWS):
            lines = [rf"\begin{{{kind}}}", r"\centering"]
            lines += [rf"\caption{{{caption}}}"] if caption and not start else []
            lines += [
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{l{'r' * (len(text.header) - 1)}}}",
                r"\toprule",
                *_latex_header(text.header, text.groups),
                r"\midrule",
                *map(_latex_row, text.rows[start : start + _LATEX_ROWS]),
                r"\bottomrule",
                r"\end{tabular}}",
                rf"\end{{{kind}}}",
            ]
            floats.append("\n".join(lines) + "\n")
        return "\\clearpage\n".join(floats)

    def csv(self) -> str:
        """The header and rows alone."""
        return csv_text(self.header, self.rows)

    def html(self) -> str:
        text = self._escaped(html.escape)

        def line(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"

        caption = f"<caption>{text.title}</caption>" if text.title else ""
        body = "\n".join(line("td", row) for row in text.rows)
        notes = "".join(f"<p>{note}</p>" for note in text.notes)
        head = f"<thead>{line('th', text.header)}</thead>"
        return f"<table>{caption}{head}\n<tbody>{body}</tbody></table>{notes}"

    _repr_html_ = html


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_header(header: Sequence[str], groups: Sequence[str]) -> list[str]:
    if not groups:
        return [_latex_row(header)]
    spans, rules, done = [], "", 0
    for group, members in itertools.groupby(groups):
        width = len(list(members))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{group}}}")
        rules += rf"\cmidrule(lr){{{done + 1}-{done + width}}}" if group else ""
        done += width
    names = (name.removeprefix(group).strip() for name, group in zip(header, groups, strict=True))
    return [_latex_row(spans), rules, _latex_row(names)]


def one_line(text: str) -> str:
    """Line breaks would end a row, and escape codes would drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def number(value: float | None, decimals: int, scale: float = 1, sign: str = "") -> str:
    return "-" if value is None else f"{scale * value:{sign}.{decimals}f}"


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def cell(value: Any) -> Any:
        risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if risky and not _SIGNED_NUMBER.fullmatch(value) else value

    text = io.StringIO()
    csv.writer(text).writerows([cell(value) for value in row] for row in [header, *rows])
    return text.getvalue()
