"""Summaries follow the rows, and give none of them away."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pipeline.numerics import pooling
from pipeline.numerics.pooling import SEVERAL


@pytest.mark.parametrize("shape", [(4, 1), (7, 2), (8, 2), (1001, 3), (100, 50)])
def test_a_row_is_in_one_group_of_several_at_most(shape):
    rng = np.random.default_rng(0)
    groups = pooling.neighbourhoods(rng.standard_normal(shape), rng)
    assert SEVERAL <= groups.shape[1] < 2 * SEVERAL
    assert len(np.unique(groups)) == groups.size > 0.8 * shape[0]


def test_stand_ins_lie_among_the_rows_and_are_none_of_them_even_if_each_is_repeated():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((256, 5)) + 100 * np.eye(5)[np.arange(256) % 2]
    more, fewer = (
        pooling.stand_ins(rows.repeat(8, axis=0), count, np.random.default_rng(1))
        for count in (500, 20)
    )
    nearest = cdist(more, rows).min(axis=1)
    assert 0.1 < nearest.min() < nearest.max() < 4
    np.testing.assert_array_equal(fewer, more[:20])


def test_a_quantile_is_a_value_only_if_several_rows_share_it():
    own = np.random.default_rng(0).lognormal(size=700)
    values, levels = np.r_[own, [0.7] * 300], np.linspace(0, 1, 41)
    found = pooling.quantiles(values, levels)
    assert set(found) & set(values) == {0.7}
    others = found != 0.7
    shares = (values[:, None] < found[others]).mean(axis=0)
    np.testing.assert_allclose(shares, levels[others], atol=SEVERAL / 1000)


@pytest.mark.parametrize("size", [1e-300, 1, 1e307])
def test_a_number_between_two_is_in_their_middle_half_and_tells_neither(size):
    low, high = np.sort(np.random.default_rng(0).uniform(-size, size, (2, 500)), axis=0)
    found = pooling.between(low, high)
    assert (abs((found - low) / (high - low) - 0.5) <= 0.25).all()
    assert (pooling.between(low, high + 1e-9 * (high - low)) == found).all()


def test_rounding_leaves_the_neighbourhoods_as_they_are():
    rows = np.random.default_rng(0).normal(size=(2048, 5))
    exact, rounded = (
        pooling.neighbourhoods(each, np.random.default_rng(1))
        for each in (rows, rows * (1 + 3e-8 * np.arange(5)))
    )
    np.testing.assert_array_equal(rounded, exact)
