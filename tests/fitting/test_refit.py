"""The stored model learns the test rows where the user named no split, and its scores do not."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, Fit, StoredModel
from pipeline.cli import workflow_file
from pipeline.data.blocks import Blocks
from pipeline.fitting import fit
from pipeline.reporting import page
from pipeline.store import zarr_tree
from pipeline.system.in_process import InProcess
from tests.fitting.test_ids import LAYER, readings
from tests.manual import ROOT

TERMS = {
    "grids": {"effort": "quick"},
    "a dense layer": LAYER | {"grids": 0, "neurons": 40},
    "a searched layer": {"grids": 0, "neurons": 40},
    "both": LAYER | {"grids": 40, "neurons": 40},
}


def sales(rows=1000, late=200):
    """Synthetic: only the last rows have the shop "new", and only there does "east" sell more."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": np.arange(rows) // 7 * 1.5, "size": random.normal(size=rows)})
    frame["shop"] = random.choice(["north", "south", "east"], rows)
    frame.loc[rows - late :: 3, "shop"] = "new"
    level = frame.shop.map({"north": -1, "south": 1, "east": 0, "new": 6})
    level += 6 * ((frame.shop == "east") & (frame.index >= rows - late))
    return frame.assign(y=level + frame["size"] + 0.1 * random.normal(size=rows))


def fitted(problem, step):
    return next(fit.fits(InProcess(), [step], Blocks.of(step, problem, None)))


def both_ways(problem, **settings):
    """Fit without and with `refit`, and check that it changes no score."""
    results = [fitted(problem, Fit(**settings, refit=refit)) for refit in (False, True)]
    without, with_ = ({n: v for n, v in r.figures().items() if n != "kept_cells"} for r in results)
    assert without == with_
    return results


def predicted(result, problem):
    return result.model.predictions(problem.table.read(range(problem.rows)))[:, 0]


@pytest.mark.parametrize(
    ("settings", "data", "refit"),
    [
        ({}, {}, True),
        ({}, {"time": "day"}, True),
        ({"refit": False}, {}, False),
        ({"test_rows": 200}, {}, False),
        ({"test_fraction": 0.2}, {}, False),
        ({"test_after": 150}, {"time": "day"}, False),
        ({"test_rows": 200, "refit": True}, {}, True),
    ],
)
def test_only_test_rows_that_nobody_named_are_learned(posed, settings, data, refit):
    assert Blocks.of(Fit(**settings), posed(sales(), **data), None).split.refit == refit


def test_the_test_rows_of_a_catalog_or_a_file_are_named(posed):
    problem, entry = posed(sales()), SimpleNamespace(split={"last": 200}, rows=1000)
    for given in (problem, entry), (replace(problem, test=problem.table), None):
        assert [Blocks.of(Fit(refit=r), *given).split.refit for r in (None, True)] == [False, True]


@pytest.mark.parametrize(
    ("given", "refit"),
    [([], True), (["refit=false"], False), (["test_fraction=0.2"], None), (["test_rows=9"], None)],
)
def test_the_fit_workflows_own_split_is_not_a_named_one(given, refit):
    assert workflow_file.load(ROOT / "workflows/fit.py", given).steps["fit"].refit is refit


@pytest.mark.parametrize("terms", TERMS)
def test_what_only_the_test_rows_have_is_learned_with_refit(posed, terms):
    problem = posed(frame := sales().drop(columns="day"))
    results = both_ways(problem, **TERMS[terms], test_rows=200)
    without, with_ = (predicted(each, problem) - frame["size"] for each in results)
    new, east = frame.shop == "new", frame.shop == "east"
    assert abs(without[new].mean()) < 0.5
    assert with_[new].mean() > 4.5
    assert abs(without[east].mean()) < 0.1
    assert with_[east].mean() == pytest.approx((frame.y - frame["size"])[east].mean(), abs=0.35)
    assert ["new" in each.model.levels[1] for each in results] == [False, True]
    assert ["shop=new" in " ".join(each.notes()) for each in results] == [True, False]


@pytest.mark.parametrize("grids", [0, 30])
def test_the_ids_of_test_rows_become_known_and_the_fallback_learns_those_rows(posed, grids):
    frame = readings(machines=100)
    frame.loc[640:, "y"] += 10
    problem = posed(frame)
    results = both_ways(problem, **LAYER | {"neurons": 30}, grids=grids, test_rows=160)
    rows = problem.table.read(range(problem.rows))
    assert [len(each.model.fallback.names) for each in results] == [80, 100]
    assert [each.model.fallback.is_needed(rows).sum() for each in results] == [160, 0]
    without, with_ = (each.model.fallback.model.predictions(rows).mean() for each in results)
    assert without == pytest.approx(frame.y[:640].mean(), abs=0.5)
    assert with_ == pytest.approx(frame.y.mean(), abs=0.2)
    without, with_ = (abs(predicted(each, problem) - frame.y)[640:].mean() for each in results)
    assert with_ < 0.4 * without


@pytest.mark.slow
def test_the_store_describes_the_rows_that_its_model_has_learned(run, tmp_path):
    (frame := sales()).to_parquet(file := tmp_path / "sales.parquet")
    quick = Fit(effort="quick", inputs=["size", "shop"])
    tree = run(Data(file, time="day"), usual=quick, unlearned=replace(quick, refit=False))
    out = tmp_path / "result0.zarr"
    for name, refit in ("usual", True), ("unlearned", False):
        step, model = tree[name], StoredModel(out, name)
        rows = 1000 if refit else int(step["train_rows"])
        assert (step.attrs["refit"], step["learned_rows"]) == (refit, rows)
        assert step["target_mean"].item() == pytest.approx(frame.y[:rows].mean())
        assert step["kept_cells"] == step["model/grids"].sizes["cell"]
        assert ("new" in step["profile_level"]) == refit
        assert bool(model.evaluate(frame)["notes"]) != refit
    assert page.html(zarr_tree.read(out, "it")).count("then learned too") == 1


@pytest.mark.parametrize("refit", [False, True])
def test_evaluating_on_learned_test_data_gets_a_warning(commands, refit):
    sales()[:800].to_parquet("past.parquet")
    sales()[800:].to_parquet("later.parquet")
    settings = "effort=quick", "test_data=later.parquet", f"refit={refit}"
    given = "fit", "--data", "past.parquet", "--out", "m.zarr", "--set", *settings
    assert ("which it then learns" in commands("run", *given)[2]) == refit
    status, _, log = commands("evaluate", "m.zarr", "--data", "later.parquet")
    assert (status, "trained on this data" in log) == (0, refit)
