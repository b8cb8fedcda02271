"""Read dates and times as seconds since 1970. One with no time zone is taken for UTC."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.data.parsing import clocks
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

ISO = "ISO8601"
# Joins two formats while every date, like 01/01/2026, is the same in both.
EITHER = " or "
_DAYS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%d/%b/%Y:%H:%M:%S %z"),
    *("%d-%m-%y", "%m-%d-%y", "%d %b %y", "%d-%B-%Y", "%d/%b/%Y", "%d/%b/%y", "%b-%d-%Y"),
    *("%Y-%b-%d", "%Y %b %d", "%d%b%Y", "%d%b%y", "%d%b%Y:%H:%M:%S", "%m.%d.%Y", "%Y_%m_%d"),
    *("%b %Y", "%B %Y", "%b-%Y", "%m/%Y", "%m-%Y"),
)
# Each of these rewrites a way of spelling a date as one that the formats above read.
_RESPELLINGS = (
    (r"(?i)(?<=\d)(?:st|nd|rd|th)\b(?: of)?", ""),
    (r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)t?\b\.?", r"\1"),
    (r"(?i)^(\d\d?)\.? ([a-z]+),? ", r"\1 \2 "),
    (r"^(\d+)\. ?(\d+)\. ?(\d+)\.?", r"\1.\2.\3"),
    (r"^(\d{4})[年년] ?(\d+)[月월] ?(\d+)[日일]", r"\1-\2-\3"),
)
# Numbers that count time: the range of their usual sizes, their unit and their zero, in seconds.
_COUNTS = {
    "%s": (1e8, 1e11, 1, 0),
    "milliseconds since 1970": (1e11, 1e14, 1e-3, 0),
    "microseconds since 1970": (1e14, 1e17, 1e-6, 0),
    "nanoseconds since 1970": (1e17, 1e20, 1e-9, 0),
    "spreadsheet days": (1e4, 8e4, 86_400, -25_569 * 86_400),
}
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_SHAPE = re.compile(
    r"(?i)\d{1,4}([-/.:_ 年년] ?\w|[a-z]{2,3} ?\w)|([a-z]{3,9}[-., ]+){1,2}\d|\d{8}T"
)
_PROBES = 8


def parse(words: Sequence[str], pattern: str) -> HostArray:
    """Give each word's seconds, or NaN. A format with no time of day also reads dates with one."""
    if EITHER in pattern:
        one, other = (parse(words, each) for each in pattern.split(EITHER))
        return np.where(one == other, one, np.nan)
    if pattern in _COUNTS:
        *_, unit, zero = _COUNTS[pattern]
        return _numbers(words) * unit + zero
    seconds = np.full(len(words), np.nan)
    if "%Z" in pattern and "%z" not in pattern:
        seconds = _as_written(list(map(clocks.with_offset, words)), pattern.replace("%Z", "%z"))
    for read in (_as_written, _by_parts):
        if len(left := np.flatnonzero(np.isnan(seconds))):
            seconds[left] = read([words[i] for i in left.tolist()], pattern)
    return seconds


def counting(words: Sequence[str]) -> str | None:
    """Tell by their size what these numbers count, if they are times."""
    if not len(sizes := abs(_numbers(words))) or 2 * np.isnan(sizes).sum() >= len(sizes):
        return None
    for digits in ("%Y%m%d%H%M", "%Y%m%d%H%M%S"):
        if len(words[0]) == len(digits) + 2 and np.isfinite(_as_written(words, digits)).all():
            return digits
    size = np.nanmedian(sizes)
    return next((name for name, (low, high, *_) in _COUNTS.items() if low <= size < high), None)


def _numbers(words: Sequence[str]) -> HostArray:
    return np.asarray(pd.to_numeric(pd.Series(words, dtype=object), errors="coerce"), float)


def _as_written(words: Sequence[str], pattern: str) -> HostArray:
    series = pd.Series(words, dtype=object)
    if pattern == ISO:  # as logs and databases vary it
        series = series.str.removesuffix(" UTC").str.removesuffix(" GMT").str.replace(",", ".")
    series = series.mask(series.isin(["now", "today"]))  # pandas would give the time of reading
    try:
        times = pd.to_datetime(series, format=pattern, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(
            f"date_format={pattern} is no format ({error}). Give one such as %d/%m/%Y."
        ) from None
    return since_1970(times.dt.tz_localize(None).to_numpy("datetime64[us]"))


def _by_parts(words: Sequence[str], pattern: str) -> HostArray:
    """Read the day by the pattern, and the time of day and the zone however they are written."""
    if re.search("%[HI]", pattern):
        return np.full(len(words), np.nan)
    stamps = list(map(clocks.split, words))
    times = np.array([stamp.seconds - clocks.east(stamp.zone) for stamp in stamps])
    days = pd.Series([stamp.day for stamp in stamps], dtype=object)
    for spelling, usual in _RESPELLINGS:
        days = days.str.replace(spelling, usual, regex=True)
    seconds: HostArray = _as_written(days.tolist(), pattern) + times
    return seconds


def since_1970(times: HostArray) -> HostArray:
    seconds: HostArray = (times - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return seconds


def patterns(words: Sequence[str]) -> list[str]:
    """List the formats that read the most of these distinct words, if that is over half.

    There are several only where they would give different dates.
    """
    probes = [word for word in words[:: len(words) // _PROBES + 1] if _SHAPE.match(word)]
    known = (ISO, *_DAYS, *_TIMES, *_year_first(words)) if probes else ()
    likely = [pattern for pattern in known if np.isfinite(parse(probes, pattern)).any()]
    read = {pattern: parse(words, pattern) for pattern in likely}
    counts = {pattern: np.isfinite(seconds).sum() for pattern, seconds in read.items()}
    best = [p for p in likely if counts[p] == max(counts.values()) > len(words) / 2]
    if probes and not best:
        _refuse_doubtful_zone(probes)
    if "%d.%m.%Y" in best:  # with points, the month comes first only where the day cannot
        return ["%d.%m.%Y"]
    if best[1:] and np.array_equal(read[best[0]], read[best[1]], equal_nan=True):
        return [EITHER.join(best[:2]) if opposed(*best[:2]) else best[0]]
    return best


def _year_first(words: Sequence[str]) -> list[str]:
    """Offer a short year first, as in 25/08/18, only where the last number varies as days do."""
    found = [parts for word in words if (parts := re.match(r"(\d\d)([-/])\d\d\2(\d\d)\b", word))]
    firsts, lasts = ({parts[group] for parts in found} for group in (1, 3))
    return [found[0][2].join(["%y", "%m", "%d"])] if len(lasts) > max(12, 3 * len(firsts)) else []


def _refuse_doubtful_zone(probes: Sequence[str]) -> None:
    """Refuse a zone in doubt, whose times would be taken for identifiers, or be hours off."""
    stamps = {word: clocks.split(word) for word in probes}
    doubtful = [
        word
        for word, stamp in stamps.items()
        if np.isnan(clocks.east(stamp.zone)) and (stamp.zone.isupper() or "/" in stamp.zone)
    ]
    if 2 * len(doubtful) < len(probes):
        return
    word, stamp = doubtful[0], stamps[doubtful[0]]
    if not (days := [day for day in (ISO, *_DAYS) if np.isfinite(parse([stamp.day], day)).all()]):
        return
    forms = [
        f"{weekday}{'%Y-%m-%d' if day == ISO else day} {time} {zone}"
        for zone in ("%Z", stamp.zone)
        for day in days
        for time in _TIMES
        for weekday in ("", "%a, ")
    ]
    form = next((form for form in forms if np.isfinite(parse([word], form)).all()), "FORMAT")
    usual = clocks.USUAL.get(stamp.zone)
    meaning = (
        f" to take it for UTC{usual:+g}" if usual else " to take it for UTC" * ("%Z" not in form)
    )
    raise InputError(
        f"the time {word!r} has the zone {stamp.zone}, whose offset is in doubt. Write offsets "
        f"such as +01:00, or add --read {shlex.quote(f'date_format={form}')}{meaning}, "
        "or --read ignore=COLUMN."
    )


def opposed(one: str, other: str) -> bool:
    """Tell whether one format has the day first and the other the month, both as numbers."""
    orders = {"".join(re.findall("%([dm])", pattern)) for pattern in (one, other)}
    return orders == {"dm", "md"} and one[2] == other[2]
