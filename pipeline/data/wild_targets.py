"""Find the rows whose target is a sentinel or a wild value, which a fit reads as missing.

Far values that the inputs predict are a true part of the data, as those of a heavy tail are.
"""

from dataclasses import replace

import numpy as np

from pipeline.data import sampling
from pipeline.data.problem import Problem, WildTargets
from pipeline.data.table import Table
from pipeline.numerics import extremes
from pipeline.numerics.arrays import HostArray

_Bounds = tuple[float, float]
_OPEN = -np.inf, np.inf
_NAMED_ROWS = 20
# A recurring value that is not made of nines, such as -1 or -200, is true in a greater share.
_SENTINEL_SHARE = 0.2
# An input predicts some rows if they lie in so small a share of its values, so unlikely by chance.
_NARROW, _CHANCE = 0.4, 1e-3


def found(problem: Problem) -> Problem:
    """Give the problem with a record of each regressed target that has wild values."""
    if problem.classes:
        return problem
    tables = [problem.table.head(problem.rows), *filter(None, [problem.test])]
    sample = np.concatenate([_weighing(problem, sampling.sample(table)) for table in tables])
    records = []
    for target in problem.targets:
        rows = _with_ends(problem, tables, sample, target)
        y, (bounds, doubtful) = rows[:, target], _bounds(problem, rows, target)
        if _outside(y, bounds).any():
            note = (
                f"{_named(tables, target, bounds)} Such wild values and sentinels are set aside: "
                "neither learned nor scored. If they are true, set keep_wild=True."
            )
            records.append(WildTargets(target, *bounds, note))
        if _outside(y, doubtful).sum() > _outside(y, bounds).sum():
            note = (
                f"{_named(tables, target, doubtful)} So many are taken for a true tail, and "
                "learned. If they are mistakes, correct them."
            )
            records.append(WildTargets(target, *_OPEN, note))
    return replace(problem, wild=tuple(records))


def _outside(y: HostArray, bounds: _Bounds) -> HostArray:
    return np.asarray((y <= bounds[0]) | (y >= bounds[1]))


def _weighing(problem: Problem, rows: HostArray) -> HostArray:
    return rows if problem.weight is None else rows[rows[:, problem.weight] > 0]


def _with_ends(problem: Problem, tables: list[Table], sample: HostArray, target: int) -> HostArray:
    """Add to a sample the farthest rows beyond its targets, if ingest met any that are far."""
    rows = sample[np.isfinite(sample[:, target])]
    if not len(rows):
        return rows
    low, high, beyond = rows[:, target].min(), rows[:, target].max(), rows[:0]
    columns = [table.columns[target] for table in tables]
    if all(max(column.high - high, low - column.low) <= high - low for column in columns):
        return rows
    for chunk in (chunk for table in tables for chunk in sampling.chunks(table)):
        chunk = _weighing(problem, chunk[(chunk[:, target] < low) | (chunk[:, target] > high)])
        beyond = np.concatenate([beyond, chunk])
        farthest = np.argsort(-abs(beyond[:, target] - low / 2 - high / 2))
        beyond = beyond[farthest[: 2 * extremes.MOST_ABSURD]]
    return np.concatenate([rows, beyond])


def _bounds(problem: Problem, rows: HostArray, target: int) -> tuple[_Bounds, _Bounds]:
    """Give the bounds of the sound targets, and those beyond which too many lie to be wild."""
    inputs = [i for i in range(rows.shape[1]) if problem.use(i) == "input"]
    y, (low, high), doubtful = rows[:, target], _OPEN, _OPEN
    # Sentinels hide wild values, and wild values hide sentinels.
    for _ in range(2 * bool(len(y))):
        for code in extremes.sentinels(y[~_outside(y, (low, high))], minus_one=True):
            likely = extremes.is_nines(code) or np.mean(y == code) < _SENTINEL_SHARE
            if extremes.is_surely_sentinel(code) or (
                likely and not _are_predicted(rows, inputs, y == code)
            ):
                low, high = (max(low, code), high) if code < 0 else (low, min(high, code))
        sound, doubtful = ~_outside(y, (low, high)), _OPEN
        centre = float(np.median(y[sound]))
        for gap in extremes.gaps(abs(y[sound] - centre)):
            within = max(low, centre - gap.distance), min(high, centre + gap.distance)
            if not gap.absurd and _are_predicted(rows, inputs, sound & _outside(y, within)):
                continue
            if gap.absurd or gap.few:
                low, high = within
                break
            doubtful = within if doubtful == _OPEN else doubtful
    return (low, high), doubtful


def _are_predicted(rows: HostArray, inputs: list[int], chosen: HostArray) -> bool:
    """Tell whether most of the chosen rows crowd into a narrow range of some input."""
    from scipy.special import betainc  # few tables get here, and SciPy is slow to import

    count = int(chosen.sum())
    strays = count // 10  # at each end
    for position in inputs if count > 1 else ():
        x = np.nan_to_num(rows[:, position], nan=np.inf)
        first, last = np.sort(x[chosen])[[strays, -1 - strays]]
        share = np.mean((first <= x) & (x <= last))
        chance = betainc(count - 2 * strays - 1, 2 * strays + 2, share)  # for order statistics
        if share < _NARROW and chance * len(inputs) < _CHANCE:
            return True
    return False


def _named(tables: list[Table], target: int, bounds: _Bounds) -> str:
    """Read the target's column, to count the rows outside these bounds and name the first."""
    count, named, least, greatest = 0, list[str](), np.inf, -np.inf
    for table, where in zip(tables, ("", " of test_data"), strict=False):
        start = 1
        for chunk in sampling.chunks(table):
            y = chunk[:, target]
            wild = np.flatnonzero(_outside(y, bounds))
            sound = y[(bounds[0] < y) & (y < bounds[1])]
            least, greatest = sound.min(initial=least), sound.max(initial=greatest)
            first = wild[: _NAMED_ROWS - len(named)]
            named += [f"{start + row}{where} ({y[row]:.6g})" for row in first]
            count, start = count + len(wild), start + len(chunk)
    which = f"{count:,} rows lie" if count > 1 else "a row lies"
    return (
        f"In {tables[0].names[target].strip()!r}, {which} far from the others, which are between "
        f"{least:.6g} and {greatest:.6g}: row{'s' * (count > 1)} "
        f"{', '.join(named)}{' and more' * (count > len(named))}."
    )
