"""Describe how a text file separates and quotes its values."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.csv

from pipeline.data.parsing.formats.lines import LONGEST_LINE, after_last_line

Row = tuple[int, list[str]]  # the number of its first line, and its values


@dataclass(frozen=True)
class Dialect:
    """A dialect is the marks with which a text file separates and quotes its values."""

    delimiter: str
    quote: str = '"'

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Parse text in the slow way, which forgives most. Rows with no value are left out."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        reader = csv.reader(
            map(self._cleaned, lines),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        first = 1
        for row in reader:
            if "".join(row).strip(" \t\x1a\xa0") or (row == [""] and self.quote):
                yield first, row
            first = reader.line_num + 1

    def columns(self, text: str, kinds: Sequence[pa.DataType], **options: Any) -> list[pa.Array]:
        """Parse text in the quick way. Arrow raises `ArrowInvalid` if a row does not fit."""
        data, types = text.encode(), {str(place): kind for place, kind in enumerate(kinds)}
        parsed = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=list(types)
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, quote_char=self.quote or False),
            pyarrow.csv.ConvertOptions(column_types=types, **options),
        )
        return [column.combine_chunks() for column in parsed.columns]

    def _cleaned(self, line: str) -> str:
        line = line.removeprefix("\ufeff")  # as where files were joined
        if line.isspace():
            return "\n"
        return " ".join(line.split()) + "\n" if self.delimiter == " " else line

    def cut(self, text: str) -> int:
        """Measure the whole rows at the start of a text. A quoted value may hold line breaks."""
        if not self.quote or self.quote not in text:
            return after_last_line(text)
        q, d = self.quote, re.escape(self.delimiter)
        quoted = f" *+{q}(?:[^{q}]++|{q}{q})*+{q}"
        value = f"(?:{quoted}|(?! *+{q}))[^{d}\n]*+"
        whole = re.match(f"(?:{value}(?:{d}{value})*+\n)*+", text)
        return whole.end() if whole else 0
