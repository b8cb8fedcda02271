"""`partial_fit` goes on under every loss and with lags. All tables are synthetic."""

import numpy as np
import pandas as pd
import pytest

from pipeline import ELMClassifier, ELMRegressor

pytestmark = pytest.mark.slow
SMALL = {"neurons": 20, "weights": "gaussian", "grids": 30}


def table(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 2))
    signal = 3 + np.sin(7 * np.floor(6 * x[:, 0]) + 3 * np.floor(6 * x[:, 1]))
    return x, signal + rng.uniform(-0.5, 0.5, rows), signal


NEW, TARGETS, SIGNAL = table(2000, 9)


@pytest.mark.parametrize("loss", ["absolute", "huber", "poisson", "gamma", "tweedie"])
def test_batches_lower_the_error_under_each_loss_in_any_unit(loss):
    (x, y, _), unit = table(2000, 0), 1e-20
    model = ELMRegressor(**SMALL, loss=loss).fit(x[:400], unit * y[:400])
    before = abs(model.predict(NEW) / unit - SIGNAL).mean()
    for first in range(400, 2000, 400):
        model.partial_fit(x[first:][:400], unit * y[first:][:400])
    assert abs(model.predict(NEW) / unit - SIGNAL).mean() < 0.85 * before


def test_quantiles_keep_their_levels():
    def pinball(found):
        misses = TARGETS[:, None] - found
        return np.mean(misses * ([0.1, 0.9] - 1.0 * (misses < 0)))

    x, y, _ = table(3000, 0)
    model = ELMRegressor(**SMALL, loss="quantile", quantile=[0.1, 0.9]).fit(x[:600], y[:600])
    before = pinball(model.predict(NEW))
    for first in range(600, 3000, 600):
        found = model.partial_fit(x[first:][:600], y[first:][:600]).predict(NEW)
    assert (TARGETS[:, None] < found).mean(axis=0) == pytest.approx([0.1, 0.9], abs=0.05)
    assert pinball(found) < before


def test_first_batches_get_grids_and_go_on_with_three_classes():
    x, _, signal = table(6000, 0)
    model, y = ELMClassifier(**SMALL), np.digitize(signal, [2.5, 3.5])
    for first in range(0, 6000, 1500):
        model.partial_fit(x[first:][:1500], y[first:][:1500], [0, 1, 2])
    assert "grids" in model._state.model
    assert model.score(NEW, np.digitize(SIGNAL, [2.5, 3.5])) > 0.9


def test_the_history_of_lags_moves_on_with_weighted_batches():
    y = np.random.default_rng(0).normal(size=500).cumsum()
    x = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=500)})
    model = ELMRegressor(lags=["1d"], effort="quick").fit(x[:400], y[:400])
    model.partial_fit(x[400:499], y[400:499], np.full(99, 2))
    assert model._state.predictor.model.history.values[-1] == y[498]
    assert model.predict(x[499:]) == pytest.approx(y[498], abs=3)


def test_batches_of_four_rows_add_up_to_most_of_what_one_batch_teaches():
    x, y, _ = table(700, 0)
    whole, small = (ELMRegressor(**SMALL).fit(x[:400], y[:400]) for _ in range(2))
    before = abs(whole.predict(NEW) - SIGNAL).mean()
    whole.partial_fit(x[400:], y[400:])
    for first in range(400, 700, 4):
        small.partial_fit(x[first:][:4], y[first:][:4])
    batch, rows = (abs(each.predict(NEW) - SIGNAL).mean() for each in (whole, small))
    assert before - rows > 0.5 * (before - batch) > 0
