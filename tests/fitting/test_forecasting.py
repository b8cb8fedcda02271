"""A stored model with lags takes its history from the store and from the rows that it is given."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pipeline import Data, Fit, InputError, StoredModel, Sweep, Workflow, run_workflow
from pipeline.exporting import document
from pipeline.store import models

LINEAR = {"neurons": 0, "solver": "exact", "refit": False}


def shops():
    """Make three series, in each of which today's sales tell much of tomorrow's."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=240)
    sales = np.zeros((len(days), 3))
    for day in range(1, len(days)):
        sales[day] = 0.95 * sales[day - 1] + rng.standard_normal(3)
    columns = {"when": days.repeat(3), "shop": ["a", "b", "c"] * len(days)}
    return pd.DataFrame(columns | {"x": rng.random(sales.size), "sales": 50 + sales.ravel()})


ALL = shops()
PAST, NEXT = ALL[:600], ALL[600:]


@pytest.fixture(scope="module")
def store(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lags")
    past = PAST.sample(frac=1, random_state=0)
    past.loc[300, "sales"] = -99999
    past.to_csv(folder / "past.csv", index=False)
    data = Data(folder / "past.csv", time="when", series="shop")
    steps = {
        "lags": Fit(lags="1d,2d", inputs=["x"], **LINEAR),
        "plain": Fit(inputs=["x"], **LINEAR),
        "sweep": Sweep(Fit(**LINEAR), {"lags": ["1d", "9d"]}),
    }
    run_workflow(Workflow(data, steps), client, folder / "s.zarr", cache_dir=folder, offline=True)
    return folder / "s.zarr"


def test_the_lags_lower_the_error_and_show_in_the_importance(store):
    tree = xr.open_datatree(store, engine="zarr")
    assert tree["lags/rmse"] < 1.2 < 2 < tree["plain/rmse"]
    assert tree["lags/importance"].to_series().idxmax() == "sales 1d ago"
    assert tree["sweep/rmse"].sel(lags="1d") < 0.7 * tree["sweep/rmse"].sel(lags="9d")


@pytest.mark.slow
def test_several_quantiles_share_the_history_of_their_one_target(run, tmp_path):
    PAST.to_parquet(tmp_path / "t.parquet")
    step = Fit(loss="quantile", quantile=[0.1, 0.9], lags="1d", neurons=0, solver="exact")
    run(Data(tmp_path / "t.parquet", series="shop"), it=step)
    low, high = StoredModel(max(tmp_path.glob("result*.zarr"))).predict(NEXT).T
    assert 0.65 < NEXT["sales"].between(low, high).mean() < 0.95
    assert (high - low).mean() < 4


def test_the_store_keeps_only_the_tail(store):
    kept = xr.open_datatree(store, engine="zarr")["lags/model/history/value"].values
    assert sorted(kept.ravel()) == pytest.approx(sorted(PAST["sales"][-12:]))


@pytest.mark.filterwarnings("error::UserWarning")
def test_later_rows_take_their_history_from_the_store_and_from_each_other(store):
    model = pickle.loads(pickle.dumps(StoredModel(store)))
    predicted = model.predict(NEXT)
    assert sorted(model.inputs) == ["shop", "when", "x"]
    assert np.sqrt(np.mean((predicted - NEXT["sales"]) ** 2)) < 1.2
    assert model.predict(NEXT[::-1]) == pytest.approx(predicted[::-1])
    assert model.predict(ALL[594:])[6:] == pytest.approx(predicted)
    assert model.predict(NEXT[:3].drop(columns="sales")) == pytest.approx(predicted[:3])


def test_a_given_target_outranks_the_stored_one_unless_it_is_wild(store):
    model, rows = StoredModel(store), ALL[597:603]
    usual = model.predict(rows)[3:]
    assert model.predict(rows.assign(sales=rows["sales"] + 1))[3:] == pytest.approx(
        usual + 1, 0, 0.3
    )
    assert model.predict(rows.assign(sales=-99999))[3:] == pytest.approx(usual)
    with pytest.raises(InputError, match="is repeated within a series"):
        model.predict(pd.concat([rows, rows.assign(sales=50)]))


def test_rows_beyond_the_horizon_and_new_series_get_the_model_without_lags(store):
    rows = pd.concat([NEXT, NEXT[:1].assign(shop="new")]).drop(columns="sales")
    with pytest.warns(UserWarning, match="without lags, and so less well: 118"):
        ends = np.array(StoredModel(store).predict_interval(rows))
    plain = np.array(StoredModel(store, "plain").predict_interval(rows))
    assert ends[:, 3:] == pytest.approx(plain[:, 3:])
    assert np.ptp(ends[:, :3], axis=0).max() < np.ptp(plain[:, :3], axis=0).min()


def test_the_commands_agree_with_python(store, commands):
    rows = NEXT.assign(sales=NEXT["sales"][:90], region=["north", "south"] * 60)
    rows.to_csv("next.csv", index=False)
    with pytest.warns(UserWarning, match="less well: 27"):
        predicted = StoredModel(store).predict(rows)
    status, _, said = commands("predict", store, "--data", "next.csv", "--out", "out.csv")
    assert (status, "less well: 27" in said) == (0, True)
    assert pd.read_csv("out.csv")["prediction"].values == pytest.approx(predicted)
    _, printed, _ = commands("evaluate", store, "--data", "next.csv", "--by", "region", "--json")
    [found], squares = json.loads(printed)["models"], (predicted - rows["sales"]) ** 2
    assert found["rmse"] == pytest.approx(squares.mean() ** 0.5)
    assert found["by"][0]["rmse"] == pytest.approx(squares[::2].mean() ** 0.5)
    assert StoredModel(store).evaluate(rows)["rmse"] == pytest.approx(found["rmse"])


def test_export_refuses_a_model_with_lags(store):
    with pytest.raises(InputError, match="with lags cannot be exported"):
        document.exported(models.read(store, "lags")[1])


@pytest.mark.slow
def test_several_targets_and_test_data_share_one_history(run, tmp_path):
    both = ALL.assign(cost=2 * ALL["sales"], day=ALL.index // 3).drop(columns="when")
    both[:600].to_parquet(tmp_path / "a.parquet"), both[600:].to_parquet(tmp_path / "b.parquet")
    named = {"target": ["cost", "sales"], "time": "day", "series": "shop"}
    data = Data(tmp_path / "a.parquet", test_data=tmp_path / "b.parquet", **named)
    fit = run(data, fit=Fit(lags="auto", horizon=1, effort="quick", folds=2))["fit"]
    assert (fit["target_rmse"] < [3, 1.5]).all()
    assert (fit["model/history/time"].max(), fit["model/history/value"].shape[1]) == (239, 2)
