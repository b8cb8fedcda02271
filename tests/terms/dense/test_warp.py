import numpy as np
import pytest

from pipeline.terms.dense.algebra.warp import Warp


def test_robust_scaling_keeps_order_and_gives_tails_and_rare_ones_no_more_room():
    rng = np.random.default_rng(0)
    rare, even = rng.random(4000) < 0.002, rng.random(4000) < 0.5
    x = np.column_stack([rng.standard_normal(4000), rng.standard_cauchy(4000), rare, even])
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    warp = Warp.robust(z, np.ptp(z, axis=0))
    warped = warp(z)
    np.testing.assert_array_equal(warped.argsort(0, stable=True), z.argsort(0, stable=True))
    np.testing.assert_allclose(warped.std(axis=0), warp.spread)
    assert warped.var(axis=0).mean() == pytest.approx(1)
    assert abs(z).max() > 20 > 10 > abs(warped).max()
    assert np.ptp(warped[:, 2]) == pytest.approx(np.ptp(warped[:, 3]), rel=0.01)


def test_a_column_that_is_constant_in_the_sample_gets_its_range_as_its_gap():
    z = np.column_stack([np.tile([-1.0, 1.0], 50), np.zeros(100)])
    warp = Warp.robust(z, np.array([2.0, 500.0]))
    ends = warp(np.array([[-1.0, 0.0], [1.0, 500.0]]))
    assert np.ptp(ends[:, 1]) == pytest.approx(np.ptp(ends[:, 0]))
