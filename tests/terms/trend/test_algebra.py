"""The trend's fast paths, against plain dense algebra."""

import numpy as np
import pytest

from pipeline.terms.trend import levels, series, solving
from pipeline.terms.trend.curves import TrendCurve
from pipeline.terms.trend.effects import CurveDesign
from pipeline.terms.trend.roles import Roles
from pipeline.terms.trend.time_scale import TimeScale

DAY = 86_400


def rows_of(count=600):
    """Make rows of a time, a number with gaps, and a category."""
    rng = np.random.default_rng(0)
    rows = np.c_[np.arange(count) * DAY, rng.normal(size=count), rng.integers(3, size=count)]
    rows[::17, 1] = np.nan
    return rows


def test_a_curve_joins_each_categorys_heights_by_straight_lines():
    rows, knots = rows_of(), np.array([0.1, 0.4, 0.5, 0.9])
    heights = np.random.default_rng(1).normal(size=(2, 4, 1))
    curve = TrendCurve(1, knots, 0.45, 1.0, 2, np.array([0.0, 2.0]), heights)
    x = np.nan_to_num(rows[:, 1], nan=0.45) % 1
    each = [np.interp(x, knots, own[:, 0]) for own in heights]
    expected = np.select([rows[:, 2] == 0, rows[:, 2] == 2], each, 0)
    np.testing.assert_allclose(curve.scores(rows)[:, 0], expected, atol=1e-12)
    np.testing.assert_allclose(curve.hats(rows) @ heights.ravel(), expected, atol=1e-12)


def test_a_design_is_its_curves_and_solves_as_a_gaussian_process():
    rows, rng = rows_of(), np.random.default_rng(1)
    roles, scale = (
        Roles(0, ["week", "year"], [1], {2: np.arange(3.0)}, []),
        TimeScale.of(rows[:, 0]),
    )
    z, weight = rng.normal(size=len(rows)), rng.uniform(0.5, 2, len(rows))
    design = CurveDesign.of(rows, z[:, None], roles, scale)
    x = design @ np.eye(len(design.owners))
    gram, both = design.gram(z, weight), np.c_[x, z]
    np.testing.assert_allclose(gram, both.T @ (both * weight[:, None]), atol=1e-9)

    priors = levels.priors(-scale.ages(design.effects[0].curve.knots), 1 / 48, 0.01, 0.2)
    penalties, count = rng.uniform(1, 9, x.shape[1]), priors.shape[1]
    found = solving.solved(gram, penalties, priors)
    for prior, coefficients in zip(priors, found, strict=True):
        covariance = np.diag(1 / penalties)
        covariance[:count, :count] = prior
        expected = covariance @ x.T @ np.linalg.solve(x @ covariance @ x.T + np.diag(1 / weight), z)
        np.testing.assert_allclose(coefficients, expected, atol=1e-7)
    summed = sum(curve.scores(rows) for curve in design.curves(found.T))
    np.testing.assert_allclose(summed, x @ found.T, atol=1e-9)


def test_every_way_of_moving_is_a_covariance_with_the_jitter_asked_for():
    priors = levels.priors(np.linspace(-1, 1, 97), 1 / 48, 0.3, 0.0)
    np.testing.assert_allclose(priors[:, 5, 5] + priors[:, 6, 6] - 2 * priors[:, 5, 6], 0.3)
    assert np.linalg.eigvalsh(levels.priors(np.linspace(-1, 1, 97), 1 / 48, 0.3, 2.0)).min() > -1e-9


def test_one_factor_gives_the_forecast_from_every_cut():
    rng, prior = np.random.default_rng(0), levels.priors(np.linspace(-1, 0, 9), 1 / 9, 0.2, 1.0) + 1
    covariances, means = (
        prior[:, None] + np.eye(9) * rng.uniform(1, 2, (3, 1, 9)),
        rng.normal(size=(3, 9)),
    )
    found = series.forecasts(covariances, means)
    for cut in (2, 7):
        solved = np.linalg.solve(covariances[:, :, :cut, :cut], means[None, :, :cut, None])
        expected = (covariances[:, :, cut:, :cut] @ solved)[..., 0]
        np.testing.assert_allclose(found[:, :, cut:, cut - 1], expected, atol=1e-9)


@pytest.mark.parametrize("times", [np.arange(500.0), np.arange(500.0) // 200, np.r_[-1e9, 1:500]])
def test_a_time_scale_spans_the_history_but_for_a_stray_date(times):
    scale = TimeScale.of(times)
    assert 0.95 * np.ptp(times[1:]) <= scale.span <= 1.6 * np.ptp(times[1:])
    periods = scale.periods(times, 16)
    assert np.bincount(periods).all()
    assert min(16, len(set(times))) - 1 <= periods[-1] + 1 <= 17
