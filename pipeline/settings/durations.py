"""Read a duration such as 6h or 1d12h."""

import re

_SECONDS = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "H", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "D", "day", "days"), 86_400),
    **dict.fromkeys(("w", "W", "week", "weeks"), 7 * 86_400),
}
_PART = re.compile(r" *([0-9]{1,12}(?:\.[0-9]+)?) *([A-Za-z]+) *")


def seconds(text: str) -> float | None:
    """Give a duration's seconds, or None if the text is not one. Months and years vary."""
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _SECONDS for _, unit in parts):
        return None
    return float(sum(float(count) * _SECONDS[unit] for count, unit in parts))
