"""Read the cells of an Excel workbook's sheets, at a cost that grows only with the cells in use.

openpyxl's own rows are padded to their last cell, and tell neither of merged cells nor whether a
formula has a saved value. So it opens the workbook, and the sheets' XML is read here.
"""

import io
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from xml.etree import ElementTree

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import from_excel, from_ISO8601

_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
# A row's values by column, counted from 0. None is an error, or a formula with no saved value.
Cells = dict[int, Any]


@dataclass
class Sheet:
    """A sheet holds the cells that are in use, and where its formulas and merged cells lie."""

    rows: dict[int, Cells] = field(default_factory=dict)  # by number, and none is empty
    unsaved: list[tuple[int, int]] = field(default_factory=list)  # rows and columns of formulas
    spans: list[tuple[int, range]] = field(default_factory=list)  # rows and their merged columns


class Workbook:
    """A workbook knows which of its sheets are visible, and reads any of them."""

    def __init__(self, content: bytes) -> None:
        self._source = source = ExcelReader(io.BytesIO(content), read_only=True, keep_links=False)
        source.read()
        self._parts = {sheet.name: part.target for sheet, part in source.parser.find_sheets()}
        self.visible = {s.title: s.sheet_state == "visible" for s in source.wb.worksheets}
        settings = ElementTree.fromstring(source.archive.read(source.parser.workbook_part_name))
        self._uncalculated = settings.find(f"{_XML}calcPr[@fullCalcOnLoad='1']") is not None
        self._time_format = cache(self._find_time_format)

    def sheet(self, name: str, most_rows: int | None = None) -> Sheet:
        """Read a sheet, or its first rows. A value merged down counts in each of its rows."""
        sheet, formulas, merged, number = Sheet(), [], [], 0
        with self._source.archive.open(self._parts[name]) as stream:
            for _, element in ElementTree.iterparse(stream):
                if element.tag == f"{_XML}mergeCell":
                    merged.append(range_boundaries(element.attrib["ref"]))
                elif element.tag == f"{_XML}row":
                    number = int(float(element.get("r", number + 1)))
                    for column, cell in _numbered(element):
                        value, kind = self._value(cell), cell.get("t")
                        # A formula whose result is an empty text has the kind "str".
                        if formula := cell.find(f"{_XML}f") is not None and kind != "str":
                            formulas.append((number, column, kind, cell.findtext(f"{_XML}v")))
                        if value is not None or formula or kind == "e":
                            sheet.rows.setdefault(number, {})[column] = value
                    element.clear()
                    if len(sheet.rows) == most_rows:
                        break
        # XlsxWriter saves 0 for every formula, and leaves it to Excel to calculate them.
        blank = self._uncalculated and all(saved in ("0", "", None) for *_, saved in formulas)
        sheet.unsaved = [(row, column) for row, column, _, saved in formulas if blank or not saved]
        numbers = list(sheet.rows)
        for left, top, right, bottom in merged:
            if left - 1 in (first := sheet.rows.get(top, {})):
                for row in numbers[bisect(numbers, top) - 1 : bisect(numbers, bottom)]:
                    sheet.rows[row][left - 1] = first[left - 1]
                    sheet.spans += [(row, range(left - 1, right))] * (right > left)
        return sheet

    def _value(self, cell: ElementTree.Element) -> Any:
        kind, text = cell.get("t", "n"), cell.findtext(f"{_XML}v")
        if kind == "inlineStr":
            runs = [*cell.iterfind(f"{_XML}is/{_XML}t"), *cell.iterfind(f"*/{_XML}r/{_XML}t")]
            text = "".join(run.text or "" for run in runs)
        elif kind == "s" and text:
            text = str(self._source.shared_strings[int(text)])
        if kind == "e" or not (text and text.strip()):
            return None
        if kind != "n":
            return text == "1" if kind == "b" else from_ISO8601(text) if kind == "d" else text
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
        if not (style := self._time_format(cell.get("s", "0"))):
            return number
        try:
            return from_excel(number, self._source.wb.epoch, timedelta=style == "duration")
        except (OverflowError, ValueError):  # Excel shows it as an error too
            return None

    def _find_time_format(self, style: str) -> str:
        cell = ReadOnlyCell(self._source.wb.worksheets[0], 1, 1, None, style_id=int(style))
        shown = cell.number_format if int(style) else None
        return "duration" if is_timedelta_format(shown) else "date" * is_date_format(shown)


def _numbered(row: ElementTree.Element) -> Iterator[tuple[int, ElementTree.Element]]:
    column = -1
    for cell in row:
        column = coordinate_to_tuple(name)[1] - 1 if (name := cell.get("r")) else column + 1
        if len(cell):  # one with no content has only a style
            yield column, cell
