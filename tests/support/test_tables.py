import csv
import io
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from mjx_eval.support.tables import Table

AWKWARD = [
    "<script>alert(1)</script> &amp;",
    "a|b \\| *c* _d_ `e` ~~f~~",
    "![x](y) [bold]z[/bold]",
    "日本語 $1$ #2",
]


def table_of(text):
    return Table([text, "n"], [[text, "1"]], text, [text])


def texts_in(markup):
    page = ElementTree.fromstring(f"<div>{markup}</div>")
    return [text for text in page.itertext() if text.strip()]


@pytest.mark.parametrize("text", AWKWARD)
def test_cells_stay_text_in_html_markdown_and_the_terminal(text):
    table, wanted = table_of(text), [text, text, "n", text, "1", text]
    assert texts_in(table.html()) == wanted
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(table.markdown())
    assert texts_in(rendered) == wanted
    console = Console(file=io.StringIO(), width=200)
    console.print(table)
    assert console.file.getvalue().count(text) == 4


def test_line_breaks_and_escape_codes_do_not_leave_a_cell():
    assert "| a b  \\[2J | 1 |" in table_of("a\nb \x1b[2J").markdown()


def test_latex_gets_no_commands_from_cells():
    lines = Table(["n"], [["[1] \\input{x} 5% a_b & $ --c"]]).latex().splitlines()
    assert r"{[}1] \textbackslash{}input\{x\} 5\% a\_b \& \$ -{}-c \\" in lines


def test_latex_names_a_group_of_columns_once():
    table = Table(["Run", "a_b x", "a_b y", "c x"], [], groups=["", "a_b", "a_b", "c"])
    assert table.latex().splitlines()[5:8] == [
        r"\multicolumn{1}{c}{} & \multicolumn{2}{c}{a\_b} & \multicolumn{1}{c}{c} \\",
        r"\cmidrule(lr){2-3}\cmidrule(lr){4-4}",
        r"Run & x & y & x \\",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, booktabs and graphicx")
def test_wide_long_and_awkward_tables_compile_and_stay_on_the_page(tmp_path):
    names = [*AWKWARD[:3], "* ~^$#% Übung"]
    groups = ["", *(name for name in names for _ in range(3))]
    wide = Table([f"{group} Succ %" for group in groups], [groups], names[0], names, groups)
    long = Table(["Clip"], [[name] for name in names * 25])
    (tmp_path / "a.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        rf"{wide.latex()}{long.latex()}\end{{document}}",
        encoding="utf-8",
    )
    log = subprocess.check_output(["pdflatex", "-interaction=nonstopmode", "a.tex"], cwd=tmp_path)
    assert b"Overfull" not in log and b"too large" not in log
    assert long.latex().count("Übung") == 25


def test_a_spreadsheet_gets_signed_numbers_as_numbers_and_formulas_as_text():
    cells = ["-1.5", "+2", "-", "=1+1", "-1+A1", "@x", 'a,"b"']
    _, row = csv.reader(io.StringIO(Table(cells, [cells]).csv()))
    assert row == ["-1.5", "+2", "-", "'=1+1", "'-1+A1", "'@x", 'a,"b"']
