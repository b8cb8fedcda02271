"""The compiled statistics and scaling, against NumPy."""

import numpy as np
import pytest

from pipeline.numerics.moments import Moments, standardised
from pipeline.terms.dense.algebra.warp import Warp


@pytest.fixture(params=[(1, 1), (37, 3), (300, 19)])
def x(request):
    rng = np.random.default_rng(0)
    values = 1e6 + rng.standard_cauchy(request.param)
    values[1:][rng.random(request.param)[1:] < 0.2] = np.nan
    return values


def test_moments_leave_out_the_gaps(x):
    found = Moments.of(np.column_stack([x, np.full(len(x), np.nan)]))
    present = (~np.isnan(x)).sum(axis=0)
    assert found.present.tolist() == [*present, 0]
    np.testing.assert_allclose(found.mean, [*np.nanmean(x, axis=0), 0], rtol=1e-14)
    np.testing.assert_allclose(found.squares, [*np.nanvar(x, axis=0) * present, 0], rtol=1e-9)
    assert found.low.tolist() == [*np.nanmin(x, axis=0), np.inf]
    assert found.high.tolist() == [*np.nanmax(x, axis=0), -np.inf]


@pytest.mark.parametrize("reach", [[], [3.0]])
def test_standardising_clips_and_fills(x, reach):
    low, high, mean, scale = 1e6 - 1, 1e6 + 2, 1e6 + 0.5, 3
    statistics = np.outer([low, high, mean, scale, *reach], np.ones(x.shape[1]))
    gaps = np.isnan(x) | (abs(x - np.clip(x, low, high)) > (reach or np.inf))
    expected = np.where(gaps, 0, (np.clip(x, low, high) - mean) / scale)
    np.testing.assert_array_equal(standardised(x, statistics), expected)


def test_the_bend_is_asinh_at_every_size():
    sizes = np.r_[0, np.linspace(0, 5, 1001), np.logspace(-20, 300, 999), np.inf, np.nan]
    z = np.column_stack([sizes, -sizes])
    bend, gain = np.array([[0, 1e-3], [1, 7], [0, 0.5]]), np.array([1, 0.25])
    expected = gain * (np.arcsinh((z - bend[0]) / bend[1]) - bend[2])
    np.testing.assert_allclose(Warp(gain, gain, bend)(z), expected, rtol=1e-15, atol=1e-15)
