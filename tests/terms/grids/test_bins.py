"""Columns become bins that keep their order, their categories and their gaps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra.bins import MOST_BINS, CategoryBins, NumberBins, OneHotBins


def column(*values):
    return np.array(values, float).reshape(-1, 1)


@given(st.integers(0, 2**31), st.sampled_from([1, 2, 9, MOST_BINS]), st.integers(-300, 300))
def test_each_of_a_few_shared_values_has_its_own_bin_in_order(seed, count, exponent):
    rng = np.random.default_rng(seed)
    distinct, places = np.sort(rng.normal(size=count)) * 10.0**exponent, rng.permutation(4 * count)
    sample = column(*distinct[places % count])
    scale = NumberBins.of(sample, 0)
    assert scale.count == count
    np.testing.assert_array_equal(scale(sample), 1 + places % count)
    assert scale(column(-1.7e308, 1.7e308)).tolist() == [1, count]


def test_many_values_share_bins_evenly_even_beside_one_that_is_very_common():
    values = np.sort(np.random.default_rng(0).lognormal(size=5000))
    sample = column(*np.zeros(45_000), *values)
    scale = NumberBins.of(sample, 0)
    found = scale(column(0, *values))
    assert scale.count <= MOST_BINS
    assert found[0] < found[1]
    assert (np.diff(found.astype(int)) >= 0).all()
    assert np.bincount(found).max() < 50


def test_a_bin_has_several_rows_and_its_edges_tell_none_of_them():
    values = np.sort(np.random.default_rng(0).lognormal(size=203))
    scale = NumberBins.of(column(*values), 0)
    assert np.bincount(scale(column(*values)))[1:].tolist() == [4] * 49 + [7]
    assert not np.isin(scale.edges, [*values, *(values[1:] / 2 + values[:-1] / 2)]).any()


def test_a_gap_has_its_own_bin_if_the_sample_had_one_and_else_the_medians():
    assert NumberBins.of(column(*[1, 2, np.nan, 3] * 4), 0)(column(np.nan, 1)).tolist() == [0, 1]
    assert NumberBins.of(column(*[1, 2, 3, 3, 3] * 4), 0)(column(np.nan, 3)).tolist() == [3, 3]
    assert NumberBins.of(column(np.nan), 0)(column(np.nan, 3)).tolist() == [0, 1]


def test_a_period_folds_values_before_and_after_zero():
    scale = NumberBins.of(column(*range(96)), 0, period=24)
    assert scale(column(5, 29, -19, 23, 24)).tolist() == [6, 6, 6, 24, 1]


def test_categories_are_numbered_from_the_commonest():
    sample = column(7, 7, 7, -2, 30, 30, np.nan, np.nan)
    levels = CategoryBins.of(sample, 0, np.array([30.0, 5, -2, 7]))
    assert levels(column(7, 30, -2, 5, 6, 99, -99, np.nan)).tolist() == [1, 2, 3, 4, *[0] * 4]
    assert levels.shares[:3].tolist() == [3 / 8, 2 / 8, 1 / 8]


@pytest.mark.parametrize("count", [1, 2**16 - 1, 2**16, 70_001])
def test_no_category_wraps_around(count):
    codes = np.random.default_rng(0).permutation(count) * 3.0
    found = bins.binned([CategoryBins(0, codes, codes * 0)], np.r_[np.nan, codes][:, None])
    np.testing.assert_array_equal(found[0], np.arange(count + 1))


def test_one_hot_columns_are_joined_and_constant_ones_left_out():
    rng = np.random.default_rng(0)
    first, second = rng.integers(4, size=(2, 200))
    flags = rng.integers(2, size=(200, 3))
    x = np.c_[np.eye(4)[first], np.eye(4)[second, 1:], np.ones(200), rng.random(200), flags]
    kept = bins.informative([NumberBins.of(x, i) for i in range(12)], x)
    assert list(map(bins.positions, kept)) == [(0, 1, 2, 3), (4, 5, 6), (8,), (9,), (10,), (11,)]
    np.testing.assert_array_equal(bins.binned(kept, x)[:2], [2 + first, 1 + second])


def test_a_row_that_is_not_one_hot_still_has_a_bin():
    rows = np.array([[1, 1, 1], [np.nan, 0, 0], [-5, 9, np.nan]])
    assert OneHotBins((0, 1, 2))(rows).tolist() == [4, 1, 3]
