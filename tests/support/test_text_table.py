import numpy as np
import pytest

from mjx_eval import InputError
from mjx_eval.support.text_table import read_number_table

NAMES = ("x", "y", "z", "w")
VALUES = np.array([[0.5, -1.25, 3, 1e-3], [0.75, 2.5, -4, 20], [1.125, 0, 5, -0.5]])


def text(delimiter=",", cell="{:g}".format, header=NAMES, index=None, end=""):
    rows = [list(header)] * bool(header) + [[cell(v) for v in row] for row in VALUES]
    if index:
        rows = [[first, *row] for first, row in zip(index, rows, strict=True)]
    return "".join(delimiter.join(row) + end + "\n" for row in rows)


def comma(value):
    return f"{value:g}".replace(".", ",")


SAVED = {
    "clean": text(),
    "bom and crlf": "\ufeff" + text().replace("\n", "\r\n"),
    "blank lines": "\n" + text().replace("\n", "\n\n,,,\n"),
    "title": "Walk, take 2\nfps,30\n\n" + text(),
    "padded title": "sep=;\nWalk;;;\n" + text(";"),
    "decimal commas": text(";", comma),
    "quoted decimal commas": text(",", lambda v: f'"{comma(v)}"'),
    "tabs": text("\t", "{:12.4f}".format),
    "spaces": text("   "),
    "spaces after commas": text(", "),
    "numpy header": "# " + text(" "),
    "trailing delimiter": text(end=","),
    "empty first column": text(index=[""] * 4),
    "index": text(index=["", "0", "1", "2"]),
    "named index": text(index=["Frame", "1", "2", "3"]),
    "units row": text().replace("w\n", "w\nm,m,m,rad\n"),
    "some units": text().replace("w\n", "w\nm,m,,\n"),
    "group names": "root,root,root,arm\n" + text(),
    "notes": text(end=",fine. Keep").replace("20,fine. Keep", "20,"),
    "comment": text() + "# the end\n",
    "typographic minus": text().replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, how):
    (tmp_path / "t.csv").write_bytes(SAVED[how].encode())
    table = read_number_table(tmp_path / "t.csv")
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.header == NAMES


@pytest.mark.parametrize(
    "content",
    [
        text(header=()),
        text(header=(), index="012"),
        text(header="0123"),
        text(header="0123", index=["", "0", "1", "2"]),
    ],
)
def test_row_and_column_numbers_are_not_data(tmp_path, content):
    (tmp_path / "t.csv").write_text(content)
    np.testing.assert_array_equal(read_number_table(tmp_path / "t.csv").values, VALUES)


def test_a_title_is_not_the_header_of_two_columns(tmp_path):
    (tmp_path / "t.mot").write_text("Coordinates\nendheader\ntime\tknee\n0\t1\n0.1\t2\n")
    assert read_number_table(tmp_path / "t.mot").header == ("time", "knee")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            text().replace("0.5,-1.25", "#N/A,-1.25").encode(),
            "line 2, column 1: '#N/A' is not a number",
        ),
        (text().replace("0.75", "#N/A").encode(), "line 3, column 1: '#N/A' is not a number"),
        (text().replace("2.5,", ",").encode(), "line 3, column 2: no value"),
        (text()[:-8].encode(), "line 4, column 3: no value"),
        (text(";", comma).replace("20", "1.020").encode(), "line 3: the numbers hold both"),
        (text().encode("utf-16"), "not UTF-8"),
        (b"", "no rows of numbers"),
    ],
)
def test_a_damaged_or_ambiguous_table_is_refused_with_its_line(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_number_table(tmp_path / "t.csv")
