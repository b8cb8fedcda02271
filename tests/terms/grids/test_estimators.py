"""Fits with grids learn what a dense layer cannot, and stay sound on awkward tables."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import norm

from pipeline import ELMClassifier, ELMRegressor, InputError
from tests.terms.grids.tables import mixed, rmse, stairs

# A named layer is not searched, which keeps these fits quick.
SMALL = {"neurons": 30, "weights": "gaussian", "grids": 40}
regressor, classifier = partial(ELMRegressor, **SMALL), partial(ELMClassifier, **SMALL)
X, Y = stairs(2000)
NEW, TRUTH = stairs(1000, seed=1, noise=0)


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(X, Y)


def test_thresholds_and_interactions_beat_the_dense_fit(fitted):
    dense = regressor(grids=0).fit(X, Y)
    assert rmse(fitted.predict(NEW), TRUTH) < 0.25 < 0.5 < rmse(dense.predict(NEW), TRUTH)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_the_defaults_probabilities_are_near_the_true_ones(classes):
    def chances(signal):
        return softmax((signal[:, None] - 1) * np.linspace(-1, 1, classes), axis=1)

    x, signal = stairs(6000, noise=0)
    y = np.random.default_rng(0).multinomial(1, chances(signal)).argmax(axis=1)
    found, true = ELMClassifier(30).fit(x, y).predict_proba(NEW), chances(TRUTH)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert (true * np.log(true / found)).sum(axis=1).mean() < 0.03


def test_class_weights_move_the_decision_by_their_odds():
    y = np.random.default_rng(0).random(len(X)) < np.where(X.a > 0.5, 0.3, 0.1)
    model, sides = (
        classifier(class_weights={True: 4, False: 1}).fit(X, y),
        (NEW.a < 0.4, NEW.a > 0.6),
    )
    found = model.predict_proba(NEW)[:, 1]
    assert [found[side].mean() for side in sides] == pytest.approx([0.1, 0.3], abs=0.05)
    assert [model.predict(NEW)[side].mean() for side in sides] == pytest.approx([0, 1], abs=0.1)


def test_each_of_several_targets_is_learned_in_its_own_units():
    def targets(x, y):
        return np.c_[1e6 + 1e3 * y, 1e-3 * x.d, np.full(len(x), 7)]

    found, true = regressor().fit(X, targets(X, Y)).predict(NEW), targets(NEW, TRUTH)
    assert rmse(found[:, 0], true[:, 0]) < 300
    assert rmse(found[:, 1], true[:, 1]) < 1e-6
    np.testing.assert_allclose(found[:, 2], 7)


def test_many_classes_of_which_one_has_a_single_row():
    def labels(x):
        return 6 * np.minimum(x.a // 0.2, 4).to_numpy(int) + (x.b // 0.17).to_numpy(int)

    model = classifier().fit(X, np.r_[99, labels(X)[1:]])
    found = model.predict_proba(NEW)
    assert model.score(NEW, labels(NEW)) > 0.93
    assert found.min() > 0
    assert found[:, -1].mean() < 0.005


def test_a_file_that_is_sorted_by_class():
    order = np.argsort(Y)
    model = classifier().fit(X.iloc[order], np.digitize(Y[order], [1, 3]))
    assert model.score(NEW, np.digitize(TRUTH, [1, 3])) > 0.97


@pytest.mark.parametrize(
    ("regulars", "rows", "strangers", "most"),
    [(2000, 16_000, 0, 0.3), (150, 1200, 1400, 0.8)],
    ids=["thousands of categories", "an identifier that repeats"],
)
def test_every_category_with_several_rows_is_used(regulars, rows, strangers, most):
    rng = np.random.default_rng(0)
    which = np.r_[rng.integers(regulars, size=rows), regulars + np.arange(strangers)]
    rng.shuffle(which)
    effects = np.r_[rng.normal(size=regulars), np.zeros(strangers)][which]
    known = np.bincount(which)[which] > 2
    x = pd.DataFrame({"customer": [f"c{n}" for n in which], "b": rng.random(len(which))})
    model = regressor().fit(x, effects + rng.normal(0, 0.2, len(which)))
    assert rmse(model.predict(x[known].assign(b=0.5)), effects[known]) < most
    with pytest.warns(UserWarning, match="customer=new"):
        assert abs(model.predict(x[:50].assign(customer="new"))).max() < 0.3


@pytest.mark.filterwarnings("ignore:Left out", "ignore:New to the model")
@pytest.mark.parametrize("repeats", [1, 2])
def test_an_identifier_that_says_nothing_does_no_harm(fitted, repeats):
    model = regressor().fit(X.assign(key=[f"k{n // repeats}" for n in range(len(X))]), Y)
    new = NEW.assign(key=[f"k{2 * n}" for n in range(len(NEW))])
    assert rmse(model.predict(new), TRUTH) < rmse(fitted.predict(NEW), TRUTH) + 0.05


@pytest.mark.filterwarnings("ignore:New to the model")
def test_a_new_or_missing_category_is_the_average_of_the_known_ones():
    towns = np.random.default_rng(0).choice(["p", "q", "r"], len(X), p=[0.6, 0.3, 0.1])
    model = regressor().fit(X.assign(town=towns), Y * (towns == "q") + 3 * (towns == "r"))
    average = sum((towns == t).mean() * model.predict(NEW.assign(town=t)) for t in "pqr")
    for town in "new", None:
        np.testing.assert_allclose(model.predict(NEW.assign(town=town)), average, atol=1e-6)


def test_a_gap_that_training_never_had_is_a_middling_value(fitted):
    middling = fitted.predict(NEW.assign(b=0.5))
    assert rmse(fitted.predict(NEW.assign(b=np.nan)), middling) < 0.1


def test_gaps_in_training_are_learned_from():
    gaps = np.random.default_rng(0).random(len(X)) < 0.3
    model = regressor().fit(X.assign(d=X.d.mask(gaps)), np.where(gaps, -Y, Y))
    assert rmse(model.predict(NEW.assign(d=np.nan)), -TRUTH) < 0.5


def test_dates_categories_and_one_hot_columns_together():
    table, new = mixed(3000), mixed(500, seed=1).dropna()
    model = regressor(grids=80).fit(table.drop(columns="y"), table.y)
    x = new.drop(columns="y")
    assert rmse(model.predict(x), new.y) < 0.7
    early, late = (x.assign(when=pd.Timestamp(f"2024-06-01 {h}:00")) for h in ("05", "06"))
    assert np.mean(model.predict(early) - model.predict(late)) == pytest.approx(2, abs=0.4)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(x), model.predict(x))


@pytest.mark.parametrize("unit", [1e-30, 1e30, 1e-130, 1e130])
def test_the_units_do_not_matter(unit):
    model = regressor().fit(X * unit, Y * unit)
    assert rmse(model.predict(NEW * unit) / unit, TRUTH) < 0.25


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("wild", [1e9, -1e100])
def test_a_wild_input_spoils_no_other_row(wild):
    model = regressor(scaling="robust").fit(X.assign(a=np.r_[wild, X.a[1:]]), Y)
    assert rmse(model.predict(NEW), TRUTH) < 0.25
    assert abs(model.predict(NEW.assign(b=wild))).max() < 10


def test_a_wild_target_is_set_aside_for_the_grids_too():
    with pytest.warns(UserWarning, match="1e\\+09"):
        model = regressor().fit(X, np.r_[1e9, Y[1:]])
    assert rmse(model.predict(NEW), TRUTH) < 0.25


@pytest.mark.parametrize("grids", ["auto", 40])
def test_pure_noise_is_not_learned(grids):
    y = np.random.default_rng(0).normal(size=len(X))
    assert rmse(regressor(grids=grids).fit(X, y).predict(NEW), 0) < 0.15
    assert rmse(classifier(grids=grids).fit(X, y > 0).predict_proba(NEW), 0.5) < 0.07


@pytest.mark.parametrize("target", [X.d, X.d > 0.5], ids=["line", "step"])
def test_a_target_that_one_term_gets_exactly_is_not_spoiled_by_the_other(target):
    assert rmse(regressor().fit(X, 1.0 * target).predict(X), 1.0 * target) < 0.02


def test_a_tiny_table_gets_the_grids_that_it_asks_for():
    error, dense = (
        rmse(regressor(grids=n).fit(X[:200], Y[:200]).predict(NEW), TRUTH) for n in (5, 0)
    )
    assert error < dense


@pytest.mark.parametrize("rows", [2, 30])
def test_too_few_rows_for_the_grids_that_were_asked_for_are_refused(rows):
    with pytest.raises(InputError, match="grids=0"):
        regressor(grids=5).fit(X[:rows], Y[:rows])


@pytest.mark.parametrize("named", [{"weights": "gaussian"}, {"solver": "exact"}])
def test_a_fit_that_names_its_method_gets_no_grids(named):
    found, dense = (ELMRegressor(10, **named, grids=n).fit(X[:600], Y[:600]) for n in (None, 0))
    np.testing.assert_array_equal(found.predict(NEW), dense.predict(NEW))


def test_partial_fit_keeps_the_grids_and_moves_to_the_mean_of_all_rows(fitted):
    model, (x, y) = pickle.loads(pickle.dumps(fitted)), stairs(2000, seed=2)
    model.partial_fit(x[:1000], y[:1000] + 1).partial_fit(x[1000:], y[1000:] + 1)
    moved = pickle.loads(pickle.dumps(model)).predict(NEW) - fitted.predict(NEW)
    assert moved.mean() == pytest.approx(0.5, abs=0.05)
    assert moved.std() < 0.1 * TRUTH.std()
    assert (
        model.partial_fit(NEW[:1], TRUTH[:1] + 3).predict(NEW[:1])
        > fitted.predict(NEW[:1]) + moved[0]
    )


def test_more_batches_lower_a_classifiers_error():
    x, y = stairs(4000, noise=1)
    model = classifier().fit(x[:500], y[:500] > 1)
    chances = norm.cdf(TRUTH - 1)
    before = rmse(model.predict_proba(NEW)[:, 1], chances)
    for first in range(500, 4000, 500):
        model.partial_fit(x[first : first + 500], y[first : first + 500] > 1)
    assert rmse(model.predict_proba(NEW)[:, 1], chances) < 0.85 * before


def test_a_batch_from_one_corner_changes_that_corner(fitted):
    model, (x, y) = pickle.loads(pickle.dumps(fitted)), stairs(4000, seed=2)
    corner, inside = x.a > 0.8, NEW.a > 0.8
    moved = model.partial_fit(x[corner], y[corner] + 1).predict(NEW) - fitted.predict(NEW)
    assert moved[inside].mean() > moved[~inside].mean() + 0.2
