"""Give each category of a column, such as each shop, a level and a trend of its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.trend import levels
from pipeline.terms.trend.curves import TrendCurve
from pipeline.terms.trend.time_scale import TimeScale

PERIODS, MOST_SERIES = 24, 4096
_JUDGED_SERIES, _FEWEST_PERIODS, _FEWEST_REPEATS = 128, 4, 10
_FIXED = 4  # the variance of a category's usual level, in mean squares of the residuals
# Levels that move must lower the forecasts' squared error by this share, against fixed ones.
_LEAST_GAIN = 0.01
_DOUBT = 0.1  # the variance of a stored height, in mean squares of the level's changes


def template(rows: HostArray, time: int, scale: TimeScale, by: int, codes: HostArray) -> TrendCurve:
    """Make the curve without heights, whose knots lie in the middle of each period."""
    periods, times = scale.periods(rows[:, time], PERIODS), rows[:, time].clip(scale.knots[0])
    middles = np.bincount(periods, times) / np.bincount(periods)
    curve = scale.curve(time, np.minimum(middles, scale.knots[-1]))
    return replace(curve, by=by, codes=np.sort(codes[:MOST_SERIES]))


def heights(
    curve: TrendCurve, scale: TimeScale, rows: HostArray, residual: HostArray, weight: HostArray
) -> HostArray:
    """Smooth and forecast each category's mean residuals. They are 0 if that does not pay."""
    cells = _PeriodMeans.of(curve, scale, rows, residual, weight)
    if len(curve.knots) - len(levels.FUTURE) < _FEWEST_PERIODS or not cells:
        return np.zeros((len(curve.codes), len(curve.knots)))
    return cells.heights(-scale.ages(curve.knots), _LEAST_GAIN)


def forecast(past: HostArray, times: HostArray, noise: float) -> HostArray:
    """Forecast levels, categories × periods, at the `times` that follow those of their periods.

    `noise` is the variance of a row about its level.
    """
    means = past - (usual := past.mean(axis=1, keepdims=True))
    if past.shape[1] < _FEWEST_PERIODS or not (size := float(np.mean(means**2))):
        return past[:, -1:].repeat(len(times) - past.shape[1], axis=1)
    doubts = np.full(past.shape, _DOUBT * np.mean(np.diff(past) ** 2))
    cells = _PeriodMeans(means, np.ones(past.shape), doubts, size, noise)
    return np.asarray(usual + cells.heights(times, -np.inf)[:, past.shape[1] :])


def forecasts(covariances: HostArray, means: HostArray) -> HostArray:
    """Give each period's expected mean (second last axis) given those up to each one (last axis).

    With the Cholesky factor L of the means' covariance, and e = L⁻¹ means, that of period j given
    periods up to c is Σ L[j, i] e[i] over i ≤ c.
    """
    factors = np.linalg.cholesky(covariances)
    news = np.zeros(factors.shape[:-1])
    for j in range(means.shape[-1]):
        seen = np.einsum("...i,...i->...", factors[..., j, :], news)
        news[..., j] = (means[..., j] - seen) / factors[..., j, j]
    return np.asarray((factors * news[..., None, :]).cumsum(axis=-1))


@dataclass(frozen=True)
class _PeriodMeans:
    """These are the mean residuals of categories × periods, with their weights and variances."""

    means: HostArray
    weights: HostArray
    doubts: HostArray
    size: float  # the mean square of all residuals
    within: float  # and the part of it that lies within the cells

    @classmethod
    def of(
        cls,
        curve: TrendCurve,
        scale: TimeScale,
        rows: HostArray,
        residual: HostArray,
        weight: HostArray,
    ) -> Self | None:
        category, known = curve.categories(rows)
        periods, weight = scale.periods(curve.values(rows), PERIODS), weight * known
        if not (whole := weight @ residual**2):
            return None
        count = periods[-1] + 1
        weights, sums, sizes = (
            np.bincount(category * count + periods, each, len(curve.codes) * count).reshape(
                -1, count
            )
            for each in (weight, weight * residual, known)
        )
        means, freedom = sums / np.maximum(weights, 1e-300), known.sum() - np.count_nonzero(sizes)
        within, size = max(whole - (means * sums).sum(), 1e-9 * whole), whole / weight.sum()
        noise = within / freedom if freedom > _FEWEST_REPEATS else whole / known.sum() / 2
        doubts = noise / np.maximum(weights, 1e-6 * noise / size)
        return cls(means, weights, doubts, size, within / weight.sum())

    @property
    def noises(self) -> HostArray:
        return np.asarray(self.doubts[:, :, None] * np.eye(self.means.shape[1]))

    @property
    def jitter(self) -> float:
        return self._variance(np.diff(self.means), self.doubts[:, 1:] + self.doubts[:, :-1])

    @property
    def spread(self) -> float:
        usual = np.average(self.means, 1, 1 / self.doubts, keepdims=True)
        return self._variance(self.means - usual, self.doubts)

    def heights(self, times: HostArray, least_gain: float) -> HostArray:
        """Average the priors' levels at these times, or give 0 if fixed levels forecast as well."""
        total, count = np.zeros((len(self.means), len(times))), self.means.shape[1]
        moving = levels.priors(times, 1 / count, self.jitter, self.spread)
        priors = np.concatenate([0 * moving[:1], moving]) + _FIXED * self.size
        errors = self.errors(priors[:, :count, :count])
        if (logs := levels.mean_log(errors)).min() > logs[0] - least_gain:
            return total
        shares = levels.weights(errors, np.r_[1, levels.odds(hides_seasons=False)])
        for prior, share in zip(priors, shares, strict=True):
            solved = np.linalg.solve(prior[:count, :count] + self.noises, self.means[:, :, None])
            total += share * solved[:, :, 0] @ prior[:count]
        return total

    def errors(self, priors: HostArray) -> HostArray:
        """Give the squared error of each prior's forecasts for some categories: cuts × priors."""
        some = np.argsort(-self.weights.sum(axis=1), kind="stable")
        some = some[:: -(-len(some) // _JUDGED_SERIES)]
        means, errors = self.means[some], []
        found = forecasts(priors[:, None] + self.noises[some], means)
        for cut, end in levels.folds(means.shape[1]):
            if (weights := self.weights[some, cut:end]).any():
                misses = (found[:, :, cut:end, cut - 1] - means[:, cut:end]) ** 2
                errors.append(self.within + np.tensordot(misses, weights) / weights.sum())
        return np.reshape(errors, (-1, len(priors)))

    def _variance(self, gaps: HostArray, doubts: HostArray) -> float:
        """Estimate the variance of what these gaps measure, less that of their measurement."""
        found = np.average(gaps**2 - doubts, weights=1 / (doubts + self.size) ** 2)
        return max(float(found), 1e-4 * self.size)
