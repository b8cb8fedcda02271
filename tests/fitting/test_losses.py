"""Each loss is learned by both kinds of term, and reaches every way to predict and to score."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import auc, mean_tweedie_deviance

from pipeline import Data, ELMRegressor, Fit, InputError, StoredModel, export
from tests.manual import example
from tests.steps import plain_fit

TERMS = pytest.mark.parametrize(
    "terms", [{"effort": "quick"}, {"neurons": 40, "weights": "gaussian"}], ids=["grids", "dense"]
)


def policies(rows=3000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.uniform(-1, 1, rows), "b": rng.uniform(-1, 1, rows)})
    table["years"], table["prior"] = rng.uniform(0.1, 2, rows), rng.normal(0, 0.5, rows)
    mean = table["years"] * np.exp(1 + table["a"] - table["b"] ** 2 + table["prior"])
    return table.assign(claims=rng.poisson(mean)), mean.to_numpy()


@pytest.fixture
def fitted(run, tmp_path):
    """Give a fit's group, its model, and a function that predicts by its exported model."""

    def fitted(table, step, **data):
        table.to_parquet(tmp_path / "t.parquet")
        fit = run(Data(tmp_path / "t.parquet", **{"task": "regression"} | data), it=step)["it"]
        store = max(tmp_path.glob("result*.zarr"))

        def exported(rows):
            out = store.with_suffix(".onnx")
            assert export.main([str(store), "--out", str(out)]) == 0
            session = onnxruntime.InferenceSession(out)
            return example("guides/export.md", "answers")(session, rows)["prediction"]

        return fit, StoredModel(store), exported

    return fitted


def test_a_linear_poisson_fit_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(6000, 3)), rng.uniform(0.5, 2, 6000)
    y = rng.poisson(np.exp(x @ [0.8, -0.4, 0] - 1))
    ours = ELMRegressor(0, loss="poisson", penalty=1e-6, test_fraction=0).fit(x, y, weight)
    theirs = PoissonRegressor(alpha=0, tol=1e-10).fit(x, y, weight)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), 2e-3)


@TERMS
@pytest.mark.parametrize(("loss", "size"), [("poisson", 1e-12), ("gamma", 1e20), ("tweedie", 1e9)])
def test_a_log_link_finds_the_mean_at_any_scale_and_keeps_the_sum(terms, loss, size):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3000, 2))
    mean = size * np.exp(2 * x[:, 0] - x[:, 1] ** 2)
    y = mean * rng.gamma(8, 1 / 8, 3000)
    predicted = ELMRegressor(loss=loss, **terms).fit(x, y).predict(x)
    assert np.mean(abs(predicted / mean - 1)) < 0.12
    assert predicted.sum() / y.sum() == pytest.approx(1, 1e-5)


@TERMS
@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_robust_loss_is_not_led_by_outliers(terms, loss):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3000, 2))
    truth = np.sin(2 * x[:, 0]) + x[:, 1]
    y = truth + rng.normal(0, 0.1, 3000) + rng.exponential(20, 3000) * (rng.random(3000) < 0.05)
    predicted = ELMRegressor(loss=loss, keep_wild=True, **terms).fit(x, 1e6 * y).predict(x)
    assert np.mean(abs(predicted / 1e6 - truth)) < 0.15  # the mean lies 1 above


@TERMS
def test_quantiles_follow_a_spread_that_varies_and_never_cross(terms):
    rng, levels = np.random.default_rng(0), [0.1, 0.5, 0.52, 0.9]
    x = rng.uniform(0, 1, (4000, 2))
    spread = 0.1 + x[:, :1]
    y = 2 * x[:, 1] + spread[:, 0] * rng.normal(size=4000)
    predicted = ELMRegressor(loss="quantile", quantile=levels, **terms).fit(x, y).predict(x)
    assert (np.diff(predicted) >= 0).all()
    assert np.mean(abs(predicted - 2 * x[:, 1:] - spread * norm.ppf(levels))) < 0.13
    np.testing.assert_allclose((y[:, None] <= predicted).mean(axis=0), levels, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "power"), [("auto", 1), ("tweedie", 1.3)])
def test_exposure_and_offset_reach_every_answer_and_metric(fitted, loss, power):
    (table, mean), chosen = policies(), {"tweedie_power": power} if power > 1 else {}
    table.loc[[5, 2995], ["years", "claims"]] = 0
    step = Fit(loss=loss, effort="quick", test_rows=600, **chosen)
    fit, model, exported = fitted(table, step, exposure="years", offset="prior")
    predicted, y = model.predict(table), table["claims"].to_numpy()
    assert np.median(abs(predicted / mean - 1)) < 0.1
    assert predicted[:2400].sum() == pytest.approx(y[:2400].sum(), 1e-5)
    moved = table.assign(years=3 * table["years"], prior=table["prior"] + 1)
    np.testing.assert_allclose(model.predict(moved), 3 * np.e * predicted, atol=1e-200)
    np.testing.assert_allclose(exported(table), predicted, 1e-5)
    assert sorted(fit["column"].values) == sorted(fit["curve"].values) == ["a", "b"]
    reasons = model.explain(table[:5])
    np.testing.assert_allclose(reasons["contribution_years"], np.log(table["years"][:5]))
    np.testing.assert_allclose(np.exp(reasons.sum(axis=1)), predicted[:5], 1e-5)

    tested = table[2400:].query("years > 0")
    y, own = tested["claims"].to_numpy(), predicted[tested.index]
    size = (tested["years"] * np.exp(tested["prior"])).to_numpy()
    plain = size * (y * size ** (1 - power)).sum() / (size ** (2 - power)).sum()
    ours, theirs = (mean_tweedie_deviance(y, each, power=power) for each in (own, plain))
    order = np.argsort(-own / size)
    curve = (np.r_[0, each[order].cumsum() / each.sum()] for each in (size, y))
    expected = {"deviance_explained": 1 - ours / theirs, "gini": 2 * auc(*curve) - 1}
    lacking = table[:1].assign(years=np.nan)
    scored = model.evaluate(pd.concat([table[2400:], lacking]))
    assert scored["unusable_rows"] == 1
    for name, value in expected.items():
        assert [float(fit[name]), scored[name]] == pytest.approx([value] * 2, 1e-3)
    with pytest.raises(InputError, match="'years' has a missing value"):
        model.predict(lacking)
    with pytest.raises(InputError, match="'years' holds -1"):
        model.predict(table.assign(years=-1))
    with pytest.raises(InputError, match="Row 1 has -2 in 'claims'"):
        model.evaluate(table.assign(claims=-2))


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_an_offset_adds_to_the_log_odds_of_the_positive_class(fitted, positive):
    table = policies(600)[0].assign(claims=lambda t: np.where(t["claims"] > 1, "yes", "no"))
    data = {"task": "classification", "offset": "prior", "positive": positive}
    _, model, _ = fitted(table, plain_fit(neurons=5, probabilities=True), **data)
    place = list(model.classes).index(positive)
    low, high = (model.predict_proba(table.assign(prior=each))[:, place] for each in (0, 1))
    np.testing.assert_allclose(high / (1 - high), np.e * low / (1 - low))


@pytest.mark.slow
def test_several_quantiles_reach_every_command(fitted, commands, tmp_path):
    table, step = policies(1000)[0], plain_fit(neurons=10, loss="quantile", quantile=[0.9, 0.1])
    fit, model, exported = fitted(table, step)
    given = "result0.zarr", "--data", "t.parquet"
    assert commands("predict", *given, "--out", "p.csv")[0] == 0
    written = pd.read_csv(tmp_path / "p.csv")
    assert list(written) == ["prediction_0.1", "prediction_0.9"]
    np.testing.assert_allclose(exported(table), written, 1e-4, 1e-4)
    inside = table["claims"].between(*written.to_numpy().T).mean()
    assert model.evaluate(table)["coverage"] == pytest.approx(inside)
    assert float(fit["coverage"]) == pytest.approx(0.8, abs=0.1)
    assert commands("evaluate", *given, "--require", "coverage>0.7", "pinball_loss<1")[0] == 0
    assert commands("evaluate", *given, "--require", "gini>0")[0] == 2
    assert commands("report", "result0.zarr", "--out", "r.html")[0] == 0
    assert "Pinball loss" in (tmp_path / "r.html").read_text("utf-8")
    with pytest.raises(InputError, match="several quantiles"):
        model.predict_interval(table)


@pytest.mark.slow
def test_auto_predicts_nothing_below_0_for_a_target_that_never_is(fitted):
    table = policies(600)[0]
    plain = fitted(table, plain_fit(neurons=0, loss="squared"))[1].predict(table)
    _, model, exported = fitted(table, plain_fit(neurons=0))
    assert plain.min() < 0
    for found in model.predict(table), exported(table):
        np.testing.assert_allclose(found, plain.clip(0), atol=1e-5)
    assert model.predict_interval(table)[0].min() == 0


def test_a_negative_batch_takes_the_floor_away():
    x = np.linspace(-1, 1, 200)[:, None]
    model = ELMRegressor(0).fit(x, x[:, 0].clip(0)).partial_fit(x, x[:, 0].clip(0))
    assert model.predict(x).min() == 0
    assert model.partial_fit(x, x[:, 0]).predict(x).min() < 0


@pytest.mark.slow
@pytest.mark.parametrize(("combine", "objective"), [(np.prod, "log_mean"), (np.sum, "squared")])
def test_auto_takes_the_log_link_where_effects_multiply(fitted, combine, objective):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0.2, 3, (800, 3)), columns=list("abc"))
    table["y"] = combine(table.to_numpy(), axis=1) * rng.gamma(400, 1 / 400, 800)
    fit, model, exported = fitted(table, Fit())
    assert (fit["model"].objective, fit.importance_loss) == (objective, "squared error")
    assert fit["r2"] > 0.9
    np.testing.assert_allclose(exported(table), model.predict(table), 1e-4)


@pytest.mark.slow
def test_one_large_claim_belongs_in_the_total(fitted):
    table = policies(600)[0]
    table.loc[7, "claims"] = 8000
    kept = [fitted(table, plain_fit(neurons=0, loss=loss))[0] for loss in ("auto", "tweedie")]
    assert [int(fit["unusable_rows"]) for fit in kept] == [1, 0]


@pytest.mark.parametrize(
    ("change", "step", "data", "message"),
    [
        ({"claims": -1}, {"loss": "poisson"}, {}, "Row 8 has -1 in 'claims', but loss=poisson"),
        ({"claims": 0}, {"loss": "gamma"}, {}, "Row 8 has 0 in 'claims'.*above 0"),
        ({"years": 0}, {}, {"exposure": "years"}, "Row 8 has 0 in 'years', but its target"),
        ({"years": -1}, {}, {"exposure": "years"}, "Row 8 has -1 in 'years'"),
        ({}, {"loss": "huber"}, {"exposure": "years"}, "needs a regression with a log link"),
        ({}, {"inputs": ["years"]}, {"exposure": "years"}, "inputs include the exposure"),
        ({}, {"quantile": 0.9}, {}, "quantile is for loss=quantile"),
        ({}, {"loss": "quantile", "quantile": [0.5, 1]}, {}, "quantile cannot be"),
        ({}, {"loss": "tweedie", "tweedie_power": 2}, {}, "tweedie_power cannot be"),
        ({}, {"loss": "quantile", "quantile": [0.1, 0.2]}, {"target": ["a", "b"]}, "one target"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(fitted, change, step, data, message):
    table = policies(100)[0].assign(claims=lambda t: t["claims"] + 1.0)
    table.loc[2, "claims"] = np.nan  # a row that is left out keeps its number
    table.loc[7, list(change)] = list(change.values())
    with pytest.raises(InputError, match=message):
        fitted(table, plain_fit(neurons=2, **step), **data)
