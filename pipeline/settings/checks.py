"""Each of these functions checks one field of a frozen dataclass.

A number may be None if that is its default. They also turn NumPy's numbers into Python's, which
survive the trip into the store's JSON.
"""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from os import PathLike, fspath

from pipeline.errors import InputError
from pipeline.settings.defaults import Default


def refusal(settings: object, name: str, expected: str) -> InputError:
    return InputError(f"{name} cannot be {getattr(settings, name)!r}. It must be {expected}.")


def one_of(settings: object, name: str, *choices: object) -> None:
    if getattr(settings, name) not in choices:
        raise refusal(settings, name, "one of: " + ", ".join(map(str, choices)))


def whole(settings: object, name: str, least: int, most: int = 2**63 - 1, word: str = "") -> None:
    """Require a whole number within bounds, or else the text `word`."""
    value = getattr(settings, name)
    if _is_left_out(settings, name) or (word and value == word):
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise refusal(settings, name, f"a whole number, {least} or more{word and ', or '}{word}")
    if int(value) > most:
        raise refusal(settings, name, f"at most {most:,}")
    if not isinstance(value, Default):
        object.__setattr__(settings, name, int(value))


def is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def between(settings: object, name: str, low: float, high: float, expected: str = "") -> None:
    if _is_left_out(settings, name):
        return
    if not is_between(value := getattr(settings, name), low, high):
        upper = f" and below {high}" if high < math.inf else ""
        raise refusal(settings, name, expected or f"a number above {low}{upper}")
    if not isinstance(value, Default):
        object.__setattr__(settings, name, float(value))


def columns(settings: object, name: str) -> None:
    value = getattr(settings, name)
    listed = isinstance(value, Sequence) and not isinstance(value, str)
    if not listed or not value or not all(isinstance(v, str | Integral) for v in value):
        raise refusal(settings, name, 'a list of column names or positions, such as ["age", 3]')
    object.__setattr__(settings, name, tuple(v if isinstance(v, str) else int(v) for v in value))


def _is_left_out(settings: object, name: str) -> bool:
    return getattr(settings, name) is None and getattr(type(settings), name) is None


def store_path(settings: object, name: str) -> None:
    """Check a setting that may name a store, and make it text."""
    if isinstance(path := getattr(settings, name), PathLike):
        object.__setattr__(settings, name, path := fspath(path))
    if not isinstance(path, str | None) or path == "":
        raise refusal(settings, name, "the path of a result store")
