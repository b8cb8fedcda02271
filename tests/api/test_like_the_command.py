"""An estimator and the command give the same model and scores for the same rows and settings."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from pipeline import Data, ELMClassifier, ELMRegressor, Fit, InputError, StoredModel, run
from pipeline.data.blocks import Blocks
from pipeline.data.parsing import frames
from pipeline.data.problem import Problem
from pipeline.settings import Reading

TOGETHER = {"time": "day", "groups": "shop", "loss": "tweedie", "exposure": "hours"}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def sales(rows=500, seed=0):
    """Make a synthetic table, in no order."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.permutation(rows), "D"),
            "shop": rng.choice([f"s{n}" for n in range(18)], rows),
            "price": np.where(rng.random(rows) < 0.05, np.nan, rng.uniform(1, 3, rows)),
            "kind": rng.choice(["tea", "Wine", "beer"], rows),
            "hours": rng.uniform(2, 12, rows),
        }
    )
    rate = np.exp(2 - table.price.fillna(2) / 2 + (table.kind == "tea"))
    return table.assign(sold=rng.gamma(9, table.hours * rate / 9))


@pytest.fixture
def commanded(tmp_path, capsys):
    def commanded(table, *flags, **settings):
        table.to_parquet(file := tmp_path / "t.parquet")
        places = ["--out", tmp_path / "m.zarr", "--cache-dir", tmp_path / "cache", "--offline"]
        given = [f"{name}={value}" for name, value in settings.items()]
        status = run.main(list(map(str, ["fit", "--data", file, *places, *flags, "--set", *given])))
        assert status == 0, capsys.readouterr().err
        return StoredModel(tmp_path / "m.zarr")

    return commanded


def assert_same(estimator, stored, new):
    method = "predict_proba" if isinstance(estimator, ELMClassifier) else "predict"
    expected = getattr(stored, method)(new)
    if method == "predict_proba":
        expected = expected[:, stored.classes.argsort()]
    assert np.ptp(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(getattr(estimator, method)(new), expected, 1e-5, 1e-5)
    figures = {name: float(a) for name, a in stored._tree["fit"].data_vars.items() if not a.ndim}
    del figures["seconds"]
    assert {name: estimator.metrics_[name] for name in figures} == pytest.approx(figures, 1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        TOGETHER | {"monotone": {"price": -1}},
        *(
            pytest.param(settings, marks=pytest.mark.slow)
            for settings in [
                *({name: value} for name, value in TOGETHER.items()),
                {"monotone": {"price": -1}},
                {"time": "day", "lags": "1d,7d"},
                {"time": "day", "test_fraction": 0},
                {"test_fraction": 0.3, "weights": "gaussian", "neurons": 20},
            ]
        ),
    ],
    ids=lambda settings: "+".join(settings) or "default",
)
def test_a_regression(commanded, settings):
    x, new = sales(), sales(40, seed=1).drop(columns="sold")
    stored = commanded(x, effort="quick", **settings)
    estimator = ELMRegressor(effort="quick", **settings).fit(x.drop(columns="sold"), x.sold)
    assert_same(estimator, stored, new)
    np.testing.assert_allclose(estimator.predict_interval(new), stored.predict_interval(new), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.sort_values("day"),
        lambda table: pd.concat([table, table[:200]]),
        lambda table: table.assign(sold=table.sold.mask(table.index == 7, 1e9)),
        lambda table: table.assign(hours=np.arange(500) + 1),
    ],
    ids=["rows in order", "copies", "a wild target", "row numbers"],
)
def test_what_the_command_finds_by_itself(commanded, change):
    x = change(sales())
    estimator = ELMRegressor(effort="quick").fit(x.drop(columns="sold"), x.sold)
    assert_same(estimator, commanded(x, effort="quick"), sales(40, seed=1).drop(columns="sold"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"groups": "shop", "monotone": {"price": -1}}, {"time": "day"}]
)
def test_a_weighted_classification(commanded, settings):
    x = sales()
    y = np.where(x.pop("sold") > 25, "many", "few")
    stored = commanded(x.assign(w=x.hours // 3, y=y), effort="quick", weight="w", **settings)
    estimator = ELMClassifier(effort="quick", **settings).fit(x, y, x.hours // 3)
    assert_same(estimator, stored, x[:40])


@pytest.mark.slow
def test_a_dask_frame_gives_the_same_forecast(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path))
    settings = {"time": "day", "lags": "1d", "groups": "shop", "neurons": 9, "weights": "gaussian"}
    for table in sales(200), sales(200, seed=1):  # the second must not find the first's lags
        lazy, x = dd.from_pandas(table, 3), table.drop(columns="sold")
        found = ELMRegressor(**settings).fit(lazy.drop(columns="sold"), lazy.sold).predict(x)
        np.testing.assert_allclose(
            found, ELMRegressor(**settings).fit(x, table.sold).predict(x), 1e-4
        )


@pytest.mark.slow
def test_a_column_that_is_said_to_be_text(commanded):
    x, y = sales().drop(columns="sold"), sales().sold
    estimator = ELMRegressor(effort="quick", text="kind").fit(x, y)
    assert [column.name for column in estimator._state.columns if column.worded] == ["kind"]
    stored = commanded(sales(), "--read", "text=kind", effort="quick")
    assert_same(pickle.loads(pickle.dumps(estimator)), stored, x[:40])


def test_a_column_goes_by_its_position_among_the_inputs():
    table = sales(100)
    x, y = table[["price", "hours"]].to_numpy(), table.sold
    model = ELMRegressor(5, weights="gaussian", exposure=-1).fit(x, y, np.ones(100))
    np.testing.assert_allclose(model.predict(x * [1, 2]), 2 * model.predict(x))
    with pytest.raises(InputError, match="exposure names 2, which is not a column"):
        ELMRegressor(exposure=2).fit(x, y)
    before = model.predict(x).sum()
    assert model.partial_fit(x, 2 * y).predict(x).sum() == pytest.approx(1.5 * before, rel=0.05)
    np.testing.assert_allclose(model.predict(x * [1, 2]), 2 * model.predict(x))


def test_a_table_in_memory_goes_without_the_copies_of_its_test_rows():
    rows = sales(100)
    table = frames.table(pd.concat([rows, rows[:20]]), Reading()).judged()
    raw = Blocks.of(Fit(test_rows=20), Problem.posed(table, Data()), None)
    assert raw.split.copies_of_tests == 20
    assert raw.problem.table.read(range(100))[:, -1].tolist() == np.roll(rows.sold, -20).tolist()
    assert raw.row_name(0) == "21"
