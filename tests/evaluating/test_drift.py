"""Rows from the training rows' source raise no flag, and a column that moved is named alone."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import binomtest

from pipeline import Fit, Reading, Replay
from pipeline.data import profile
from pipeline.data.parsing import frames
from pipeline.evaluating import drift, shifts
from pipeline.evaluating.new_rows import NewRows
from pipeline.store import coarse_profiles
from pipeline.store.models import ModelRecord
from pipeline.system.in_process import InProcess
from tests import shop
from tests.steps import plain_fit


def varied(rows, seed):
    """Make a synthetic table of the kinds of column that could fool a comparison."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "normal": rng.standard_normal(rows),
            "wild": rng.lognormal(0, 2, rows),
            "sparse": rng.exponential(size=rows) * (rng.random(rows) < 0.03),
            "tenths": rng.integers(1, 4, rows) / 10,
            "gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows)),
            "flag": rng.random(rows) < 0.1,
            "kind": rng.choice(["a", "b", "c"], rows, p=[0.6, 0.39, 0.01]),
            "code": np.char.add("k", rng.integers(500, size=rows).astype(str)),
            "when": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(seed * 400 + rng.random(rows), "D"),
            "y": rng.standard_normal(rows),
        }
    )


def flagged(found):
    return [name for name, column in found.items() if column["flagged"]]


def comparer(training):
    table = frames.table(training, Reading())
    stored = profile.variables(table.columns, table.held, table.names)
    record = ModelRecord({}, [column.form for column in table.columns], dataset=stored)
    return lambda new: drift.measured(InProcess(), record, NewRows(frames.table(new, Reading())))


@pytest.mark.parametrize("trained_on", [20, 300, 4096])
@pytest.mark.parametrize("rows", [1, 3, 30, 1000, 30_000])
def test_fresh_rows_raise_no_flag_however_few_or_many(trained_on, rows):
    for seed in range(4 if rows < 30_000 else 1):
        assert flagged(comparer(varied(trained_on, seed))(varied(rows, 10 + seed))) == []


CHANGES = [
    ("normal", lambda c: c * 10, "against 0% in training"),
    ("normal", lambda c: c + 1, "% are"),
    ("wild", lambda c: c / 10, "are below"),
    ("sparse", lambda c: c * 10, "apart from the zeros"),
    ("sparse", lambda c: c.mask(c.index % 2 == 0, 1.0), "% are"),
    ("tenths", lambda c: c * 10, "100% are above 0.3, against 0% in training"),
    ("normal", lambda c: c.mask(c.index % 10 == 0), "10% are missing, against 0% in training"),
    ("gappy", lambda c: c.fillna(0.5), "0% are missing"),
    ("when", lambda c: c.mask(c.index % 2 == 0), "50% are missing"),
    ("flag", lambda c: ~c, "are false"),
    ("kind", lambda c: c.mask(c.index % 10 == 0, "new"), "categories, such as 'new'"),
    ("kind", lambda c: c.replace("b", "a"), "% are '"),
    ("code", lambda c: c + "x", "100% are new or rare categories"),
]


@pytest.mark.parametrize(("name", "change", "reason"), CHANGES)
def test_a_column_that_moved_is_the_only_one_flagged(name, change, reason):
    new = varied(2000, 1)
    found = comparer(varied(4096, 0))(new.assign(**{name: change(new[name])}))
    assert flagged(found) == [name]
    assert found[name]["score"] >= 1
    assert reason in found[name]["reason"]


def test_a_trifle_and_rounding_to_float32_raise_no_flag():
    new = varied(30_000, 1)
    new = new.assign(normal=new["normal"] + 0.1, tenths=new["tenths"].astype("float32"))
    assert flagged(comparer(varied(4096, 0))(new)) == []


def accounts(seed, rare):
    """Most rows have one of 100 common accounts, and the others one of these rare ones."""
    rng = np.random.default_rng(seed)
    numbers = np.where(
        rng.random(4000) < 0.25, rng.choice(rare, 4000), rng.integers(100, size=4000)
    )
    return pd.DataFrame({"account": np.char.add("a", numbers.astype(str))})


def test_a_move_among_rare_categories_is_flagged():
    compared = comparer(accounts(0, range(100, 3000)))
    assert flagged(compared(accounts(1, range(100, 3000)))) == []
    for rare in range(200, 205), range(200, 280), range(5000, 5040):
        assert "rare categories" in compared(accounts(1, rare))["account"]["reason"]


def measures(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "sevenths": rng.integers(-3, 8, 4000) / 7,
            "thirds": 10.0 ** rng.integers(3, size=4000) * 2 / 3,
            "normal": rng.standard_normal(4000),
            "wait": rng.exponential(size=4000),
            "stars": rng.integers(1, 6, 4000) * 1.0,
        }
    )


ROUNDINGS = [
    lambda table: table,
    lambda table: table.round(4),
    lambda table: table.round(1),
    lambda table: np.trunc(table * 1000) / 1000,
    lambda table: table.map(lambda value: float(f"{value:.2g}")),
]


@pytest.mark.parametrize("trained_as", ROUNDINGS)
def test_the_same_values_rounded_otherwise_raise_no_flag_but_one_step_does(trained_as):
    compared, new = comparer(trained_as(measures(0))), measures(1)
    stepped = new.assign(
        stars=new["stars"].replace(4, 5), sevenths=new["sevenths"].clip(None, 5 / 7)
    )
    for rounded in ROUNDINGS:
        assert flagged(compared(rounded(new))) == []
        assert flagged(compared(rounded(stepped))) == ["sevenths", "stars"]


def test_a_score_is_the_distance_between_two_exact_intervals():
    def ends(count, rows):
        return 2 * np.arcsin(np.sqrt(binomtest(count, rows).proportion_ci(1 - 2e-6)))

    expected = (ends(90, 200)[0] - ends(50, 1000)[1]) / 0.2
    assert shifts.of_shares((50, 1000), (90, 200), str).score == pytest.approx(expected)
    assert shifts.of_shares((90, 200), (50, 1000), str).score == pytest.approx(expected)


def test_a_sorted_table_is_sampled_from_end_to_end(monkeypatch):
    monkeypatch.setattr("pipeline.data.cache.shards._CHUNK_ROWS", 64)
    rows = NewRows(frames.table(np.arange(20_000.0)[:, None], Reading()))
    sample = rows.sample(InProcess(), 2000)[:, 0]
    assert len(set(sample)) == 2000
    assert np.histogram(sample, 10, (0, 20_000))[0] == pytest.approx(200, abs=50)
    assert rows.sample(InProcess(), 2000, rows=70)[:, 0].tolist() == list(range(70))


def test_a_store_summarises_its_training_rows_alone(trained):
    table = shop.orders(600).assign(day=np.arange(600), w=np.arange(600) % 2)
    table.loc[(table.index >= 500) | (table["w"] == 0), "units"] = 10**6
    model = trained(table, target="price", weight="w", time="day")
    stored = profile.stored(xr.open_datatree("m.zarr", engine="zarr")["it"].to_dataset())
    assert set(stored) == {"when", "colour", "size", "member", "units", "day"}
    units, learned = stored["units"], table["units"][1:500:2].values
    assert units.below[:-1].tolist() == [(learned < mark).sum() for mark in units.marks[:-1]]
    assert units.marks[-2] <= learned.max()
    later = shop.orders(600, seed=1).assign(day=np.arange(600, 1200))
    assert flagged(model.evaluate(later)["drift"]) == []


def test_predict_names_the_columns_that_moved_without_labels(trained, commands):
    trained(shop.orders(600))
    new = shop.orders(300, seed=1).drop(columns="price")
    for factor, moved in (1, []), (10, ["size"]):
        new.assign(size=new["size"] * factor).to_csv("new.csv")
        options = "--data", "new.csv", "--out", f"p{factor}.csv", "--json"
        status, out, err = commands("predict", "m.zarr", *options)
        assert (status, flagged(json.loads(out)["drift"])) == (0, moved)
        assert ("Drift in 'size'" in err) == bool(moved)


@pytest.mark.parametrize(
    "step", [plain_fit(neurons=5), pytest.param(Replay(neurons=5), marks=pytest.mark.slow)]
)
def test_a_store_without_profiles_is_compared_by_its_scaling(trained, step):
    model = trained(varied(3000, 0).drop(columns="code"), step)
    record, is_fit = model._record, isinstance(step, Fit)
    coarse = coarse_profiles.of_scaling(record.model["dense"], record.forms, 2400, is_fit)
    model._record = replace(record, dataset=coarse.assign_coords(output=record.dataset["output"]))
    for rows in 1, 5, 100, 20_000:
        assert flagged(model.evaluate(varied(rows, 2))["drift"]) == []
    new = varied(2000, 1)
    for name, change, _ in (CHANGES[i] for i in (0, 1, 5, 6, 7, 8, 9, 10, 11)):
        found = model.evaluate(new.assign(**{name: change(new[name])}))
        assert flagged(found["drift"]) == [name]
    assert "no sample of rows" in found["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adult", "pol"])
def test_on_real_tables_only_a_column_in_other_units_is_flagged(real_data, trained, name):
    table = pd.read_parquet(real_data / "tables" / f"{name}.parquet")
    test = table[-len(table) // 5 :]
    step = Fit(neurons=5, weights="gaussian", grids=0, test_rows=len(test))
    model = trained(table, step, task="regression" if name == "pol" else "auto")
    assert flagged(model.evaluate(test)["drift"]) == []
    for column in test[model.inputs].select_dtypes("number"):
        found = model.evaluate(test.assign(**{column: test[column] * 10}))
        assert flagged(found["drift"]) == [column]
