"""Read the setting `threshold`: a probability, a rule, or the cost of each kind of error."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.settings.checks import is_between

Threshold = float | str | Mapping[str, float]
ERRORS = ("false_positive", "false_negative")


class ThresholdRule(NamedTuple):
    """This is a rule such as precision>=0.9."""

    figure: str
    least: float

    @classmethod
    def of(cls, text: str) -> "ThresholdRule":
        found = re.fullmatch(r"\s*(precision|recall)\s*>=\s*(\d*\.?\d+)\s*", text)
        if not (found and 0 < float(found[2]) <= 1):
            raise _refusal(text)
        return cls(found[1], float(found[2]))


def checked_threshold(given: Threshold) -> Threshold:
    """Refuse any other value, and give this one in the types that JSON has."""
    if isinstance(given, str):
        ThresholdRule.of(given)
        return given
    if isinstance(given, Mapping):
        if set(given) == set(ERRORS) and all(is_between(c, 0, math.inf) for c in given.values()):
            return {name: float(given[name]) for name in ERRORS}
    elif is_between(given, 0, 1):
        return float(given)
    raise _refusal(given)


def _refusal(given: object) -> InputError:
    return InputError(
        f"threshold cannot be {given!r}. It must be a probability between 0 and 1, a rule such as "
        "'precision>=0.9' or 'recall>=0.8' (in quotes, for a shell), or two costs above 0 as in "
        '{"false_positive": 1, "false_negative": 5}.'
    )
