"""Rounding never decides between penalties."""

import numpy as np
import pytest

from pipeline.terms.dense.algebra.ridge import best_penalties

PENALTIES = 10 ** np.arange(-14, 3, 0.25)


@pytest.mark.parametrize("seed", range(5))
def test_of_a_flat_stretch_the_largest_penalty_is_taken(seed):
    flat, dipping = 1 + 3 * PENALTIES, 1 + np.log10(PENALTIES) ** 2 / 1000
    rounding = 1 + 1e-12 * np.random.default_rng(seed).standard_normal((len(PENALTIES), 2))
    chosen = best_penalties(PENALTIES, np.column_stack([flat, dipping]) * rounding)
    np.testing.assert_allclose(chosen, [10**-6.5, 1])


def test_a_penalty_with_no_finite_error_is_still_given():
    assert best_penalties(np.zeros(1), np.full((1, 1), np.inf)) == [0]
