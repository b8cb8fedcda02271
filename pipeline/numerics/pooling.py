"""Summarise neighbouring rows or values, so that a model stores no single one of them."""

import numpy as np

from pipeline.numerics.arrays import HostArray

# Whatever is stored of the training rows rests on at least so many of them.
SEVERAL = 4
# Wider rows are grouped by so many random projections, which keep their distances well enough.
_MOST_DIMENSIONS = 32


def neighbourhoods(rows: HostArray, rng: np.random.Generator) -> HostArray:
    """Deal rows (n, inputs) into groups of near ones, and give their numbers as groups × members.

    Each group is halved across its longest direction, as long as both halves keep `SEVERAL` rows.
    No row is in two groups, where a difference would give it away, and some may be in none.
    """
    count, inputs = rows.shape
    halvings = max(count // SEVERAL, 1).bit_length() - 1
    members = rng.permutation(count)[None, : count >> halvings << halvings]
    if inputs > _MOST_DIMENSIONS:
        rows = rows @ rng.standard_normal((inputs, _MOST_DIMENSIONS))
    for _ in range(halvings):
        centred = (own := rows[members]) - own.mean(axis=1, keepdims=True)
        along = rng.standard_normal((*members.shape, 1))
        for _ in range(2):  # steps of the power method
            along = centred @ (centred.transpose(0, 2, 1) @ along)
        order = along[:, :, 0].argsort(axis=1, kind="stable")
        members = np.take_along_axis(members, order, axis=1).reshape(2 * len(members), -1)
        members.sort()  # or rounding, which swaps some within a half, would change its random start
    return members


def stand_ins(rows: HostArray, count: int, rng: np.random.Generator) -> HostArray:
    """Draw points (count, inputs) that lie where the rows do, and are none of them.

    Each is normal, with the means and deviations of a neighbourhood of different rows. Fewer
    points are the start of more.
    """
    rows = rows.astype(np.float64)
    keys = np.einsum("ij,j->i", rows, rng.standard_normal(rows.shape[1]))
    rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
    groups = rows[neighbourhoods(rows, rng)]
    chosen = np.resize(rng.permutation(len(groups)), count)
    noise = rng.standard_normal((count, rows.shape[1]))
    return np.asarray(groups.mean(axis=1)[chosen] + groups.std(axis=1)[chosen] * noise)


def quantiles(values: HostArray, levels: HostArray) -> HostArray:
    """Give rising quantiles: a value that `SEVERAL` share, or else a round number among as many.

    There must be at least one value, and no NaN.
    """
    ordered, last = np.sort(values), len(values) - 1
    ranks = np.rint(levels * last).astype(int)
    found, first = ordered[ranks], np.clip(ranks - SEVERAL // 2, 0, max(last - SEVERAL, 0))
    shared = ordered.searchsorted(found, "right") - ordered.searchsorted(found) >= SEVERAL
    among = between(ordered[first], ordered[np.minimum(first + SEVERAL, last)])
    return np.sort(np.where(shared, found, among))


def median(values: HostArray) -> float:
    return float(quantiles(values, np.array([0.5]))[0])


def between(low: HostArray, high: HostArray) -> HostArray:
    """Give numbers near the middles of these ranges, rounded so that neither end can be told."""
    middle, half = low / 2 + high / 2, high / 2 - low / 2
    step = np.ldexp(0.5, np.frexp(half)[1])
    return np.where(half > 0, middle + step / 2 - np.mod(middle + step / 2, step), low)
