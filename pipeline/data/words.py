"""Compare text as people type it: tell when two spellings are one name, and code categories."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

# Among categories, "none" is an answer and not the lack of one.
MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"])
# North America, sodium, a province, a hypothesis.
GAPS_OR_NAMES = frozenset(["NA", "Na", "na", "Nan", "NAN", "Null", "null", "NULL"])
_NO_NUMBER = MISSING | {"none", "nat", "-", "--", "–", "—", ".", '=""'}
# What a spreadsheet shows, in any language, for a formula that fails or a cell that is too narrow.
_ERROR = re.compile(r"#[¡¿]?[^\W\d][\w/. ]*[!?]|##+|#(nv|n/[db]|н/д)|err:\d+")
_LONG_FRACTION = re.compile(r"-?\d{1,7}\.\d{8,}")
_WHOLE = re.compile(r"0*(-?\d+)(\.0+)?")
_UNSEEN = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"))


def tidy(text: str) -> str:
    """Remove the spaces around a text, and what else cannot be seen."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_UNSEEN))
    return " ".join(text.split())


def key(word: str, cased: bool = False) -> str:
    """Give what all spellings of one tidy name share."""
    if cased:
        return word
    word = word if word.isascii() else unicodedata.normalize("NFKC", word)
    if _LONG_FRACTION.fullmatch(word) and float(single := np.float32(word)) == float(word):
        return str(single)  # 0.1 that has passed through float32
    whole = _WHOLE.fullmatch(word) if word[-1:].isdecimal() else None
    return whole[1] if whole else word.casefold().removesuffix(".").replace("’", "'") or word


def code(word: str, cased: bool = False) -> float:
    """Hash a category to a whole float64, so that a table's parts need not agree on numbers."""
    digest = hashlib.blake2b(key(word, cased).encode(), digest_size=7).digest()
    return float(int.from_bytes(digest) >> 3)


def is_missing(word: str, stated: Sequence[str] | None, category: bool = False) -> bool:
    """Tell whether a word marks a gap.

    The stated words replace the usual ones among categories, and add to them elsewhere.
    """
    word = word.casefold()
    if stated is not None and (not word or word in map(str.casefold, stated)):
        return True
    if category:
        return word in MISSING and stated is None
    return word in _NO_NUMBER or bool(_ERROR.fullmatch(word))


def gap_numbers(stated: Sequence[str] | None, single: bool = False) -> dict[float, str]:
    """Give the numbers that mark a gap, each with its word.

    A fraction also counts as float32 rounds it. So does any number, in a `single` precision column.
    """
    numbers = {}
    for word in stated or ():
        with suppress(ValueError), np.errstate(over="ignore"):
            if single or not float(word).is_integer():
                numbers[float(np.float32(word))] = str(np.float32(word))
            numbers[float(word)] = word
    return numbers


def find(names: Sequence[str], wanted: str) -> int | None:
    """Find the position of a name as it is spelled, or else of its only other spelling."""
    if wanted and wanted in names:
        return names.index(wanted)
    sought = key(tidy(wanted))
    alike = [position for position, name in enumerate(names) if name and key(name) == sought]
    return alike[0] if len(alike) == 1 else None


def found(names: Sequence[str], wanted: Sequence[str]) -> tuple[int | None, ...]:
    """Find each wanted name, as `find` does, but never two of them at one position."""
    exact = {name: position for position, name in enumerate(names) if name}
    sought, alike = Counter(key(name) for name in wanted if name not in exact), defaultdict(list)
    for name in exact.keys() - set(wanted):
        alike[key(name)].append(exact[name])
    only = {shared: at[0] for shared, at in alike.items() if len(at) == sought[shared] == 1}
    return tuple(exact[name] if name in exact else only.get(key(name)) for name in wanted)


def position(names: Sequence[str], wanted: str | int, setting: str, added: int = 0) -> int:
    """Find the column that a setting names, by its name or its position.

    A name wins over a position that is spelled the same. The last `added` have no position.
    """
    if isinstance(wanted, str) and (place := find(names, wanted)) is not None:
        return place
    digits, own = str(wanted).removeprefix("-"), names[: len(names) - added]
    if digits.isdecimal() and -len(own) <= int(wanted) < len(own) and own[int(wanted)]:
        return int(wanted) % len(own)
    raise InputError(
        f"{setting} names {wanted!r}, which is not a column. Give a position from "
        f"{0 if names[0] else 1} to {len(own) - 1}, or one of: {listed(names, 40)}."
    )


def listed(names: Sequence[object], most: int = 5) -> str:
    shown = [str(name) for name in names if name != ""]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def labels(values: Sequence[Any]) -> HostArray:
    """Make an array to label a dimension. Zarr 3 has a stable type for text only as objects."""
    unsigned = isinstance(values[0], int) and max(values) >= 2**63
    return np.array(values, object if isinstance(values[0], str) else "u8" if unsigned else None)
