"""Read numbers as spreadsheets show them: with either decimal mark, grouped digits, or a unit."""

import re
from collections import Counter
from collections.abc import Collection

_SIGN = re.compile("[$€£¥₹₽₩₺₪₫%]")
_CURRENCY = r"[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?"
_NAME = r"(?:[^\W\d]|[°'\"′″$€£])[^\s\d]*[23]?(?: [^\s\d]+)?"
_NAMED = re.compile(rf"({_CURRENCY}) ?[-\d.,' ’]+|[-+−(]?[\d.,' ’]*\d ?({_NAME})")
# With these after them, even a few different numbers are amounts and not codes.
_COMMON = re.compile(r"[kmcµ]?(g|m|l|W|Wh|Hz)[²³23]?|lb|oz|ft|mi|km/h|mph|°[CF]?|[kMGT]B|ms|min")
# After these, a bare number is in another unit: 800 beside 1.2k.
_MULTIPLES = frozenset(["k", "K", "M", "B", "bn", "mn"])
_MOST_UNITS, _FEW_NUMBERS = 6, 20
_SEPARATORS = {".": ", '’", ",": ". '’", "": " '’"}


def _grammar(mark: str) -> re.Pattern[str]:
    point, gap = re.escape(mark or "."), f"[{_SEPARATORS[mark]}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_GRAMMARS = {mark: _grammar(mark) for mark in _SEPARATORS}
# Most numbers are like this: a point that cannot group digits, as three do not follow it.
_POINTED = re.compile(r"[+-]?\d+\.(?:\d{4,}|\d\d?)(?:[eE][+-]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"([+-]?\d+)(\.0*)?")
# The minus sign, and the full-width forms of East Asian text.
_TO_ASCII = {ord("−"): ord("-")} | {0xFEE0 + ord(plain): ord(plain) for plain in "0123456789+-.,%"}
_TO_PLAIN = {m: str.maketrans(m, "." * len(m), gaps) for m, gaps in _SEPARATORS.items()}


def unwrapped(word: str) -> str:
    """Take a cell out of the formula ="43", in which exports for Excel keep its digits as text."""
    return word[2:-1] if word.startswith('="') and word.endswith('"') else word


def unit_of(word: str, named: str = "") -> str:
    """Find a number's unit as it is written. One with a name counts only if one is `named`."""
    if named and not _SIGN.fullmatch(named) and (found := _NAMED.fullmatch(word)):
        return found[1] or found[2]
    return sign[0] if (sign := _SIGN.search(word)) else ""


def unit_among(words: Collection[str], named: bool) -> str:
    """Find the commonest unit of these different words. Unless `named`, it can only be a sign."""
    written = [unit for word in words if (unit := unit_of(word, "any" * named))]
    names = Counter(unit for unit in written if not _SIGN.fullmatch(unit))
    if 2 * names.total() > len(words) and _are_units(names):
        return names.most_common(1)[0][0]
    signs = Counter(filter(None, map(unit_of, words)))
    return max(signs, key=signs.__getitem__, default="")


def _are_units(names: Counter[str]) -> bool:
    """Tell units from what follows the number in a code, such as 12A, 3rd or 5 High Street."""
    kinds = set(map(_unit_key, names))
    if names.total() <= _FEW_NUMBERS:
        return len(kinds) == 1 and all(map(_COMMON.fullmatch, names))
    letters = all(len(name) == 1 and name.isalpha() for name in names)
    lettered = letters and not (kinds <= set("kbM") or kinds <= set("dhms") or kinds <= set("gt"))
    worded = kinds & {"th", "pm"} or any(name.istitle() and name[2:] for name in names)
    return len(kinds) == 1 or not (lettered or worded or len(kinds) > _MOST_UNITS)


def _unit_key(unit: str) -> str:
    """Give what a unit's spellings share: kg and KG, or day and days, but not mW and MW."""
    unit = unit.removesuffix(".")
    unit = unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
    return unit[0] + unit[1:].lower() if unit[:1] == "M" and len(unit) < 4 else unit.lower()


def parse(word: str, mark: str, unit: str = "") -> float | None:
    """Read a number with this decimal mark. While that is "", points are read but not commas."""
    word, scale = unwrapped(word if word.isascii() else word.translate(_TO_ASCII)), 1
    if unit and (written := unit_of(word, unit)):
        before, _, after = (part.strip() for part in word.partition(written))
        inside = after not in ("", ")", "-") and before not in ("", "+", "-", "(")
        if inside or _unit_key(written) != _unit_key(unit):
            return None
        word, scale = before + after, 100 if unit == "%" else 1
        word = "0" if word == "-" else word
    elif unit in _MULTIPLES and word != "0":
        return None
    if word.endswith("-"):  # as ledgers write a debit
        word = "-" + word[:-1].rstrip()
    if word.startswith("(") and word.endswith(")"):  # as accountants write a loss
        word = "-" + word[1:-1]
    if not _GRAMMARS[mark].fullmatch(word):
        return None
    return float(word.translate(_TO_PLAIN[mark])) / scale


def whole(word: str, mark: str) -> int | None:
    """Read every digit of a whole number that `parse` accepts, unless it has an exponent."""
    plain = _WHOLE.fullmatch(unwrapped(word).translate(_TO_ASCII).translate(_TO_PLAIN[mark]))
    return int(plain[1]) if plain else None


def marks(word: str, unit: str = "") -> str:
    """List the decimal marks that make this a number, then "=" if both give the same one."""
    if _POINTED.fullmatch(word):
        return "."
    unit = unit or unit_of(word)
    point, comma = parse(word, ".", unit), parse(word, ",", unit)
    possible = "." * (point is not None) + "," * (comma is not None)
    return possible + "=" if possible and point == comma else possible
