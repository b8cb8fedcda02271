"""Sample weights enter every score. Class weights move the decision, and no probability."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pipeline import Data, ELMClassifier, Fit, InputError, StoredModel

STEP = Fit(neurons=10, weights="gaussian", solver="exact", test_rows=200)


@pytest.fixture
def table():
    """Synthetic rows whose weights are tiny. Those of weight 0 have a spoiled target."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    frame["w"] = random.choice([0, 1e-6, 1e-4], 600)
    noise = np.select([frame.w == 0, frame.w == 1e-6], [50, 2], 0.2) * random.normal(size=600)
    return frame.assign(y=frame.a - frame.b + noise + 3 * (frame.w == 1e-6))


def test_a_regression_reports_weighted_scores(run, table, tmp_path):
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    fit = run(Data(file, target="y", weight="w"), fit=STEP)["fit"]
    train, test = table[:400], table[400:]
    predicted = StoredModel(tmp_path / "result0.zarr").predict(test)
    mean = np.full(200, np.average(train.y, weights=train.w))
    expected = {
        "rmse": metrics.root_mean_squared_error(test.y, predicted, sample_weight=test.w),
        "weighted_mse": metrics.mean_squared_error(test.y, predicted, sample_weight=test.w),
        "r2": metrics.r2_score(test.y, predicted, sample_weight=test.w),
        "mean_rmse": metrics.root_mean_squared_error(test.y, mean, sample_weight=test.w),
    }
    assert {name: float(fit[name]) for name in expected} == pytest.approx(expected, rel=1e-4)
    assert f"weight 0 do not count: {(test.w == 0).sum()}." in " ".join(fit.attrs["notes"])


def test_a_classifier_reports_weighted_scores(run, table, tmp_path):
    table = table.assign(y=table.y > 0)
    table.to_csv(file := tmp_path / "rows.csv", index=False)
    step = Fit(**vars(STEP) | {"probabilities": True})
    fit, test = run(Data(file, target="y", weight="w"), fit=step)["fit"], table[400:]
    model, by = StoredModel(tmp_path / "result0.zarr"), {"sample_weight": test.w}
    labels, chances = model.predict(test), model.predict_proba(test)[:, 1]
    expected = {
        "accuracy": metrics.accuracy_score(test.y, labels, **by),
        "balanced_accuracy": metrics.balanced_accuracy_score(test.y, labels, **by),
        "auc": metrics.roc_auc_score(test.y, chances, **by),
        "log_loss": metrics.log_loss(test.y, chances, **by),
    }
    assert {name: float(fit[name]) for name in expected} == pytest.approx(expected, rel=1e-3)
    assert fit["confusion"].sum() == (test.w > 0).sum()


def test_test_rows_that_all_weigh_nothing_are_refused(run, table, tmp_path):
    table.assign(w=np.arange(600) < 400).astype(float).to_csv(file := tmp_path / "rows.csv")
    with pytest.raises(InputError, match="Every test row has weight 0"):
        run(Data(file, target="y", weight="w"), fit=STEP)


@pytest.mark.parametrize("grids", [0, 8])
def test_class_weights_move_only_the_decision(table, grids):
    noise = np.sin(99 * np.random.default_rng(1).random(len(table)))
    x, y = table[["a", "b"]], (table.a + noise > 1.8).to_numpy()
    settings = {"weights": "gaussian", "solver": "exact", "grids": grids, "test_fraction": 0}
    plain = ELMClassifier(10, **settings, probabilities=True).fit(x, y)
    balanced = ELMClassifier(10, **settings, class_weights="balanced").fit(x, y)
    balanced = pickle.loads(pickle.dumps(balanced))
    chances = plain.predict_proba(x)[:, 1]
    np.testing.assert_allclose(balanced.predict_proba(x)[:, 1], chances, atol=1e-9)
    assert balanced.predict(x).tolist() == (chances > y.mean()).tolist()
    assert balanced.predict(x).sum() > 1.5 * plain.predict(x).sum()
