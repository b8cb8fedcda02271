"""Read one sheet of an Excel workbook, whose titles, header and notes are found as in CSV."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.data.parsing.formats import layout, margins, reader, typed
from pipeline.data.parsing.formats.dialect import Dialect, Row
from pipeline.data.parsing.formats.reader import Batch
from pipeline.data.parsing.formats.typed import TypedReader
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

if TYPE_CHECKING:
    from pipeline.data.parsing.formats.workbook import Cells, Sheet

MAX_CELLS = 50_000_000
_JUDGED_ROWS = 300
_DESCRIBING = re.compile(
    r"(?i)read[ _-]?me|about|notes|info|cover|contents|descriptions?|definitions|legend|"
    r"instructions|metadata|(data[ _])?dictionary|code[ _]?book"
)
_Rows = Sequence[tuple[int, "Cells"]]


@dataclass(frozen=True)
class _SheetReader(TypedReader):
    """This reads a sheet, and refuses a column in which a formula has no saved value."""

    unsaved: Mapping[int, int] = field(default_factory=dict)  # a formula's row, by its position

    def batches(self, piece: range | None, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        for position in sorted(wanted.keys() & self.unsaved.keys()):
            raise InputError(
                f"row {self.unsaved[position]} has a formula with no saved value in column "
                f"{self.header.names[position]!r}. Open the workbook in a spreadsheet program and "
                "save it, so that its formulas are calculated."
            )
        return super().batches(piece, wanted)


def opened(file: File, reading: Reading, expected: Sequence[str]) -> TypedReader:
    """Read the whole sheet into memory, since it can only be read from its start."""
    sheet, notes = _sheet(file, reading.sheet)
    rows = [row for row in sheet.rows.items() if row[0] > (reading.skip_lines or 0)]
    footer = margins.notes(_texts(rows[-_JUDGED_ROWS:], 0))
    if footer:
        notes.append(f"Skipped the totals or notes from row {rows[-footer][0]} on.")
        del rows[-footer:]
    left = min((min(cells) for _, cells in rows), default=0)
    found = layout.of_rows(_texts(rows[:_JUDGED_ROWS], left), Dialect(","), reading, expected)
    width = margins.reach(found.header.names)
    header = replace(
        found.header, names=found.header.names[:width], notes=(*notes, *found.header.notes)
    )
    if len(rows) * width > MAX_CELLS:
        raise InputError(f"its table spans more than {MAX_CELLS:,} cells. Save it as CSV.")
    body = []
    for number, cells in rows:
        if number > found.skip and min(cells) < left + width:
            if left + width in cells or (max(cells) > left + width and not header.named):
                raise InputError(f"row {number} has a value to the right of the table. Remove it.")
            if not found.is_header(str(cells.get(left + i, "")) for i in range(width)):
                body.append((number, cells))
    for number, span in sheet.spans:
        # A lone value merged across is a heading, which the other columns do not share.
        if number > found.skip and len(cells := sheet.rows[number]) > 1:
            cells |= dict.fromkeys(range(span[0], min(span.stop, left + width)), cells[span[0]])
    columns = [_column([cells.get(left + i) for _, cells in body]) for i in range(width)]
    numbers, end = [number for number, _ in body], rows[-1][0]
    unsaved = {i - left: row for row, i in reversed(sheet.unsaved) if found.skip < row <= end}
    slices = partial(typed.held, columns)
    return _SheetReader(header, [0, len(body)], slices, numbers, unsaved)


def _sheet(file: File, name: str | None) -> tuple["Sheet", list[str]]:
    """Read the named sheet, or else the only one with a table. Give a note of any others too."""
    reader.extra("openpyxl", "excel")
    from pipeline.data.parsing.formats.workbook import Workbook

    with file.opened() as stream:
        content = stream.read()
    with reader.understood("an Excel workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles, which hold no values
        book = Workbook(content)
        asked = (title for title, visible in book.visible.items() if visible or name is not None)
        starts = {title: rows for title in asked if (rows := book.sheet(title, _JUDGED_ROWS).rows)}
        prose = [title for title, rows in starts.items() if _describes(title, rows)]
        if name is not None or len(prose) != len(starts) - 1:
            prose = []
        chosen = reader.chosen([title for title in starts if title not in prose], name, "sheet")
        note = f"Read the sheet {chosen!r}, and took these for notes: {words.listed(prose)}."
        return book.sheet(chosen), [note] * bool(prose)


def _describes(title: str, rows: Mapping[int, "Cells"]) -> bool:
    """Tell whether a sheet is named as notes, or is mostly lines of text."""
    lines = sum(list(map(type, cells.values())) == [str] for cells in rows.values())
    return bool(_DESCRIBING.fullmatch(title.strip())) or (
        2 * lines > len(rows) and len(rows) - lines < 5
    )


def _texts(rows: _Rows, left: int) -> list[Row]:
    """Write rows as a CSV file would have them, from the column `left` on."""
    right = max((max(cells) for _, cells in rows), default=0) + 1

    def text(value: Any) -> str:
        return "#N/A" if value is None else " ".join(str(value).split())

    return [
        (number, [text(cells[i]) if i in cells else "" for i in range(left, right)])
        for number, cells in rows
    ]


def _column(cells: Sequence[Any]) -> pa.Array:
    kinds = {type(cell) for cell in cells if cell is not None}
    plain = kinds in ({bool}, {datetime}, {timedelta})
    if plain or (kinds <= {int, float} and all(abs(cell or 0) < 2**53 for cell in cells)):
        return pa.array(cells)
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
