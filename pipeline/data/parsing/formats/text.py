"""Read CSV and TSV. Arrow parses a chunk if it can, and Python's csv module if not."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.column import Form
from pipeline.data.parsing.formats import layout, margins
from pipeline.data.parsing.formats.dialect import Row
from pipeline.data.parsing.formats.layout import Layout
from pipeline.data.parsing.formats.lines import Chunk, Lines
from pipeline.data.parsing.formats.reader import Batch, Header
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Reading

_NOTES_CHARACTERS = 2**15
_GAPS = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]


@dataclass(frozen=True)
class CsvReader:
    """This reads a file of delimited text, whose layout was judged from its first lines."""

    lines: Lines
    layout: Layout
    quote_stated: bool

    @classmethod
    def opened(cls, file: File, reading: Reading, expected: Sequence[str]) -> "CsvReader":
        lines = Lines(file, reading.encoding)
        found = layout.of_csv(lines.first(reading.skip_lines or 0), reading, expected)
        return cls(lines, found, reading.quote is not None)

    @property
    def header(self) -> Header:
        return self.layout.header

    def sample(self) -> Batch:
        skip = self.layout.skip
        text = "".join(self.lines.first(skip)[skip:]) + "\n"
        chunk = Chunk(text[: self.layout.dialect.cut(text)], lambda: skip, last=True)
        return self._batch(chunk, dict.fromkeys(range(len(self.header.names))))

    def pieces(self) -> Sequence[range | None]:
        return self.lines.pieces()

    def batches(self, piece: range | None, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        for chunk in self.lines.chunks(piece, self.layout.skip, self.layout.dialect.cut):
            yield self._batch(chunk, wanted)

    def _batch(self, chunk: Chunk, wanted: Mapping[int, Form | None]) -> Batch:
        chunk, empty = self._without_notes(chunk) if chunk.last else (chunk, 0)
        columns = self._quickly(chunk.text, wanted) or self._quickly(chunk.text, {})
        if columns is None:
            mark = re.escape(self.layout.dialect.delimiter)
            empty += len(re.findall(f'^[ "]*+{mark}[ "{mark}]*+$', chunk.text, re.MULTILINE))
            rows = [row for _, row in self._rows(chunk)]
            width = range(len(self.header.names))
            columns = [pa.array([row[i] for row in rows], pa.string()) for i in width]

        def place(row: int) -> str:
            return f"line {chunk.before() + list(self._rows(chunk))[row][0]}"

        return Batch(len(columns[0]), {i: columns[i] for i in wanted}, place, empty)

    def _without_notes(self, chunk: Chunk) -> tuple[Chunk, int]:
        """Cut off the notes below the table, and count them."""
        dialect = self.layout.dialect
        start = dialect.cut(chunk.text[:-_NOTES_CHARACTERS])
        lines = io.StringIO(chunk.text[start:]).readlines()
        rows = list(dialect.rows(lines))
        if not (count := margins.notes(rows)):
            return chunk, 0
        (line, row), text = rows[-count - 1], chunk.text[:start]
        return replace(chunk, text=text + "".join(lines[: line + "".join(row).count("\n")])), count

    def _quickly(self, text: str, wanted: Mapping[int, Form | None]) -> list[pa.Array] | None:
        """Parse a chunk with Arrow, or give None unless the slow parser is sure to agree."""
        dialect, width = self.layout.dialect, len(self.header.names)
        if dialect.delimiter == " " or self.layout.fields < max(width, 2) or self._unusual(text):
            return None
        numbers = {i: f for i, f in wanted.items() if f and f.kind == "number" and not f.unit}
        mark = "," if any(form.pattern == "," for form in numbers.values()) else "."
        typed = {i for i, form in numbers.items() if (form.pattern or ".") == mark}
        kinds = [pa.float64() if i in typed else pa.string() for i in range(self.layout.fields)]
        with suppress(pa.ArrowInvalid):
            columns = dialect.columns(text, kinds, decimal_point=mark, null_values=_GAPS)
            broken = dialect.quote and dialect.quote in text and any(map(_has_line_break, columns))
            stray = any(not _blank(column).all() for column in columns[width:])
            if not (broken or stray or self._has_other_rows(columns[:width])):
                return columns[:width]
        return None

    def _unusual(self, text: str) -> bool:
        dialect = self.layout.dialect
        quote, delimiter = dialect.quote, re.escape(dialect.delimiter)
        spaced = quote and quote in text and f" {quote}" in text
        return "\ufeff" in text or bool(spaced and re.search(f"(^|[\n{delimiter}]) +{quote}", text))

    def _has_other_rows(self, columns: Sequence[pa.Array]) -> bool:
        """Tell whether a row may be empty, or the header again."""
        suspect = np.ones(len(columns[0]), bool)
        for name, column in zip(self.layout.written or self.header.names, columns, strict=True):
            again = _true(pc.equal(column, name)) if column.type == pa.string() else False
            suspect &= _blank(column) | again
            if not suspect.any():
                return False
        return True

    def _rows(self, chunk: Chunk) -> Iterator[Row]:
        names, lines = list(self.header.names), io.StringIO(chunk.text).readlines()
        for number, row in self.layout.dialect.rows(lines):
            if "\n" in (joined := "".join(row)) and not self.quote_stated:
                self._check_break(lines[number - 1 : number + joined.count("\n")], chunk, number)
            if len(row) < len(names) or "".join(row[len(names) :]).strip():
                raise InputError(
                    f"line {chunk.before() + number} has {len(row)} fields where {len(names)} are "
                    "expected. Correct or remove that line. If the table was misjudged, add "
                    "--read skip_lines=N or --read delimiter=MARK."
                )
            if not self.layout.is_header(row):
                yield number, row

    def _check_break(self, lines: Sequence[str], chunk: Chunk, number: int) -> None:
        """Refuse two stray quotes, which would turn the rows between them into one value."""
        marks = self.layout.fields - 1
        if all(
            line.count(self.layout.dialect.delimiter) == marks for line in lines if line.strip()
        ):
            raise InputError(
                f"line {chunk.before() + number} opens a quotation mark that takes in the rows "
                "below it. Remove the mark, or add --read 'quote=\"' if the value has line breaks."
            )


def _true(flags: pa.Array) -> HostArray:
    return np.asarray(flags.to_numpy(zero_copy_only=False), bool)


def _blank(column: pa.Array) -> HostArray:
    if column.type != pa.string():
        return _true(column.is_null())
    return _true(pc.equal(pc.utf8_trim(column, " \t\x1a\xa0"), ""))


def _has_line_break(column: pa.Array) -> bool:
    return bool(column.type == pa.string() and pc.any(pc.match_substring(column, "\n")).as_py())
