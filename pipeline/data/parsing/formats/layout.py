"""Judge from a text file's first lines where its table starts and what its columns are called."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.data import words
from pipeline.data.parsing import numerals
from pipeline.data.parsing.formats.dialect import Dialect, Row
from pipeline.data.parsing.formats.reader import Header
from pipeline.errors import InputError
from pipeline.settings import Reading

# Money, percentages, dates and grouped digits are no more words than plain numbers are.
_NUMBER_LIKE = re.compile(r"[\W_]*\d[\W\d_]*([eET][\W\d]+Z?)?")
_JUDGED_ROWS = 200


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: Header
    skip: int  # the lines before the first row
    fields: int  # in most rows. Empty ones may trail the named columns, as spreadsheets leave them


def of_csv(lines: Sequence[str], reading: Reading, expected: Sequence[str]) -> Layout:
    start, quote = reading.skip_lines or 0, '"' if reading.quote is None else reading.quote
    dialect = Dialect(reading.delimiter or _delimiter(lines[start:], quote), quote)
    rows = [(start + number, row) for number, row in dialect.rows(lines[start:])]
    if not rows:
        raise InputError("it has no rows. Check that it was saved whole.")
    above = _titles(rows) if reading.skip_lines is None else 0
    (first_line, first), rest = rows[above], [row for _, row in rows[above + 1 :]]
    fields = Counter(map(len, rest or [first])).most_common(1)[0][0]
    rest = [row for row in rest if len(row) == fields]
    width = max(map(_filled, [first, *rest]))
    first = [words.tidy(value) for value in first[:width]]
    columns = [list(map(words.tidy, values)) for values in zip(*rest[:_JUDGED_ROWS], strict=True)]
    labelled = len(first) == width - 1 > 1 and all(map(_is_word, first))  # as R writes row names
    first = [""] * labelled + first
    named = reading.header
    if named is None:
        named = _is_expected(first, expected) or _is_header(first, columns[: len(first)])
    notes = (f"Skipped the title above line {first_line}.",) if above else ()
    known: dict[str, Any] = {"notes": notes, "commas_likely": dialect.delimiter == ";"}
    if not named:
        return Layout(dialect, Header.lacking(width, **known), first_line - 1, fields)
    first[0] = first[0].removeprefix("# ")  # as NumPy writes a header
    first += [""] * (width - len(first)) * (len(rows[above][1]) >= width)
    names = (
        name or (f"column_{i}" if i and _used(columns, i) else "") for i, name in enumerate(first)
    )
    header_lines = 1 + sum(value.count("\n") for value in rows[above][1])
    return Layout(dialect, Header(tuple(names), **known), first_line - 1 + header_lines, fields)


def _delimiter(lines: Sequence[str], quote: str) -> str:
    """Pick the first mark that splits most rows. Commas come late, as they may be decimal."""

    def counts(delimiter: str) -> list[int]:
        rows = itertools.islice(Dialect(delimiter, quote).rows(lines), _JUDGED_ROWS)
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


def _usual(counts: Sequence[int]) -> int:
    """Pick the commonest, and of two that are as common the later, since titles come first."""
    return Counter(reversed(counts)).most_common(1)[0][0]


def _filled(row: Sequence[str]) -> int:
    return next((len(row) - i for i, value in enumerate(reversed(row)) if value.strip()), 0)


def _used(columns: Sequence[Sequence[str]], position: int) -> bool:
    return position < len(columns) and any(columns[position])


def _titles(rows: Sequence[Row]) -> int:
    """Count the rows at the top that are notes: words that do not reach across the table."""
    width = _usual([len(row) for _, row in rows[:_JUDGED_ROWS]])
    usual = _usual([_filled(row) for _, row in rows[:_JUDGED_ROWS]])
    for count, ((_, row), (_, below)) in enumerate(itertools.pairwise(rows)):
        lone = _filled(row) == 1 < usual
        above_header = _filled(below) >= usual and _all_words(below) > _all_words(rows[-1][1])
        narrow = len(row) < width - 1 or (_filled(row) < usual and above_header)
        comment = row[0].startswith("#") and (len(row) != width or above_header)
        if not (comment or ((lone or narrow) and any(map(_is_word, row)))):
            return count
    return len(rows) - 1


def _all_words(row: Sequence[str]) -> bool:
    return all(_is_word(value) for value in row if value.strip())


def _is_word(value: str) -> bool:
    value = value.strip()
    return not words.is_missing(value, None) and not _NUMBER_LIKE.fullmatch(value)


def _is_expected(first: Sequence[str], expected: Sequence[str]) -> bool:
    """Tell whether a row has most of the expected names, or mostly those."""
    shared = {words.key(name) for name in first} & {words.key(name) for name in expected if name}
    return 2 * len(shared) > min(len(first), len(expected)) > 0


def _is_header(first: Sequence[str], columns: Sequence[Sequence[str]]) -> bool:
    if len(columns) < len(first):
        return _all_words(first)
    # Numbers are names when they count up from 0, as pandas writes them, or through the years.
    numbers = [int(name) for name in first if name.isdecimal() and len(name) < 6]
    pairs = list(zip(first, columns, strict=True))
    others = [(name, values) for name, values in pairs if name and not name.isdecimal()]
    if len(numbers) > (1 if others else 2) and numbers[0] in (0, *range(1900, 2100)):
        counting = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        if counting and all(_is_word(name) and name not in values for name, values in others):
            return True
    # One word among many numbers is a bad value in a row, and is reported as that.
    if numeric := [(name, values) for name, values in pairs if name and _holds_numbers(values)]:
        unlike = sum(
            _is_word(name) or _is_other_than_number(name, values) for name, values in numeric
        )
        return 2 * unlike >= len(numeric) or _is_scale(numeric)
    # Otherwise only the text columns can tell: a name, unlike a category, does not come again.
    return _all_words(first) and not any(name and name in values for name, values in pairs)


def _is_other_than_number(name: str, values: Sequence[str]) -> bool:
    """Tell whether a name is no number but stands above some, like a month above amounts."""
    return not (words.is_missing(name, None) or numerals.marks(name)) and any(
        map(numerals.marks, values)
    )


def _is_scale(numeric: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Tell whether whole numbers rise evenly above fractions, as a spectrum's wavelengths do."""
    if len(numeric) < 3 or not all(name.isdecimal() and len(name) < 10 for name, _ in numeric):
        return False
    steps = {int(b) - int(a) for (a, _), (b, _) in itertools.pairwise(numeric)}
    fractions = all(2 * sum(map(str.isdecimal, values)) < len(values) for _, values in numeric)
    return len(steps) == 1 and steps.pop() > 0 and fractions


def _holds_numbers(values: Sequence[str]) -> bool:
    present = [value for value in values if not words.is_missing(value, None)]
    return 2 * sum(map(_is_word, present)) < len(present)
