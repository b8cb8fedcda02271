"""A store's steps compete on held-back rows, and the report sets them side by side."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from pipeline import StoredModel
from pipeline.reporting import comparison, page
from pipeline.store import best_step, models
from tests import reference
from tests.steps import plain_fit
from tests.terms.in_process import fitted

TRAIN = 1500
FIT = plain_fit(neurons=30, probabilities=True, test_rows=1500, precision="float64", penalty=0.1)
X, Y = reference.table(3000, classes=2)


@pytest.mark.no_cluster
def test_predict_takes_the_least_loss_and_the_report_shows_why(run, csv, tmp_path):
    weak = replace(FIT, inputs=["x1"])
    tree = run(csv(X, Y), weak=weak, good=FIT, same=FIT, raw=replace(FIT, probabilities=False))
    steps, store = models.with_models(tree), tmp_path / "result0.zarr"
    assert list(best_step.rivals(steps)) == ["weak", "good", "same"]
    assert models.read(store, None)[0] == "good"
    shares, y = StoredModel(store).predict_proba(X[TRAIN:])[:, 1], Y[TRAIN:]

    for side, name in enumerate(["negative_histogram", "positive_histogram"]):
        expected = np.histogram(shares[y == side], 40, (0, 1))[0] / (y == side).sum()
        np.testing.assert_allclose(tree["good"][name], expected, atol=1.1 / (y == side).sum())
    false, true, _ = roc_curve(y, shares, drop_intermediate=False)
    [chart], axes = comparison.charts(steps), Figure().add_subplot()
    chart.draw(axes)
    efficiency, rejection = axes.lines[1].get_data()
    passing = np.array([false[true >= least].min() for least in efficiency])
    shown = (passing * (y == 0).sum()).round() >= 10
    np.testing.assert_array_equal(np.isfinite(rejection), shown)
    np.testing.assert_allclose(np.asarray(rejection)[shown], 1 / passing[shown], rtol=0.02)
    assert axes.get_yscale() == "log"
    assert "good&#39;, which did best on the held-back rows" in page.html(tree)


def test_the_loss_is_that_of_fits_without_each_held_back_row():
    x, y, step = X[:310], Y[:310], replace(FIT, test_rows=100)
    fit = fitted(step, x, y, 2)
    h, goal, dense = reference.hidden(fit, x[:210]), np.eye(2)[y[:210]], fit["model/dense"]
    (a, b), losses = dense["calibration_slope"].values, []
    for row in range(184, 210):  # the last rows are tested, so the last 12% are held back
        beta, intercept = reference.ridge(np.delete(h, row, 0), np.delete(goal, row, 0), 0.1)
        outputs = h[row] @ beta + intercept
        logits = a * outputs + b * np.log(outputs.clip(0.01)) + dense["calibration_bias"].values
        losses.append(np.logaddexp(*logits) - logits[y[row]])
    assert float(fit[best_step.LOSS]) == pytest.approx(np.mean(losses), rel=1e-5)


@pytest.mark.parametrize(
    ("losses", "rows", "taken"),
    [([2, 1], [0, 0], "b"), ([2, 1], [0, 1], "a"), ([None, 2, 1], [0, 0, 0], "a")],
)
def test_only_steps_with_the_first_ones_rows_compete(losses, rows, taken):
    steps = {
        name: xr.Dataset({best_step.LOSS: best_step.evidence(loss, np.array(own))} if loss else {})
        for name, loss, own in zip("abc", losses, rows, strict=False)
    }
    assert best_step.chosen(steps) == taken
