"""The size of the errors names the inputs of a missed interaction, and no others."""

import numpy as np
import pytest

from pipeline.terms.dense.algebra.unexplained import squared_effects


@pytest.mark.parametrize("seed", range(3))
def test_a_missed_product_shows_in_both_of_its_inputs(seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.uniform(-1, 1, (4000, 20)), rng.normal(0, 0.1, 4000)
    found = squared_effects(x, ((missed := x[:, 3] * x[:, 11]) + noise) ** 2)
    assert np.flatnonzero(found).tolist() == [3, 11]
    shuffled = np.mean((missed - rng.permutation(x[:, 3]) * x[:, 11]) ** 2)
    assert found[[3, 11]] == pytest.approx(shuffled, rel=0.25)


def test_constant_inputs_and_errors_show_nothing():
    x = np.c_[np.zeros(100), np.arange(100.0)]
    assert not squared_effects(x, np.zeros(100)).any()
    assert squared_effects(x, x[:, 1] ** 2)[0] == 0
