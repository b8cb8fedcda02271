import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from pipeline.model.ramps import Ramps


def test_it_is_ridge_regression_on_ramps_and_leaves_each_fold_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = np.c_[abs(x[:, 0]) + x[:, 1], np.sign(x[:, 2])] + rng.normal(size=(300, 2)) * [0.2, 3]
    folds = rng.integers(5, size=300)
    ramps, left_out = Ramps.fitted(x, y, folds, 4)

    def design(x):
        pairs = [(j, own[k : k + 2]) for j, own in enumerate(ramps.knots) for k in range(4)]
        return np.column_stack([np.interp(x[:, j], ends, [0, 1]) for j, ends in pairs])

    new, mean = 3 * rng.normal(size=(50, 3)), design(x).mean(axis=0)
    ridges = [Ridge(penalty, fit_intercept=False) for penalty in (1, 8, 64, 512)]
    for output, own in enumerate(y.T):
        given = design(x) - mean, own - own.mean()
        tried = [cross_val_predict(ridge, *given, cv=PredefinedSplit(folds)) for ridge in ridges]
        best = ((tried - given[1]) ** 2).sum(axis=1).argmin()
        np.testing.assert_allclose(left_out[:, output], own.mean() + tried[best], atol=1e-9)
        expected = own.mean() + ridges[best].fit(*given).predict(design(new) - mean)
        np.testing.assert_allclose(ramps(new)[:, output], expected, atol=1e-9)


def test_two_values_make_a_step_and_a_gap_is_the_median():
    x = np.c_[np.arange(1001) % 5 == 0, np.arange(1001), np.full(1001, np.nan)]
    ramps, _ = Ramps.fitted(x, 2 * x[:, :1] + x[:, 1:2] / 1000, np.arange(1001) % 3, 4)
    found = ramps(np.array([[0, 500, 1], [1, 500, 1], [0, np.nan, np.nan]]))
    np.testing.assert_allclose(found[:, 0], [0.5, 2.5, 0.5], atol=0.02)
