import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn import metrics

from pipeline import Data, Reading, Replay, StoredModel, Workflow
from pipeline.data.cache import shards
from pipeline.model import residuals
from pipeline.store import models
from tests import shop
from tests.manual import example
from tests.running import ran
from tests.steps import plain_fit

READERS = {
    "csv": pd.read_csv,
    "csv.gz": pd.read_csv,
    "parquet": pd.read_parquet,
    "zarr": lambda path: xr.open_zarr(path, consolidated=False).to_dataframe(),
}


@pytest.fixture
def trained(commands):
    def trained(frame, step=None, header=True, **data):
        frame.to_csv("train.csv", index=False, header=header)
        step = step or plain_fit(neurons=20, test_rows=100)
        workflow = Workflow(Data("train.csv", **data), {"it": step})
        return ran(workflow, "m.zarr")["steps"]["it"]

    return trained


@pytest.fixture
def predict(commands):
    def predict(frame, *options, out="csv", header=True):
        frame.to_csv("new.csv", index=False, header=header)
        arguments = "--data", "new.csv", "--out", f"p.{out}", "--overwrite", "--json"
        status, printed, predict.messages = commands("predict", "m.zarr", *arguments, *options)
        assert (status, json.loads(printed or "{}").get("rows")) == (0, len(frame)), (
            predict.messages
        )
        return READERS[out](f"p.{out}")

    return predict


@pytest.mark.slow
@pytest.mark.parametrize(
    "layer",
    [{}, {"activation": "rbf", "scaling": "robust"}, {"solver": "pruned", "rank": 15}],
)
def test_predictions_are_those_that_the_run_scored(trained, predict, layer, monkeypatch):
    monkeypatch.setattr(shards, "_CHUNK_ROWS", 256)
    frame = shop.orders(2000)
    figures = trained(frame, plain_fit(neurons=20, test_rows=100, **layer))
    predicted = predict(frame.drop(columns="price").iloc[:, ::-1].rename(columns=str.upper))
    scored = xr.open_datatree("m.zarr", engine="zarr")["it/sample_prediction"]
    pairs = np.stack([frame["price"], predicted["prediction"]])[:, -100:, None]
    np.testing.assert_allclose(residuals.arrays(pairs)["sample_prediction"], scored, atol=1e-4)
    errors = (predicted["prediction"] - frame["price"])[-100:]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(figures["rmse"], rel=1e-5)
    np.testing.assert_allclose(StoredModel("m.zarr").predict(frame), predicted["prediction"])
    assert not list(Path("cache").glob(".unfinished*"))


@pytest.mark.slow
@pytest.mark.parametrize("labels", [("a", "B", "c"), (-1, 1), (False, True)])
def test_labels_and_probabilities_in_every_format(trained, predict, labels):
    frame = shop.graded(labels=labels)
    figures = trained(frame, plain_fit(neurons=20, test_rows=100, probabilities=True))
    for out in READERS:
        rows = predict(frame[300:], "--keep", "order", out=out)
        assert list(rows["order"]) == list(frame["order"][300:])
        truth = frame["grade"][300:].to_numpy()
        assert np.mean(rows["prediction"].to_numpy() == truth) == figures["accuracy"]
        names = [f"probability_{str(c).lower() if type(c) is bool else c}" for c in labels]
        shares = rows[names].to_numpy()[np.equal.outer(truth, labels)]
        assert -np.log(shares).mean() == pytest.approx(figures["log_loss"], rel=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"learner": "poster", "loss": "squared"}, {"activation": "incremental_relu"}],
)
def test_a_stream_learner_predicts_by_the_stored_formula(trained, predict, monkeypatch, settings):
    frame = shop.graded(2000)[["size", "units", "member", "grade"]]
    trained(frame, Replay(neurons=20, **settings))
    stored = xr.open_datatree("m.zarr", engine="zarr")["it"]
    x = np.c_[frame["size"], frame["size"].isna(), frame["units"], frame["member"]]
    best = example("store.md", "outputs")(stored, x).argmax(axis=1)
    served = StoredModel("m.zarr").predict(frame)
    assert metrics.accuracy_score(frame["grade"], served) > 0.7
    assert list(predict(frame)["prediction"]) == list(served)
    if "learner" not in settings:  # the formula is that of its last layer, not of all its heads
        monkeypatch.setattr(models, "with_learner", lambda model, *_: model)
    rows = predict(frame)
    assert list(rows["prediction"]) == list(stored["output"].values[best])
    assert list(rows["probability_dear"] > 0.5) == list(best)
    assert np.mean(rows["prediction"] == frame["grade"]) > 0.7


@pytest.mark.slow
def test_an_unseen_category_is_the_average_of_the_known_ones(trained, predict):
    frame = shop.orders().dropna()
    trained(frame)
    pink = predict(frame[:1].assign(colour="pink"))
    assert "colour=pink" in predict.messages
    assert pink.equals(predict(frame[:1].assign(colour=None)))
    assert not pink.equals(predict(frame[:1]))
    assert predict(frame[:0], "--keep", "order").columns.tolist() == ["order", "prediction"]


def test_codes_match_however_pandas_holds_them(trained):
    codes = np.tile(["02134", "4006381333931"], 200)
    frame = pd.DataFrame({"code": codes, "y": (codes == "02134") + np.arange(400) / 1e4})
    trained(frame, reading=Reading(categories="code"))
    with pytest.warns(UserWarning, match="code=5"):
        got = StoredModel("m.zarr").predict(pd.DataFrame({"code": [2134, 4006381333931, None, 5]}))
    np.testing.assert_allclose(got[:2], [1, 0], atol=0.05)


def test_rows_with_no_values_are_counted(trained, commands):
    trained(shop.orders()[["size", "units", "price"]])
    Path("new.csv").write_text("size,units\n1,2\n,\n\nNA,NA\n")
    _, out, err = commands("predict", "m.zarr", "--data", "new.csv", "--out", "p.csv")
    assert "Predicted 2 rows" in out
    assert "separators but no values: 1." in err


def test_columns_without_a_header_go_by_their_order(trained, predict):
    frame = shop.orders()[["price", "size", "units"]]
    trained(frame, header=False, target=0)
    expected = StoredModel("m.zarr").predict(frame.to_numpy())
    for new in frame, frame.iloc[:, 1:]:
        np.testing.assert_allclose(predict(new, header=False)["prediction"], expected)


@pytest.mark.slow
def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(trained, predict):
    frame = shop.graded(labels=("=1+1", "fine"))
    trained(frame)
    notes = ["=SUM(A1)", "+x", "-2+3", "@a", "-1", "-1.5e3", "+7", "007", 'say "a,b"']
    new = frame[:9].assign(**{"=note": notes})
    predict(new, "--keep", "=note")
    rows = pd.read_csv("p.csv", dtype=str)
    assert list(rows["'=note"]) == [f"'{note}" for note in notes[:4]] + notes[4:]
    assert set(rows["prediction"]) == {"'=1+1", "fine"}
    assert list(predict(new, "--keep", "=note", out="parquet")["=note"]) == notes


@pytest.mark.slow
def test_bad_use_is_refused_and_nothing_is_lost(trained, commands):
    frame = shop.orders()
    trained(frame)
    frame.drop(columns="size").to_csv("less.csv", index=False)
    frame.assign(units="many").to_csv("words.csv", index=False)
    Path("old.csv").write_text("precious")
    for arguments, message in {
        "--data less.csv --out p.csv": "lacks the column 'size'",
        "--data words.csv --out old.csv --overwrite": "line 2 has 'many' in column 'units'",
        "--data train.csv --out old.csv": "add --overwrite",
        "--data train.csv --out train.csv --overwrite": "one of the input's files",
        "--data train.csv --out m.zarr --overwrite": "a folder of something else",
        "--data train.csv --out p.xlsx": ".csv, .parquet or .zarr",
        "--data train.csv --out p.csv --step fit": "Choose from: it",
        "--data train.csv --out p.csv --keep id": "--keep names 'id'",
    }.items():
        status, _, err = commands("predict", "m.zarr", *arguments.split())
        assert status == 2
        assert message in err
    Path("m.zarr/it/model/dense/beta/c/0/0").unlink()
    assert "damaged" in commands("predict", "m.zarr", "--data", "train.csv", "--out", "p.csv")[2]
    assert Path("old.csv").read_text() == "precious"
    assert not Path("p.csv").exists()


@pytest.mark.slow
def test_json_may_wholly_lack_only_a_key_that_had_gaps(trained, commands):
    orders = shop.orders()[["size", "units", "price"]].dropna()
    trained(orders.assign(units=orders["units"].where(orders.index % 5 > 0)))
    rows = {"null": '{"size": 1, "units": null}', "absent": '{"size": 1}', "other": '{"units": 1}'}
    for name, row in rows.items():
        Path(f"{name}.jsonl").write_text(row)
        *_, err = commands("predict", "m.zarr", "--data", f"{name}.jsonl", "--out", f"{name}.csv")
    assert Path("absent.csv").read_text() == Path("null.csv").read_text()
    assert "lacks the column 'size'" in err
