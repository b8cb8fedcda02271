"""Read the objects of a JSON file as chunks with one on each line, however the file sets them."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pipeline.data import words
from pipeline.data.parsing.formats import lines
from pipeline.data.parsing.formats.lines import Chunk, Lines
from pipeline.errors import InputError

ADVICE = "Write one object a line, or an array of objects, as to_json(orient='records') does."
# So many rows must follow an object, before it can be told from them.
_FEWEST_ROWS, _JUDGED_ROWS = 5, 200
_BETWEEN = re.compile(r"[\s,]*")


class WholeNumeral(str):
    """Numbers stay text, so that they keep every digit. This one has no fraction."""


class RealNumeral(str):
    """This number has a fraction or an exponent."""


_DECODER = json.JSONDecoder(
    parse_int=WholeNumeral, parse_float=RealNumeral, parse_constant=RealNumeral
)


@dataclass(frozen=True)
class JsonObjects:
    """This reads the objects of a JSON file, however they are laid out."""

    lines: Lines
    by_line: bool  # or they are in an array, or indented over several lines
    skip: int = 0  # the lines before the first row

    @classmethod
    def of(cls, source: Lines) -> "JsonObjects":
        start = next(source.parts())[0].lstrip()
        first = start.partition("\n")[0].rstrip()
        return cls(source, not (first.startswith("[") or first.endswith(("{", ","))))

    def without_metadata(self, expected: Sequence[str]) -> "JsonObjects":
        """Skip a first line that has no key of the rows below it, nor any that is `expected`.

        Those rows must all share a key. Otherwise the first could be a sparse row like them.
        """
        if not self.by_line:
            return self
        chunk = Chunk("".join(self.lines.first()), int)
        judged = itertools.islice(self.parsed(chunk), _JUDGED_ROWS)
        first, *rows = [set(map(words.tidy, row)) for row in judged] or [set[str]()]
        is_table = len(rows) >= _FEWEST_ROWS and set.intersection(*rows)
        if not is_table or first & set(expected).union(*rows):
            return self
        return replace(self, skip=chunk.line_of(0, str.strip))

    def pieces(self) -> list[range | None]:
        return self.lines.pieces() if self.by_line else [None]

    def chunks(self, piece: range | None) -> Iterator[Chunk]:
        return self.lines.chunks(piece, self.skip) if self.by_line else self._relined()

    def parsed(self, chunk: Chunk) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(filter(str.strip, chunk.text.split("\n"))):
            row = None
            with suppress(ValueError, RecursionError):
                row = _DECODER.decode(line)
            if not isinstance(row, dict):
                raise InputError(f"{self.place(chunk, number)} is not a JSON object. {ADVICE}")
            yield row

    def place(self, chunk: Chunk, row: int) -> str:
        return f"{'line' if self.by_line else 'record'} {chunk.line_of(row, str.strip)}"

    def _relined(self) -> Iterator[Chunk]:
        rest, done, closing = "", 0, None
        for more, last in self.lines.parts():
            text, records = rest + more, []
            if closing is None and (text := text.lstrip()):
                closing, text = "]" * text.startswith("["), text.removeprefix("[")
            start = _after_separators(text, 0)
            with suppress(ValueError, RecursionError):
                while text.startswith("{", start):
                    end = _DECODER.raw_decode(text, start)[1]
                    records.append(text[start:end].replace("\n", " ") + "\n")
                    start = _after_separators(text, end)
            yield Chunk("".join(records), partial(int, done))
            rest, done = text[start:], done + len(records)
            if len(rest) > lines.LONGEST_LINE or (last and rest.strip() != (closing or "")):
                raise InputError(f"record {done + 1} is cut short, or is not an object. {ADVICE}")


def _after_separators(text: str, start: int) -> int:
    found = _BETWEEN.match(text, start)
    return found.end() if found else start
