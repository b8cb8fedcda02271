"""Tell each column's form from a sample of its values, and refuse to guess between two readings."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
from pyarrow import types

from pipeline.data import words
from pipeline.data.column import FEW, Form
from pipeline.data.parsing import dates, numerals, values
from pipeline.errors import InputError
from pipeline.numerics.pooling import SEVERAL
from pipeline.settings import Reading

# More different words than this are not slips among numbers.
_STRAY_WORDS = 10
# More different fractions than this are measurements, however they are typed or spelled.
_MOST_CODES = 256
_PLAIN = re.compile(r"-?\d+(\.\d+)?")


class AmbiguousValue(InputError):
    """A value can be read in two ways. The reader adds to the message where it is."""

    def __init__(self, value: str, column: str, cure: str) -> None:
        super().__init__(value, column, cure)
        self.value, self.column, self.cure = value, column, cure


@dataclass(frozen=True)
class _GuessedForm:
    """This is a column's form, whose decimal mark may still depend on the other columns."""

    form: Form
    marks: Mapping[str, str]  # for each distinct number, the decimal marks that can read it


def forms(
    known: Sequence[Form], samples: Sequence[pa.Array], reading: Reading, commas_likely: bool
) -> list[Form]:
    """Guess each column's form from a sample of its values.

    A known kind is kept, unless it is "empty". A known pattern only settles a doubt.
    """
    pairs = zip(known, samples, strict=True)
    judged = [_judged(form, sample, reading, commas_likely) for form, sample in pairs]
    marks = (item for guessed in judged for item in guessed.marks.items())
    evidence = Counter(mark for word, mark in marks if mark in word)
    marked = (_with_mark(guessed, evidence, reading, commas_likely) for guessed in judged)
    return list(map(_with_clock, marked, known, samples))


def _with_clock(form: Form, known: Form, sample: pa.Array) -> Form:
    """Note how a date's times are written, and refuse those that would be hours off the known."""
    if form.kind != "date":
        return form
    clock = values.clock(sample)
    if {clock, known.clock} == {"local", "offset"}:
        now, before = ("no", "one") if clock == "local" else ("an", "none")
        raise InputError(
            f"the times in {form.name!r} have {now} offset from UTC, and those read before had "
            f"{before}, so they could be hours apart. Write both with an offset, or both without."
        )
    return form if known.pattern else replace(form, clock=known.clock or clock)


def _judged(form: Form, sample: pa.Array, reading: Reading, commas_likely: bool) -> _GuessedForm:
    if form.kind == "empty" and (levels := values.declared(sample)):
        form = replace(form, kind="cased", declared=levels)
    if form.kind == "ignored" or form.text:
        return _GuessedForm(form, {})
    if kind := by_type(sample.type):
        if form.kind in ("empty", kind):
            present = sample.null_count < len(sample) or kind == "ignored"
            return _GuessedForm(replace(form, kind=kind) if present else form, {})
        if kind == "ignored":
            raise InputError(
                f"The column {form.name!r} holds {sample.type}. Save it as plain values."
            )
    texts, places = values.distinct(sample)
    counts = Counter[str]()
    for word, count in zip(texts, np.bincount(places).tolist(), strict=True):
        if not words.is_missing(word, reading.missing):
            counts[word] += count
    unit = form.unit or numerals.unit_among(counts, named=form.kind == "empty" or form.stated)
    marks = {
        word: mark
        for word in counts
        if (mark := numerals.marks(word, numerals.unit_of(word, unit)))
    }
    if not (commas_likely or reading.decimal or any("," in word for word in marks)):
        marks = {word: mark for word, mark in marks.items() if mark != ","}  # as in 192.168.100.101
    if counts and form.kind in ("empty", "date") and (form.kind == "date" or unit or not marks):
        if pattern := _date_pattern(form, list(counts), reading):
            return _GuessedForm(replace(form, kind="date", pattern=pattern), {})
        if form.kind == "date":
            return _GuessedForm(replace(form, pattern=form.pattern or dates.ISO), {})
    if counts and form.kind == "empty":
        form = replace(form, kind=_by_words(counts, marks))
        apart = _twins(counts) if form.kind == "number" else ()
        form = replace(form, apart=apart, worded=form.has_words(counts))
    if form.kind != "number":
        return _GuessedForm(form, {})
    return _GuessedForm(replace(form, unit=unit), marks)


def are_codes(sample: pa.Array) -> bool:
    """Tell whether a column that its file types as text stays text, though it has numerals.

    It does not where gap marks, units or separators show why amounts were saved as text, nor
    where its values are so varied that nothing could be learned from them as categories.
    """
    if sample.type not in values.TEXT_TYPES:
        return False
    texts, places = values.distinct(sample.drop_null())
    plain = {word for word in texts if _PLAIN.fullmatch(word)}
    others = set(texts) - plain - {""}
    if any(words.is_missing(word, None) or numerals.marks(word) for word in others):
        return False
    fractions = sum("." in word for word in plain)
    return len(plain) > len(others) and 2 * len(texts) <= len(places) and fractions <= _MOST_CODES


def dtype(sample: pa.Array) -> str:
    """Name the type that predictions of these labels get, where the values do not show it."""
    kind = values.value_type(sample.type)
    if len(sample) and (types.is_integer(kind) or types.is_floating(kind)):
        return str(np.dtype(kind.to_pandas_dtype()).name)
    return ""


def by_type(kind: pa.DataType) -> str | None:
    if types.is_dictionary(kind):
        return "category" if values.is_numeric(kind.value_type) else None
    if values.is_numeric(kind) or types.is_duration(kind):
        return "number"
    if values.is_moment(kind):
        return "date"
    binary = kind in (pa.binary(), pa.large_binary()) or types.is_fixed_size_binary(kind)
    foreign = isinstance(kind, pa.BaseExtensionType)
    return "ignored" if types.is_nested(kind) or binary or foreign else None


def _by_words(counts: Counter[str], numbers: Mapping[str, str]) -> str:
    """Guess the form of a column of text from its words.

    A few words among many numbers are slips or marks for a gap, and will be reported.
    """
    if all(word.casefold() in values.BOOLEANS for word in counts):
        return "boolean"
    others = [count for word, count in counts.items() if word not in numbers]
    like_doors = sum(others) >= max(3, counts.total() / 20)  # 2, 4, 5more
    bare = list(map(numerals.unwrapped, counts))
    padded = any(len(word) > 1 and word[0] == "0" for word in bare) and "".join(bare).isdecimal()
    codes = len(counts) <= FEW and (like_doors or padded)
    return "category" if codes or len(others) > min(len(numbers), _STRAY_WORDS) else "number"


def _twins(counts: Counter[str]) -> tuple[str, ...]:
    """List the numerals that several rows spell otherwise, as 1.1 and 1.10, which may be codes."""
    spellings = defaultdict[Decimal, list[str]](list)
    for word, rows in counts.most_common() if len(counts) <= _MOST_CODES else ():
        if rows >= SEVERAL and _PLAIN.fullmatch(word) and not word.rstrip("0").endswith("."):
            spellings[Decimal(word)].append(word)
    return tuple(word for same in spellings.values() if same[1:] for word in same)


def _date_pattern(form: Form, texts: Sequence[str], reading: Reading) -> str | None:
    stated = reading.date_format
    if (form.kind == "date" or stated == "%s") and (counted := dates.counting(texts)):
        stated = counted if stated in (None, "%s") else stated
    if stated and 2 * np.isfinite(dates.parse(texts, stated)).sum() > len(texts):
        return stated
    found = dates.patterns(texts)
    if form.pattern in dates.EITHER.join(found).split(dates.EITHER) and found:
        return form.pattern
    if len(found) > 1:
        one, other = (dates.parse(texts, pattern) for pattern in found[:2])
        value = texts[int(np.argmax(np.nan_to_num(one) != np.nan_to_num(other)))]
        raise AmbiguousValue(
            value,
            form.name,
            f"where the day or the month{' or the year' * ('%y' in found[-1][:2])} could come "
            f"first. Add {' or '.join(f'--read date_format={each}' for each in found)}.",
        )
    return next(iter(found), stated if form.stated else None)


def _with_mark(
    guessed: _GuessedForm, in_file: Counter[str], reading: Reading, commas_likely: bool
) -> Form:
    form, own = guessed.form, Counter(guessed.marks.values())
    if form.kind != "number":
        return form
    if reading.decimal:
        return replace(form, pattern=reading.decimal)
    for evidence in (own, in_file):
        if evidence["."] != evidence[","]:
            return replace(form, pattern="." if evidence["."] > evidence[","] else ",")
    doubtful = [
        w for w, mark in guessed.marks.items() if mark == ".," and (commas_likely or "," in w)
    ]
    # Another file's mark counts only if it is the one to expect with this file's delimiter.
    if doubtful and form.pattern != ("," if commas_likely else "."):
        raise AmbiguousValue(
            doubtful[0],
            form.name,
            "which could hold thousands or decimals. "
            "Name the decimal mark with --read decimal=. or --read decimal=,",
        )
    return form if doubtful else replace(form, pattern="")
