"""Importance and partial dependence, against naive references and known synthetic effects."""

import numpy as np
import pandas as pd
import pytest

from pipeline import Sweep
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.fitting import testing
from pipeline.fitting.explaining import effort
from pipeline.fitting.explaining.explanation import explain
from pipeline.fitting.fit import fits
from pipeline.fitting.trainer import train
from pipeline.system.in_process import InProcess
from tests import shop
from tests.steps import plain_fit


def blocks(step, rows, targets=(-1,), weight=None, classes=None):
    table = Table(tuple(Column(f"x{i}") for i in range(rows.shape[1])), held=rows)
    targets = tuple(target % rows.shape[1] for target in targets)
    return Blocks.of(step, Problem(table, len(rows), targets, weight, classes), None)


def stored(step, rows):
    return next(fits(InProcess(), [step], blocks(step, rows))).dataset()


def explained(step, raw):
    """Explain a fit, taking its columns in their order."""
    passes = InProcess()
    trained = next(train(passes, [step], raw))
    placed = passes.call("test", testing.placed, trained.model, False)
    sample = testing.score(passes, trained.fit.targets, placed, 4096).sample
    relevance = -np.arange(len(raw.columns))
    return trained, sample, explain(trained.fit, trained.model, placed, sample, relevance, 0)


@pytest.mark.parametrize(
    ("targets", "classes", "calibrated", "loss"),
    [
        ((3,), None, False, "squared error"),
        ((3, 4), None, False, "standardised squared error"),
        ((4,), (0, 1, 2), True, "log loss"),
        ((4,), (0, 1, 2), False, "squared error"),
    ],
)
def test_against_a_loop_over_rows(targets, classes, calibrated, loss):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((400, 2)), rng.integers(4, size=400)
    rows = np.column_stack([x, weight, 50 * x[:, 0] + x[:, 1], np.digitize(x[:, 0], [-0.5, 0.5])])
    step = plain_fit(neurons=10, precision="float64", probabilities=calibrated, inputs=[0, 1])
    raw = blocks(step, rows, targets, 2, classes)
    fitted, sample, found = explained(step, raw)
    model, scale = fitted.model, fitted.fit.targets.target_scale
    tests = rows[raw.split.is_test(range(400)) & (weight > 0)]
    assert sorted(sample[:, 0]) == sorted(tests[:, 0])

    def loss_of(row):
        scores = model.scores(row[None]) if classes else model.predictions(row[None])
        if calibrated:
            return -np.log(model.predictions(row[None])[0, int(row[4])])
        y = np.eye(3)[int(row[4])] if classes else row[list(targets)]
        return np.mean(((scores - y) / (scale if len(targets) > 1 else 1)) ** 2)

    assert found.loss == loss
    w, n = sample[:, 2], len(sample)
    for column in 0, 1:
        own = np.arange(5) == column
        rises = [
            loss_of(np.where(own, sample[i - 1], row)) - loss_of(row)
            for i, row in enumerate(sample)
        ]
        mean = np.average(rises, weights=w)
        error = np.sqrt(((w * (rises - mean)) ** 2).sum() * n / (n - 1)) / w.sum()
        np.testing.assert_allclose(found.rises[column,], [mean, error], rtol=1e-6)


def test_a_known_effect_noise_and_a_constant():
    x = np.random.default_rng(1).standard_normal((3000, 3))
    rows = np.column_stack([x[:, :2], np.ones(3000), 3 * x[:, 0] + x[:, 2]])
    fit = stored(plain_fit(neurons=30, noise_inputs=20), rows)
    rise, error = fit["importance"].values, fit["importance_error"].values
    assert abs(rise[0] - 2 * 3**2) < 3 * error[0] < 5
    assert rise[2] == error[2] == 0
    scores = np.delete(rise, [0, 2]) / np.delete(error, [0, 2])
    assert len(scores) == 21
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 1.5
    curve = fit.sel(curve="x0").squeeze("output")
    np.testing.assert_allclose(curve["dependence"], 3 * curve["dependence_at"], atol=0.3)


def test_too_little_work_leaves_the_last_columns_unmeasured(monkeypatch):
    monkeypatch.setattr(effort, "predictions", lambda *_: 400)
    rows, step = np.random.default_rng(0).standard_normal((400, 21)), plain_fit(neurons=5)
    *_, found = explained(step, blocks(step, rows))
    assert found.rows == 32
    assert [np.isnan(rise).all() for rise in found.rises.values()] == [False] * 10 + [True] * 10


def test_one_test_row_has_nothing_to_swap_with():
    rows = np.random.default_rng(0).standard_normal((50, 3))
    assert "importance" not in stored(plain_fit(neurons=5, test_rows=1), rows)


@pytest.mark.slow
def test_joined_one_hot_columns_are_shuffled_together():
    rng = np.random.default_rng(0)
    kind, x = rng.integers(4, size=2000), rng.standard_normal(2000)
    rows = np.column_stack([np.eye(4)[kind], x, kind + 0.1 * x])
    fit = stored(plain_fit(neurons=10, grids=8), rows)
    assert fit["importance_group"].values.tolist() == ["x0 … x3"] * 4 + ["x4"]
    np.testing.assert_allclose(fit["importance"][:4], 2 * kind.var(), rtol=0.2)
    curve = fit.sel(curve="x0 … x3").dropna("point", subset=["dependence_at"])
    kinds = [int(name[1]) for name in curve["dependence_label"].values]
    np.testing.assert_allclose(curve["dependence"][:, 0], kinds, atol=0.1)


@pytest.mark.slow
def test_an_identifier_that_only_grids_use_is_listed(run, tmp_path):
    rng = np.random.default_rng(0)
    user, x = np.r_[np.arange(1100), rng.integers(10, size=900)], rng.standard_normal(2000)
    table = pd.DataFrame({"user": [f"u{i}" for i in user], "x": x, "y": x + 5 * (user < 5)})
    table.to_csv(path := tmp_path / "t.csv", index=False)
    user = run(str(path), a=plain_fit(neurons=10, grids=16))["a"].sel(column="user")
    assert user["importance"] > 3 * user["importance_error"] > user["relevance"] == 0


@pytest.mark.slow
def test_categories_and_weekdays_and_nothing_for_sweeps(run, tmp_path):
    shop.orders(1500).to_csv(path := tmp_path / "t.csv", index=False)
    swept = Sweep(plain_fit(), {"neurons": [5]}, repetitions=1)
    tree = run(str(path), a=plain_fit(neurons=100), b=swept)

    def curve(name):
        own = tree["a"].to_dataset().sel(curve=name)
        return dict(
            zip(own["dependence_label"].values, own["dependence"].values[:, 0], strict=True)
        )

    assert curve("colour")["red"] - curve("colour")["blue"] == pytest.approx(3, abs=0.3)
    assert curve("when")["Sun"] - curve("when")["Wed"] == pytest.approx(3, abs=1)
    assert "importance" not in tree["b"]
    assert (tree["b"]["kept_grids"].item(), tree["b"]["dense_share"].item()) == (0, 1)
