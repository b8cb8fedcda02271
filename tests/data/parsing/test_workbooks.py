"""Workbooks as people lay them out give the table that they show."""

import zipfile
from datetime import datetime, timedelta

import openpyxl
import pytest

from pipeline import InputError, Reading
from pipeline.data.parsing.formats import excel
from tests.data.parsing.test_other_tools import read

ROWS = [["site", "x", "y"], ["p", 0.5, 1], ["p", 1.5, 4], ["q", 2.5, 9]]
TABLE = {"site": ["p", "p", "q"], "x": [0.5, 1.5, 2.5], "y": [1, 4, 9]}


@pytest.fixture
def saved(tmp_path):
    def saved(rows, merged=(), cells=(), **sheets):
        book = openpyxl.Workbook()
        for title, lines in {"Sheet": rows, **sheets}.items():
            sheet = book[title] if title in book else book.create_sheet(title)
            for line in lines:
                sheet.append(line)
        for place in merged:
            book.active.merge_cells(place)
        for place in cells:
            book.active[place] = cells[place]
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return saved


@pytest.mark.parametrize(
    ("rows", "more"),
    [
        (ROWS, {"merged": ["A2:A3"]}),
        ([["site", "Sizes"], [None, "x", "y"], *ROWS[1:]], {"merged": ["A1:A2", "B1:C1"]}),
        ([["Plots"], *[[]] * 400, *ROWS, [], ["Notes"], ["Printed:", datetime(2026, 1, 2)]], {}),
        (ROWS, {"cells": {"XFD1048576": "x", "XFD3": "see above"}}),
        ([*ROWS[:2], *ROWS[::2], ROWS[3]], {}),
        (ROWS, {"Foreword": [["These are plots."]], "Dictionary": [["x", "metres"]] * 9}),
    ],
)
def test_what_surrounds_a_table_changes_nothing(saved, rows, more):
    assert read(saved(rows, **more)) == TABLE


def test_a_value_merged_over_a_block_counts_in_each_cell(saved):
    assert read(saved(ROWS, merged=["B2:C3"])) == TABLE | {"x": [0.5, 0.5, 2.5], "y": [0.5, 0.5, 9]}


def test_cells_keep_their_types_and_errors_are_gaps(saved):
    row = [True, datetime(2026, 1, 2, 3), timedelta(hours=30), "a", -2]
    found = read(saved([list("abcde"), row, ["#DIV/0!", "#REF!", "#NUM!", "#VALUE!", "#N/A"]]))
    assert list(found.values()) == [[value, None] for value in row]


@pytest.mark.parametrize("value", [b"", b"0"])
def test_a_formula_that_was_never_calculated_is_refused_unless_ignored(saved, load, value):
    path = saved(ROWS, cells={"B3": "=3/2"})
    with pytest.raises(InputError, match="row 3 has a formula with no saved value in column 'x'"):
        load(with_result(path, value), "u.xlsx")
    assert load(with_result(path, value), "u.xlsx", reading=Reading(ignore="x")).rows == 3
    assert load(with_result(path, b"1.5"), "u.xlsx").table.read(range(1, 2))[0, 1] == 1.5


def with_result(path, value):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(path.with_stem("new"), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v />", b"<v>%b</v>" % value))
    return path.with_stem("new").read_bytes()


def test_too_many_cells_are_refused(saved, monkeypatch):
    monkeypatch.setattr(excel, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="more than 10 cells"):
        read(saved(ROWS))
