"""Work out how one file's columns become a table's: which is which, and the form of each."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.data import words
from pipeline.data.column import Column, Form
from pipeline.data.parsing import dates, guess, integers, matching, numerals, values
from pipeline.data.parsing.formats.reader import Batch, Header, Reader
from pipeline.data.parsing.matching import Expected
from pipeline.data.text import letters
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Reading
from pipeline.settings.reading import KINDS

_FURTHER_ROWS = 1000
# A wide table's batches have few rows, so its numbers are counted once this many have gathered.
_COUNTED_ROWS, _COUNTED_CELLS = 1024, 2**24


class UnexpectedValue(Exception):
    """A value does not fit its column's form. It and those below it may change the guess."""

    def __init__(self, column: int, below: pa.Array, place: str) -> None:
        super().__init__(column, below, place)
        self.column, self.below, self.place = column, below, place


class RoundedIntegers(Exception):
    """These columns hold whole numbers that float64 may have rounded, so must be read again."""

    def __init__(self, columns: Sequence[int]) -> None:
        super().__init__(columns)
        self.columns = columns


@dataclass
class ColumnTallies:
    """These tallies count the levels and gaps of each column in the blocks read so far."""

    columns: list[Column]
    empty_rows: int = 0


@dataclass(frozen=True)
class Recipe:
    """A recipe says where each of a table's columns is in one file, and how to convert it."""

    reader: Reader
    reading: Reading
    forms: tuple[Form, ...]
    positions: tuple[int | None, ...]  # of each column in the file
    notes: tuple[str, ...] = ()
    # The columns of long whole numbers, whose codes follow the others. None if nobody needs them.
    long: tuple[int, ...] | None = ()

    @classmethod
    def of(cls, reader: Reader, reading: Reading, expected: Expected | None) -> "Recipe":
        header = reader.header
        if expected is None:
            sample = reader.sample()
            known = _known_forms(header, reading, sample)
            return cls(reader, reading, known, tuple(range(len(known)))).guessed(sample)
        places, notes = matching.matched(header, expected), matching.doubts(header, expected)
        return cls(reader, reading, expected.forms, places, tuple(notes)).guessed(reader.sample())

    @property
    def width(self) -> int:
        return len(self.forms) + len(self.long or ())

    def guessed(self, sample: Batch, unexpected: UnexpectedValue | None = None) -> "Recipe":
        columns = [self._column(sample, i) for i in range(len(self.forms))]
        if unexpected:
            columns[unexpected.column] = _joined(columns[unexpected.column], unexpected.below)
        while True:
            try:
                return replace(self, forms=self._guess(self.forms, columns))
            except guess.AmbiguousValue as doubt:
                column = [form.name for form in self.forms].index(doubt.column)
                if (telling := self._telling(column, columns[column])) is None:
                    texts, places = values.distinct(columns[column])
                    row = int(np.argmax(places == texts.index(doubt.value)))
                    place = (
                        unexpected.place if unexpected and row >= sample.rows else sample.place(row)
                    )
                    raise InputError(
                        f"{place} has {doubt.value!r} in column {doubt.column!r}, {doubt.cure}"
                    ) from None
                columns[column] = telling

    def _guess(self, forms: Sequence[Form], columns: Sequence[pa.Array]) -> tuple[Form, ...]:
        return tuple(guess.forms(forms, columns, self.reading, self.reader.header.commas_likely))

    def _telling(self, column: int, sample: pa.Array) -> pa.Array | None:
        """Lengthen a sample by the first of the later values that leave no doubt about its form."""
        for batch in self.reader.batches(None, {self.positions[column] or 0: None}):
            longer = _joined(sample, self._column(batch, column).unique())
            with suppress(guess.AmbiguousValue):
                self._guess([self.forms[column]], [longer])
                return longer
        return None

    def after(self, unexpected: UnexpectedValue | RoundedIntegers) -> "Recipe":
        """Give the recipe that reads the unexpected value too, or else refuse that value."""
        if isinstance(unexpected, RoundedIntegers):
            return replace(self, long=tuple(sorted({*(self.long or ()), *unexpected.columns})))
        column, form = unexpected.column, self.forms[unexpected.column]
        new = self.guessed(self.reader.sample(), unexpected).forms[column]
        # Only what was open is filled in, so there is an end to revising.
        if form.kind != "empty":
            settled = form.pattern and (
                dates.EITHER not in form.pattern or dates.EITHER in new.pattern
            )
            new = replace(
                form, pattern=(form if settled else new).pattern, unit=form.unit or new.unit
            )
        if new == form:
            raise InputError(_complaint(unexpected, form))
        return replace(self, forms=(*self.forms[:column], new, *self.forms[column + 1 :]))

    def blocks(self, piece: Any, seen: ColumnTallies) -> Iterator[HostArray]:
        """Give the rows of a piece. `seen` is complete once the last block has been taken."""
        long, held = self.long or (), []
        read = [i for i, form in enumerate(self.forms) if form.kind != "ignored"]
        numbers = [i for i in read if self.forms[i].kind == "number" and i not in long]
        others = sorted(set(read) - set(numbers))
        places = ((self.positions[i], None if i in long else self.forms[i]) for i in read)
        for batch in self.reader.batches(piece, {p: form for p, form in places if p is not None}):
            block = np.zeros((batch.rows, self.width), order="F")
            if batch.rows:
                self._fill(block, batch, numbers, others, seen)
                held.append(block)
            if sum(map(len, held)) >= min(_COUNTED_ROWS, _COUNTED_CELLS // self.width):
                self._count(held, numbers, seen)
                held = []
            seen.empty_rows += batch.empty_rows
            yield block
        if held:
            self._count(held, numbers, seen)

    def _fill(
        self,
        block: HostArray,
        batch: Batch,
        numbers: list[int],
        others: list[int],
        seen: ColumnTallies,
    ) -> None:
        missing, long = self.reading.missing, self.long or ()
        if missing and self.long is not None:
            read = {i: self._column(batch, i) for i in numbers}
            if doubted := [i for i in numbers if values.may_be_mistaken(read[i], missing)]:
                raise RoundedIntegers(doubted)
        try:
            for i in numbers:
                block[:, i] = values.floats(self._column(batch, i), self.forms[i], missing)
            for i in np.flatnonzero((abs(block) >= values.LARGEST).any(axis=0)).tolist():
                values.converted(self._column(batch, i), self.forms[i], missing)
            for i in others:
                given, form = self._column(batch, i), self.forms[i]
                if i in long:
                    codes = block[:, len(self.forms) + long.index(i)]
                    block[:, i], codes[:], column = values.with_codes(given, form, missing)
                else:
                    counted = seen.columns[i].levels is not None
                    block[:, i], column = values.converted(given, form, missing, counted)
                seen.columns[i] += column
        except values.BadValue as bad:
            below = pa.concat_arrays([self._column(batch, i).slice(bad.row, _FURTHER_ROWS)])
            raise UnexpectedValue(i, below, batch.place(bad.row)) from None

    def _count(
        self, blocks: Sequence[HostArray], numbers: Sequence[int], seen: ColumnTallies
    ) -> None:
        rows, rounded = np.concatenate(blocks) if blocks[1:] else blocks[0], []
        for i in numbers:
            counted = seen.columns[i].levels is not None
            column = values.counted_up(rows[:, i], self.forms[i], counted)
            seen.columns[i] += column
            if column.whole and (abs(rows[:, i]) >= integers.EXACT).any():
                rounded.append(i)
        if rounded and self.long is not None:
            raise RoundedIntegers(rounded)

    def unread(self) -> ColumnTallies:
        forms = (vars(replace(form, declared=None)) for form in self.forms)
        return ColumnTallies([Column(**form, levels={}, whole=True) for form in forms])

    def _column(self, batch: Batch, column: int) -> pa.Array:
        if (position := self.positions[column]) is not None:
            form, given = self.forms[column], batch.columns[position]
            if form.kind != "ignored" and (row := values.overlong(given)) is not None:
                raise InputError(
                    f"{batch.place(row)} has more than {letters.LONGEST_TEXT:,} characters in "
                    f"column {form.name!r}. Shorten that text, or add --read ignore={form.name}"
                )
            return given
        sparse = self.reader.header.sparse
        return pa.array(np.zeros(batch.rows)) if sparse else pa.nulls(batch.rows, pa.string())


def _joined(first: pa.Array, second: pa.Array) -> pa.Array:
    alike = first.type == second.type
    return pa.concat_arrays([part if alike else part.cast(pa.string()) for part in (first, second)])


def _known_forms(header: Header, reading: Reading, sample: Batch) -> tuple[Form, ...]:
    """Give the forms as far as the user and the file's own declarations fix them."""
    stated = {
        words.position(header.names, wanted, f"--read {setting}", header.added): kind
        for setting, kind in KINDS.items()
        for wanted in getattr(reading, setting)
    }
    forms, own = [], len(header.names) - header.added
    for position, name in enumerate(header.names):
        kind = stated.get(position, header.declared.get(position, "empty") if name else "ignored")
        role = "folder" if position >= own else "coordinate" * (position in header.coordinates)
        given = sample.columns[position]
        typed = header.typed and position not in header.mixed
        if kind == "empty" and typed and not reading.missing and guess.are_codes(given):
            kind = "category"
        form = Form(name, kind, stated=position in stated, role=role, dtype=guess.dtype(given))
        form = replace(form, kind="category", worded=True) if kind == "text" else form
        if form.text and (levels := values.declared(given)) is not None:
            form = replace(form, kind="cased", declared=levels)
        forms.append(form)
    return tuple(forms)


def _complaint(unexpected: UnexpectedValue, form: Form) -> str:
    value = unexpected.below[0].as_py()
    value = value.strip() if isinstance(value, str) else value
    if form.unit and (unit := numerals.unit_of(str(value), form.unit)) not in ("", form.unit):
        return (
            f"{unexpected.place} has {value!r} in column {form.name!r}, which is in {form.unit}: "
            f"its values are not in one unit. Convert those in {unit}, or if they are codes, "
            f"add --read categories={form.name}"
        )
    example = f"1234{form.pattern or '.'}5 {form.unit}".strip()
    wanted = {
        "number": f"numbers such as {example}, below {values.LARGEST:g}",
        "date": f"dates in the format {form.pattern}",
        "boolean": "true and false",
    }.get(form.kind, "nothing else")
    kind = "text" if letters.are_worded([str(value)], are_unrepeated=True) else "categories"
    other = "date_format=FORMAT" if form.kind == "date" else f"{kind}={form.name}"
    options = [f"missing={value}", other, f"ignore={form.name}"]
    if unexpected.place in (f"line {number}" for number in range(1, 6)):
        options = ["header=true", "skip_lines=N", *options]
    return (
        f"{unexpected.place} has {str(value)!r} in column {form.name!r}, which holds {wanted}. "
        f"Correct or remove that row, or add --read with one of: {shlex.join(options)}"
    )
