"""Cross-validation: which rows each fold has, and its figures against scikit-learn's."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline import Data, StoredModel, Sweep
from pipeline.data.blocks import Blocks
from pipeline.fitting import folding
from pipeline.fitting.fit import fits
from pipeline.reporting import page
from pipeline.system.in_process import InProcess
from tests.steps import plain_fit

SMALL = plain_fit(inputs=["a", "b"], neurons=20, precision="float64", folds=4)


def visits(rows=6000, classes=False):
    """Make a table in which `n` numbers the rows, and `when` is in no order."""
    rng = np.random.default_rng(0)
    a, b = rng.choice([-1.0, -0.3, 0.4, 1.0], (2, rows))
    y = a * b + a + rng.standard_normal(rows)
    columns = {"n": np.arange(rows), "when": rng.permutation(rows), "a": a, "b": b}
    columns |= {"who": rng.integers(60, size=rows), "w": rng.exponential(size=rows) * (b > -1)}
    return pd.DataFrame(columns | {"y": (y > 1).astype(int) if classes else y})


def fold_rows(problem, step):
    """List the numbers of each fold's training rows and test rows, as its own fit reads them."""
    folds = folding.dealt(InProcess(), step, raw := Blocks.of(step, problem, None))
    read = {block: raw.table_rows(block, test=False) for block in raw.holding(test=False)}
    counts = np.array([folds.sides(block, rows).sum(axis=2) for block, rows in read.items()])

    def numbers(view, test):
        parts = [view.table_rows(block, test=test)[:, 0] for block in view.holding(test=test)]
        assert list(map(len, parts)) == list(view.holding(test=test).values())
        return np.concatenate(parts).astype(int)

    views = [folds.blocks(fold, counts) for fold in range(step.folds)]
    return [(numbers(view, False), numbers(view, True)) for view in views]


def fitted(problem, step):
    return next(fits(InProcess(), [step], Blocks.of(step, problem, None), swept=True))


def hidden(result, frame):
    training = result.trained.learners["dense"].training
    blocks, design = training.blocks, training.solution.model.design
    return design.project(
        blocks.scaling.scaled(frame[["a", "b"]].to_numpy()), np.eye(design.layer.width)
    )


def test_random_folds_share_out_the_training_rows_and_every_class(posed):
    frame = visits(12_000, classes=True)
    frame.loc[[5, 5001, 5002, 9000], "y"], frame.loc[[7, 8000], "y"] = 2, 3
    problem = posed(frame, task="classification")
    rows = fold_rows(problem, step := replace(SMALL, test_rows=1001))
    assert sorted(np.concatenate([test for _, test in rows])) == list(range(10_999))
    assert all(sorted([*train, *test]) == list(range(10_999)) for train, test in rows)
    counts = np.array([np.bincount(frame["y"][test], minlength=4) for _, test in rows])
    assert np.ptp(counts, axis=0).max() == 1 == np.ptp(counts.sum(axis=1))
    assert counts[:, 2].tolist() == [1] * 4
    other = fold_rows(problem, replace(step, seed=1))
    assert len(np.intersect1d(other[0][1], rows[0][1])) < 0.3 * len(rows[0][1])


def test_groups_stay_whole_and_those_with_a_rare_class_are_spread(posed):
    frame = visits().assign(y=0)
    frame.loc[0, "y"] = 1
    trained = np.concatenate(fold_rows(posed(frame, groups="who"), SMALL)[0])
    frame["y"] = frame["who"].isin(frame["who"][trained].unique()[:4]) & (frame["a"] > 0)
    rows = fold_rows(posed(frame, groups="who"), SMALL)
    assert sorted(np.concatenate([test for _, test in rows])) == sorted(trained)
    for train, test in rows:
        assert not set(frame["who"][train]) & set(frame["who"][test])
        assert frame["y"][test].any()
        assert len(test) == pytest.approx(len(trained) / 4, rel=0.1)


def test_folds_in_time_are_scikit_learns(posed):
    frame = visits(2500)
    rows = fold_rows(posed(frame, time="when"), SMALL)
    for found, expected in zip(rows, TimeSeriesSplit(4).split(range(2000)), strict=True):
        assert [sorted(frame["when"][side]) for side in found] == [list(e) for e in expected]


def test_folds_respect_groups_and_time_together(posed):
    frame = visits()
    for train, test in fold_rows(posed(frame, time="when", groups="who"), SMALL):
        assert frame["when"][train].max() < frame["when"][test].min()
        assert not set(frame["who"][train]) & set(frame["who"][test])


@pytest.mark.parametrize("data", [{}, {"groups": "who"}, {"weight": "w"}])
def test_subtracted_folds_agree_with_ridge_regression_on_the_same_rows(posed, data):
    frame = visits().assign(who=lambda f: f["n"] // 600)  # so that some blocks lack some folds
    problem = posed(frame, **data)
    result, rows = fitted(problem, SMALL), fold_rows(problem, SMALL)
    step, given = result.dataset(), {}
    if "weight" in data:
        weights = frame["w"][np.concatenate(rows[0])]
        given = {"sample_weight": frame["w"] / weights[weights > 0].mean()}
    ridge = Ridge(float(step["penalty"]))
    x = hidden(result, frame)
    expected = {"r2": [], "rmse": []}
    for train, test in rows:
        own, weighed = ({k: w[part] for k, w in given.items()} for part in (train, test))
        pair = frame["y"][test], ridge.fit(x[train], frame["y"][train], **own).predict(x[test])
        expected["r2"].append(r2_score(*pair, **weighed))
        expected["rmse"].append(root_mean_squared_error(*pair, **weighed))
    errors = np.array(expected["rmse"])
    assert step.attrs["fold_fits"] == "subtracted"
    np.testing.assert_allclose(step["fold_r2"], expected["r2"], rtol=1e-6)
    np.testing.assert_allclose(
        [step["cv_rmse"], step["cv_rmse_std"]], [errors.mean(), errors.std()]
    )
    assert step["fold_train_rows"].values.tolist() == [len(train) for train, _ in rows]
    if not given:
        misses = [frame["y"][test] - frame["y"][train].mean() for train, test in rows]
        np.testing.assert_allclose(step["fold_mean_rmse"], [(m**2).mean() ** 0.5 for m in misses])
    alone = fitted(problem, replace(SMALL, folds=None)).dataset()
    assert float(step["rmse"]) == pytest.approx(float(alone["rmse"]), rel=1e-9)


def test_subtracted_folds_of_classes_agree_with_scikit_learn(posed):
    frame = visits(classes=True)
    problem = posed(frame := frame.assign(a=frame["a"] + frame["w"]), positive=0)
    result = fitted(problem, SMALL)
    step, x, y = result.dataset(), hidden(result, frame), frame["y"].to_numpy() == 0
    for fold, (train, test) in enumerate(fold_rows(problem, SMALL)):
        share = Ridge(float(step["penalty"])).fit(x[train], y[train]).predict(x[test])
        expected = {
            "accuracy": metrics.accuracy_score(y[test], share > 0.5),
            "balanced_accuracy": metrics.balanced_accuracy_score(y[test], share > 0.5),
            "auc": metrics.roc_auc_score(y[test], share),
            "average_precision": metrics.average_precision_score(y[test], share),
        }
        found = {name: float(step[f"fold_{name}"][fold]) for name in expected}
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("rows", "data"), [(6000, {"time": "when"}), (600, {"groups": "who"})])
def test_folds_with_fits_of_their_own_agree_with_scikit_learn(posed, rows, data):
    problem, step = posed(frame := visits(rows), **data), replace(SMALL, neurons=0, penalty=50)
    found, model = fitted(problem, step).dataset(), make_pipeline(StandardScaler(), Ridge(50))
    expected = cross_validate(model, frame[["a", "b"]], frame["y"], cv=fold_rows(problem, step))
    assert found.attrs["fold_fits"] == "own"
    np.testing.assert_allclose(found["fold_r2"], expected["test_score"])


@pytest.mark.parametrize("settings", [{"solver": "pruned", "rank": 5}, {"weights": "auto"}])
def test_folds_do_not_share_a_choice_that_has_seen_too_much_of_them(posed, settings):
    step = replace(SMALL, folds=2, **settings)
    assert not fitted(posed(visits(1500)), step).folds.subtracted


@pytest.mark.slow
def test_on_the_cluster_a_fold_with_grids_scores_as_a_fit_of_its_rows(run, tmp_path):
    (frame := visits(3000, classes=True)).to_parquet(file := tmp_path / "t.parquet")
    step = replace(SMALL, grids=8, folds=2)
    tree = run(Data(file, time="when"), fit=step)
    frame[frame["when"] < 1600].to_parquet(first := tmp_path / "first.parquet")
    run(Data(first, time="when"), fit=replace(step, folds=None, test_after=799))
    test = frame[frame["when"].between(800, 1599)]
    shares = StoredModel(tmp_path / "result1.zarr").predict_proba(test)
    expected = metrics.log_loss(test["y"], shares)
    assert float(tree["fit/fold_log_loss"][0]) == pytest.approx(expected, rel=1e-5)
    assert "cv_auc" in page.html(tree)


@pytest.mark.slow
def test_nested_points_of_a_sweep_have_the_folds_of_their_own_fits(run, posed, tmp_path):
    (frame := visits(2000)).to_parquet(file := tmp_path / "t.parquet")
    sweep = Sweep(SMALL, {"neurons": [3, 20]}, timed=False)
    tree = run(file, sweep=sweep, fit=SMALL)
    small = fitted(posed(frame), replace(SMALL, neurons=3)).figures()["cv_rmse"]
    expected = [small, float(tree["fit/cv_rmse"])]
    np.testing.assert_allclose(tree["sweep/cv_rmse"].values.ravel(), expected, rtol=1e-7)


@pytest.mark.slow
def test_the_summary_has_the_folds_and_names_a_class_that_is_too_rare(commands):
    frame = visits(300).assign(y=lambda f: np.where(f["n"] < 3, "rare", "usual"))
    frame.to_csv("t.csv", index=False)
    command = "run", "fit", "--data", "t.csv", "--out", "o", "--set", "neurons=0", "folds=5"
    status, printed, said = commands(*command, "test_rows=50")
    assert status == 0
    assert "Cross-validation in 5 folds" in printed
    assert "every fold: the class 'rare'" in " ".join(said.split())
    assert "taken over the others: cv_auc" in " ".join(said.split())
    figures = json.loads(commands(*command, "test_rows=50", "--json")[1])["steps"]["fit"]
    assert figures["cv_majority_accuracy"] == pytest.approx(247 / 250)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["folds=1"], "2 or more"),
        (["folds=5", "rows=11"], "needs 10 training rows"),
        (["folds=5", "groups=a"], "needs as many groups"),
        (["folds=5", "time=a"], "needs 6 periods"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(commands, settings, cause):
    visits(100).to_csv("t.csv", index=False)
    status, _, error = commands("run", "fit", "--data", "t.csv", "--out", "o", "--set", *settings)
    assert status == 2
    assert cause in " ".join(error.split())
