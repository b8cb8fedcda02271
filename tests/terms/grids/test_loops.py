"""The compiled loops, and the cells that use them, agree with naive arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.terms.grids.algebra import loops
from pipeline.terms.grids.algebra.grid import Cells
from tests.terms.grids import naive

SEEDS = st.integers(0, 2**31)
WIDTHS = [1, 2, 3, 5]
INPUTS = [naive.number(n, gaps) for n, gaps in [(1023, False), (37, True), (2, False), (1, True)]]
INPUTS += [naive.category(3), naive.category(700)]
WIDE = [*INPUTS, naive.category(70_000)]


@given(SEEDS, st.sampled_from([0, 1, 2, 3, 7, 8, 1022]), st.sampled_from([0, 1, 33, 4099]))
def test_counting_edges_is_a_sorted_search(seed, edges, rows):
    rng = np.random.default_rng(seed)
    edges = np.sort(rng.integers(-50, 50, edges)) / 2
    values = rng.choice(np.r_[np.arange(-60, 60) / 2, np.nan, np.inf, -np.inf], rows)
    expected = (edges < values[:, None]).sum(axis=1)
    np.testing.assert_array_equal(loops.count_below(edges, values), expected)


@pytest.mark.parametrize("inputs", [INPUTS, WIDE], ids=["uint16", "uint32"])
@pytest.mark.parametrize("rows", [1, 77, 4099])
def test_slots_follow_the_formula_and_stay_below_both_sizes(inputs, rows):
    bins = naive.random_bins(inputs, rows, np.random.default_rng(rows))
    grids = naive.random_grids(inputs, 12 if rows > 100 else 200, 256, seed=rows)
    assert {bool(grid.shift) for grid in grids} == {False, True}
    for grid in grids:
        expected = naive.slots(grid, bins)
        loops.find_slots(bins, grid.cuts, grid.shift, found := np.empty(rows, np.uint32))
        np.testing.assert_array_equal(found, expected)
        # The loops check no bounds, so a size that is too small would corrupt memory.
        assert expected.max() < grid.size <= naive.cells_of([grid], [expected[:1]]).size


@pytest.mark.parametrize("width", [4, 8, 12, 16])
def test_adding_by_and_from_slots(width):
    rng = np.random.default_rng(width)
    slots = rng.integers(13, size=101).astype(np.uint32)
    rows, table = (rng.integers(-9, 9, (n, width)).astype(np.float32) for n in (101, 13))
    matrix, sums, outputs = np.eye(13)[slots], table.copy(), rows.copy()
    loops.add_by_slot(slots, rows, sums)
    loops.add_from_slot(slots, table, outputs)
    np.testing.assert_array_equal(sums, table + matrix.T @ rows)
    np.testing.assert_array_equal(outputs, rows + matrix @ table)


@pytest.mark.parametrize("width", WIDTHS)
@given(seed=SEEDS, rows=st.sampled_from([1, 5, 131]), inputs=st.sampled_from([INPUTS, WIDE]))
def test_cells_multiply_as_their_matrix_does(width, seed, rows, inputs):
    rng = np.random.default_rng(seed)
    bins = naive.random_bins(inputs, rows, rng)
    cells, matrix = naive.random_cells(naive.random_grids(inputs, 5, 256, seed), bins, rng)
    beta = rng.integers(-9, 9, (len(cells), width)).astype(np.float32)
    np.testing.assert_array_equal(cells.outputs(bins, beta), matrix @ beta)


@given(SEEDS)
def test_joining_cells_joins_the_columns(seed):
    rng = np.random.default_rng(seed)
    bins, grids = naive.random_bins(INPUTS, 40, rng), naive.random_grids(INPUTS, 5, 256, seed)
    parts, matrices = zip(
        *(naive.random_cells(some, bins, rng) for some in (grids[:2], grids[2:])), strict=True
    )
    cells = Cells.joined(parts)
    beta = rng.integers(-9, 9, (len(cells), 1)).astype(np.float32)
    np.testing.assert_array_equal(cells.outputs(bins, beta), np.hstack(matrices) @ beta)
