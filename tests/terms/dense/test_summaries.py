from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from pipeline import Fit
from pipeline.hidden.draw import piloted_layer
from pipeline.numerics.moments import Moments
from pipeline.scoring.scores import Ranking
from pipeline.terms.dense.algebra import tsqr
from pipeline.terms.dense.algebra.compressive import Compressive, HouseholderSketcher
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.pinv import PseudoInverse

RNG = np.random.default_rng(0)
X, Y, OMEGA = RNG.standard_normal((300, 3)), RNG.standard_normal((300, 2)), RNG.random((33, 12))
cuts = st.lists(st.integers(0, 300), max_size=6).map(sorted)


def solver(kind, x):
    design = Design.centred_on(piloted_layer(Fit(neurons=30).settled(), x), x)
    if kind == "compressive":
        return Compressive.conditioned_on(design, OMEGA, x)
    if kind == "reflected":
        return HouseholderSketcher(solver("compressive", x))
    return PseudoInverse(design) if kind == "pinv" else Exact(design)


def solved(method, summary):
    if isinstance(method, Compressive):
        summary = method.factored(summary)
    method = method.sketcher if isinstance(method, HouseholderSketcher) else method
    return np.vstack(method.finish(summary).solve(np.array([0.1])))


@pytest.mark.parametrize("kind", ["exact", "pinv", "compressive", "reflected"])
@given(cuts=cuts)
def test_where_blocks_are_cut_changes_nothing_even_if_some_are_empty(kind, cuts):
    method, rows = solver(kind, X), Rows(X, Y, np.linspace(0, 2, 300))
    parts = [method.summarise(rows[a:b]) for a, b in pairwise([0, *cuts, 300])]
    merged, whole = reduce(method.merge, parts), method.summarise(rows)
    np.testing.assert_allclose(solved(method, merged), solved(method, whole), atol=1e-8)


def test_sums_give_the_model_that_reflections_do():
    rows, methods = Rows(X, Y, np.linspace(0, 2, 300)), ("compressive", "reflected")
    models = (solved(m, m.summarise(rows)) for m in (solver(kind, X) for kind in methods))
    np.testing.assert_allclose(*models, atol=1e-8)


def test_cholesky_qr_gives_way_on_an_ill_conditioned_block():
    precision = np.dtype("float32")
    factor = tsqr.cholesky(X.T @ X, X.T @ Y, precision)
    np.testing.assert_allclose(abs(factor.qta), abs(np.linalg.qr(X)[0].T @ Y))
    nearly_twice = np.column_stack([X, X[:, 0] + 1e-3 * Y[:, 0]])
    assert tsqr.cholesky(nearly_twice.T @ nearly_twice, nearly_twice.T @ Y, precision) is None


@given(cut=st.integers(1, 299), decimals=st.integers(0, 4))
def test_auc_of_merged_blocks_is_scikit_learns_with_ties(cut, decimals):
    labels = (Y[:, 0] > 0).astype(int)
    margins = np.round(0.3 * (X[:, 0] + labels), decimals)
    merged = Ranking.of(margins[:cut], labels[:cut]) + Ranking.of(margins[cut:], labels[cut:])
    assert merged.auc() == pytest.approx(roc_auc_score(labels, margins), abs=1e-12)


@given(cut=st.integers(1, 299))
def test_moments_keep_their_digits_beside_a_large_offset(cut):
    merged = Moments.of(X[:cut] + 1e9) + Moments.of(X[cut:] + 1e9)
    np.testing.assert_allclose(merged.scale, X.std(axis=0), rtol=1e-6)


def test_mixing_again_mends_a_sketch_that_rows_unlike_the_pilot_spoil():
    x = np.column_stack([X, 300.0 * (np.arange(300) == 299)])
    layer = piloted_layer(Fit(neurons=29, activation="relu").settled(), x)
    rows, found = Rows(x, Y), {}
    for precision in "float32", "float64":
        given = rows.astype(precision)
        method = Compressive.conditioned_on(
            Design.centred_on(layer, given.x[:200]), OMEGA, given.x[:200]
        )
        if precision == "float32":
            sums = method.summarise(given)
            assert method.factored(sums) is None
            method = method.remixed(sums)
        found[precision] = solved(method, method.summarise(given))[:-1]
    np.testing.assert_allclose(*found.values(), atol=1e-3)
