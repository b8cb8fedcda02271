"""Contributions are Shapley values or integrated gradients, and sum to the scores."""

import itertools
import math
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax

from pipeline import Data, ELMClassifier, ELMRegressor, Fit, Replay, StoredModel
from pipeline.data.cache import shards
from pipeline.errors import InputError
from pipeline.model.model import Fallback
from pipeline.terms.grids import shapley
from pipeline.terms.grids.algebra.bins import NumberBins
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.term import Grids
from pipeline.terms.term import Term
from tests import reference
from tests.terms.grids import tables

pytestmark = pytest.mark.filterwarnings("ignore:New to the model")
LAYER = {"neurons": 20, "weights": "gaussian", "activation": "tanh", "solver": "exact"}


def brute_force(scores, row, background, weights):
    """Give each column's Shapley value and then the base, from the worth of every set."""
    count = len(row)
    sets = list(itertools.product([False, True], repeat=count))
    worth = {kept: weights @ scores(np.where(kept, row, background)) for kept in sets}
    found = np.zeros((count + 1, len(worth[sets[0]])))
    for kept, column in itertools.product(sets, range(count)):
        if not kept[column]:
            gain = worth[(*kept[:column], True, *kept[column + 1 :])] - worth[kept]
            found[column] += gain / count / math.comb(count - 1, sum(kept))
    found[-1] = worth[sets[0]]
    return found


def random_grids(hashed):
    """Make grids of 1 to 5 inputs, with gaps, an input that is cut twice, and missing cells."""
    rng, parts = np.random.default_rng(0), []
    for inputs in [0], [1, 1, 3], [4, 0, 2], [0, 1, 2, 3], [0, 1, 2, 3, 4]:
        cuts = rng.integers(2**32, size=(len(inputs), 5), dtype=np.uint32)
        cuts[:, 0], cuts[:, 3] = inputs, 2
        cuts[:, 4] = cuts[:, 4] | 1 if hashed else 3 ** np.arange(len(inputs))
        slots = np.flatnonzero(rng.random(16 if hashed else 3 ** len(inputs)) < 0.8).astype("u2")
        ends = np.array([0, len(cuts)]), np.array([0, len(slots)])
        parts.append(Cells(cuts, ends[0], np.array([28 * hashed]), slots, ends[1]))
    cells, inputs = Cells.joined(parts), [NumberBins(i, 0, np.r_[0.5, 1.5], 0) for i in range(5)]
    beta, shares = rng.normal(size=(len(cells), 2)).astype("f4"), rng.dirichlet(np.ones(4), 5)
    return Grids(inputs, {}, cells, beta, np.r_[2.0, 3], np.r_[1.0, -1], list(shares))


EVERY_ROW = np.array(list(itertools.product([np.nan, 0, 1, 2], repeat=5)))


@pytest.mark.parametrize("hashed", [False, True])
@pytest.mark.parametrize("kept", [0, 1000])
def test_the_grids_give_shapley_values(hashed, kept, monkeypatch):
    monkeypatch.setattr(shapley, "_KEPT_VALUES", kept)
    grids, rows = random_grids(hashed), EVERY_ROW[::171]
    weights = np.prod(list(itertools.product(*grids.shares)), axis=1)
    expected = [brute_force(grids.scores, row, EVERY_ROW, weights) for row in rows]
    np.testing.assert_allclose(grids.contributions(rows, np.zeros(5)), expected, atol=1e-5)


@pytest.mark.parametrize("hashed", [False, True])
def test_grids_too_large_for_a_table_still_sum_to_their_scores(hashed, monkeypatch):
    monkeypatch.setattr(shapley, "MOST_COMBINATIONS", 4)
    grids = random_grids(hashed)
    found = grids.contributions(np.c_[EVERY_ROW, EVERY_ROW[:, 0]], np.zeros(6))
    np.testing.assert_allclose(found.sum(axis=1), grids.scores(EVERY_ROW), atol=1e-5)
    assert not all(game.has_table for game in grids._games)
    assert not found[:, 5].any()


def test_any_term_gets_shapley_values_if_its_columns_act_in_pairs():
    class Pairs:
        positions = 0, 1, 0, 3

        def scores(self, block):
            return (np.sin(block[:, 0] * block[:, 1]) + block[:, 3] * block[:, 0] ** 2)[:, None]

    typical, *rows = np.random.default_rng(0).normal(size=(5, 4))
    expected = [brute_force(Pairs().scores, row, typical[None], np.ones(1)) for row in rows]
    found = Term.contributions(Pairs(), np.array(rows), typical)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("activation", ["tanh", "relu", "cos"])
def test_the_dense_layer_gives_integrated_gradients(activation):
    x, y = reference.table(200)
    fitted = ELMRegressor(**LAYER | {"activation": activation}, grids=0, test_fraction=0).fit(x, y)
    dense = fitted._state.predictor.model.terms["dense"]
    start, steps = dense.scaling.statistics[2], np.eye(x.shape[1]) * 1e-5
    for row, found in zip(x[:3], fitted.explain(x[:3]).values, strict=True):
        path = start + (np.arange(4000)[:, None] + 0.5) / 4000 * (row - start)
        slopes = [(dense.scores(path + d) - dense.scores(path - d)).mean() / 2e-5 for d in steps]
        np.testing.assert_allclose(found[1:], slopes * (row - start), atol=2e-3)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_each_terms_contributions_sum_to_its_scores(classes):
    table = tables.mixed(600, classes=classes).assign(flat=1)
    x, layer = table.drop(columns="y"), LAYER | {"activation": "rbf", "scaling": "robust"}
    kind = ELMClassifier if classes else ELMRegressor
    calibrated = {"probabilities": True} if classes else {}
    for settings in {"grids": 0} | calibrated, {"grids": 20}:
        fitted = kind(**layer, **settings).fit(x, table.y)
        predictor, found = fitted._state.predictor, fitted.explain(x)
        block = predictor.read(x, 1)[1]
        for term in predictor.model.terms.values():
            parts = term.contributions(block, block[0])
            np.testing.assert_allclose(parts.sum(axis=1), term.scores(block), atol=1e-5)
        assert not found.filter(like="contribution_flat").to_numpy().any()
        if classes == 3:
            sums = np.transpose([found.filter(regex=f"_{c}$").sum(axis=1) for c in "pqr"])
            np.testing.assert_allclose(softmax(sums, axis=1), fitted.predict_proba(x), atol=1e-9)
        else:
            expected = logit(fitted.predict_proba(x)[:, 1]) if classes else fitted.predict(x)
            np.testing.assert_allclose(found.sum(axis=1), expected, atol=1e-6)


@pytest.fixture(scope="module")
def mixed():
    """A model of grids alone, its inputs, and the predictor that reads them."""
    table = tables.mixed(1500)
    fitted = ELMRegressor(**LAYER, grids=60).fit(x := table.drop(columns="y"), table.y)
    model = fitted._state.predictor.model
    return replace(model, terms={"grids": model.terms["grids"]}), x, fitted._state.predictor


def test_dates_runs_and_new_categories_get_their_own_effects(mixed):
    model, x, predictor = mixed
    found = pd.DataFrame(model.contributions(block := predictor.read(x, 1)[1])[..., 0])
    found.columns = [*x, "base"]
    assert np.corrcoef(found["when"], x["when"].dt.hour < 6)[0, 1] > 0.9
    assert found["shape2"][x.shape2 == 1].mean() > 0.8
    assert not found["shape2"][x.shape2 == 0].any()
    assert found["base"].to_numpy() == pytest.approx(model.scores(block).mean(), abs=0.1)
    new = model.contributions(block := predictor.read(x[:50].assign(town="elsewhere"), 1)[1])
    np.testing.assert_allclose(new.sum(axis=1), model.scores(block), atol=1e-12)
    assert abs(new[:, list(x).index("town")]).mean() < 0.2 * found["town"].abs().mean()


def test_rows_that_a_fallback_answers_are_explained_by_it(mixed):
    model, x, predictor = mixed
    block, grids = predictor.read(x[:40], 1)[1], model.terms["grids"]
    other = replace(model, terms={"grids": replace(grids, beta=-grids.beta)})
    both = replace(model, fallback=Fallback(1, block[:5, 1], None, other))
    needed = both.fallback.is_needed(block)[:, None, None]
    expected = np.where(needed, other.contributions(block), model.contributions(block))
    assert 0 < needed.mean() < 1
    np.testing.assert_allclose(both.contributions(block), expected, atol=1e-5)


def test_several_targets_and_dask_arrays():
    x, y = reference.table(200)
    fitted = ELMRegressor(**LAYER, grids=0).fit(x, np.c_[y, -2 * y])
    found = fitted.explain(x)
    sums = [found.filter(regex=f"_{target}$").sum(axis=1) for target in (0, 1)]
    np.testing.assert_allclose(np.transpose(sums), fitted.predict(x), atol=1e-9)
    pd.testing.assert_frame_equal(
        fitted.explain(da.from_array(x, (70, -1))).compute(scheduler="sync"), found
    )


@pytest.mark.slow
def test_the_command_gives_what_the_stored_model_does(run, commands, monkeypatch):
    monkeypatch.setattr(shards, "_CHUNK_ROWS", 256)
    table = tables.mixed(600).rename(columns={"d": "base"}).assign(flat=1)
    table.to_parquet("t.parquet")
    run(Data("t.parquet", target="y"), fit=Fit(**LAYER, grids=20))
    given = "--data", "t.parquet", "--out", "p.parquet", "--interval", 0.8, "--keep", "a"
    assert commands("predict", "result0.zarr", *given, "--explain")[0] == 0
    written, model = pd.read_parquet("p.parquet"), StoredModel("result0.zarr")
    found = written.filter(like="contribution_")
    names = ["base", *table.drop(columns="y").rename(columns={"base": "base_"})]
    assert list(found) == [f"contribution_{name}" for name in names]
    np.testing.assert_allclose(found.sum(axis=1), written["prediction"], atol=1e-12)
    pd.testing.assert_frame_equal(model.explain(table[::-1]), found[::-1], atol=1e-5)
    assert model.explain(table[:0]).shape == (0, len(names))


@pytest.mark.slow
def test_a_replays_learner_is_refused(run, csv, tmp_path):
    run(csv(*reference.table(200)), it=Replay(neurons=5))
    with pytest.raises(InputError, match=r"cannot be explained.*Run a fit"):
        StoredModel(tmp_path / "result0.zarr").explain(reference.table(3)[0])
