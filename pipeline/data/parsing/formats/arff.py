"""Read Weka's ARFF, dense or sparse. Arrow parses plain rows, and the grammar any others."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.data.parsing import dates
from pipeline.data.parsing.formats import arff_syntax
from pipeline.data.parsing.formats.arff_syntax import Attribute
from pipeline.data.parsing.formats.dialect import Dialect
from pipeline.data.parsing.formats.lines import Chunk, Lines
from pipeline.data.parsing.formats.reader import Batch, Header, check_width
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

_BATCH_CELLS = 2**22
_NO_VALUES = re.compile(r"\n[ \t,\x1a\xa0\f\v]+\n")
_Place = Callable[[int], str]


@dataclass(frozen=True)
class ArffReader:
    """This reads an ARFF file, whose attributes declare the kinds of its columns."""

    lines: Lines
    attributes: tuple[Attribute, ...]
    skip: int  # the lines before the first row
    reading: Reading

    @classmethod
    def opened(cls, file: File, reading: Reading) -> "ArffReader":
        lines, attributes = Lines(file, reading.encoding), list[Attribute]()
        text = (line for chunk in lines.chunks(None) for line in chunk.text[:-1].split("\n"))
        for number, line in enumerate(map(str.strip, text), 1):
            if line.lower().startswith("@data"):
                return cls(lines, tuple(attributes), number, reading)
            try:
                attributes += filter(None, [arff_syntax.attribute(line)])
            except InputError as error:
                raise InputError(f"line {number} {error}") from None
            check_width(len(attributes))
        raise InputError("it has no @data line. If it is CSV, add --read format=csv.")

    @cached_property
    def header(self) -> Header:
        kinds = {i: each.kind for i, each in enumerate(self.attributes) if each.kind != "text"}
        return Header(tuple(each.name for each in self.attributes), declared=kinds)

    def sample(self) -> Batch:
        chunk = Chunk("".join(self.lines.first(self.skip)[self.skip :]) + "\n", lambda: self.skip)
        return next(self._batches(chunk, dict.fromkeys(range(len(self.attributes)))))

    def pieces(self) -> Sequence[range | None]:
        return self.lines.pieces()

    def batches(self, piece: range | None, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        for chunk in self.lines.chunks(piece, self.skip):
            yield from self._batches(chunk, wanted)

    def _batches(self, chunk: Chunk, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        start, quick = 0, self._quickly(chunk.text)
        for texts in [quick] if quick else self._slowly(chunk):
            place = partial(_place, chunk, start)
            columns = {i: self._typed(i, texts[i], form, place) for i, form in wanted.items()}
            yield Batch(len(texts[0]), columns, place)
            start += len(texts[0])

    def _quickly(self, text: str) -> list[pa.Array] | None:
        """Parse a chunk with Arrow, or give None unless the result is sure to be the grammar's."""
        if any(mark in text for mark in "'\"%{") or _NO_VALUES.search("\n" + text):
            return None
        with suppress(pa.ArrowInvalid):
            parsed = Dialect(",").columns(text, [pa.string()] * len(self.attributes))
            columns = map(pc.utf8_trim_whitespace, parsed)
            gaps = pa.array(["", "?"])
            return [pc.if_else(pc.is_in(column, gaps), None, column) for column in columns]
        return None

    def _slowly(self, chunk: Chunk) -> Iterator[list[pa.Array]]:
        """Parse a bounded number of cells at a time, as a short sparse row stands for many."""
        rows, width = self._rows(chunk), len(self.attributes)
        size = _BATCH_CELLS // width
        while True:
            some = list(itertools.islice(rows, size))
            columns = zip(*some, strict=True) if some else [()] * width
            yield [pa.array(column, pa.string()) for column in columns]
            if len(some) < size:
                return

    def _rows(self, chunk: Chunk) -> Iterator[Sequence[str | None]]:
        omitted = [each.omitted for each in self.attributes]
        for row, line in enumerate(filter(arff_syntax.is_row, chunk.text.split("\n"))):
            try:
                yield arff_syntax.row(line, omitted)
            except InputError as error:
                raise InputError(f"{_place(chunk, 0, row)} {error}") from None

    def _typed(self, position: int, texts: pa.Array, form: Form | None, place: _Place) -> pa.Array:
        """Text that has no declared reading is left to be judged as in a CSV file."""
        attribute = self.attributes[position]
        if attribute.kind in ("category", "boolean"):
            return self._nominal(attribute, texts, place)
        pattern = None if self.reading.date_format else arff_syntax.strptime(attribute.pattern)
        if pattern and not (form and form.text):
            return self._moments(attribute, pattern, texts, place)
        if form and form.kind == "number" and not form.unit and form.pattern != ",":
            with suppress(pa.ArrowInvalid):
                numbers = texts.cast(pa.float64())
                if (pc.max(pc.abs(numbers)).as_py() or 0) < 2**53:  # else digits may be lost
                    return numbers
        return texts

    def _nominal(self, attribute: Attribute, texts: pa.Array, place: _Place) -> pa.Array:
        encoded, levels = texts.dictionary_encode(), attribute.levels
        exact = {level: code for code, level in enumerate(levels)}
        codes = []
        for value in encoded.dictionary.to_pylist():
            code = exact[value] if value in exact else words.find(levels, value)
            if code is None and not self._is_gap(value):
                raise InputError(
                    f"{place(texts.index(value).as_py())} has {value!r} in column "
                    f"{attribute.name!r}, which does not declare it. "
                    "Correct the value, or add it to the @attribute line."
                )
            codes.append(code)
        indices = pa.array(codes, pa.int32()).take(encoded.indices)
        if attribute.kind == "boolean":
            return pa.array([level.casefold() == "true" for level in levels]).take(indices)
        return pa.DictionaryArray.from_arrays(indices, pa.array(levels, pa.string()))

    def _moments(
        self, attribute: Attribute, pattern: str, texts: pa.Array, place: _Place
    ) -> pa.Array:
        encoded = texts.dictionary_encode()
        values = encoded.dictionary.to_pylist()
        seconds = dates.parse(values, pattern)
        seconds[[value == attribute.omitted for value in values]] = 0
        seconds[[self._is_gap(value) for value in values]] = np.inf
        if np.isnan(seconds).any():
            value = values[np.isnan(seconds).argmax()]
            raise InputError(
                f"{place(texts.index(value).as_py())} has {value!r} in column {attribute.name!r}, "
                f"which declares dates as {attribute.pattern}. Correct the value, or add "
                "--read date_format=FORMAT."
            )
        micros = pa.array(np.rint(seconds * 1e6), mask=np.isinf(seconds))
        return micros.cast(pa.int64(), safe=False).cast(pa.timestamp("us")).take(encoded.indices)

    def _is_gap(self, value: str) -> bool:
        return words.is_missing(value, ("?", *(self.reading.missing or ())), category=True)


def _place(chunk: Chunk, start: int, row: int) -> str:
    return f"line {chunk.line_of(start + row, arff_syntax.is_row)}"
