"""Guess what a user left unsaid about the target: which column it is, and what task it sets."""

import numpy as np

from pipeline.data.column import FEW, MAX_CLASSES, Column
from pipeline.data.judging.association import MOST_ROWS
from pipeline.data.parsing import integers
from pipeline.data.table import Table, thinned
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.extremes import is_surely_sentinel

# What the words of a column's name say of its whole numbers.
_NAMING = {
    "classes": "class code category cat type kind cluster species digit sku zip postcode",
    "identifier": "id key uuid no nr number num ref reference serial index",
    "rating": "rating stars grade quality level severity stage priority",
    "quantity": "count counts cnt qty quantity amount total price cost salary sales age year "
    "years days hours minutes duration visits claims units rank",
}
_FEWEST_COUNTS = 4  # different values, for them to be taken for counts by their shares
_MOST_GRADES = 5  # so many ordered values are classes all the same
_ROWS_FOR_A_CLASS = 3
_THIN_TAIL = 0.2  # of the commonest count's rows, at the greatest count
# The roughness of labels in no order is about 1. That of n labels on a line is 6 / n(n + 1).
_ROUGH, _SMOOTH = 0.5, 0.25
_CLEAR = 4  # deviations by which the labels' inputs must differ for that to say anything
_DECIDED = 0.8  # inputs' worth of variance that many labels must explain, to be classes
_MOST_INPUTS = 200


def default_target(table: Table) -> int:
    """Give the position of the table's own last column, unless that only identifies rows."""
    own = [i for i, column in enumerate(table.columns) if column.name and not column.role]
    if not own:
        raise InputError("Every column is a coordinate or a folder's name. Name one with --target.")
    if len(own) > 1 and _identifies(table, own[-1]):
        others = [table.names[i] for i in own[:-1] if not table.columns[i].identifier]
        raise InputError(
            f"The last column, {table.names[own[-1]]!r}, looks like an identifier, so it is not "
            "taken for the target. Name the column to learn with --target"
            + (f", such as {others[-1]!r}." if others else ".")
        )
    return own[-1]


def task_of(table: Table, target: int) -> str:
    """Tell classes from quantities, by the target's values, its name, and its labels' order."""
    column = table.columns[target]
    if column.kind != "number":
        return "classification"
    levels = sorted(column.levels or ())
    if not levels or not all(map(integers.is_exact, levels)):
        return "regression"
    if len(levels) <= 2 or column.long:
        return "classification" if len(levels) <= FEW else "regression"
    return "classification" if _are_classes(table, target) else "regression"


def _are_classes(table: Table, target: int) -> bool:
    column, levels = table.columns[target], table.columns[target].levels or {}
    labels = [label for label in sorted(levels) if not is_surely_sentinel(label)] or sorted(levels)
    counts, named = np.array([levels[label] for label in labels]), _named(column)
    if named == "quantity":
        return False
    if len(labels) > FEW:
        if counts.mean() < _ROWS_FOR_A_CLASS:
            return False
        # An amount may follow from a text, as a price does from a product. Codes also run in turn.
        in_turn = labels[-1] - labels[0] < 1.25 * len(labels)
        return named == "classes" or _roughness(table, target, in_turn, _DECIDED) > _ROUGH
    if named in ("classes", "rating") or len(labels) < _FEWEST_COUNTS:
        return True
    if (roughness := _roughness(table, target)) > _ROUGH:
        return True
    return not (_are_counts(labels, counts) or (len(labels) > _MOST_GRADES and roughness < _SMOOTH))


def _identifies(table: Table, position: int) -> bool:
    column = table.columns[position]
    if column.identifier:  # but text that is too varied for classes gets a message of its own
        return not column.text or 0 < len(column.levels or ()) <= MAX_CLASSES
    if column.kind != "number" or not column.whole or column.stated:
        return False
    if column.levels is not None and len(column.levels) <= FEW:
        return False
    values = table.sample()[:, position]
    unique = len(np.unique(values := values[~np.isnan(values)])) == len(values)
    if _named(column) != "identifier":
        numbered = unique and column.high - column.low + 1 == table.rows
        return numbered and not _named(column) and column.name_words[-1] not in ("y", "target")
    if unique or column.name_words[-1] != "id":
        return unique
    # An id that repeats is a class if the inputs tell its values apart.
    return column.levels is None or np.isnan(_roughness(table, position))


def _named(column: Column) -> str | None:
    """Say what the name suggests: by its last word, or as `n_rooms` and `number of cars` do."""
    first, *rest = words = column.name_words
    meant = next((kind for kind, names in _NAMING.items() if words[-1] in names.split()), None)
    return "quantity" if rest and first in ("n", "num", "number", "count") else meant


def _are_counts(labels: list[float], rows: HostArray) -> bool:
    """Tell whether they run from about 0, and their rows rise to one peak and then thin out."""
    later = rows[1:]  # zeros may have a peak of their own
    peak, steps = int(later.argmax()), np.diff(later)
    against = np.r_[-steps[:peak], steps[peak:]] / np.sqrt(later[1:] + later[:-1])
    # Five values from 1 are more often a rating.
    starts = labels[0] == 0 or (labels[0] > 0 and len(labels) > _MOST_GRADES)
    in_turn = np.median(np.diff(labels)) == 1 and labels[0] < len(labels)
    return bool(starts and in_turn and against.max() < 3 and rows[-1] < _THIN_TAIL * later[peak])


def _roughness(table: Table, target: int, with_text: bool = True, least: float = 0) -> float:
    """Compare how much the inputs differ between successive labels with that between any two.

    The inputs count by the means of their ranks, less what chance adds to those. Give NaN if they
    do not tell the labels apart, or if the labels explain less than `least` inputs' variance.
    """
    usable = (c.kind != "ignored" and (with_text or not c.text) for c in table.columns)
    inputs = [i for i, used in enumerate(usable) if used and i != target]
    rows = table.sample()
    rows = thinned(rows[~np.isnan(rows[:, target])], MOST_ROWS)
    _, labels, counts = np.unique(rows[:, target], return_inverse=True, return_counts=True)
    means = []
    for position in thinned(np.array(inputs, int), _MOST_INPUTS):
        ranks = np.searchsorted(np.sort(rows[:, position]), rows[:, position])
        if len(counts) > 2 and ranks.any():
            means.append(np.bincount(labels, (ranks - ranks.mean()) / ranks.std()) / counts)
    if not means:
        return np.nan
    centres = np.transpose(means)
    lengths = (centres**2).sum(axis=1)
    free = (len(counts) - 1) * len(means)
    if counts @ lengths - free < max(_CLEAR * np.sqrt(2 * free), least * (len(rows) - len(counts))):
        return np.nan
    # Neither a few common labels decide, nor the step from the least, which may be a mass of zeros.
    capped, others = np.minimum(counts, np.median(counts)), ~np.eye(len(counts), dtype=bool)
    weights = (others / (1 / capped + 1 / capped[:, None]))[1:, 1:]
    noise = len(means) * (1 / counts + 1 / counts[:, None])
    excess = weights * (lengths + lengths[:, None] - 2 * centres @ centres.T - noise)[1:, 1:]
    successive, overall = np.diagonal(excess, 1).sum(), excess.sum() / weights.sum()
    ratio = successive / np.diagonal(weights, 1).sum() / overall if overall > 0 else _ROUGH
    return float(ratio if successive > _CLEAR * np.sqrt(3 * free) else min(ratio, _ROUGH))
