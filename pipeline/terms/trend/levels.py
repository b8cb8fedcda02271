"""List the ways in which a level may move, as priors, and weigh them by their forecasts.

Time runs from -1, at the start of the history, to 0 at its end.
"""

import itertools
import math

import numpy as np

from pipeline.numerics.arrays import HostArray

# A choice is judged from each of these shares of the history, on the next quarter of it.
_CUTS, _HORIZON = (3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 15 / 16), 1 / 4
# The knots after the last row. A trend stops at the last of them.
FUTURE = np.array([1, 2, 4, 8, 12, 18, 24, 36, 48]) / 48
# How long a change of the level lasts, and how long its slope does.
LASTING, DAMPING = (0.0, 0.06, 0.25, math.inf), (0.0, 0.1, 0.5, 10.0)
# Choices whose errors differ by this share are about as good, and are averaged.
_ALIKE = 0.04


def priors(times: HostArray, step: float, jitter: float, spread: float) -> HostArray:
    """Give the level's covariance at these times for each of `ways()`, but for a constant.

    `jitter` is the variance of its change in one `step`, and `spread` that over the history.
    """

    def variogram(gap: HostArray) -> HostArray:
        white = jitter / 2 * (gap > 0)
        found = []
        for lasting, damping in ways():
            if not lasting:
                short = white
            elif lasting < math.inf:
                short = jitter / 2 * np.expm1(-gap / lasting) / math.expm1(-step / lasting)
            else:
                short = jitter / 2 * gap / step
            found.append(short + 12 * spread * _bend(gap, damping) / (_bend(1.0, damping) * 2 or 1))
        return np.array(found)

    own = variogram(abs(times + 0.5)[:, None])
    return np.asarray(own + own.mT - variogram(abs(times[:, None] - times)))


def folds(periods: int) -> list[tuple[int, int]]:
    """List, for each cut of a history of so many periods, the range of those that judge."""
    cuts, ahead = {round(share * periods) for share in _CUTS}, max(round(_HORIZON * periods), 1)
    return [(cut, min(cut + ahead, periods)) for cut in sorted(cuts - {0, periods})]


def ways() -> list[tuple[float, float]]:
    return list(itertools.product(LASTING, DAMPING))


def odds(hides_seasons: bool) -> HostArray:
    """Give the odds of each of `ways()`, before any forecast is seen.

    Changes tend to last, and slopes to fade. In less than a year, one that bends may be a season.
    """
    slopes = (1, 0.03, 0.03, 0.2) if hides_seasons else (1, 1, 0.5, 0.2)
    return np.outer((1, 0.5, 0.5, 2), slopes).ravel()


def weights(errors: HostArray, prior: HostArray) -> HostArray:
    """Weigh choices by their odds and their squared errors, which are cuts × their shape."""
    logs = mean_log(errors)
    found = prior * np.exp((logs.min() - logs) / _ALIKE)
    return np.asarray(found / found.sum())


def mean_log(errors: HostArray) -> HostArray:
    """Average in logarithms, so that a cut before a shock that none foresaw weighs no more."""
    return np.asarray(np.log(np.maximum(errors, 1e-300)).sum(axis=0) / max(len(errors), 1))


def _bend(gap: HostArray | float, damping: float) -> HostArray:
    """Give the variogram, up to a factor, of a level whose slope fades in this time."""
    return np.asarray(gap / damping + np.expm1(-gap / damping) if damping else 0 * gap)
