"""Find numbers such as -999 that stand for a missing value, in a bounded sample of the rows."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pipeline.data import words
from pipeline.data.problem import Problem
from pipeline.numerics.arrays import HostArray

_CHUNKS, _CELLS = 6, 2**22
_FEWEST_ROWS = 5
_MOST_CODES = 3  # at each end of a column
# 99, 999.9, 9998, 7777 and the like; the greatest integers of 16 and 32 bits; and huge fill values.
_HIGH_CODE = re.compile(r"9{2,}(\.9+)?|9{2,}[5-8]|([78])\2{2,}|32767|65535|2147483647|4294967295")
_HUGE = 1e15
# The least gap between a code and the other values, in their ranges and in their usual steps.
# A cap is high and has a thin tail before it, so a high code must stand further off.
_RANGES_BELOW, _RANGES_ABOVE, _STEPS = 1, 3, 5


def notes(problem: Problem, from_file: bool = True) -> Iterator[str]:
    """Warn of numbers that may mark a gap. Only rows `from_file` have the option missing=."""
    columns = problem.table.columns
    holders: dict[str, list[str]] = defaultdict(list)
    used = (i for i in range(len(columns)) if problem.use(i) in ("input", "target"))
    if not (numbers := [i for i in used if columns[i].kind == "number"]):
        return
    for position, values in zip(numbers, _sample(problem, numbers).T, strict=True):
        for code in codes(values):
            holders[spelled(code)].append(repr(columns[position].name.strip()))
    if holders:
        found = [f"{code} in {words.listed(names)}" for code, names in holders.items()]
        cure = f"add --read missing={','.join(holders)}" if from_file else "replace it with NaN"
        yield (
            f"Many rows have a value far from all the others: {'; '.join(found[:5])}. "
            f"It is taken as a number. If it means that the value is missing, {cure}."
        )


def codes(values: HostArray) -> list[float]:
    """Find the values at either end that recur, look like a code, and stand apart."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low, high = (_leading(distinct[::way], counts[::way], way) for way in (1, -1))
    if len(rest := distinct[low : len(distinct) - high]) < 2:
        return []
    span, least = rest[-1] - rest[0], _STEPS * np.median(np.diff(rest))
    found: list[float] = []
    for count in range(low, 0, -1):
        # Among values that are never negative, the sign alone sets a code apart.
        needed = 0 if distinct[count] >= 0 else _RANGES_BELOW * (rest[-1] - distinct[count])
        if distinct[count] - distinct[count - 1] > max(least, needed):
            found += distinct[:count].tolist()
            break
    for count in range(high, 0, -1):
        needed = _RANGES_ABOVE * (span + distinct[-1 - count] - rest[-1])
        if distinct[-count] - distinct[-1 - count] > max(least, needed):
            found += distinct[-count:].tolist()
            break
    return found


def spelled(value: float) -> str:
    """Write the shortest text that reads back as this very number."""
    return repr(float(value)).removesuffix(".0")


def _leading(distinct: HostArray, counts: HostArray, way: int) -> int:
    """Count the first values that might be codes: low ones for the way 1, high ones for -1."""
    ends = list(zip(distinct[:_MOST_CODES].tolist(), counts, strict=False))
    for place, (value, count) in enumerate(ends):
        high = value >= _HUGE or _HIGH_CODE.fullmatch(spelled(value))
        if count < _FEWEST_ROWS or not ((value <= -99 or value == -9) if way > 0 else high):
            return place
    return len(ends)


def _sample(problem: Problem, columns: list[int]) -> HostArray:
    """Read evenly spaced rows of evenly spaced chunks. A small table is taken whole."""
    size, rows = problem.table.chunk_rows, range(problem.rows)
    starts = rows[::size]
    spans = [rows[start : start + size] for start in starts[:: -(-len(starts) // _CHUNKS)]]
    step = -(-sum(map(len, spans)) * len(columns) // _CELLS)
    return np.concatenate([problem.table.read(span)[::step, columns] for span in spans])
