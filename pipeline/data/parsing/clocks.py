"""Read the time of day in a timestamp, with AM or PM and a zone, apart from its day."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

# Hours east of Greenwich, for abbreviations that have one meaning in practice.
_ZONES = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1},
    **{"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "WAT": 1, "SAST": 2, "EAT": 3, "PKT": 5},
    **{"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10},
    **{"AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7},
    **{"MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
}
# These have several. The commonest is used only where a format asks for it with %Z.
USUAL = {"CST": -6, "IST": 5.5, "BST": 1, "AST": -4}
_PROBES = 32
_OFFSET = re.compile(r"(?:GMT|UTC)? ?([-+])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)
_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<day>.+?)"
    r"(?:(?:,? at |,? |T)(?P<hour>\d\d?)(?=:| ?[ap]\.?m)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
    r" ?(?P<zone>(?:GMT|UTC)? ?[-+][\d:]+|[a-z]{1,5}|[a-z]+/[\w/]+)??"
    r"(?: ?\(.*\)|\[.*\])?(?P<year> \d{4})?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TimestampParts:
    """These are the parts of a written time, which are read one by one."""

    day: str  # without the day of the week
    seconds: float  # since midnight on the local clock. NaN if there is no such time
    zone: str


def split(word: str) -> TimestampParts:
    if not (parts := _STAMP.fullmatch(word)):
        return TimestampParts(word, math.nan, "")
    hour, half = int(parts["hour"] or 0), (parts["half"] or "").lower()
    valid = hour <= (12 if half else 23)
    hour = hour % 12 + 12 * (half == "p") if half else hour
    second = float((parts["second"] or "0").replace(",", "."))
    seconds = 3600 * hour + 60 * int(parts["minute"] or 0) + second if valid else math.nan
    return TimestampParts(parts["day"] + (parts["year"] or ""), seconds, parts["zone"] or "")


def east(zone: str) -> float:
    """Return the zone's seconds east of Greenwich: 0 for none, and NaN if it is in doubt."""
    if (offset := _OFFSET.fullmatch(zone)) and int(offset[2]) < 24:
        return int(offset[1] + "1") * (3600 * int(offset[2]) + 60 * int(offset[3] or 0))
    return 3600 * _ZONES.get(zone.upper(), math.nan) if zone else 0


def kind(words: Sequence[str]) -> str:
    """Say "local" if no time has a zone, "offset" if all have and it is not UTC, or else ""."""
    stamps = [split(word) for word in words[:: len(words) // _PROBES + 1] if ":" in word]
    zones = {stamp.zone for stamp in stamps if not math.isnan(stamp.seconds)}
    if "" in zones:
        return "local" * (len(zones) == 1)
    return "offset" * any(abs(east(zone)) > 0 for zone in zones)


def with_offset(word: str) -> str:
    """Write a zone's abbreviation as an offset such as +0100."""

    def offset(name: re.Match[str]) -> str:
        if (hours := USUAL.get(name[0].upper(), _ZONES.get(name[0].upper()))) is None:
            return name[0]
        return f"{int(hours):+03}{round(60 * (hours % 1)):02}"

    return re.sub(r"(?<![^\d ])[A-Za-z]{1,4}\b", offset, re.sub("(GMT|UTC)(?=[-+])", "", word))
