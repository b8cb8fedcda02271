"""Judge from a text file's first lines where its table starts and what its columns are called."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.data import words
from pipeline.data.parsing import numerals
from pipeline.data.parsing.formats import margins
from pipeline.data.parsing.formats.dialect import Dialect, Row
from pipeline.data.parsing.formats.margins import JUDGED_ROWS, all_words, is_word, reach
from pipeline.data.parsing.formats.reader import Header
from pipeline.errors import InputError
from pipeline.settings import Reading


@dataclass(frozen=True)
class Layout:
    """A layout says where a table starts in its text, and how its rows are written."""

    dialect: Dialect
    header: Header
    skip: int  # the lines before the first row
    fields: int  # in most rows. Empty ones may trail the named columns, as spreadsheets leave them
    written: tuple[str, ...] = ()  # the header as the file has it, if no row could look the same

    def is_header(self, row: Iterable[str]) -> bool:
        """Tell whether a row is the header again, as where files were joined."""
        pairs = zip(row, self.written, strict=False)
        return bool(self.written) and all(words.tidy(value) == name for value, name in pairs)


def of_csv(lines: Sequence[str], reading: Reading, expected: Sequence[str]) -> Layout:
    start, quote = reading.skip_lines or 0, '"' if reading.quote is None else reading.quote
    dialect = Dialect(reading.delimiter or _delimiter(lines[start:], quote), quote)
    rows = [(start + number, row) for number, row in dialect.rows(lines[start:])]
    return of_rows(rows[: len(rows) - margins.notes(rows)], dialect, reading, expected)


def of_rows(
    rows: Sequence[Row], dialect: Dialect, reading: Reading, expected: Sequence[str]
) -> Layout:
    """Find the layout from the first rows that have values, with no notes below them."""
    if not rows:
        raise InputError("it has no rows. Check that it was saved whole.")
    above = _header_row(rows, expected) if reading.skip_lines is None else 0
    (first_line, first), rest = rows[above], [row for _, row in rows[above + 1 :]]
    fields = Counter(map(len, rest or [first])).most_common(1)[0][0]
    rest = [row for row in rest if len(row) == fields]
    width = max(map(reach, [first, *rest]))
    first = [words.tidy(value) for value in first[:width]]
    columns = [list(map(words.tidy, values)) for values in zip(*rest[:JUDGED_ROWS], strict=True)]
    labelled = len(first) == width - 1 > 1 and all(map(is_word, first))  # as R writes row names
    first = [""] * labelled + first
    named = reading.header
    if named is None:
        named = _is_expected(first, expected) or _is_header(first, columns[: len(first)])
    notes = [f"Skipped the title above line {first_line}."] * bool(above)
    known: dict[str, Any] = {"commas_likely": dialect.delimiter == ";"}
    if not named:
        header = Header.lacking(width, notes=tuple(notes), **known)
        return Layout(dialect, header, first_line - 1, fields)
    first += [""] * (width - len(first)) * (len(rows[above][1]) >= width)
    written = tuple(first) if any(map(str.isalpha, "".join(first))) else ()
    first[0] = first[0].removeprefix("# ")  # as NumPy writes a header
    used = [i for i in range(1, len(first)) if _used(columns, i)]
    # Past the last name and an empty column, values are remarks beside the table.
    gap = min(set(range(reach(first), len(first) + 1)) - set(used))
    if any(i > gap and f"column_{i}" not in expected for i in used):
        used = [i for i in used if i < gap]
        notes.append("Skipped the remarks to the right of the table.")
    for i in used:
        first[i] = first[i] or f"column_{i}"
    last_line = first_line + sum(value.count("\n") for value in rows[above][1])
    if margins.has_second_header(rows[above:]):
        last_line = rows[above + 2][0] - 1
        notes.append(f"Skipped line {rows[above + 1][0]}, taken for units or a second header.")
    header = Header(tuple(first), notes=tuple(notes), **known)
    return Layout(dialect, header, last_line, fields, written)


def _header_row(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """Find the table's first row. Of two rows of words, the upper one may be a title or groups."""
    above = margins.titles(rows)
    if not margins.has_second_header(rows[above:]):
        return above
    (line, upper), (next_line, lower) = rows[above : above + 2]
    if (known := _is_expected(lower, expected)) != _is_expected(upper, expected):
        return above + known
    apart = next_line > line + 1 + "".join(upper).count("\n")
    fuller = len(set(lower) - {""}) > len(set(upper) - {""})
    return above + (apart or fuller)


def _delimiter(lines: Sequence[str], quote: str) -> str:
    """Pick the first mark that splits most rows. Commas come late, as they may be decimal."""

    def counts(delimiter: str) -> list[int]:
        rows = itertools.islice(Dialect(delimiter, quote).rows(lines), JUDGED_ROWS)
        return [len(row) for _, row in rows]

    commas = counts(",")
    for delimiter in "\t;|, ":
        own = counts(delimiter)
        if 2 * sum(count > 1 for count in own) > len(own):
            # If commas split the rows more evenly, the header among them, it is part of the values.
            start = max(0, next(i for i, count in enumerate(own) if count > 1) - 1)
            if len(set(own[start:])) == 1 or len(set(commas[start:])) != 1 or commas[-1] == 1:
                return delimiter
    return ","


def _used(columns: Sequence[Sequence[str]], position: int) -> bool:
    return position < len(columns) and any(columns[position])


def _is_expected(first: Sequence[str], expected: Sequence[str]) -> bool:
    """Tell whether a row has most of the expected names, or mostly those."""
    shared = {words.key(name) for name in first} & {words.key(name) for name in expected if name}
    return 2 * len(shared) > min(len(first), len(expected)) > 0


def _is_header(first: Sequence[str], columns: Sequence[Sequence[str]]) -> bool:
    if len(columns) < len(first):
        return all_words(first)
    # Numbers are names when they count up from 0, as pandas writes them, or through the years.
    numbers = [int(name) for name in first if name.isdecimal() and len(name) < 6]
    pairs = list(zip(first, columns, strict=True))
    others = [(name, values) for name, values in pairs if name and not name.isdecimal()]
    if len(numbers) > (1 if others else 2) and numbers[0] in (0, *range(1900, 2100)):
        counting = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        if counting and all(is_word(name) and name not in values for name, values in others):
            return True
    # One word among many numbers is a bad value in a row, and is reported as that.
    if numeric := [(name, values) for name, values in pairs if name and _holds_numbers(values)]:
        unlike = sum(
            is_word(name) or _is_other_than_number(name, values) for name, values in numeric
        )
        return 2 * unlike >= len(numeric) or _is_scale(numeric)
    # Otherwise only the text columns can tell: a name, unlike a category, does not come again.
    return all_words(first) and not any(name and name in values for name, values in pairs)


def _is_other_than_number(name: str, values: Sequence[str]) -> bool:
    """Tell whether a name is no number but stands above some, like a month above amounts."""
    is_value = words.is_missing(name, None) or numerals.marks(name)
    return not is_value and any(map(numerals.marks, values))


def _is_scale(numeric: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Tell whether whole numbers rise evenly above fractions, as a spectrum's wavelengths do."""
    if len(numeric) < 3 or not all(name.isdecimal() and len(name) < 10 for name, _ in numeric):
        return False
    steps = {int(b) - int(a) for (a, _), (b, _) in itertools.pairwise(numeric)}
    fractions = all(2 * sum(map(str.isdecimal, values)) < len(values) for _, values in numeric)
    return len(steps) == 1 and steps.pop() > 0 and fractions


def _holds_numbers(values: Sequence[str]) -> bool:
    present = [value for value in values if not words.is_missing(value, None)]
    return 2 * sum(map(is_word, present)) < len(present)
