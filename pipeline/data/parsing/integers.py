"""Keep the digits of whole numbers past 2**53, where they name a class or a group.

Beside a column that holds any, a table keeps a second one of codes, which tell them apart.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data import words
from pipeline.data.parsing import numerals
from pipeline.numerics.arrays import HostArray

EXACT = 2**53
_PRIME = 2**53 - 111
# It puts the codes above any number that a table may hold.
_APART = 2.0**500


def code(number: float | str) -> float:
    """Give the number itself if float64 holds it, and else a float that stands for it."""
    number = int(number) if isinstance(number, str) else number
    return float(number) if float(number) == number else (number % _PRIME + 1) * _APART


def long(word: str) -> int | None:
    """Give the whole number that a word spells out, if float64 confuses it with its neighbours."""
    number = numerals.whole(word, "")
    return number if number and abs(number) >= EXACT else None


def codes(numbers: HostArray) -> HostArray:
    """Give the `code` of each, for an array of 64-bit integers or of Python's numbers."""
    if numbers.dtype == object:
        return np.array([code(number) for number in numbers], float)
    rounded = numbers.astype(float)
    fits = rounded < float(np.iinfo(numbers.dtype).max)
    held = fits & (np.where(fits, rounded, 0).astype(numbers.dtype) == numbers)
    return np.where(held, rounded, (numbers % _PRIME + 1) * _APART)


def parsed(values: pa.Array) -> pa.Array:
    """Turn text into 64-bit integers if it is nothing but digits and gaps, or else leave it."""
    if values.type not in (pa.string(), pa.large_string()):
        return values
    if pc.all(pc.match_substring_regex(values, r"^(-?\d+)?$")).as_py():
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return pc.if_else(pc.equal(values, ""), None, values).cast(kind)
    return values


def unrounded(values: pa.Array, rounded: HostArray, mark: str) -> HostArray:
    """Give the numbers of a column with no gaps, with every digit of the whole ones."""
    if pa.types.is_floating(values.type):
        return rounded.astype(object)
    if pa.types.is_integer(values.type):
        kind = np.uint64 if values.type == pa.uint64() else np.int64
        return np.asarray(values.to_numpy(), kind)
    mark = "." if pa.types.is_decimal(values.type) else mark
    numbers, long = rounded.astype(object), np.flatnonzero(abs(rounded) >= EXACT)
    for row, word in zip(long, values.take(long).cast(pa.string()).to_pylist(), strict=True):
        numbers[row] = numerals.whole(words.tidy(word), mark) or numbers[row]
    return numbers


def is_exact(label: float) -> bool:
    """Tell whether a label is a whole number of which no digit can have been rounded."""
    return isinstance(label, int) or (float(label).is_integer() and abs(label) < EXACT)


def fit_64_bits(numbers: Sequence[int]) -> bool:
    low, high = min(numbers), max(numbers)
    return (low >= -(2**63) and high < 2**63) or (low >= 0 and high < 2**64)
