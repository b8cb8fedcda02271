"""Wild inputs are named and bounded. Wild targets are named and set aside, and true ones stay."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

from pipeline import Data, ELMRegressor, Fit
from pipeline.numerics.extremes import gaps, sentinels

PLAIN = Fit(neurons=40, weights="gaussian", test_rows=200)


def table():
    x = np.random.default_rng(0).standard_normal((1000, 3))
    return x, np.sin(x[:, 0]) + x[:, 1]


@pytest.mark.parametrize("size", [99999, -1e30])
def test_a_wild_input_is_named_and_robust_scaling_cures_it(run, csv, size):
    x, y = table()
    x[100, :2], y[:30] = size, np.nan
    tree = run(csv(x, y), plain=PLAIN, robust=replace(PLAIN, scaling="robust"))
    note = next(note for note in tree["plain"].attrs["notes"] if "'x0'" in note)
    assert "row 101 has" in note
    assert "scaling=robust" in note
    assert tree["plain/r2"] < 0.5 < 0.95 < tree["robust/r2"]


@pytest.mark.slow
def test_the_default_fit_survives_a_few_wild_rows_and_names_them(run, csv):
    x, y = table()
    x[[5, 700], 1] = 1e30, -1e4
    fit = run(csv(x, y), fit=replace(PLAIN, weights="auto"))["fit"]
    assert "2 rows (6, 701)" in fit.attrs["notes"][0]
    assert fit["r2"] > 0.95


@pytest.mark.slow
def test_wild_targets_are_named_and_neither_learned_nor_scored(run, csv):
    x, y = table()
    y[[100, 900]], y[3:400:50] = (1e9, 4000), -999
    tree = run(csv(x, y), fit=replace(PLAIN, folds=2), kept=replace(PLAIN, keep_wild=True))
    note = next(note for note in tree["fit"].attrs["notes"] if "set aside" in note)
    assert all(part in note for part in ("10 rows", "4 (-999)", "101 (1e+09)", "901 (4000)"))
    assert min(tree["fit/r2"], tree["fit/fold_r2"].min()) > 0.95
    assert tree["kept/rmse"] > 1e4
    assert not any("set aside" in note for note in tree["kept"].attrs["notes"])


def test_a_wild_target_in_test_data_is_not_scored(run, csv):
    x, y = table()
    y[806] = -1e30
    data = Data(csv(x[:800], y[:800]), test_data=csv(x[800:], y[800:]))
    fit = run(data, fit=replace(PLAIN, test_rows=None))["fit"]
    assert any("row 7 of test_data" in note for note in fit.attrs["notes"])
    assert fit["r2"] > 0.95


def test_a_wild_target_that_the_sample_misses_is_found(run, csv, monkeypatch):
    monkeypatch.setattr("pipeline.data.table._SAMPLE_CELLS", 400)  # every tenth row
    x, y = table()
    y[333] = 1e6
    assert run(csv(x, y), fit=PLAIN)["fit/r2"] > 0.95


def regressor(**settings):
    return ELMRegressor(40, weights="gaussian", **settings)


@pytest.mark.parametrize(
    ("rows", "value"),
    [([7], 1e5), ([7, 8, 500], [1e9, -1e6, 3e4]), (slice(7, None, 4), 999), (slice(7, 99, 3), -1)],
)
def test_an_estimator_sets_wild_targets_aside(rows, value):
    x, y = table()
    spoiled = y + 20
    spoiled[rows] = value
    with pytest.warns(UserWarning, match=r"rows? 8 \(.*set aside"):
        model = regressor().fit(x, spoiled)
    assert model.score(x, y + 20) > 0.95


def test_an_estimator_sets_aside_a_wild_target_of_a_dask_array_or_a_later_batch():
    x, y = table()
    spoiled = np.where(np.arange(1000) == 600, 1e7, y)
    with pytest.warns(UserWarning, match="row 601.*set aside"):
        model = regressor().fit(da.from_array(x, (500, 3)), da.from_array(spoiled, 500))
    with pytest.warns(UserWarning, match="row 601.*set aside"):
        model.partial_fit(x, spoiled)
    assert model.score(x, y) > 0.95
    with pytest.warns(UserWarning, match="learned as it is"):  # a new level
        assert model.partial_fit(x, y + 3000).predict(x).mean() == pytest.approx(1000, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_far_targets_stay_if_an_input_predicts_them_or_they_have_no_weight():
    x, y = table()
    x[:, 2] = np.arange(1000) % 150 == 0
    assert regressor().fit(x, y + 700 * x[:, 2]).predict(x[:1]) == pytest.approx(700, abs=10)
    regressor().fit(x[:, :2], y + 1e9 * x[:, 2], sample_weight=1 - x[:, 2])


def test_many_far_targets_are_named_and_keep_their_mean():
    x, y = table()
    y[::30] = np.random.default_rng(0).lognormal(6, 0.5, 34)
    with pytest.warns(UserWarning, match="34 rows.*true tail"):
        assert regressor().fit(x, y).predict(x).mean() == pytest.approx(y.mean(), rel=0.01)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(0, 2.5, 800),
        lambda rng: rng.pareto(1.1, 800),
        lambda rng: rng.standard_cauchy(800),
        lambda rng: rng.pareto(1.3, 800) * (rng.random(800) < 0.05),
    ],
    ids=["lognormal", "Pareto", "Cauchy", "mostly zeros"],
)
def test_a_heavy_tail_has_no_gap(draw):
    for y in map(draw, np.random.default_rng(0).spawn(50)):
        assert not list(gaps(abs(y - np.median(y))))


def test_a_rare_one_is_not_wild_and_a_sentinel_is_noted(run, csv):
    x, y = table()
    x[::5, 2] = -200
    tree = run(csv(np.column_stack([x, np.arange(1000) == 7]), y), fit=PLAIN)
    assert not any("wild" in note for note in tree["fit"].attrs["notes"])
    assert "missing=-200" in tree.attrs["notes"][0]


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ([-999], [-999]),
        ([-9999, -200, 99999], [-9999, -200, 99999]),
        ([9.96921e36], [9.96921e36]),
        ([0], []),
        ([-1], []),
        ([999], []),  # a cap
    ],
)
def test_which_values_are_sentinels(added, expected):
    values = np.random.default_rng(0).uniform(500, 990, 300)
    assert sentinels(np.r_[values, np.repeat(added, 20)]) == expected


def test_an_estimator_names_a_wild_row_too():
    x = np.random.default_rng(0).standard_normal((400, 2))
    y = x.sum(axis=1)
    x[41, 1] = 1e9
    with pytest.warns(UserWarning, match=r"\b42\b.*scaling=robust"):
        ELMRegressor(10, weights="gaussian").fit(x, y)
