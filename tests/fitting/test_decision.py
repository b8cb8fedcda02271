import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from pipeline import Data, ELMClassifier, Fit, StoredModel, Sweep, Workflow, export, run_workflow
from pipeline.errors import InputError
from pipeline.fitting.decision import Cuts
from pipeline.settings.thresholds import ThresholdRule
from tests.steps import plain_fit

COSTS = {"false_positive": 1, "false_negative": 4}
PLAIN = {"weights": "gaussian", "solver": "exact"}


def chances(rows, seed=0):
    random = np.random.default_rng(seed)
    p = random.random(rows).round(2)
    return p, random.random(rows) < p, random.uniform(0.2, 3, rows)


def examples(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2))
    return x, 2 * x[:, 0] + x[:, 1] + random.logistic(size=rows) > 1


@pytest.mark.parametrize("text", ["precision>=0.8", "precision>=0.1", "recall>=0.7", "recall>=1"])
def test_a_rule_finds_the_point_that_a_search_of_all_finds(text):
    (p, y, w), rule = chances(300), ThresholdRule.of(text)

    def figures(flagged):
        both = w[flagged & y].sum() / w[flagged].sum(), w[flagged & y].sum() / w[y].sum()
        return both if rule.figure == "precision" else both[::-1]

    best = max(other for own, other in (figures(p >= t) for t in set(p)) if own >= rule.least)
    own, other = figures(p > Cuts.of(p, y, w).meeting(rule).threshold)
    assert own >= rule.least
    assert other == pytest.approx(best)


def test_costs_leave_their_own_threshold_only_for_probabilities_that_are_wrong():
    p, y, w = chances(5000)
    assert Cuts.of(p, y, w).cheapest(COSTS).threshold == 0.2
    assert Cuts.of(p**3, y, w).cheapest(COSTS).threshold ** (1 / 3) == pytest.approx(0.2, abs=0.06)


def test_a_short_run_of_negatives_does_not_refute_the_costs():
    cuts = Cuts.of(np.linspace(0.201, 0.21, 12), np.zeros(12, bool), np.ones(12))
    assert cuts.cheapest(COSTS).threshold == 0.2


def test_a_point_on_few_rows_is_doubted_and_weights_can_make_them_few():
    (p, y, w), rule = chances(1000), ThresholdRule.of("recall>=0.8")
    assert not Cuts.of(p, y, w).meeting(rule).doubts
    [doubt] = Cuts.of(p[:60], y[:60], np.ones(60)).meeting(rule).doubts
    assert f"only {y[:60].sum()} held-back" in doubt
    assert Cuts.of(p, y, np.where(np.arange(1000) < 20, 1000, w)).meeting(rule).doubts


def test_rows_that_cannot_meet_a_rule_are_refused():
    p, w, rule = np.array([0.9, 0.8, 0.1]), np.ones(3), ThresholdRule.of("precision>=0.9")
    with pytest.raises(InputError, match=r"No threshold gives a precision of 0\.9.* is 0\.5\."):
        Cuts.of(p, np.array([False, True, False]), w).meeting(rule)
    with pytest.raises(InputError, match="lack one of the two classes"):
        Cuts.of(p, np.zeros(3, bool), w).meeting(rule)


@pytest.mark.parametrize(
    "bad",
    [0, 1, True, np.nan, "precision", "precision>=90", "f1>=0.5", {"a": 1}, COSTS | {"a": 1}, [1]],
)
def test_other_thresholds_are_refused(bad):
    with pytest.raises(InputError, match="threshold cannot be"):
        Fit(threshold=bad)


def test_clashes_are_refused():
    x, y = examples(50)
    with pytest.raises(InputError, match="both move the decision"):
        Fit(threshold=0.3, class_weights="balanced")
    with pytest.raises(InputError, match="two classes, and there are 3"):
        ELMClassifier(threshold=0.3).fit(x, np.arange(50) % 3)
    with pytest.raises(InputError, match="partial_fit keeps no rows"):
        ELMClassifier(threshold="recall>=0.5").partial_fit(x, y, [False, True])
    with pytest.raises(InputError, match="no held-back rows"):
        ELMClassifier(0, **PLAIN, threshold=COSTS).fit(x[:8], np.arange(8) % 2)


@pytest.mark.parametrize("threshold", [0.3, COSTS, "recall>=0.9"])
def test_an_estimator_decides_by_its_threshold_and_keeps_its_probabilities(threshold):
    (x, y), (new, _) = examples(1000), examples(500, 1)
    model = pickle.loads(pickle.dumps(ELMClassifier(5, **PLAIN, threshold=threshold).fit(x, y)))
    p = ELMClassifier(5, **PLAIN, probabilities=True).fit(x, y).predict_proba(new)
    np.testing.assert_allclose(model.predict_proba(new), p, atol=1e-6)
    assert 0.1 < model.threshold_ < 0.4
    np.testing.assert_array_equal(model.predict(new), p[:, 1] > model.threshold_)


def test_a_rule_holds_on_new_rows_with_grids():
    (x, y), (new, truth) = examples(12_000), examples(10_000, 1)
    model = ELMClassifier(effort="quick", threshold="precision>=0.9").fit(x, y)
    assert precision_score(truth, model.predict(new)) == pytest.approx(0.9, abs=0.04)


def test_a_stored_threshold_ignores_the_test_rows_and_serves_every_command(commands, client):
    x, y = examples(2000)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.where(y, "fraud", "sound")})
    tests = frame[-500:]
    frame.to_csv("t.csv", index=False)
    tests.to_csv("tests.csv", index=False)
    pd.concat([frame[:-500], tests.assign(y=tests["y"].to_numpy()[::-1])]).to_csv(
        "other.csv", index=False
    )

    def fitted(name, **data):
        step = plain_fit(neurons=5, threshold="recall>=0.95", test_rows=500)
        workflow = Workflow(Data(f"{name}.csv", **data), {"fit": step})
        return run_workflow(workflow, client, f"{name}.zarr", cache_dir="cache")["steps"]["fit"]

    with pytest.raises(InputError, match="two classes, and this is regression"):
        fitted("t", target="a")
    fit = fitted("t", positive="fraud")
    assert fitted("other", positive="fraud")["decision_threshold"] == fit["decision_threshold"]
    model = StoredModel("t.zarr")
    flagged = np.ravel(model.predict(tests)) == "fraud"
    p = np.asarray(model.predict_proba(tests))[:, 0]
    np.testing.assert_array_equal(flagged, p > fit["decision_threshold"])
    assert fit["positive_recall"] == pytest.approx(recall_score(y[-500:], flagged))
    assert fit["positive_precision"] == pytest.approx(precision_score(y[-500:], flagged))
    assert fit["positive_recall"] == pytest.approx(0.95, abs=0.04)
    assert export.main(["t.zarr", "--out", "t.onnx"]) == 0
    inputs = {name: tests[[name]].to_numpy() for name in "ab"}
    exported = onnxruntime.InferenceSession("t.onnx").run(["prediction"], inputs)[0]
    np.testing.assert_array_equal(np.ravel(exported) == "fraud", flagged)
    for least, code in ((0.9, 0), (0.999, 3)):
        required = "--require", f"positive_recall>={least}"
        assert commands("evaluate", "t.zarr", "--data", "tests.csv", *required)[0] == code


def test_folds_and_sweeps_choose_their_own_thresholds(run, csv):
    step = plain_fit(neurons=5, threshold="recall>=0.95")
    sweep = Sweep(step, {"threshold": ["recall>=0.5", "recall>=0.95"]}, repetitions=1)
    tree = run(csv(*examples(3000)), fit=replace(step, folds=2), sweep=sweep)
    assert float(tree["fit/cv_positive_recall"]) == pytest.approx(0.95, abs=0.03)
    np.testing.assert_allclose(tree["sweep/positive_recall"].values.ravel(), [0.5, 0.95], atol=0.09)
