"""An estimator's `save` writes an ordinary store, and harms nothing else."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from sklearn.exceptions import NotFittedError

from pipeline import ELMClassifier, ELMRegressor, InputError, StoredModel, evaluate, predict
from tests import shop
from tests.exporting.test_export import assert_alike, exported

PLAIN = {"neurons": 10, "weights": "gaussian", "solver": "exact"}
TABLE = shop.orders().drop(columns=["order", "shop"])
X, Y = TABLE.drop(columns="price"), TABLE["price"]


@pytest.fixture(scope="module")
def fitted():
    return ELMRegressor(**PLAIN).fit(X, Y)


@pytest.mark.parametrize(
    "stage", ["continued", *(pytest.param(s, marks=pytest.mark.slow) for s in ("grids", "waiting"))]
)
@pytest.mark.parametrize("classify", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_every_command_takes_the_store(tmp_path, monkeypatch, capsys, stage, classify):
    monkeypatch.chdir(tmp_path)
    y = (Y.median() < Y).map({True: "NA", False: "low"}) if classify else Y
    model = (ELMClassifier if classify else ELMRegressor)(**PLAIN, grids=9 * (stage == "grids"))
    if stage == "waiting":
        model.partial_fit(X[:300], y[:300], *[["low", "NA"]] * classify)
    else:
        model.fit(X[:300], y[:300], sample_weight=2)
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[300:], y[300:])
    stored = pickle.loads(pickle.dumps(model)).save("m.zarr")
    X.assign(price=y).to_csv("t.csv", index=False)
    given = ["m.zarr", "--data", "t.csv", "--cache-dir", "cache", "--offline"]
    assert predict.main([*given, "--out", "p.parquet"]) == 0
    found = pd.read_parquet("p.parquet")["prediction"].tolist()
    assert found == pytest.approx(model.predict(X).tolist())
    capsys.readouterr()
    assert evaluate.main([*given, "--json"]) == 0
    verdict = json.loads(capsys.readouterr().out)
    assert verdict["models"][0]["accuracy" if classify else "r2"] == pytest.approx(
        model.score(X, y)
    )
    assert set(verdict["drift"]) == set(X)
    assert_alike(exported(tmp_path / "m.zarr"), stored, X)
    stored.report("r.html")
    told = "none left to score" if stage == "waiting" else "was then given 100 more rows"
    assert told in (tmp_path / "r.html").read_text("utf-8")
    assert xr.open_datatree("m.zarr", engine="zarr")["fit/learned_rows"] == len(X)


def test_nothing_is_replaced_but_a_store_and_that_only_when_asked(fitted, tmp_path):
    (tmp_path / "folder").mkdir()
    for file in (files := [tmp_path / "file", tmp_path / "folder/notes"]):
        file.write_text("mine")
    for path in "file", "folder":
        with pytest.raises(InputError, match="is not a result store"):
            fitted.save(tmp_path / path, overwrite=True)
    other, path = ELMRegressor(**PLAIN).fit(X, -Y), tmp_path / "m.zarr"
    stored = fitted.save(path)
    with pytest.raises(InputError, match="set overwrite=True"):
        other.save(path)
    with pytest.raises(InputError, match="inside the store"):
        other.save(path / "inner.zarr", overwrite=True)
    with pytest.raises(NotFittedError):
        ELMRegressor().save(path, overwrite=True)
    for write in stored.report, stored.export:
        with pytest.raises(InputError, match="exists and is not"):
            write(files[0])
    np.testing.assert_allclose(StoredModel(path).predict(X), fitted.predict(X))
    np.testing.assert_allclose(other.save(path, overwrite=True).predict(X), other.predict(X))
    assert [file.read_text() for file in files] == ["mine"] * 2
    assert sorted(each.name for each in tmp_path.iterdir()) == ["file", "folder", "m.zarr"]


def test_a_store_from_matrices_takes_a_matrix_and_has_the_labels(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 2))
    y = np.where(x[:, 0] > 0, 7, -(2**60) - 1)
    model = ELMClassifier(**PLAIN, class_weights={7: 2}).fit(x, y, np.arange(60) + 1)
    stored = model.save(tmp_path / "m.zarr")
    assert stored.predict(x).tolist() == model.predict(x).tolist()
    assert stored.classes.tolist() == model.classes_.tolist()


def test_one_row_may_be_a_dictionary_and_a_model_shows_a_summary(fitted, tmp_path):
    stored, row = fitted.save(tmp_path / "m.zarr"), X.iloc[3].to_dict()
    for model in fitted, stored:
        assert model.predict(row) == pytest.approx(fitted.predict(X)[3:4])
        assert model.explain(row).to_numpy() == pytest.approx(fitted.explain(X)[3:4].to_numpy())
        assert np.array(model.predict_interval(row)).shape == (2, 1)
    assert f"rmse: {fitted.metrics_['rmse']:.5g}" in repr(stored)
    assert "regression of &#x27;price&#x27;" in stored._repr_html_()
    with pytest.raises(InputError, match="pickled model keeps no scores"):
        pickle.loads(pickle.dumps(stored)).report(tmp_path / "r.html")


def test_importances_are_shares_in_the_order_of_the_columns():
    x = np.random.default_rng(0).normal(size=(1500, 4)) * [1, 0, 1, 1]
    model = ELMRegressor(0).fit(x, x @ [1, 0, 0, 2])
    assert model.feature_importances_ == pytest.approx([0.2, 0, 0, 0.8], abs=0.05)
    with pytest.raises(AttributeError, match="measured on test rows"):
        _ = ELMRegressor(0, test_fraction=0).fit(x, x[:, 0]).feature_importances_


@pytest.mark.parametrize(
    "made",
    [
        lambda words: pl.Series("w", words, pl.Categorical),
        lambda words: pl.Series("w", words, pl.Enum(["z", "b", "A", "a"])),
        lambda words: pl.Series("w", words),
        lambda words: pa.chunked_array([pa.array(words[:9]), pa.array(words[9:])]),
        lambda words: pa.array(words).dictionary_encode(),
        lambda words: pd.Series(words, dtype="category"),
    ],
    ids=["categorical", "enum", "text", "chunks", "dictionary", "pandas"],
)
def test_any_kind_of_category_may_be_an_input_and_the_target(made):
    words = ["a", "b", "z"] * 20
    column = made(words)
    x = column.to_frame("k") if hasattr(column, "to_frame") else pa.table({"k": column})
    assert ELMClassifier(0).fit(x, column).predict(x).tolist() == words
