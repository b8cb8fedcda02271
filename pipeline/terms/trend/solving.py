"""Fit the level, the cycles and the inputs' effects together, and choose by rolling origin.

Newton's method first finds the effects' variances, with a level that walks at random. Around that
fit the loss is a weighted squared error, so one Gram matrix for each period of the history gives
the forecast from any cut, and its error, for any stiffness, damping, penalty and half-life.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from pipeline.numerics.arrays import HostArray
from pipeline.objectives.objective import Objective
from pipeline.terms.trend import levels, series
from pipeline.terms.trend.curves import TrendCurve
from pipeline.terms.trend.effects import CurveDesign
from pipeline.terms.trend.roles import Roles
from pipeline.terms.trend.time_scale import TimeScale

_PERIODS, _ROUNDS = 16, 6
# How often a row's weight halves over the history, and what multiplies the inputs' variances.
_FADINGS, _TRUST = np.array([0, 2.5, 8]), (1e-9, 0.02, 1.0)
_FREE = 1e-9  # the penalty of the constant


@dataclass(frozen=True)
class Sample:
    """These are rows of the table in the order of their time, with what is to be learned."""

    rows: HostArray
    y: HostArray
    weight: HostArray
    base: HostArray  # the scores that the curves add to


@dataclass(frozen=True)
class FittedCurves:
    """These curves were fitted to a sample. The rest is what rolling origin found."""

    curves: list[TrendCurve]
    scale: TimeScale
    fading: float  # the halvings of a row's weight in one span of the history
    forecasts: list[tuple[slice, HostArray]]  # some of the sample's rows, and their scores


@dataclass(frozen=True)
class _Variances:
    """These are the variances of one score's noise, and of each effect's coefficients."""

    noise: float
    effects: HostArray  # the level's is that of its change from one knot to the next

    @classmethod
    def guessed(cls, gram: HostArray, rows: int, effects: int) -> "_Variances":
        spread = _spread(gram)
        return cls(spread * gram[-2, -2] / rows / 2, np.r_[0.01, [0.1] * (effects - 1)] * spread)


def fitted(objective: Objective, sample: Sample, roles: Roles) -> FittedCurves:
    """Fit every score of the objective, each with choices of its own."""
    scale = TimeScale.of(times := sample.rows[:, roles.time])
    design, periods = (
        CurveDesign.of(sample.rows, sample.y, roles, scale),
        scale.periods(times, _PERIODS),
    )
    starts = periods.searchsorted(np.arange(periods[-1] + 2))
    ages = np.bincount(periods, scale.ages(times).clip(0, 1)) / np.diff(starts)
    parts = [(part := slice(*ends), design[part]) for ends in itertools.pairwise(starts)]
    pilot, variances = _pilot(objective, sample, design)
    goals, weights = _working(objective, sample, design @ pilot)
    chosen, odds = [], levels.odds(roles.hides_seasons)
    for k, own in enumerate(variances):
        grams = np.array([x.gram(goals[at, k], weights[at, k] / own.noise) for at, x in parts])
        priors = _level_priors(design, scale, pilot[:, k], own)
        chosen.append(_averaged(design, grams, ages, priors, odds, own))
    *earlier, last = np.stack([coefficients for coefficients, _ in chosen], axis=-1)
    judged = [slice(starts[cut], starts[end]) for cut, end in levels.folds(len(parts))]
    pairs = zip(judged, earlier, strict=True)
    forecasts = [(at, sample.base[at] + design[at] @ coefficients) for at, coefficients in pairs]
    curves = [*design.curves(last), *_own_levels(objective, sample, roles, scale, design @ last)]
    return FittedCurves(curves, scale, float(np.mean([fading for _, fading in chosen])), forecasts)


def _own_levels(
    objective: Objective, sample: Sample, roles: Roles, scale: TimeScale, scores: HostArray
) -> Iterator[TrendCurve]:
    """Yield a curve for each column whose categories move apart, from what the others leave."""
    for by in roles.series:
        curve = series.template(sample.rows, roles.time, scale, by, roles.categories[by])
        goals, weights = _working(objective, sample, scores)
        each = zip((goals - scores).T, weights.T, strict=True)
        heights = np.stack([series.heights(curve, scale, sample.rows, *e) for e in each], axis=-1)
        if heights.any():
            change = replace(curve, heights=heights).scores(sample.rows)
            share = _step(objective, sample, scores, change)
            scores = scores + share * change
            yield replace(curve, heights=share * heights)


def _working(
    objective: Objective, sample: Sample, scores: HostArray
) -> tuple[HostArray, HostArray]:
    """Give the goals and weights whose squared error is like the loss, near these scores."""
    descent, curvature = objective.slopes(sample.y, sample.base + scores, sample.weight)
    curvature = np.maximum(curvature, 1e-3 * curvature.mean(axis=0) + 1e-30)
    return scores + descent / curvature, curvature


def _step(objective: Objective, sample: Sample, scores: HostArray, change: HostArray) -> float:
    """Find the share of a change to take: all, or halves of it until the loss does not rise."""

    def loss(share: float) -> float:
        moved = sample.base + scores + share * change
        return float(sample.weight @ objective.loss(sample.y, moved))

    share, before = 1.0, loss(0)
    while share > 1e-3 and not loss(share) <= before + 0.01 * abs(before):
        share /= 2
    return share


def _pilot(
    objective: Objective, sample: Sample, design: CurveDesign
) -> tuple[HostArray, list[_Variances]]:
    """Take Newton's steps, and with each an update of the variances."""
    owners, rows = design.owners, len(sample.rows)
    coefficients, scores = np.zeros((len(owners), objective.width)), np.zeros(sample.base.shape)
    grams, variances = list[HostArray](), list[_Variances]()
    for _ in range(_ROUNDS):
        if not (grams and objective.is_quadratic):
            goals, weights = _working(objective, sample, scores)
            grams = [design.gram(z, w) for z, w in zip(goals.T, weights.T, strict=True)]
        variances = variances or [_Variances.guessed(gram, rows, owners[-1]) for gram in grams]
        found = [_updated(owners, rows, *each) for each in zip(grams, variances, strict=True)]
        change = np.column_stack([best for best, _ in found]) - coefficients
        variances, moved = [own for _, own in found], design @ change
        share = 1.0 if objective.is_quadratic else _step(objective, sample, scores, moved)
        coefficients, scores = coefficients + share * change, scores + share * moved
    return coefficients, variances


def _updated(
    owners: HostArray, rows: int, gram: HostArray, variances: _Variances
) -> tuple[HostArray, _Variances]:
    """Solve, and take MacKay's step: a variance is a sum of squares over its degrees of freedom."""
    steps = np.diff(np.eye(count := int((owners == 0).sum())), axis=0)
    shape = np.eye(len(owners))
    shape[:count, :count] = steps.T @ steps + _FREE * np.eye(count)
    penalty = shape * _penalties(owners, variances)[:, None]
    inverse = np.linalg.inv(gram[:-1, :-1] / variances.noise + penalty)
    best = inverse @ gram[:-1, -1] / variances.noise
    freedom = np.bincount(owners, 1 - (inverse * penalty).sum(axis=1))
    left = max((signed := np.r_[best, -1]) @ gram @ signed, 1e-8 * gram[-1, -1], 1e-30)
    effects = np.bincount(owners, best * (shape @ best)) / np.maximum(freedom, 1e-3)
    bounded = effects[:-1].clip(1e-8 * _spread(gram), 10 * _spread(gram))
    return best, _Variances(left / max(rows - freedom.sum(), 1), bounded)


def _spread(gram: HostArray) -> float:
    """Give the mean square of the goals."""
    return max(float(gram[-1, -1] / gram[-2, -2]), 1e-12)


def _penalties(owners: HostArray, variances: _Variances) -> HostArray:
    return np.asarray(np.r_[1 / variances.effects, _FREE / variances.noise][owners])


def _level_priors(
    design: CurveDesign, scale: TimeScale, pilot: HostArray, own: _Variances
) -> HostArray:
    level, jitter = pilot[: len(scale.knots)], own.effects[0]
    if (changes := np.diff(level)).any():  # a steady slope is no jitter
        jitter *= max(changes.var() / (changes**2).mean(), 0.01)
    times = -scale.ages(design.effects[0].curve.knots)
    return levels.priors(times, 1 / max(len(changes), 1), jitter, level.var())


def _averaged(
    design: CurveDesign,
    grams: HostArray,
    ages: HostArray,
    priors: HostArray,
    odds: HostArray,
    variances: _Variances,
) -> tuple[HostArray, float]:
    """Average the choices' coefficients, from each cut and from the end, and their fading."""
    owners, folds = design.owners, levels.folds(len(grams))
    is_input = np.array([*(effect.is_input for effect in design.effects), False])[owners]
    penalties = [_penalties(owners, variances) / np.where(is_input, t, 1) for t in _TRUST]

    def solutions(cut: int) -> HostArray:
        """Give fadings × penalties × priors × columns."""
        fades = 0.5 ** np.outer(_FADINGS, ages[:cut] - ages[cut - 1])
        faded = np.tensordot(fades, grams[:cut], 1)
        return np.array([[solved(gram, each, priors) for each in penalties] for gram in faded])

    found = np.array([solutions(cut) for cut in [*(cut for cut, _ in folds), len(grams)]])
    errors = []
    for own, (cut, end) in zip(found, folds, strict=False):
        gram, own = grams[cut:end].sum(axis=0), own.reshape(-1, len(owners))
        signed = np.c_[own, -np.ones(len(own))]
        errors.append((signed @ gram * signed).sum(axis=1) + 1e-9 * gram[-1, -1])
    shares = levels.weights(np.reshape(errors, (len(folds), *found.shape[1:-1])), odds)
    return np.einsum("chtpj,htp->cj", found, shares), shares.sum(axis=(1, 2)) @ _FADINGS


def solved(gram: HostArray, penalties: HostArray, priors: HostArray) -> HostArray:
    """Solve for each prior of the level, after eliminating the other columns once."""
    count = priors.shape[1]
    level, others = np.r_[:count, -1], slice(count, -1)
    factor = scipy.linalg.cho_factor(
        gram[others, others] + np.diag(penalties[count:]), check_finite=False
    )
    through = scipy.linalg.cho_solve(factor, cross := gram[others, level], check_finite=False)
    left = gram[level][:, level] - cross.T @ through
    system = np.eye(count) + left[:-1, :-1] @ priors
    heights = (priors @ np.linalg.solve(system, left[None, :-1, -1:]))[:, :, 0]
    return np.column_stack([heights, through[:, -1] - heights @ through[:, :-1].T])
