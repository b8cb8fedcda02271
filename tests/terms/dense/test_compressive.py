"""The compressive solver is ridge regression within a range that a sample's sketch finds."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline import Fit
from pipeline.terms.dense.algebra import sketches
from pipeline.terms.dense.algebra.costs import Shape
from tests import reference
from tests.terms.in_process import blocks, fitted

TRAIN, RANK = 9000, 15
STEP = Fit(neurons=60, weights="gaussian", solver="compressive", rank=RANK, test_rows=1000)


def iterating(monkeypatch, favoured):
    monkeypatch.setattr(Shape, "favours_iterating", lambda *_: favoured)


def naive_range(h, step, raw):
    """Take the right singular vectors of Halko's B, for the rows of the sample."""
    picked = [b.start + raw.split.sample(b, 4096, "range") for b in raw.holding(test=False)]
    sample = h[np.concatenate(picked)]
    sample = sample - sample.mean(axis=0)
    omega = sketches.draw(step.sketch, h.shape[1], RANK + step.oversampling, step.seed)
    q = np.linalg.qr(sample @ (omega if isinstance(omega, np.ndarray) else omega.dense()))[0]
    return np.linalg.svd(q.T @ sample, full_matrices=False)[2][:RANK].T


@pytest.mark.parametrize("iterates", [False, True])
@pytest.mark.parametrize(
    ("classes", "sketch", "precision", "tolerance"),
    [(None, "auto", "float64", 1e-6), (3, "sparse", "float64", 1e-6), (2, "auto", "float32", 3e-3)],
)
def test_either_way_gives_ridge_regression_on_all_rows_within_the_samples_range(
    monkeypatch, iterates, classes, sketch, precision, tolerance
):
    iterating(monkeypatch, iterates)
    monkeypatch.setattr(Shape, "passes_worth", lambda *_: 40)
    x, y = reference.table(TRAIN + 1000, classes=classes)
    step = replace(STEP, sketch=sketch, precision=precision, penalty=0.5)
    step = replace(step, convergence=(tolerance / 10) ** 2)
    fit = fitted(step, x, y, classes)
    h, goal = reference.hidden(fit, x), np.eye(classes)[y] if classes else y[:, None]
    within = h @ naive_range(h, step, blocks(step, x, y, classes))
    beta, intercept = reference.ridge(within[:TRAIN], goal[:TRAIN], 0.5)
    expected = within @ beta + intercept
    np.testing.assert_allclose(reference.predict(fit, x), expected, atol=tolerance * goal.std())
    assert fit["rank"] == RANK
    assert fit.attrs["leave_one_out"].startswith("generalised" if iterates else "approximate")


def test_passes_that_do_not_converge_give_way_to_the_gram_matrix_in_the_range(monkeypatch):
    table, fits = reference.table(TRAIN + 1000), []
    monkeypatch.setattr(Shape, "passes_worth", lambda *_: 1)
    for iterates in False, True:
        iterating(monkeypatch, iterates)
        fits.append(fitted(replace(STEP, convergence=1e-12), *table))
    np.testing.assert_array_equal(*map(reference.stored_beta, fits))
    assert fits[1]["passes"] == 1


def test_the_range_sees_the_few_rows_that_have_weight():
    x, y = reference.table(TRAIN + 1000)
    weight = (np.arange(len(x)) % 750 == 0).astype(float)
    step = replace(STEP, penalty=0.5, precision="float64")
    found, exact = (fitted(s, x, y, weight=weight) for s in (step, replace(step, solver="exact")))
    np.testing.assert_allclose(*map(reference.stored_beta, (found, exact)), atol=1e-6)


def test_an_automatic_rank_from_a_sample_says_what_it_misses_of_all_rows():
    table = reference.table(TRAIN + 1000)
    step = replace(STEP, neurons=200, rank="auto", tolerance=0.05)
    sampled, whole = (fitted(s, *table) for s in (step, replace(step, solver="halko")))
    assert int(sampled["rank"]) == pytest.approx(int(whole["rank"]), abs=2)
    assert float(sampled["missed"]) == pytest.approx(float(whole["missed"]), rel=0.1)


def test_omega_is_sparse_by_default_only_where_that_is_quicker():
    wide, narrow = sketches.draw("auto", 1000, 200, 0), sketches.draw("auto", 1000, 20, 0)
    np.testing.assert_array_equal(wide.dense(), sketches.draw("sparse", 1000, 200, 0).dense())
    np.testing.assert_array_equal(narrow, sketches.draw("gaussian", 1000, 20, 0))


@pytest.mark.parametrize(
    ("outputs", "rank", "iterates"), [(1, 200, True), (1, 20, False), (30, 200, False)]
)
def test_passes_replace_the_projection_only_where_they_are_thinner(outputs, rank, iterates):
    assert Shape(10**6, 18, outputs, 1018, rank=rank).favours_iterating(16_384) == iterates
