"""Replays on the cluster, against naive learners and against River's metrics."""

import numpy as np
import pytest
from river import dummy, evaluate, linear_model, metrics, naive_bayes, preprocessing, utils

from pipeline import Data, InputError, Replay
from pipeline.errors import JobError
from pipeline.numerics.seeds import generator
from pipeline.store import leaves
from pipeline.stream.heads.online_grids import GridHead
from tests import reference
from tests.manual import example
from tests.stream import reference as naive

predict = example("store.md", "outputs")


def layer_of(stored, activation):
    """Read the learner's own layer. The model's has an incremental ReLU's last mean built in."""
    found = leaves.unpacked(stored["state"].to_dataset(inherit=False))
    weights, bias, gamma = (found[f"learner.layer.{name}"] for name in ("weights", "bias", "gamma"))
    return weights, bias, activation, gamma


def awkward(rows, classes):
    """Some labels are missing, and of four classes two first appear late."""
    x, y = reference.table(rows, classes=classes)
    y = y.astype(float)
    if classes == 4:
        y[:200] %= 2
    y[::9] = np.nan
    return x, y


@pytest.mark.slow
@pytest.mark.parametrize("classes", [None, 2, 4])
@pytest.mark.parametrize(
    ("activation", "delay", "settings"),
    [
        ("relu", 0, {"momentum": 0.5}),
        ("rbf", 1, {"rate": 0.02, "momentum": 0.5, "loss": "squared"}),
        ("sigmoid", 7, {"rate": 0.02, "momentum": 0.99, "update": "decay"}),
        ("incremental_relu", 40, {"rate": 0.003, "momentum": 1, "update": "decay"}),
    ],
)
def test_the_posters_learner_is_the_naive_one(run, csv, classes, activation, delay, settings):
    x, y = awkward(600, classes)
    shared = {"neurons": 9, "precision": "float64", "partition_rows": 170, "predictions": True}
    step = Replay(learner="poster", activation=activation, delay=delay, **shared, **settings)
    stored = run(csv(x, y), replay=step)["replay"]
    hidden = naive.hidden(naive.standardised(x), *layer_of(stored, activation))
    model = naive.Poster(hidden, bool(classes), **settings)
    np.testing.assert_allclose(stored["prediction"], naive.replayed(model, y, delay), rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "delay"), [(None, 0), (None, 40), (2, 40), (4, 0)])
def test_the_default_learner_is_the_naive_one(run, csv, classes, delay):
    x, y = awkward(4000, classes)
    y[3000:] = np.nanmin(y) + np.nanmax(y) - y[3000:]  # so that the ridge head must forget
    step = Replay(neurons=9, delay=delay, precision="float64", predictions=True)
    stored, z = run(csv(x, y), replay=step)["replay"], naive.standardised(x)
    grids = GridHead.start(step, x.shape[1], 1)

    def drawn(row, gains):
        if row:
            grids.gains, latest = gains, slice(row - step.lag - 256, row - step.lag)
            grids.renew(z[latest][~np.isnan(y[latest])], generator(step.seed, "online grids", row))
        return grids.sources, grids.slopes, grids.offsets

    model = naive.Auto(
        naive.hidden(z, *layer_of(stored, "relu")), z, drawn, bool(classes), classes or 1
    )
    np.testing.assert_allclose(stored["prediction"], naive.replayed(model, y, delay), rtol=1e-6)
    assert model.shed
    assert model.rested or classes
    shares = np.bincount(model.leaders, minlength=14) / len(model.leaders)
    np.testing.assert_allclose(stored["lead_share"], shares, atol=0.003)  # ties in the first rows
    recent = stored["lead_share"].sum() - stored["lead_share"][[0, 1, 2, 3, 4, 5, 6, 12]].sum()
    assert float(stored["led_by_recent_labels"]) == pytest.approx(float(recent))


def scored_by_river(metric, y, guesses):
    for pair in zip(y, guesses, strict=True):
        metric.update(*pair)
    return metric.get()


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["auto", "poster"])
def test_class_metrics_are_rivers(run, csv, learner):
    x, y = awkward(3000, 4)
    step = Replay(learner=learner, delay=5, window=300, fading=0.99, predictions=True)
    stored = run(csv(x, y), replay=step)["replay"]
    rows = np.flatnonzero(~np.isnan(y + stored["prediction"].values))
    true, guesses = y[rows], stored["prediction"].values[rows]
    shares = [dict(enumerate(row)) for row in stored["probability"].values[rows]]
    arrived = [[label for label in y[: row - 4] if label == label] for row in rows]
    no_change = np.mean(true == [labels[-1] for labels in arrived])
    accuracy, ages = np.mean(true == guesses), 0.99 ** np.arange(len(rows))[::-1]
    majority = np.mean(true == [first_to_lead(labels) for labels in arrived])
    expected = {
        "scored_rows": len(rows),
        "accuracy": scored_by_river(metrics.Accuracy(), true, guesses),
        "balanced_accuracy": scored_by_river(metrics.BalancedAccuracy(), true, guesses),
        "kappa": scored_by_river(metrics.CohenKappa(), true, guesses),
        "log_loss": scored_by_river(metrics.CrossEntropy(), true, shares),
        "window_accuracy": scored_by_river(utils.Rolling(metrics.Accuracy, 300), true, guesses),
        "faded_accuracy": np.average(true == guesses, weights=ages),
        "no_change_accuracy": no_change,
        "majority_accuracy": majority,
        "kappa_temporal": (accuracy - no_change) / (1 - no_change),
        "kappa_m": (accuracy - majority) / (1 - majority),
    }
    assert {n: stored[n].values.ravel()[-1] for n in expected} == pytest.approx(expected)
    matrix = metrics.ConfusionMatrix()
    for pair in zip(true, guesses, strict=True):
        matrix.update(*pair)
    assert stored["confusion"].values.tolist() == [
        [matrix[t][p] for p in range(4)] for t in range(4)
    ]
    for point in stored["rows_seen"].values[100::150]:
        hits = (true == guesses)[rows < point]
        then = stored.dataset.sel(rows_seen=point)
        assert float(then["cumulative_accuracy"]) == pytest.approx(hits.mean())
        assert float(then["window_accuracy"]) == pytest.approx(hits[-300:].mean())


def first_to_lead(labels):
    counts = np.cumsum(np.equal.outer(labels, range(4)), axis=0)
    return counts[(counts == counts.max()).any(axis=1).argmax()].argmax()


def test_regression_metrics_are_rivers_even_after_a_wild_target(run, csv):
    x, y = reference.table(3000)
    y[100] = 1e12
    stored = run(csv(x, y), replay=Replay(window=300, predictions=True))["replay"]
    true, guesses, means = y[1:], stored["prediction"].values[1:], y.cumsum() / np.arange(1, 3001)
    expected = {
        "mae": scored_by_river(metrics.MAE(), true, guesses),
        "rmse": scored_by_river(metrics.RMSE(), true, guesses),
        "r2": scored_by_river(metrics.R2(), true, guesses),
        "no_change_mae": scored_by_river(metrics.MAE(), true, y[:-1]),
        "mean_rmse": scored_by_river(metrics.RMSE(), true, means[:-1]),
        "no_change_window_rmse": np.sqrt(np.mean(np.diff(y)[-300:] ** 2)),
    }
    assert {n: stored[n].values.ravel()[-1] for n in expected} == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 1, 2, 25])
def test_a_river_learner_scores_as_in_rivers_own_delayed_evaluation(run, csv, delay):
    x, y = reference.table(800, classes=3)
    step = Replay(learner=naive_bayes.GaussianNB(), delay=delay, partition_rows=300)
    stored = run(csv(x, y), replay=step)["replay"]
    rows = [(dict(enumerate(row)), label) for row, label in zip(x, y, strict=True)]
    for name, model, metric in [
        ("accuracy", naive_bayes.GaussianNB(), metrics.Accuracy()),
        ("no_change_accuracy", dummy.NoChangeClassifier(), metrics.Accuracy()),
    ]:
        theirs = evaluate.progressive_val_score(rows, model, metric, delay=delay).get()
        assert float(stored[name]) == pytest.approx(theirs)
    assert stored.attrs["learner"] == "GaussianNB"


def test_a_users_learner_gets_its_seed_and_its_faults_are_named(run, csv):
    def make(seed):
        return preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_init=seed)

    class Broken:
        def predict_one(self, x):
            return "maybe" if x["x0"] > 1001.5 else 0

        def learn_one(self, x, y):
            pass

    x, y = reference.table(300, classes=2)
    step = Replay(learner=make, seed=70, predictions=True)
    assert run(Data(csv(x, y), task="regression"), replay=step)["replay/prediction"][0] == 70
    row = (x[:, 0] > 1001.5).argmax() + 1
    with pytest.raises(JobError, match=f"Broken failed at row {row}: .*'maybe', which is not a"):
        run(csv(x, y), replay=Replay(learner=Broken()))


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["range", "none"])
def test_centres_cover_the_warm_up_range_less_the_inset(run, csv, scaling):
    x, y = reference.table(900, classes=2)
    x[200:] *= 1.01  # later rows must not widen it
    step = Replay(
        activation="rbf", neurons=900, scaling=scaling, inset=0.2, warm_up=200, predictions=True
    )
    stored = run(csv(x, y), replay=step)["replay"]
    centres = stored["model/dense/weights"].values.T / (2 * stored["model/dense"].attrs["gamma"])
    centres = (
        centres * stored["model/dense/input_scale"].values + stored["model/dense/input_mean"].values
    )
    shares = (centres - x[:200].min(axis=0)) / np.ptp(x[:200], axis=0)
    np.testing.assert_allclose([shares.min(0), shares.max(0)], [[0.2] * 4, [0.8] * 4], atol=0.01)
    assert stored.attrs["range_from"] == "warm-up"
    assert (stored["warm_up_rows"], stored["scored_rows"]) == (200, 700)
    assert stored["prediction"].isnull().values.tolist() == [True] * 200 + [False] * 700


def test_a_range_in_the_catalog_needs_no_warm_up(run):
    stored = run(Data("sea", rows=500), replay=Replay(scaling="range"))["replay"]
    assert (stored.attrs["range_from"], stored["scored_rows"]) == ("catalog", 499)
    assert stored["model/dense/input_scale"].values.tolist() == [10, 10, 10]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"learner": "poster"},
        {"learner": "poster", "activation": "incremental_relu", "scaling": "range"},
    ],
)
def test_the_stored_model_gives_the_next_prediction(run, csv, classes, settings):
    x, y = reference.table(3000, classes=classes)
    step = Replay(precision="float64", predictions=True, **settings)
    so_far = run(csv(x[:-1], y[:-1]), replay=step)["replay"]
    following = float(run(csv(x, y), replay=step)["replay/prediction"][-1])
    (outputs,) = predict(so_far, x[-1:])
    # The replay also folds the new row into its scaling, which moves it by one part in 3,000.
    assert (outputs.argmax() if classes else outputs[0]) == pytest.approx(following, rel=1e-3)


def test_the_default_learner_stores_its_best_last_layer(run, csv):
    x, y = reference.table(6000)
    stored = run(csv(x[:5000], y[:5000]), usual=Replay(), gridless=Replay(scaling="range"))
    error = np.std(predict(stored["usual"], x[5000:])[:, 0] - y[5000:])
    assert error < 1.1 * float(stored["gridless/window_rmse"][-1])


def test_a_replay_without_neurons_learns_a_linear_target(run, csv):
    x, _ = reference.table(3000)
    y = x @ np.arange(x.shape[1])
    stored = run(csv(x, y), replay=Replay(neurons=0, predictions=True))["replay"]
    assert np.abs(stored["prediction"] - y)[-500:].mean() < 0.05 * y.std()


def test_divergence_is_reported(run, csv):
    with pytest.raises(JobError, match=r"diverged at row .* Lower"):
        run(csv(*reference.table(500)), replay=Replay(learner="poster", rate=5))
    x, y = reference.table(2000, classes=2)
    step = Replay(learner="poster", rate=50, loss="squared", activation="sigmoid")
    assert "may have diverged" in run(csv(x, y), replay=step)["replay"].attrs["notes"][0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"delay": 50}, "Lower delay"),
        ({"scaling": "range"}, "Lower warm_up"),
        ({"rate": 0.1}, "set learner=poster"),
        ({"learner": "poster", "momentum": 1}, "set update=decay"),
        ({"learner": "poster", "loss": "cross_entropy"}, "is for classification"),
        ({"learner": naive_bayes.GaussianNB}, "an object with predict_one"),
        ({"inset": 0.1}, "Set activation=rbf"),
        ({"max_neurons": 100}, "256 or more"),
    ],
)
def test_settings_that_cannot_work_are_refused(run, csv, settings, message):
    with pytest.raises(InputError, match=message):
        run(csv(*reference.table(50)), replay=Replay(**settings))
