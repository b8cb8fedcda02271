"""Read numbers as spreadsheets show them: with either decimal mark, grouped digits, or a unit."""

import re

_UNITS = "$€£¥₹%"
_UNIT = re.compile(f"[{_UNITS}]")
_SEPARATORS = {".": ", '’", ",": ". '’", "": " '’"}


def _grammar(mark: str) -> re.Pattern[str]:
    point, gap = re.escape(mark or "."), f"[{_SEPARATORS[mark]}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_GRAMMARS = {mark: _grammar(mark) for mark in _SEPARATORS}
# Most numbers are like this: a point that cannot group digits, as three do not follow it.
_POINTED = re.compile(r"[+-]?\d+\.(?:\d{4,}|\d\d?)(?:[eE][+-]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"([+-]?\d+)(\.0*)?")
_TO_PLAIN = {m: str.maketrans(m, "." * len(m), gaps) for m, gaps in _SEPARATORS.items()}


def unit_of(word: str) -> str:
    found = _UNIT.search(word)
    return found[0] if found else ""


def parse(word: str, mark: str, unit: str = "") -> float | None:
    """Read a number with this decimal mark. While that is "", points are read but not commas."""
    word, scale = word.replace("−", "-"), 1
    if unit and unit in word:
        before, _, after = (part.strip() for part in word.partition(unit))
        if after not in ("", ")") and before not in ("", "+", "-", "("):
            return None
        word, scale = before + after, 100 if unit == "%" else 1
        word = "0" if word == "-" else word
    if word.startswith("(") and word.endswith(")"):  # as accountants write a loss
        word = "-" + word[1:-1]
    if not _GRAMMARS[mark].fullmatch(word):
        return None
    return float(word.translate(_TO_PLAIN[mark])) / scale


def whole(word: str, mark: str) -> int | None:
    """Read every digit of a whole number that `parse` accepts, unless it has an exponent."""
    plain = _WHOLE.fullmatch(word.replace("−", "-").translate(_TO_PLAIN[mark]))
    return int(plain[1]) if plain else None


def marks(word: str) -> str:
    """List the decimal marks that make this a number, then "=" if both give the same one."""
    if _POINTED.fullmatch(word):
        return "."
    unit = unit_of(word)
    point, comma = parse(word, ".", unit), parse(word, ",", unit)
    possible = "." * (point is not None) + "," * (comma is not None)
    return possible + "=" if possible and point == comma else possible
