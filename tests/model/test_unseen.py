"""A category that the model never saw predicts as the average one, and the likeliest class wins."""

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, ELMClassifier, ELMRegressor, Fit, StoredModel
from tests import reference


def table(rows, levels, seed=0):
    """Synthetic: only the first category of k matters, and j is noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows)})
    for name, count in zip("kj", levels, strict=True):
        frame[name] = [f"{name}{chr(97 + i)}" for i in rng.integers(count, size=rows)]
    return frame, np.sin(2 * frame["a"]) + frame["b"] + (frame["k"] == "ka")


@pytest.mark.parametrize("activation", ["sigmoid", "rbf"])
@pytest.mark.parametrize("value", ["new", None])
def test_it_is_the_mean_over_the_training_categories(activation, value):
    x, y = table(600, (3, 2))
    model = ELMRegressor(60, weights="gaussian", activation=activation, test_fraction=0).fit(x, y)
    shares = x["k"].value_counts(normalize=True)
    naive = sum(share * model.predict(x[:9].assign(k=k)) for k, share in shares.items())
    if value:
        with pytest.warns(UserWarning, match="k=new"):
            got = model.predict(x[:9].assign(k=value))
    else:
        got = model.predict(x[:9].assign(k=value))
    np.testing.assert_allclose(got, naive, atol=1e-9)


@pytest.mark.parametrize(("levels", "tolerance"), [((3, 2), 1e-9), ((20, 15), 0.02)])
@pytest.mark.filterwarnings("ignore:New to the model")
def test_two_columns_are_averaged_together(levels, tolerance):
    x, y = table(900, levels)
    model = ELMRegressor(60, weights="gaussian", test_fraction=0).fit(x, y)
    pairs = x[["k"]].merge(x[["j"]], "cross").value_counts(normalize=True).reset_index()
    naive = model.predict(pairs.assign(a=0.5, b=1.0)[x.columns]) @ pairs["proportion"]
    got = model.predict(pd.DataFrame({"a": [0.5], "b": [1.0], "k": ["?!"], "j": ["!?"]}))
    assert got[0] == pytest.approx(naive, abs=tolerance)


def test_a_gap_that_training_had_keeps_what_was_learned_of_it():
    x, y = table(600, (3, 2))
    x["k"] = x["k"].where(x["k"] != "ka")
    model = ELMRegressor(100, weights="gaussian").fit(x, y)
    gaps = x["k"].isna()
    assert abs(np.mean(model.predict(x[gaps]) - y[gaps])) < 0.05


def test_a_later_batch_names_its_new_categories():
    x, y = table(300, (3, 2))
    model = ELMRegressor(10, weights="gaussian", solver="exact").fit(x, y)
    with pytest.warns(UserWarning, match="k=new"):
        model.partial_fit(x.assign(k="new"), y)


def test_test_rows_are_scored_as_they_are_predicted(run, tmp_path):
    x, y = table(1200, (3, 2))
    x.loc[1000:, "j"] = "later"
    x.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    step = Fit(neurons=200, weights="gaussian", activation="rbf", test_rows=200)
    rmse = float(run(Data(tmp_path / "t.csv"), fit=step)["fit/rmse"])
    with pytest.warns(UserWarning, match="j=later"):
        errors = StoredModel(tmp_path / "result0.zarr").predict(x[1000:]) - y[1000:]
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert rmse < 0.35


@pytest.mark.parametrize("class_weights", [None, {0: 6}])
def test_the_prediction_is_the_likeliest_class_by_weight(class_weights):
    x, y = reference.table(200, classes=3)
    settings = {"weights": "gaussian", "probabilities": True}
    model = ELMClassifier(30, class_weights=class_weights, **settings).fit(x, y)
    predicted = model.predict(x)
    votes = model.predict_proba(x) * [6 if class_weights else 1, 1, 1]
    np.testing.assert_array_equal(predicted, model.classes_[votes.argmax(axis=1)])
    assert (np.mean(predicted == 0) > 1.3 * np.mean(y == 0)) == bool(class_weights)
