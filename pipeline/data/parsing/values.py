"""Turn a column, of whatever type its file gave it, into the numbers that a table holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pipeline.data import words
from pipeline.data.column import MAX_CLASSES, Column, Form, declaration
from pipeline.data.parsing import clocks, dates, integers, numerals
from pipeline.data.text.letters import LONGEST_TEXT
from pipeline.data.text.lexicon import Lexicon
from pipeline.numerics.arrays import HostArray

# Squares of larger numbers, summed over the rows, would overflow.
LARGEST = 1e140
BOOLEANS = {"false": 0.0, "true": 1.0}
TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()
_FLOAT = pa.float64()


class BadValue(Exception):
    """The value in this row, among those given, does not have the column's form."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if types.is_dictionary(kind) else kind


def is_numeric(kind: pa.DataType) -> bool:
    return any(is_(kind) for is_ in (types.is_integer, types.is_floating, types.is_decimal))


def is_moment(kind: pa.DataType) -> bool:
    return bool(types.is_timestamp(kind) or types.is_date(kind))


def plain(values: pa.Array) -> pa.Array:
    """Decode a dictionary, turn a duration into seconds, and make NaN a gap."""
    if types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if types.is_duration(values.type):
        values = pa.array(values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if types.is_floating(values.type):
        values = pa.array(values.to_numpy(zero_copy_only=False).astype(float), from_pandas=True)
    return values


def declared(values: pa.Array) -> tuple[str, ...] | None:
    """Give the levels of a dictionary of text, or None for any other column."""
    if types.is_dictionary(values.type) and values.type.value_type in TEXT_TYPES:
        return declaration([values.dictionary.cast(pa.large_string()).drop_null().to_pylist()])
    return None


def overlong(values: pa.Array) -> int | None:
    """Find the first row whose text is longer than a cell may be."""
    if value_type(values.type) not in TEXT_TYPES or values.nbytes <= LONGEST_TEXT:
        return None
    is_coded = types.is_dictionary(values.type)
    texts = (values.dictionary if is_coded else values).cast(pa.large_string())
    if (pc.max(pc.binary_length(texts)).as_py() or 0) <= LONGEST_TEXT:
        return None
    long = pc.greater(pc.utf8_length(texts), LONGEST_TEXT)
    row: int = pc.index(long.take(values.indices) if is_coded else long, True).as_py()
    return None if row < 0 else row


def clock(values: pa.Array) -> str:
    """Tell whether some dates' times are "local", have an "offset" from UTC, or neither ("")."""
    if not is_moment(values.type):
        return clocks.kind(distinct(values)[0])
    first = values.drop_null()[:1] if types.is_timestamp(values.type) else pa.nulls(0)
    return clocks.kind([str(time) for time in first.cast(pa.string()).to_pylist()])


def distinct(values: pa.Array, tidied: bool = True) -> tuple[list[str], HostArray]:
    """List the different texts, and which of them each row has. A gap is ""."""
    values = plain(values)
    if types.is_floating(values.type):  # a gap turns pandas' whole numbers into these
        encoded = values.dictionary_encode(null_encoding="encode")
        listed = encoded.dictionary.to_pylist()
        texts = ["" if v is None else str(int(v) if v.is_integer() else v) for v in listed]
        return texts, encoded.indices.to_numpy()
    encoded = pc.fill_null(values.cast(pa.large_string()), "").dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    return list(map(words.tidy, texts)) if tidied else texts, encoded.indices.to_numpy()


def converted(
    values: pa.Array, form: Form, missing: Sequence[str] | None, counted: bool = True
) -> tuple[HostArray, Column]:
    """Convert a column and tally it. `counted` says whether to list the levels of numbers."""
    if form.text:
        return _categories(values, form, missing)
    numbers = floats(values, form, missing)
    if (huge := abs(numbers) >= LARGEST).any():
        raise BadValue(int(huge.argmax()))
    return numbers, counted_up(numbers, form, counted)


def floats(values: pa.Array, form: Form, missing: Sequence[str] | None) -> HostArray:
    """Convert any column but one of categories, whatever the size of its numbers."""
    numbers: HostArray
    if form.kind == "number" and values.type == _FLOAT:
        numbers = values.to_numpy(zero_copy_only=False)
    elif form.kind == "date" and is_moment(values.type):
        times = values.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
        numbers = dates.since_1970(times)
    elif form.kind == "number" and (is_numeric(values.type) or types.is_boolean(values.type)):
        numbers = values.cast(_FLOAT, safe=False).to_numpy(zero_copy_only=False)
    else:
        numbers = _parsed(values, form, missing)
    for mark, word in words.gap_numbers(missing, values.type == pa.float32()).items():
        numbers = np.where(_equal_to(word, numbers == mark, values, numbers, form), np.nan, numbers)
    return numbers


def may_be_mistaken(values: pa.Array, missing: Sequence[str] | None) -> bool:
    """Tell whether floats equal a long mark for a gap, which only their digits can confirm."""
    marks = [float(str(mark)) for word in missing or () if (mark := integers.long(word))]
    if not marks or values.type != _FLOAT:
        return False
    return bool(np.isin(values.to_numpy(zero_copy_only=False), marks).any())


def _equal_to(
    word: str, equal: HostArray, values: pa.Array, numbers: HostArray, form: Form
) -> HostArray:
    """Tell which of the values that are `equal` to a number as floats are so by every digit."""
    if (mark := integers.long(word)) and form.kind == "number" and equal.any():
        exact = integers.unrounded(plain(values).filter(equal), numbers[equal], form.pattern)
        equal[equal.copy()] = [isinstance(n, float) or n == mark for n in exact.tolist()]
    return equal


def counted_up(numbers: HostArray, form: Form, counted: bool) -> Column:
    present = numbers[~np.isnan(numbers)]
    levels = None
    if counted and len((found := np.unique(present, return_counts=True))[0]) <= MAX_CLASSES:
        levels = dict(zip(*(part.tolist() for part in found), strict=True))
    whole = bool((present == np.rint(present)).all())
    low, high = float(present.min(initial=np.inf)), float(present.max(initial=-np.inf))
    gaps = len(numbers) - len(present)
    return Column(**vars(form), levels=levels, gaps=gaps, whole=whole, low=low, high=high)


def with_codes(
    values: pa.Array, form: Form, missing: Sequence[str] | None
) -> tuple[HostArray, HostArray, Column]:
    """Convert a column of long whole numbers, and give their codes too. Its levels are exact."""
    values = integers.parsed(plain(values))
    numbers, column = converted(values, form, missing, counted=False)
    present = ~np.isnan(numbers)
    exact = integers.unrounded(values.filter(present), numbers[present], form.pattern)
    codes, levels = numbers.copy(), None
    codes[present] = integers.codes(exact)
    _, first, counts = np.unique(codes[present], return_index=True, return_counts=True)
    if len(first) <= MAX_CLASSES:
        levels = dict(zip(exact[first].tolist(), counts.tolist(), strict=True))
    return numbers, codes, replace(column, levels=levels, long=True)


def _categories(
    values: pa.Array, form: Form, missing: Sequence[str] | None
) -> tuple[HostArray, Column]:
    own = declared(values)
    texts, places = distinct(values, tidied=not form.as_declared)
    if not form.as_declared:
        names = [
            w if w in form.apart or not words.is_missing(w, missing, True) else "" for w in texts
        ]
    else:
        names = texts if own is not None else _as_declared(texts, form.declared or (), missing)
        names = ["" if words.is_missing(w, missing or (), category=True) else w for w in names]
    codes, levels, gaps = np.full(len(texts), np.nan), Counter[str](), Counter[str]()
    for place, (word, count) in enumerate(zip(names, np.bincount(places).tolist(), strict=True)):
        if word:
            codes[place] = form.code(word)
            levels[word] += count
        else:
            gaps[texts[place] * (missing is None and texts[place] in words.GAPS_OR_NAMES)] += count
    written = vars(replace(form, declared=own))
    column = Column(**written, levels=levels, gaps=gaps.total(), gap_words=dict(gaps))
    if form.worded:
        pairs = zip(codes.tolist(), names, strict=True)
        column = replace(column, lexicon=Lexicon.of({code: word for code, word in pairs if word}))
    return codes[places], column.bounded()


def _as_declared(
    texts: Sequence[str], levels: Sequence[str], missing: Sequence[str] | None
) -> list[str]:
    """Give the declared level that each plain text means, the text if none, or "" for a gap.

    Another spelling will do, unless the levels themselves differ by spelling alone.
    """
    known, keys = set(levels), {words.key(words.tidy(level)): level for level in levels}
    spellings = keys if len(keys) == len(known) else {}

    def meant(text: str) -> str:
        if text in known or (text := words.tidy(text)) in known:
            return text
        if words.is_missing(text, missing, category=True):
            return ""
        return spellings.get(words.key(text), text)

    return list(map(meant, texts))


def _parsed(values: pa.Array, form: Form, missing: Sequence[str] | None) -> HostArray:
    texts, places = distinct(values)
    present = np.array([not words.is_missing(word, missing) for word in texts])
    given, numbers = [texts[i] for i in np.flatnonzero(present)], np.full(len(texts), np.nan)
    if form.kind == "date":
        numbers[present] = dates.parse(given, form.pattern)
    elif form.kind == "boolean":
        known = BOOLEANS | {"0": 0.0, "1": 1.0}
        numbers[present] = [known.get(words.key(word)) for word in given]
    elif form.kind == "number":
        kind = value_type(values.type)
        mark = "." if is_numeric(kind) or types.is_duration(kind) else form.pattern
        numbers[present] = [numerals.parse(word, mark, form.unit) for word in given]
    if (unread := present & np.isnan(numbers)).any():
        raise BadValue(int(unread[places].argmax()))
    column: HostArray = numbers[places]
    return column
