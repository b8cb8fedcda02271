"""Read one sheet of an Excel workbook, whose title and header are found as in a CSV file."""

import csv
import io
import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import pyarrow as pa

from pipeline.data.parsing.formats import layout, reader
from pipeline.data.parsing.formats.typed import TypedReader
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

_JUDGED_ROWS = 300
_Cells = Sequence[Any]


def opened(file: File, reading: Reading, expected: Sequence[str]) -> TypedReader:
    """Read the whole sheet into memory, since it can only be read from its start."""
    rows = _sheet(file, reading.sheet)
    filled = {i for row in rows for i, cell in enumerate(row) if cell is not None}
    if not filled:
        raise InputError("it has no rows. Check that it was saved whole.")
    span = range(min(filled), max(filled) + 1)
    rows = [[row[i] if i < len(row) else None for i in span] for row in rows]
    lines = list(map(_line, rows[: (reading.skip_lines or 0) + _JUDGED_ROWS]))
    found = layout.of_csv(lines, replace(reading, delimiter=",", quote='"'), expected)
    width, body = len(found.header.names), []
    for number, row in enumerate(rows[found.skip :], found.skip + 1):
        if any(cell is not None for cell in row[width:]):
            raise InputError(f"row {number} has a value to the right of the table. Remove it.")
        if any(cell is not None for cell in row) and tuple(row[:width]) != found.header.names:
            body.append((number, row))
    columns = [_column([row[i] for _, row in body]) for i in range(width)]
    numbers = [number for number, _ in body]
    return TypedReader(found.header, [0, len(body)], partial(_slices, columns), numbers)


def _sheet(file: File, name: str | None) -> list[_Cells]:
    openpyxl = reader.extra("openpyxl", "excel")
    with file.opened() as stream:
        content = io.BytesIO(stream.read())
    with reader.understood("an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles, which hold no values
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state them wrongly
            asked = name is not None or sheet.sheet_state == "visible"
            if asked and any(c is not None for c in itertools.chain.from_iterable(sheet.values)):
                sheets[sheet.title] = sheet
        return list(sheets[reader.chosen(list(sheets), name, "sheet")].values)


def _line(row: _Cells) -> str:
    line = io.StringIO()
    cells = ["" if cell is None else " ".join(str(cell).split()) for cell in row]
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _column(cells: _Cells) -> pa.Array:
    kinds = {type(cell) for cell in cells if cell is not None}
    plain = kinds in ({bool}, {datetime}, {timedelta})
    if plain or (kinds <= {int, float} and all(abs(cell or 0) < 2**53 for cell in cells)):
        return pa.array(cells)
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _slices(
    columns: Sequence[pa.Array], rows: range, positions: Sequence[int], size: int
) -> Iterator[Sequence[pa.Array]]:
    for start in rows[::size]:
        yield [columns[position][start : min(start + size, rows.stop)] for position in positions]
