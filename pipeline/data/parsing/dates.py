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
)
_TIMES = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_SHAPE = re.compile(r"\d{1,4}[-/.: ]\w|([a-z]{3,9},? ){1,2}\d", re.IGNORECASE)
_PROBES = 8


def parse(words: Sequence[str], pattern: str) -> HostArray:
    """Give each word's seconds, or NaN. A format with no time of day also reads dates with one."""
    if EITHER in pattern:
        one, other = (parse(words, each) for each in pattern.split(EITHER))
        return np.where(one == other, one, np.nan)
    seconds = np.full(len(words), np.nan)
    if "%Z" in pattern and "%z" not in pattern:
        seconds = _as_written(list(map(clocks.with_offset, words)), pattern.replace("%Z", "%z"))
    for read in (_as_written, _by_parts):
        if len(left := np.flatnonzero(np.isnan(seconds))):
            seconds[left] = read([words[i] for i in left.tolist()], pattern)
    return seconds


def _as_written(words: Sequence[str], pattern: str) -> HostArray:
    series = pd.Series(words, dtype=object)
    if pattern == ISO:  # as logs and databases vary it
        series = series.str.removesuffix(" UTC").str.removesuffix(" GMT").str.replace(",", ".")
    series = series.mask(series.isin(["now", "today"]))  # pandas would give the time of reading
    times = pd.to_datetime(series, format=pattern, utc=True, errors="coerce")
    return since_1970(times.dt.tz_localize(None).to_numpy("datetime64[us]"))


def _by_parts(words: Sequence[str], pattern: str) -> HostArray:
    """Read the day by the pattern, and the time of day and the zone however they are written."""
    if re.search("%[HI]", pattern):
        return np.full(len(words), np.nan)
    stamps = list(map(clocks.split, words))
    times = np.array([stamp.seconds - clocks.east(stamp.zone) for stamp in stamps])
    seconds: HostArray = _as_written([stamp.day for stamp in stamps], pattern) + times
    return seconds


def since_1970(times: HostArray) -> HostArray:
    seconds: HostArray = (times - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return seconds


def patterns(words: Sequence[str]) -> list[str]:
    """List the formats that read the most of these distinct words, if that is over half.

    There are several only where they would give different dates.
    """
    probes = [word for word in words[:: len(words) // _PROBES + 1] if _SHAPE.match(word)]
    likely = [p for p in (ISO, *_DAYS, *_TIMES) if probes and np.isfinite(parse(probes, p)).any()]
    read = {pattern: parse(words, pattern) for pattern in likely}
    counts = {pattern: np.isfinite(seconds).sum() for pattern, seconds in read.items()}
    best = [p for p in likely if counts[p] == max(counts.values()) > len(words) / 2]
    if probes and not best:
        _refuse_doubtful_zone(probes)
    if best[1:] and np.array_equal(read[best[0]], read[best[1]], equal_nan=True):
        return [EITHER.join(best[:2]) if opposed(*best[:2]) else best[0]]
    return best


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
