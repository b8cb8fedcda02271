"""Find out whether a table holds copies of its rows, which no split may separate.

Rows also repeat by chance, where the inputs have few values. Such rows will come again, so a random
split is right for them, and a model must not go without any.
"""

from functools import lru_cache

import numpy as np

from pipeline.data.column import FEW
from pipeline.data.problem import Problem
from pipeline.data.splitting.lottery import row_keys
from pipeline.data.table import HeldShard, Segment, Table, thinned
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator

# Of a larger table, only so many values are looked at, in runs of rows that are drawn at random.
_MOST_CELLS, _RUNS = 2**23, 32
# Fewer copies than this share of the rows, or of any one class, move no score.
_HARMLESS = 0.005
# Copies agree on their target. If more of the repeated inputs than this disagree, they are none.
_DISAGREEING = 0.02
# The repeats are chance if independent inputs would give this share of them.
_CHANCE = 1 / 3
# Rows that come this often on average are a list of cases, unless a number tells them apart.
_RECURRING = 8


def copied_columns(problem: Problem) -> tuple[int, ...]:
    """Give the inputs if some rows are copies of others in them and in the target, or else ()."""
    table = problem.table
    inputs = tuple(problem.used_as("input", "text"))
    numbers = tuple(i for i in inputs if not table.columns[i].text)
    roles = inputs, numbers, problem.targets, bool(problem.classes)
    segments = table.head(problem.rows).segments + (problem.test or Table(())).segments
    # Remembering the answer for rows in memory would keep them there.
    held = any(isinstance(segment.shard, HeldShard) for segment in segments)
    find = _stores_copies.__wrapped__ if held else _stores_copies
    return inputs if find(segments, len(table.columns), *roles) else ()


@lru_cache(maxsize=1)  # every step of a workflow, and every point of a sweep, asks again
def _stores_copies(segments: tuple[Segment, ...], width: int, *roles: object) -> bool:
    return _has_copies(_sample(Table((), segments), width), *roles)  # type: ignore[arg-type]


def _sample(table: Table, width: int) -> HostArray:
    size = max(1, _MOST_CELLS // _RUNS // width)
    count = -(-table.rows // size)
    runs = np.sort(generator(0, "repeats").choice(count, min(count, _RUNS), replace=False))
    return np.concatenate([table.read(range(table.rows)[r * size :][:size]) for r in runs.tolist()])


def _has_copies(
    rows: HostArray,
    inputs: tuple[int, ...],
    numbers: tuple[int, ...],
    targets: tuple[int, ...],
    has_classes: bool,
) -> bool:
    keys, answers = row_keys(rows, inputs), row_keys(rows, targets)
    known = np.flatnonzero(~np.isnan(rows[:, list(targets)]).any(axis=1))
    order = known[np.argsort(keys[known])]
    keys, answers = keys[order], answers[order]
    repeated = np.r_[False, keys[1:] == keys[:-1]]
    if (distinct := len(keys) - int(repeated.sum())) < FEW or not repeated.any():
        return False
    classes = np.unique(answers, return_inverse=True)[1] if has_classes else np.zeros_like(order)
    sizes = np.bincount(classes)
    if (np.bincount(classes, repeated) < np.maximum(_HARMLESS * sizes, 3)).all():
        return False
    disagreeing = repeated & (answers != np.roll(answers, 1))
    if len(np.unique(keys[disagreeing])) > _DISAGREEING * len(np.unique(keys[repeated])):
        return False
    some = rows[thinned(known, 2**14)]
    if np.prod([_matching(some[:, i]) for i in inputs]) > _CHANCE * _matching(keys):
        return False
    firsts = rows[order[~repeated]]
    telling = (2 * len(np.unique(firsts[:, i])) > distinct for i in numbers)
    return len(keys) < _RECURRING * distinct or any(telling)


def _matching(values: HostArray) -> float:
    """Compute the chance that two different rows have the same value."""
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1)) / (len(values) * (len(values) - 1))
