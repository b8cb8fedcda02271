"""Weigh a model's terms against each other, on rows that none of them has learned."""

from typing import NamedTuple

import numpy as np
import scipy

from pipeline.numerics.arrays import HostArray
from pipeline.objectives.objective import ClassObjective, Objective
from pipeline.terms.targets import ScaledTargets

_LEAST_SHARE = 0.02


class SharePrior(NamedTuple):
    """Before any row is seen, the shares are expected to be equal, and to have this sum."""

    total: float
    doubt: float  # how far a share may lie from an equal one
    doubt_of_sum: float


# Each term is sound by itself, so a few lucky rows must not inflate them all.
_USUAL = SharePrior(1, 0.3, 0.07)
# A trend is sound without them. Rows that are near in time err alike, and so tell less.
_ON_A_TREND = SharePrior(0.6, 0.18, 0.15)


def held_back_shares(
    targets: ScaledTargets, table_rows: HostArray, adds: HostArray, *offers: HostArray
) -> HostArray:
    """Find the `shares` of all versions of the terms, from their scores for these rows."""
    starts = targets.starts(table_rows)
    given = targets.objective, np.concatenate(offers), *targets.goals(table_rows), starts
    return shares(*given, _ON_A_TREND if targets.recency else _USUAL, adds)


def scores(starts: HostArray, shares: HostArray, *offers: HostArray) -> HostArray:
    """Give the blend's learned scores for the rows of the offers."""
    return np.asarray(starts + (shares[:, None] * (np.concatenate(offers) - starts)).sum(axis=0))


def shares(
    objective: Objective,
    terms: HostArray,
    y: HostArray,
    weight: HostArray,
    constant: HostArray,
    expected: SharePrior = _USUAL,
    adds: HostArray | None = None,
) -> HostArray:
    """Find the shares s ≥ 0 for which constant + Σ s · (term - constant) has the least loss.

    `terms` is terms × rows × outputs, and the result terms × outputs. Each regression target gets
    its own shares, and all classes have the same. The constant may differ from row to row. `adds`
    marks the terms that only add to the others, and so have no part in the expected sum.
    """
    whole = np.ones(len(terms), bool) if adds is None else ~adds
    if isinstance(objective, ClassObjective):
        return np.repeat(
            _shares(objective, terms, y, weight, constant, expected, whole)[:, None],
            objective.width,
            axis=1,
        )
    alone = [
        (terms[:, :, [k]], y[:, [k]], weight, constant[..., [k]]) for k in range(objective.width)
    ]
    return np.column_stack(
        [_shares(objective.of_output(k), *each, expected, whole) for k, each in enumerate(alone)]
    )


def _shares(
    objective: Objective,
    terms: HostArray,
    y: HostArray,
    weight: HostArray,
    constant: HostArray,
    expected: SharePrior,
    whole: HostArray,
) -> HostArray:
    terms, y, equal = (
        terms.astype(float) - constant,
        y.astype(float),
        np.where(whole, 1, whole.sum() - 1 or 0.5) * expected.total / whole.sum(),
    )
    weight = weight / weight.sum(dtype=float)

    def noise(term: HostArray) -> float:
        descent, curvature = objective.slopes(y, constant + term, np.ones(len(y)))
        return float(weight @ (descent**2).sum(axis=1) / (weight @ curvature.mean(axis=1)))

    # A loss becomes a log likelihood when it is divided by the noise's variance.
    best_term = min(terms, key=lambda term: weight @ objective.loss(y, constant + term))
    is_likelihood = isinstance(objective, ClassObjective) and not objective.is_quadratic
    unit = 1 if is_likelihood else max(noise(best_term), 5e-13 * noise(0 * best_term)) or 1
    prior = (
        weight
        @ weight
        * (
            np.eye(len(terms)) / expected.doubt**2
            + np.outer(whole, whole) / expected.doubt_of_sum**2
        )
    )

    def penalised(tried: HostArray) -> tuple[float, HostArray]:
        outputs, gap = constant + np.tensordot(tried, terms, 1), tried - equal
        slope = -np.tensordot(terms, objective.slopes(y, outputs, weight).descent, 2)
        mean = weight @ objective.loss(y, outputs)
        return mean / unit + gap @ prior @ gap / 2, slope / unit + prior @ gap

    def best(allowed: HostArray) -> HostArray:
        bounds = [(0, None if free else 0) for free in allowed]
        found = scipy.optimize.minimize(
            penalised, equal * allowed, jac=True, bounds=bounds, tol=1e-10
        )
        return np.asarray(found.x)

    found = best(equal > 0)
    return found if (found >= _LEAST_SHARE).all() else best(found >= min(_LEAST_SHARE, found.max()))
