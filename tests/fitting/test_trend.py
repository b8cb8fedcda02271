"""Fits with a time, judged on the rows that come next."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from pipeline import Data, Fit, StoredModel, export
from pipeline.data.blocks import Blocks
from pipeline.fitting.fit import fits
from pipeline.fitting.trainer import train
from pipeline.system.in_process import InProcess
from tests.exporting.test_export import assert_alike, with_surprises
from tests.manual import example

DAY, ROWS = 86_400, 640
T = np.arange(800.0)
X, NOISE = np.random.default_rng(0).normal(size=(2, len(T)))


QUICK = Fit(effort="quick")


@pytest.fixture
def blocks(posed):
    """Pose the first rows of a table whose first column counts days, and give all its rows."""

    def blocks(columns, step=QUICK, kind="date", rows=ROWS, **data):
        table = np.column_stack(columns).astype(float)
        frame = pd.DataFrame(table[:rows]).add_prefix("x")
        if kind == "date":
            table[:, 0] *= DAY
            frame["x0"] = pd.to_datetime(table[:rows, 0], unit="s")
        data = {"time": "x0", "target": frame.columns[-1], "task": "regression"} | data
        return Blocks.of(step, posed(frame, **data), None), table

    return blocks


@pytest.fixture
def trained(blocks):
    def trained(columns, step=QUICK, **more):
        raw, table = blocks(columns, step, **more)
        return next(train(InProcess(), [step], raw)), table

    return trained


@pytest.fixture
def miss(trained):
    """Give the RMSE of the next rows' predictions, by the model that learned the test rows too."""

    def miss(truth, columns, rows=ROWS, **more):
        found, table = trained(columns, rows=rows, **more)
        predicted = found.with_test_rows().predictions(table[rows:])
        return np.sqrt(np.mean((predicted - truth.reshape(len(table), -1)[rows:]) ** 2))

    return miss


@pytest.mark.parametrize("kind", ["date", "number"])
def test_a_steady_trend_goes_on_with_or_without_inputs(miss, kind):
    truth = 0.05 * T - 10
    assert miss(truth + X, [T, X, truth + X + 0.3 * NOISE], kind=kind) < 0.4
    assert miss(truth, [T, truth + 0.3 * NOISE], kind=kind) < 0.4


def test_the_level_follows_a_shift_among_the_test_rows(miss):
    truth = 4 * (T > 200) - 6 * (T > 560) + X + (T % 7 > 4)
    assert miss(truth, [T, X, truth + 0.3 * NOISE]) < 1.5


def test_noise_is_predicted_as_its_mean(miss):
    drifting = np.random.default_rng(1).normal(size=(5, len(T))).cumsum(axis=1)
    assert miss(0 * T, [T, *drifting, NOISE]) < 0.25


def test_a_short_history_gets_a_trend_too(miss):
    truth = 0.5 * T[:30] + X[:30]
    assert miss(truth, [T[:30], X[:30], truth + 0.2 * NOISE[:30]], rows=24) < 1


def test_a_level_that_scales_the_cycle_gets_a_log_link(trained):
    truth = np.exp(T / 400 + (T % 7 > 4) + 0.3 * X)
    found, table = trained([T, X, truth * (1 + 0.05 * NOISE)])
    np.testing.assert_allclose(found.with_test_rows().predictions(table)[:, 0], truth, rtol=0.2)
    named, _ = trained([T, X, truth], step=Fit(effort="quick", loss="squared"))
    assert named.model.objective.name == "squared"


@pytest.mark.parametrize(("days", "periods"), [(6, [1]), (300, [7]), (400, [7, 365.2425])])
def test_a_cycle_needs_a_history_that_holds_it_more_than_once(trained, days, periods):
    times = np.arange(800) / 128 if days < 7 else T // (512 / days)
    model = trained([times, X, np.sin(7 * times) + NOISE * X])[0].model
    used = {curve.period / DAY for curve in model.terms["trend"].curves if curve.period}
    assert sorted(used) == pytest.approx(periods)


def test_no_learner_reads_the_time_itself_or_a_counter(trained):
    step = Fit(effort="quick", neurons=20, grids=16)
    found, _ = trained([T, 3 * T + 1, X, 0.02 * T + X**2 + 0.1 * NOISE], step=step)
    assert 1 not in found.model.positions
    assert all(each.period for each in found.model.terms["grids"].inputs if each.position == 0)
    assert "x0" not in found.model.terms["dense"].scaling.features.names
    assert "x1" in found.history.report().reasons[-1]


def test_each_target_has_a_trend_of_its_own(miss):
    truth = np.c_[0.05 * T, 5 - 0.02 * T + X]
    assert miss(truth, [T, X, truth + 0.3 * NOISE[:, None]], target=["x2", "x3"]) < 0.4


@pytest.mark.parametrize("classes", [2, 3])
def test_the_classes_shares_follow_their_trend(miss, classes):
    logits = np.c_[0 * T, (T - 400) / 120, 2 * X][:, :classes]
    y = (logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1)
    truth = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert miss(truth, [T, X, y], task="classification") < 0.1


@pytest.mark.parametrize(
    ("settings", "shift"),
    [({"loss": "absolute"}, 0), ({"loss": "quantile", "quantile": (0.1, 0.9)}, [-1.28, 1.28])],
)
def test_other_losses_follow_the_trend(miss, settings, shift):
    truth = 0.02 * T + X
    step = replace(QUICK, **settings)
    assert miss(truth[:, None] + shift, [T, X, truth + NOISE], step=step) < 0.8


def test_a_rate_grows_on_top_of_its_exposure(miss):
    truth = (exposure := 5 + T % 11) * np.exp(T / 800)
    counts = np.random.default_rng(1).poisson(truth)
    assert miss(truth, [T, exposure, X, counts], exposure="x1") < 3


@pytest.mark.parametrize("times", [T // 220, T // 520, T[:8]])
def test_very_few_times_or_rows_still_give_a_sound_model(miss, times):
    rows = len(times)
    columns = [times, X[:rows], 3 * X[:rows] + 0.1 * NOISE[:rows]]
    assert miss(3 * X[:rows], columns, rows=rows * 4 // 5, kind="number") < (1 if rows > 8 else 3)


def test_a_target_that_only_begins_among_the_held_back_rows_goes_on(miss):
    assert miss(5.0 * (T > 470), [T, X, 5.0 * (T > 470)]) < 2


def test_inputs_that_leave_out_the_time_get_no_trend(trained):
    model = trained([T, X, X + NOISE], replace(QUICK, inputs=["x1"]))[0].model
    assert model.positions == [1]


def test_the_refitted_model_keeps_its_threshold(trained):
    step = replace(QUICK, threshold=0.2)
    found, _ = trained([T, X, X + NOISE > 0], step, task="classification")
    weights = found.with_test_rows().objective.class_weights
    assert weights[1] / weights[0] == pytest.approx(4)


def test_growth_is_explained_by_the_time(trained):
    found, table = trained([T, X, 0.02 * T - 9 + X + 0.1 * NOISE])
    parts = found.model.contributions(table[:512])[:, :, 0]
    np.testing.assert_allclose(parts[:, 0], 0.02 * (T[:512] - 256), atol=0.5)
    np.testing.assert_allclose(parts[:, 1], X[:512], atol=0.5)


def test_a_monotone_effect_holds_on_a_trend(trained):
    step = replace(QUICK, monotone={"x1": 1})
    found, table = trained([T, X, 0.02 * T + X**2 + X + 0.1 * NOISE], step)
    table[:, 0], table[:, 1] = table[500, 0], np.sort(X)
    predicted = found.with_test_rows().predictions(table)[:, 0]
    assert "trend" in found.model.terms
    assert np.diff(predicted).min() > -1e-5
    assert predicted[-1] > predicted[0] + 1


def test_rows_of_weight_0_move_no_level(miss):
    weight, truth = T % 5 > 0, 0.02 * T + X
    y = np.where(weight, truth + 0.3 * NOISE, T**2)
    assert miss(truth, [T, X, weight, y], weight="x2") < 0.4


def test_the_held_back_rows_are_forecast_and_then_learned(trained):
    y = X + 0.3 * NOISE - 9 * (T > 450)
    found, table = trained([T, X, y])
    held = found.fit.held_back.rows.result()
    shifted = held[:, 0] > 450 * DAY
    forecasts = found.held_back_predictions().result()
    assert np.median(forecasts[shifted, 0] - held[shifted, 2]) > 7
    assert np.median(abs(found.model.predictions(held)[:, 0] - held[:, 2])) < 0.5
    assert abs(found.model.predictions(table[512:530])[:, 0] - y[512:530]).mean() < 3


@pytest.mark.slow
def test_a_trend_that_is_the_whole_model_has_folds(blocks):
    step = replace(QUICK, folds=2)
    result = next(fits(InProcess(), [step], blocks([T, 0.02 * T + 0.1 * NOISE], step, "number")[0]))
    assert list(result.model.terms) == ["trend"]
    assert len(result.folds.evaluations) == 2


def test_folds_and_groups_get_trends_too(blocks):
    columns = [T, T % 20, X, 0.05 * T + X + 0.3 * NOISE]
    for step, roles in (replace(QUICK, folds=2), {}), (QUICK, {"groups": "x1"}):
        result = next(fits(InProcess(), [step], blocks(columns, step, **roles)[0]))
        assert "trend" in result.model.terms
        assert max(result.figures().get(name, 0) for name in ("rmse", "cv_rmse")) < 1.5


@pytest.mark.slow
def test_growing_shops_are_forecast_from_the_store_and_from_onnx(run, tmp_path):
    rng = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(2400), 12)
    price = rng.uniform(1, 3, len(day))
    truth = (shop - 5) * day / 100 + 2 * (day % 7 > 4) - price
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    table = pd.DataFrame({"day": when, "shop": [f"s{i}" for i in shop], "price": price})
    table.assign(sold=truth + rng.normal(0, 0.3, len(day)))[:1920].to_parquet(
        tmp_path / "t.parquet"
    )
    step = run(Data(tmp_path / "t.parquet", time="day"), fit=Fit(effort="quick"))["fit"]
    model, later = StoredModel(store := tmp_path / "result0.zarr"), table[1920:]
    assert np.sqrt(np.mean((model.predict(later) - truth[1920:]) ** 2)) < 0.5
    assert "one for each shop" in " ".join(step.attrs["reasons"])

    seconds = later.assign(day=(later["day"] - pd.Timestamp(0)).dt.total_seconds())
    by_hand = example("store.md", "trend_scores")(step, seconds) + step["model/intercept"].values
    np.testing.assert_allclose(by_hand[:, 0], truth[1920:], atol=1.5)

    assert export.main([str(store), "--out", str(tmp_path / "m.onnx")]) == 0
    with pytest.warns(UserWarning, match="New to the model"):
        assert_alike(
            onnxruntime.InferenceSession(tmp_path / "m.onnx"), model, with_surprises(later)
        )
