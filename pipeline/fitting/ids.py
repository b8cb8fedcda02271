"""Find a column of ids that carries the target, such as patients with several rows each.

A random split puts an id's rows on both sides, so its scores say nothing of ids that are new.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.column import FEW, MAX_CLASSES, Column
from pipeline.numerics.arrays import HostArray, namespace, to_host
from pipeline.numerics.seeds import generator
from pipeline.system.passes import Passes

_SAMPLED_ROWS, _SAMPLED_CELLS = 2**16, 2**20
# The ids must explain this share of the target's variance, by so many standard errors.
_CARRIED, _ERRORS = 0.2, 4
_MOST_IDS = 2**20

_Counts = tuple[HostArray, HostArray]  # distinct values, and the rows of each


@dataclass(frozen=True)
class Ids:
    """This is a column of ids that carries the target."""

    position: int  # of their column
    known: HostArray  # those in the training rows that may be stored, as the table holds them
    names: Sequence[str] | None  # of the same ids, if they are text


def carrying(passes: Passes, raw: Blocks, inputs: list[int]) -> Ids | None:
    """Find the ids that tell most of the target, among these columns and the identifiers."""
    problem, rows = raw.problem, raw.split.train_rows
    offered = (*inputs, *problem.repeating_identifiers())
    positions = [i for i in offered if _may_be_ids(problem.table.columns[i], rows)]
    if problem.groups is not None or not positions:
        return None
    training = raw.holding(test=False)
    size = min(_SAMPLED_ROWS, max(1024, _SAMPLED_CELLS // (len(positions) + problem.outputs)))
    sample = passes.reduce("ids", training, _sampled, operator.add, raw, positions, size)
    if (position := passes.call("ids", _strongest, raw, positions, sample).result()) is None:
        return None
    return counted(passes, raw, position)


def counted(passes: Passes, raw: Blocks, position: int) -> Ids:
    """Find the ids that a model of these training rows knows."""
    training = raw.holding(test=False)
    values, counts = passes.reduce("ids", training, _counted, _merged, raw, position).result()
    if not (column := raw.problem.table.columns[position]).text:
        return Ids(position, values[counts > 1], None)
    known = np.intersect1d(values, [column.code(word) for word in column.named()])
    return Ids(position, known, column.names_of(known))


def carried_share(ids: HostArray, y: HostArray) -> tuple[float, float]:
    """Estimate the share of y's variance that only the ids explain, and its standard error.

    It is how much more an id's first row differs from a row of the id before than from its own
    second row. So a measurement, whose nearby values act alike, gets none, however common one of
    its values is. `y` is rows × outputs, in random order.
    """
    order = np.argsort(ids, kind="stable")[: np.count_nonzero(~np.isnan(ids))]
    gaps = (np.diff(y[order], axis=0) ** 2).sum(axis=1) / (2 * y.var(axis=0).sum() or 1)
    same = np.diff(ids[order]) == 0
    excess = (gaps[:-1] - gaps[1:])[~same[:-1] & same[1:]]
    if len(excess) < FEW:
        return 0.0, 0.0
    return float(excess.mean()), float(excess.std() / len(excess) ** 0.5)


def _may_be_ids(column: Column, rows: int) -> bool:
    """Ids are named so, or are codes or names, or outnumber the rows that each of them has."""
    if not (column.levels if column.text else column.kind == "number" and column.whole):
        return False
    if column.is_prose and not column.repeats(rows):
        return False
    count = len(column.levels) if column.levels is not None else MAX_CLASSES**2
    coded = column.text and all(any(map(str.isdigit, word)) for word in column.levels or ())
    return count > FEW and (column.named_as_id or column.worded or coded or count**2 > rows)


def _sampled(raw: Blocks, positions: list[int], size: int, block: range) -> list[HostArray]:
    rows = to_host(raw.table_rows(block, test=False, sample=raw.split.sample(block, size, "ids")))
    rows = rows[raw.problem.weights(rows) > 0]
    return [np.hstack([rows[:, positions], raw.targets(rows)])]


def _strongest(raw: Blocks, positions: list[int], parts: list[HostArray]) -> int | None:
    sample = generator(raw.split.seed, "ids").permutation(np.concatenate(parts))
    columns, y = np.hsplit(sample, [len(positions)])
    if not raw.problem.classes:  # as ranks, so that no wild value decides
        y = np.column_stack([np.searchsorted(np.sort(target), target) for target in y.T])
    found = {
        position: carried_share(ids, y) for position, ids in zip(positions, columns.T, strict=True)
    }
    clear = {
        i: share for i, (share, error) in found.items() if share > max(_CARRIED, _ERRORS * error)
    }
    return max(clear, key=clear.__getitem__, default=None)


def _counted(raw: Blocks, position: int, block: range) -> _Counts:
    xp = namespace(ids := raw.table_rows(block, test=False)[:, position])
    values, counts = xp.unique(ids[~xp.isnan(ids)], return_counts=True)
    return to_host(values), to_host(counts)


def _merged(left: _Counts, right: _Counts) -> _Counts:
    """Add the counts, and keep the commonest ids if there are too many."""
    values, places = np.unique(np.r_[left[0], right[0]], return_inverse=True)
    counts = np.bincount(places, np.r_[left[1], right[1]])
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_IDS])
    return values[kept], counts[kept]
