"""Every solver, sketch and weighting, each against an independent reference."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import RidgeCV

from pipeline import Data, InputError, Sweep
from pipeline.terms.dense.algebra import sketches
from tests import reference
from tests.steps import plain_fit

pytestmark = pytest.mark.no_cluster

ROWS, TRAIN = 10_000, 9000  # three blocks
PRECISE = {"neurons": 40, "precision": "float64", "test_rows": ROWS - TRAIN}
SOLVERS = ["exact", "pinv", "op", "trop", "compressive", "halko", "pruned"]


def kept_hidden(fit, x):
    """Without the linear neurons that a pruned model dropped."""
    return reference.hidden(fit, x)[:, reference.stored_beta(fit).any(axis=1)]


def test_each_target_gets_the_penalty_that_ridgecv_gives_it(run, csv):
    x, y = reference.table(ROWS)
    noisy = y + 100 * np.random.default_rng(1).standard_normal(ROWS)
    data = Data(csv(np.column_stack([x, noisy]), y), target=["x4", "y"])
    fit = run(data, fit=plain_fit(loo_rows="all", **PRECISE))["fit"]
    h, goal = reference.hidden(fit, x), np.column_stack([noisy, y])
    peer = RidgeCV(fit["tried_penalty"].values, alpha_per_target=True, store_cv_results=True)
    peer.fit(h[:TRAIN], goal[:TRAIN])
    assert fit["target_penalty"].values.tolist() == peer.alpha_.tolist()
    assert peer.alpha_[0] > peer.alpha_[1]
    errors = peer.cv_results_.mean(axis=0).T / goal[:TRAIN].var(axis=0)
    np.testing.assert_allclose(fit["target_loo_error"][12:], errors[12:], rtol=1e-6)
    np.testing.assert_allclose(reference.predict(fit, x), peer.predict(h), rtol=1e-6)
    rmse = np.sqrt(((peer.predict(h) - goal)[TRAIN:] ** 2).mean(axis=0))
    np.testing.assert_allclose(fit["target_rmse"], rmse, rtol=1e-6)


def test_pinv_keeps_directions_that_a_gram_matrix_would_lose(run, csv):
    x, y = reference.table(ROWS, inputs=2)
    fit = run(
        csv(x, y), fit=plain_fit(solver="pinv", **PRECISE | {"neurons": 90, "plasticity": "off"})
    )
    fit = fit["fit"]
    h = reference.hidden(fit, x[:TRAIN])
    h -= h.mean(axis=0)
    values = np.linalg.svd(h, compute_uv=False)
    assert values[-1] < 1e-8 * values[0]
    np.testing.assert_allclose(fit["singular_value"], values, rtol=1e-4)
    expected = h @ np.linalg.lstsq(h, y[:TRAIN] - y[:TRAIN].mean())[0] + y[:TRAIN].mean()
    np.testing.assert_allclose(reference.predict(fit, x[:TRAIN])[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("solver", ["op", "trop"])
@pytest.mark.parametrize("classes", [None, 3])
def test_a_pruned_model_is_the_refit_on_the_neurons_that_it_kept(run, csv, solver, classes):
    x, y = reference.table(130, inputs=7, classes=classes)  # four of them irrelevant
    step = plain_fit(
        neurons=80, weights="ternary", solver=solver, precision="float64", test_rows=30
    )
    fit = run(csv(x, y), fit=step)["fit"]
    h, goal = kept_hidden(fit, x), np.eye(classes)[y] if classes else y[:, None]
    assert 1 < fit["model/dense"].sizes["neuron"] == fit["kept_neurons"] < 80
    assert h.shape[1] == fit["count_loo_error"].idxmin()
    assert (fit["penalty"] == 0) == (solver == "op")
    beta, intercept = reference.ridge(h[:100], goal[:100], float(fit["penalty"]))
    np.testing.assert_allclose(reference.predict(fit, x), h @ beta + intercept, atol=1e-5)
    error = reference.leave_one_out(h[:100], goal[:100], float(fit["penalty"]))
    assert float(fit["count_loo_error"].min()) == pytest.approx(
        error / (1 if classes else y[:100].var())
    )


@pytest.mark.slow
@pytest.mark.parametrize("sketch", ["gaussian", "fjlt", "srht", "sparse"])
@pytest.mark.parametrize("iterations", [0, 2])
def test_every_sketch_is_halko_and_meets_his_error_bound(run, csv, sketch, iterations):
    x, y = reference.table(ROWS)
    step = plain_fit(solver="halko", sketch=sketch, rank=12, power_iterations=iterations, **PRECISE)
    fit = run(csv(x, y), fit=step)["fit"]
    h, omega = reference.hidden(fit, x[:TRAIN]), sketches.draw(sketch, 44, 22, 0)
    omega = omega if sketch == "gaussian" else omega.dense()
    penalty = float(fit["penalty"])
    values, beta, _ = reference.halko(h, y[:TRAIN, None], omega, 12, penalty, iterations)
    np.testing.assert_allclose(fit["singular_value"], values, rtol=1e-8)
    np.testing.assert_allclose(reference.stored_beta(fit), beta, atol=1e-6)
    # ‖H - U D Vᵀ‖² = ‖H‖² - ‖D‖². Sketching adds k / (p - 1) of the best error at most, on average.
    squares = np.linalg.svd(h - h.mean(axis=0), compute_uv=False) ** 2
    excess = (squares.sum() - (values**2).sum()) / squares[12:].sum() - 1
    # Each power iteration multiplies that by (σₖ₊₁ / σₖ)⁴ or less.
    assert 0 <= excess < 12 / 9 * (squares[12] / squares[11]) ** (2 * iterations)


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", [0.3, 0.02])
def test_an_automatic_rank_meets_its_tolerance_and_says_what_it_missed(run, csv, tolerance):
    x, y = reference.table(ROWS, inputs=6)
    step = plain_fit(solver="halko", rank="auto", tolerance=tolerance, **PRECISE | {"neurons": 600})
    fit = run(csv(x, y), fit=step)["fit"]
    h, rank = reference.hidden(fit, x[:TRAIN]), int(fit["rank"])
    h -= h.mean(axis=0)
    squares = np.linalg.svd(h, compute_uv=False) ** 2
    truth = np.sqrt(1 - float((fit["singular_value"] ** 2).sum()) / squares.sum())
    assert float(fit["missed"]) == pytest.approx(truth, rel=0.1)
    assert fit["missed"] <= tolerance
    assert fit["missed_bound"] >= np.sqrt(squares[rank] / squares[0])
    least = (np.sqrt(squares[::-1].cumsum() / squares.sum()) > tolerance).sum()
    assert least <= rank
    last = float(fit["singular_value"][-1]) ** 2 / squares.sum()
    assert np.sqrt(fit["missed"] ** 2 + last) > 0.999 * tolerance  # one fewer would not do


@pytest.mark.slow
def test_cross_validated_plasticity_scores_each_mean_as_its_own_fit_does(run, csv):
    means = [0.05, 0.1, 0.5, 1.0]
    small = {"neurons": 60, "precision": "float64"}
    steps = {f"mean{i}": plain_fit(plasticity=mean, **small) for i, mean in enumerate(means)}
    file = csv(*reference.table(1500))
    tree = run(file, cv=plain_fit(plasticity="cv", **small), **steps)
    curve = tree["cv/mean_loo_error"]
    assert curve.size == 20
    own = [float(tree[name]["loo_error"].min()) for name in steps]
    np.testing.assert_allclose(curve.sel(tried_mean=means), own, rtol=0.02)
    best = run(file, fit=plain_fit(plasticity=float(curve.idxmin()), **small))["fit"]
    np.testing.assert_allclose(
        tree["cv/model/dense/beta"], best["model/dense/beta"], rtol=1e-4, atol=1e-6
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_sample_weights_give_weighted_ridge(run, csv, client, solver):
    x, y = reference.table(140, classes=3)
    given = np.random.default_rng(2).integers(0, 5, 140)
    data = Data(csv(np.column_stack([x, given]), y), weight="x4")
    step = plain_fit(neurons=10, solver=solver, precision="float64", test_rows=40)
    fit = run(data, on=client, fit=step)["fit"]
    weight = given[:100]
    weight, h, goal = weight / weight[weight > 0].mean(), kept_hidden(fit, x), np.eye(3)[y[:100]]
    beta, intercept = reference.ridge(h[:100], goal, float(fit["penalty"]), weight)
    outputs = h @ beta + intercept
    np.testing.assert_allclose(reference.predict(fit, x), outputs, atol=1e-7)
    error = reference.leave_one_out(h[:100], goal, float(fit["penalty"]), weight)
    assert float(fit["loo_error"].min()) == pytest.approx(error)
    accuracy = metrics.accuracy_score(y[100:], outputs[100:].argmax(1), sample_weight=given[100:])
    assert float(fit["weighted_accuracy"]) == pytest.approx(accuracy)


def rare_class(rows):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, 3))
    chance = expit(2 * x[:, 0] * x[:, 1] + x[:, 2] - 3)
    return x, (rng.random(rows) < chance).astype(int), chance


@pytest.mark.parametrize("class_weights", [None, "balanced"])
def test_probabilities_are_close_to_the_true_ones(run, csv, class_weights):
    x, y, chance = rare_class(20_000)
    step = plain_fit(neurons=100, probabilities=True, class_weights=class_weights, test_rows=5000)
    fit = run(csv(x, y), fit=step)["fit"]
    outputs, (a, b) = reference.predict(fit, x[-5000:]), fit["model/dense/calibration_slope"].values
    logits = (
        a * outputs
        + b * np.log(np.maximum(outputs, 0.01))
        + fit["model/dense/calibration_bias"].values
    )
    stated = softmax(logits, axis=1)[:, 1]
    decided = stated > (y[:-5000].mean() if class_weights else 0.5)
    assert float(fit["accuracy"]) == pytest.approx(np.mean(decided == y[-5000:]), abs=5e-4)
    assert abs(stated - chance[-5000:]).mean() < 0.02
    assert float(fit["log_loss"]) == pytest.approx(metrics.log_loss(y[-5000:], stated), rel=1e-3)
    assert (fit["balanced_accuracy"] > 0.78) == (class_weights == "balanced")


def test_a_model_that_memorises_noise_does_not_claim_to_be_sure(run, csv):
    rng = np.random.default_rng(0)
    file = csv(rng.standard_normal((1300, 10)), rng.integers(2, size=1300))
    step = plain_fit(neurons=200, solver="pinv", probabilities=True, test_rows=1000)
    assert run(file, fit=step)["fit/log_loss"] < np.log(2) + 0.03


def test_relevance_is_the_sum_by_column_and_finds_the_inputs_that_matter(run, tmp_path):
    rng = np.random.default_rng(0)
    a, kind = rng.standard_normal(2000), rng.choice(["p", "q", "r"], 2000)
    y = np.sin(2 * a) + (kind == "q") + 0.1 * rng.standard_normal(2000)
    lines = (f"{row[0]},7,{row[1]},{row[2]}\n" for row in zip(a, kind, y, strict=True))
    (tmp_path / "t.csv").write_text("a,flat,kind,y\n" + "".join(lines))
    step = plain_fit(neurons=60, weights="ternary", noise_inputs=2, test_rows=1)
    fit = run(str(tmp_path / "t.csv"), fit=step)["fit"]
    by_feature = abs(fit["model/dense/weights"] * fit["model/dense/beta"]).sum("neuron") + abs(
        fit["model/dense/linear_beta"]
    )
    by_feature = by_feature.values[:, 0] / y[:-1].std()
    assert fit["column"].values.tolist() == ["a", "flat", "kind", "noise 1", "noise 2"]
    expected = [by_feature[0], 0, by_feature[1:4].sum(), *by_feature[4:]]
    np.testing.assert_allclose(fit["relevance"], expected)
    assert fit["relevance"].to_series().idxmax() == "a"


@pytest.mark.parametrize("solver", SOLVERS)
class TestAwkwardTables:
    def check(self, fit, x, goal, train, tolerance=1e-5):
        h = kept_hidden(fit, x)
        beta, intercept = reference.ridge(h[:train], goal[:train], float(fit["penalty"]))
        np.testing.assert_allclose(reference.predict(fit, x), h @ beta + intercept, atol=tolerance)

    @pytest.mark.slow
    @pytest.mark.parametrize("sketch", ["gaussian", "srht"])
    def test_fewer_rows_than_neurons_and_a_rank_above_both(self, run, csv, solver, sketch):
        x, y = reference.table(40)
        step = plain_fit(
            neurons=90, solver=solver, sketch=sketch, precision="float64", test_rows=10
        )
        fit = run(csv(x, y), fit=step)["fit"]
        self.check(fit, x, y[:, None], 30)
        assert np.isinf(fit["loo_error"]).all() == (solver == "pinv")
        assert any("allows rank" in note for note in fit.attrs["notes"]) == (
            solver in ("compressive", "halko")
        )

    def test_constant_and_duplicate_columns(self, run, csv, solver):
        x, y = reference.table(300, inputs=3)
        x = np.column_stack([x, x[:, 1]])
        step = plain_fit(neurons=12, solver=solver, precision="float64", test_rows=50)
        fit = run(csv(np.column_stack([x, np.full(300, 0.1)]), y), fit=step)["fit"]
        assert fit.attrs["constant_features"] == ["x4"]
        self.check(fit, x, y[:, None], 250)

    @pytest.mark.slow
    @pytest.mark.parametrize("weights", ["gaussian", "orthogonal", "binary", "ternary"])
    def test_one_input(self, run, csv, solver, weights):
        x = np.random.default_rng(0).uniform(-3, 3, (400, 1))
        step = plain_fit(neurons=40, solver=solver, weights=weights, plasticity=0.2)
        assert run(csv(x, np.sin(x[:, 0])), fit=step)["fit/r2"] > 0.99

    @pytest.mark.slow
    def test_a_file_sorted_by_class_whose_blocks_each_lack_some(self, run, csv, solver):
        x, y = reference.table(13_000, classes=3)
        x, y = x[np.argsort(y)], np.sort(y)
        step = plain_fit(neurons=15, solver=solver, precision="float64", test_rows=100)
        self.check(run(csv(x, y), fit=step)["fit"], x, np.eye(3)[y], 12_900)

    @pytest.mark.slow
    def test_blocks_with_no_sampled_rows_or_no_weight(self, run, csv, solver):
        x, y = reference.table(ROWS)
        weight = np.arange(ROWS) // 4096 != 1
        data = Data(csv(np.column_stack([x, weight]), y), weight="x4")
        fit = run(data, fit=plain_fit(solver=solver, loo_rows=1, **PRECISE | {"neurons": 15}))[
            "fit"
        ]
        h, weight = kept_hidden(fit, x[:TRAIN]), 1.0 * weight[:TRAIN]
        beta, b = reference.ridge(h, y[:TRAIN, None], float(fit["penalty"]), weight)
        np.testing.assert_allclose(reference.predict(fit, x[:TRAIN]), h @ beta + b, atol=1e-5)


def test_a_sorted_file_splits_fairly_at_random_and_says_what_a_tail_split_lost(run, csv):
    x, y = reference.table(9000, classes=3)
    file = csv(x[np.argsort(y)], np.sort(y))
    tree = run(file, random=plain_fit(neurons=100), tail=plain_fit(neurons=20, test_rows=3000))
    np.testing.assert_allclose(tree["random/confusion"].sum("predicted"), 600, atol=10)
    assert tree["random/accuracy"] > 0.75
    assert tree["tail"].attrs["notes"] == ["No training row has the class 2."]
    with pytest.raises(InputError, match="sorted by it"):
        run(file, fit=plain_fit(test_rows=6000))


def test_a_penalty_near_zero_is_right_or_refused(run, csv):
    x, y = reference.table(500)
    tiny = {"penalty": 1e-30, "test_rows": 1}
    fit = run(csv(x, y), fit=plain_fit(neurons=5, precision="float64", **tiny))["fit"]
    beta, _ = reference.ridge(reference.hidden(fit, x[:-1]), y[:-1, None], 0)
    np.testing.assert_allclose(reference.stored_beta(fit), beta, rtol=1e-7)
    with pytest.raises(InputError, match=r"lost in float32 rounding.*solver=pinv"):
        run(csv(x, y), fit=plain_fit(neurons=300, **tiny))


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ({"weight": "x0"}, {}, "holds -1. Make every weight 0 or more"),
        ({"weight": "y"}, {}, "cannot be the weight"),
        ({"target": ["x0", "y"], "task": "classification"}, {}, "one target at a time"),
        ({"task": "regression"}, {"probabilities": True}, "for classification"),
        ({}, {"class_weights": {"yes": 2}}, "Choose from: 0, 1"),
        ({}, {"solver": "pinv", "probabilities": True}, "passes through every training row"),
        ({}, {"inputs": ["y"]}, "include the target"),
    ],
)
def test_what_cannot_be_done_is_refused(run, csv, data, settings, message):
    x, y = reference.table(60, classes=2)
    x[::2, 0] = -1
    with pytest.raises(InputError, match=message):
        run(Data(csv(x, y), **data), fit=plain_fit(neurons=200, precision="float64", **settings))


@pytest.mark.parametrize("rows", [60, 100, 211, 215, 260])
def test_float32_does_not_mistake_interpolation_for_a_good_model(run, csv, rows):
    base = plain_fit(neurons=400, test_rows=200)
    grid = {"precision": ["float32", "float64"], "solver": ["compressive", "halko"]}
    tree = run(csv(*reference.table(rows + 200)), sweep=Sweep(base, grid, repetitions=4))
    np.testing.assert_allclose(*tree["sweep/rmse"], rtol=0.05)


def test_the_values_in_rows_of_weight_zero_change_nothing(run, csv):
    x, y = reference.table(600)
    masked = (np.arange(600) % 5 == 0) & (np.arange(600) < 500)
    fits = []
    for filler in (0, 1e7):
        x[masked], y[masked] = filler, filler
        data = Data(csv(np.column_stack([x, ~masked]), y), weight="x4")
        fits.append(run(data, fit=plain_fit(neurons=40, test_rows=100))["fit"])
    np.testing.assert_array_equal(fits[0]["model/dense/beta"], fits[1]["model/dense/beta"])


def test_a_setting_that_the_solver_ignores_is_pointed_out(run, csv):
    fit = run(csv(*reference.table(100)), fit=plain_fit(neurons=5, rank=3))["fit"]
    assert fit.attrs["notes"] == ["solver=exact ignores rank. Set solver=compressive."]
