"""Carry a level on through further rows, and forecast it again from where they end.

Its earlier heights stay. Each further period moves it by that period's residuals, as a filter does.
"""

from dataclasses import replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.further_rows import FurtherRows, ScoredBlock
from pipeline.terms.recency import reached
from pipeline.terms.trend import levels, series
from pipeline.terms.trend.curves import TrendCurve
from pipeline.terms.trend.time_scale import PERIODS_OF_LEVEL

# A period's residuals are weighed against so many periods' rows that agree with the level so far.
_LEAST_MEMORY, _MOST_MEMORY = 0.25, 2.0
_RENEWED = 0.25  # after this share of the history, nothing is left of the earlier forecast
_FUTURE = len(levels.FUTURE)


def is_level(curve: TrendCurve, time: int) -> bool:
    """Tell a level, or the levels of a column's categories, from a cycle or an input's effect."""
    return curve.position == time and not curve.period and len(curve.knots) > _FUTURE


def continued(curve: TrendCurve, rows: FurtherRows, block: ScoredBlock) -> TrendCurve:
    """Give the curve that reaches to the end of these rows. Much earlier rows leave it alone."""
    past, future = np.split(curve.knots, [-_FUTURE])
    span = np.ptp(future) / np.ptp(levels.FUTURE)
    times, last = curve.values(block.rows), future[-1] - span * levels.FUTURE[-1]
    end = max(reached(times, last), past[-1])
    span, periods = span + end - last, PERIODS_OF_LEVEL if curve.by is None else series.PERIODS
    step = span / periods
    if not (recent := times > past[-1] - step).any():
        return curve
    added = np.linspace(past[-1], end, max(round((end - past[-1]) / step), 1) + 1)[1:]
    # A knot that is nearer than a step to the one before moves on, so short nights add few.
    moves = added[0] == past[-1] or (len(past) > 1 and added[0] - past[-2] < 1.5 * step)
    knots = np.r_[past[: len(past) - moves], added, end + span * levels.FUTURE]
    heights = np.apply_along_axis(lambda own: np.interp(knots, curve.knots, own), 1, curve.heights)
    heights, first = heights / rows.unit, len(past) - moves
    nearest = np.searchsorted((added[1:] + added[:-1]) / 2, times[recent])
    shifts, noise = _shifts(curve, rows, block[recent], nearest, len(added), periods)
    heights[:, first:] += np.pad(shifts, ((0, 0), (0, _FUTURE), (0, 0)), "edge")
    renewed = min((end - last) / (_RENEWED * span), 1)
    for own, variance in zip(np.moveaxis(heights, 2, 0), noise / rows.curvature, strict=True):
        forecast = series.forecast(own[:, :-_FUTURE], (knots - end) / span, variance)
        own[:, -_FUTURE:] += renewed * (forecast - own[:, -_FUTURE:])
    return replace(curve, knots=knots, fill=end, heights=heights * rows.unit)


def _shifts(
    curve: TrendCurve,
    rows: FurtherRows,
    block: ScoredBlock,
    period: HostArray,
    count: int,
    periods: int,
) -> tuple[HostArray, HostArray]:
    """Give what the level gains, as categories × periods × scores, and the rows' dispersion."""
    (category, known), size = curve.categories(block.rows), len(curve.codes)
    category = np.where(known, category, size)
    noise = block.dispersion(category * count + period)
    changes = np.diff(curve.heights[:, :-_FUTURE] / rows.unit, axis=1, prepend=np.nan)[:, 1:]
    jitter = (changes**2).sum(axis=(0, 1)) / max(changes[..., 0].size, 1) + 1e-30
    usual = rows.curvature * rows.earlier / (periods * size)
    penalty = np.clip(noise / jitter, _LEAST_MEMORY * usual, _MOST_MEMORY * usual)
    penalties = np.tile(penalty + rows.curvature, (size + 1, 1))
    found = [np.zeros(penalties.shape)]
    for own in (period == number for number in range(count)):
        some = replace(block[own], scores=block.scores[own] + found[-1][category[own]])
        found.append(found[-1] + some.shifts(category[own], penalties))
    return np.stack(found[1:], axis=1)[:-1], noise
