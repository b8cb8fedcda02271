"""The compiled steps and the screening's scores agree with plain formulas."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.objectives.logistic import Logistic
from pipeline.objectives.softmax import Softmax
from pipeline.objectives.squared import Squared
from pipeline.terms.grids.algebra import climbing, proposals, screening, steps, trying
from pipeline.terms.grids.algebra.damping import Damping
from pipeline.terms.grids.algebra.grid import MOST_SLOTS
from pipeline.terms.grids.algebra.steps import BinnedRows, CellTable, Workspace
from tests.terms.grids import naive

SEEDS = st.integers(0, 2**31)
INPUTS = [naive.number(40), naive.number(9, gaps=True), naive.category(5)]
OBJECTIVES = [Squared(1), Squared(2), Logistic(2), Softmax(5)]


def random_rows(objective, rng, rows=200):
    y = rng.normal(size=(rows, objective.outputs))
    y = y if objective.is_quadratic else np.eye(objective.outputs)[y.argmax(axis=1)]
    arrays = y, rng.random(rows) + 0.5, rng.normal(size=(rows, objective.width))
    return BinnedRows(naive.random_bins(INPUTS, rows, rng), *(a.astype("f4") for a in arrays))


def matrix_of(grids, keys, bins):
    slots = np.array([naive.slots(grid, bins) for grid in grids])
    return (keys % MOST_SLOTS == slots[keys // MOST_SLOTS].T).astype(float)


def naively_stepped(rows, objective, grids, penalty, rate):
    scores, limit = rows.scores.astype(float), steps.step_limit(objective)
    for place, grid in enumerate(grids):
        if place % steps.STEPS_AT_ONCE == 0:
            descent, curvature = objective.slopes(rows.y, scores, rows.weight)
        slots = naive.slots(grid, rows.bins)
        same = slots[:, None] == slots
        newton = (same @ descent / (same @ curvature + penalty)).clip(-limit, limit)
        change = rate * newton * (same.sum(axis=1, keepdims=True) > 1)
        scores, descent = scores + change, descent - curvature * change
    return scores


@pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_a_sweep_takes_damped_newton_steps_in_cells_of_several_rows(objective, seed):
    rows = random_rows(objective, np.random.default_rng(seed))
    grids = naive.random_grids(INPUTS, 9, 256, seed)
    plan, before = naive.plan_of(grids, 0.3, 0.4), rows.scores.copy()
    sums = steps.swept(rows, objective, plan, CellTable.empty(objective.width), 1)
    found = rows.scores + plan.outputs(rows.bins, plan.coefficients(sums, objective, 0))
    np.testing.assert_allclose(found, naively_stepped(rows, objective, grids, 0.3, 0.4), atol=1e-4)
    np.testing.assert_array_equal(rows.scores, before)


@pytest.mark.parametrize("shards", [1, 3])
def test_sweeps_of_the_joint_solve_reach_the_ridge_solution(shards):
    objective, grids = Squared(2), naive.random_grids(INPUTS, 4, 64, 0)
    rows, beta = random_rows(objective, np.random.default_rng(0)), CellTable.empty(2)
    # Shards that differ follow their own noise a little, so here each is a copy of the same rows.
    rows, plan = BinnedRows.joined([rows] * shards), naive.plan_of(grids).solving(9)
    for _ in range(120):
        now = replace(rows, scores=rows.scores + plan.outputs(rows.bins, beta))
        parts = (now.taken(200 * first + np.arange(200)) for first in range(shards))
        first, *others = (steps.swept(part, objective, plan, beta, shards) for part in parts)
        beta = plan.coefficients(sum(others, first), objective, 0)
    h = matrix_of(grids, beta.keys, rows.bins)
    weighted = h.T * rows.weight
    ridge = np.linalg.solve(
        weighted @ h + 9 * np.eye(h.shape[1]), weighted @ (rows.y - rows.scores)
    )
    np.testing.assert_allclose(beta.values, ridge, atol=1e-4)


@given(SEEDS)
def test_tables_of_cells_add_as_dense_ones_do(seed):
    rng = np.random.default_rng(seed)
    dense = rng.integers(1, 9, (2, 30, 3)) * (rng.random((2, 30, 1)) < rng.random((2, 1, 1)))
    left, right, total = (
        CellTable(np.flatnonzero(d[:, 0]).astype("i4"), d[d[:, 0] > 0].astype("f4"))
        for d in (*dense, dense.sum(axis=0))
    )
    np.testing.assert_array_equal((left + right).keys, total.keys)
    np.testing.assert_array_equal((left + right).values, total.values)


def test_a_cell_is_left_out_by_the_noise_and_not_by_the_signal():
    gradients = np.array([1000, 3, 0.1])  # of ten rows each, whose noise has the variance 1
    sums = CellTable(np.arange(3, dtype="i4"), np.c_[gradients, np.full((3, 3), 10)].astype("f4"))
    plan = naive.plan_of(naive.random_grids(INPUTS, 1, 64, 0))
    assert plan.coefficients(sums, Squared(1), 0.5).keys.tolist() == [0, 1]


def bench_of(rows, objective, penalties):
    space, spare = Workspace.of(len(rows), objective.width, 256), np.empty((3, 256), "f4")
    damping = Damping(np.float32(1), np.float32(2), 1, np.zeros(len(rows.bins), int))
    given = rows.bins, rows.derivatives(objective), rows.scores, damping
    return trying.Bench(*given, np.float32([penalties, penalties]), space, spare)


def promised(rows, objective, grid, penalties):
    bench, plan = bench_of(rows, objective, penalties), naive.plan_of([grid])
    trying.score(bench, plan.grids, plan.steps)
    assert not bench.space.sums.any()
    return plan.steps["gain"][0] * len(rows), list(penalties).index(plan.steps["penalty"][0])


@pytest.mark.parametrize("width", [1, 2, 5])
@given(seed=SEEDS)
def test_a_grids_promise_follows_its_formula(width, seed):
    rng, penalties, objective = np.random.default_rng(seed), np.float32([2, 8, 32]), Squared(width)
    rows, [grid] = random_rows(objective, rng), naive.random_grids(INPUTS, 1, 256, seed)
    matrix = np.eye(256)[naive.slots(grid, rows.bins)]
    rows = replace(rows, y=rows.y + (matrix @ rng.normal(3, 1, (256, width))).astype("f4"))
    descent, curvature = objective.slopes(rows.y, rows.scores, rows.weight)
    squares = ((matrix.T @ descent) ** 2).sum(axis=1)
    own, curvature = matrix.T @ (descent**2).sum(axis=1), matrix.T @ curvature.sum(axis=1)
    shrink = 1 / (curvature + penalties[:, None])
    scores = (shrink @ (squares - own)) ** 2 / (shrink**2 @ (squares * curvature))
    score, place = promised(rows, objective, grid, penalties)
    assert (score, scores[place]) == pytest.approx((scores.max(),) * 2, rel=1e-3)


def test_a_grid_with_a_cell_for_each_row_promises_nothing():
    y = np.random.default_rng(0).integers(-9, 9, (40, 1)).astype("f4")
    rows = BinnedRows(np.arange(1, 41, dtype=np.uint16)[None], y, np.ones(40, "f4"), 0 * y)
    proposals.cut_evenly((cuts := np.zeros((1, 5), np.uint32))[0], 40, 40)
    assert promised(rows, Squared(1), naive.numbered(cuts, INPUTS, 256), np.ones(1, "f4"))[0] == 0


@pytest.mark.parametrize("first", [2, 377, 1000])
def test_a_threshold_is_moved_to_its_bin(first):
    bins, cuts = np.arange(1, 1001, dtype=np.uint16)[None], np.zeros((1, 5), np.uint32)
    y = (first <= bins.T).astype("f4")
    bench = bench_of(BinnedRows(bins, y, np.ones(1000, "f4"), 0 * y), Squared(1), [1e-3])
    proposals.cut_before(cuts[0], 1000, {2: 3, 377: 450, 1000: 999}[first])
    plan = naive.plan_of([grid := naive.numbered(cuts, [naive.number(1000)], 16)])
    climbing.sharpen(grid.cuts[0], trying.bin_gains(bench, plan.grids, plan.steps, 0, 1000))
    np.testing.assert_array_equal(naive.slots(grid, bins), y[:, 0])


@pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
def test_a_screening_of_all_rows_gives_the_sums_of_a_sweep(objective):
    rows = random_rows(objective, np.random.default_rng(0))
    search = screening.Search(screening.described(INPUTS, {}), 200, 200, 8, 0.3)
    plan, sums = screening.screen(rows, objective, search, np.zeros((0, 12, 5)), 8, 0)
    expected = steps.swept(rows, objective, plan, CellTable.empty(objective.width), 1)
    np.testing.assert_array_equal(sums.keys, expected.keys)
    np.testing.assert_array_equal(sums.values, expected.values)
