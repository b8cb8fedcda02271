"""The grids' way to go on agrees with a plain solve, and tells nothing of single rows."""

from functools import partial

import numpy as np
import pytest

from pipeline.terms.grids.algebra import continuing
from pipeline.terms.grids.algebra.continuing import CellWeights, Descent, SlopedRows, Totals
from pipeline.terms.grids.algebra.grid import MOST_SLOTS
from tests.terms.grids import naive

INPUTS = [naive.number(30, gaps=True), naive.category(12), naive.number(5)]
GRIDS = naive.random_grids(INPUTS, 35, 64, seed=1)


def sloped(width, rows=120):
    rng = np.random.default_rng(width)
    bins = naive.random_bins(INPUTS, rows, rng)
    numbers = rng.random((rows, 1)), rng.normal(size=(rows, width)), rng.random((rows, width))
    return SlopedRows(bins, *(n.astype("f4") for n in numbers)), *naive.random_cells(
        GRIDS, bins, rng
    )


@pytest.mark.parametrize("width", [1, 3])
def test_conjugate_gradients_over_shards_reach_the_ridge_solution(width):
    rows, cells, matrix = sloped(width)
    values = np.hstack([rows.weight, rows.descent, rows.curvature])
    np.testing.assert_allclose(sums := cells.sums(rows.bins, values), matrix.T @ values, atol=1e-4)
    earlier = (5 * matrix.sum(axis=0)).astype("f4")
    given = sums, Totals(600, 60, 120), rows.descent.sum(axis=0), np.full(width, 0.5), 0.3
    state = Descent.begun(cells, earlier, 1.0, *given)
    parts = slice(50), slice(50, None)
    arrays = rows.weight, rows.descent, rows.curvature
    shards = [SlopedRows(rows.bins[:, p].copy(), *(a[p] for a in arrays)) for p in parts]
    for _ in range(12):
        state = state.advanced(sum(map(state.product, shards)))
    centred = matrix - earlier / 600
    for k in range(width):
        hessian = centred.T * rows.curvature[:, k] @ centred + np.diag(state.precision[:, k])
        best = np.linalg.solve(hessian, centred.T @ rows.descent[:, k])
        np.testing.assert_allclose(state.change[:, k], best, atol=1e-5)


def test_a_slot_becomes_a_cell_if_it_has_two_rows_and_there_is_room():
    rows, cells, _ = sloped(1)
    every = np.concatenate(
        [i * MOST_SLOTS + naive.slots(g, rows.bins) for i, g in enumerate(GRIDS)]
    )
    keys, counts = np.unique(every, return_counts=True)
    beta, found = np.arange(1, len(cells) + 1, dtype="f4")[:, None], rows.counts(cells)
    assert (found.keys.tolist(), found.values.ravel().tolist()) == (keys.tolist(), counts.tolist())
    joined = partial(CellWeights.of, cells, beta, beta[:, 0], found, Totals(600, 60, 120))
    grown = joined(10**6)
    assert set(grown.keys) == {*cells.keys, *keys[counts > 1]} != set(keys)
    np.testing.assert_array_equal(grown.beta[np.isin(grown.keys, cells.keys)], beta)
    assert len(cells) < len(joined(len(cells) + 40).keys) <= len(cells) + 40 < len(grown.keys)


def test_rounded_weights_hide_single_rows_and_still_add_up():
    rng, weights = np.random.default_rng(0), np.full(20_000, 5.0)
    assert set(continuing.blurred(weights, rng) ** 2) == {4, 9}
    for _ in range(20):
        weights = continuing.blurred(weights + 1, rng) ** 2.0
    assert weights.mean() == pytest.approx(25, rel=0.02)
