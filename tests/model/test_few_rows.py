"""A few rows are read and binned in their own ways, which must change no answer."""

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, ELMRegressor, InputError, Reading, StoredModel
from pipeline.data.parsing import frames
from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra.lookup import Lookup
from tests import shop
from tests.steps import plain_fit
from tests.terms.grids import tables


@pytest.fixture
def model(run, tmp_path):
    table = shop.orders().assign(code=np.arange(400) % 3)
    table.to_parquet(file := tmp_path / "t.parquet")
    reading = Reading(missing=["-999", "none"], categories="code")
    run(Data(file, target="price", reading=reading), fit=plain_fit(neurons=20))
    return StoredModel(tmp_path / "result0.zarr")


def test_plain_rows_are_read_quickly_and_others_as_ever(model):
    predictor, rows = model._predictor, shop.orders(30, seed=1).assign(code=1)

    def both(table):
        slowly = frames.table(table, Reading(missing=predictor.missing), predictor.expected).held
        return predictor.few_rows.read(table), slowly

    plain = [
        rows,
        rows[:1],
        rows.convert_dtypes(),
        rows.iloc[:, ::-1].rename(columns=str.upper),
        rows.assign(colour=rows["colour"].str.upper().astype("category"), code="01"),
        rows.assign(when=(rows["when"] + pd.Timedelta("1ms")).dt.tz_localize("UTC")),
        rows.assign(when=pd.NaT, size=None, units=2**60 + 1),
    ]
    for table in plain:
        np.testing.assert_array_equal(*both(table), strict=True)
    for changes in [
        {"size": -999},
        {"size": "1.5"},
        {"colour": " red"},
        {"colour": "none"},
        {"colour": "pink"},
        {"code": 1.0},
        {"member": "true"},
        {"when": "2024-03-01"},
    ]:
        assert both(rows.assign(**changes))[0] is None
    with pytest.warns(UserWarning, match="colour=pink"):
        model.predict(rows[:1].assign(colour="pink"))
    for bad in rows.assign(size=np.inf), rows.drop(columns="size"):
        with pytest.raises(InputError, match="'size'"):
            model.predict(bad[:1])


@pytest.mark.parametrize("activation", ["sigmoid", "rbf", "relu", "cos"])
def test_one_row_gets_the_answer_that_it_has_among_many(activation):
    x = shop.orders().drop(columns="order")
    y = x.pop("price")
    estimator = ELMRegressor(20, weights="gaussian", activation=activation).fit(
        x.dropna(), y[x.notna().all(axis=1)]
    )
    one_by_one = [estimator.predict(x[row : row + 1])[0] for row in range(60)]
    assert x[:60]["colour"].isna().any()
    np.testing.assert_allclose(one_by_one, estimator.predict(x)[:60], atol=1e-9)


@pytest.mark.slow
def test_a_few_rows_find_the_same_cells():
    table, new = tables.mixed(1500), tables.mixed(500, seed=1).drop(columns="y")
    y = table.pop("y")
    estimator = ELMRegressor(10, weights="gaussian", grids=60).fit(table, np.c_[y, -y * table.b])
    one_by_one = [estimator.predict(new[row : row + 1])[0] for row in range(50)]
    np.testing.assert_allclose(one_by_one, estimator.predict(new)[:50], atol=1e-9)
    predictor = estimator._state.predictor
    term, block = (
        predictor.model.terms["grids"],
        frames.table(new, Reading(), predictor.expected).held,
    )
    assert {type(each) for each in term.inputs} == {
        bins.NumberBins,
        bins.CategoryBins,
        bins.OneHotBins,
    }
    lots = np.random.default_rng(0).integers(10, size=block.shape)
    block = block * np.select([lots == 0, lots == 1, lots == 2], [np.nan, -1, 1e3], 1)
    for each in term.inputs:
        if isinstance(each, bins.NumberBins):
            block[-5:, each.position] = np.resize(each.edges, 5)
    expected = term.cells.outputs(bins.binned(term.inputs, block), term.beta)
    found = Lookup.of(term.inputs, term.cells).outputs(block, term.beta)
    np.testing.assert_array_equal(found, expected)
