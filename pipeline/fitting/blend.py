"""Weigh a model's terms against each other, on rows that none of them has learned."""

from dataclasses import replace

import numpy as np
import scipy

from pipeline.numerics.arrays import HostArray
from pipeline.objectives.objective import ClassObjective, Objective
from pipeline.terms.targets import ScaledTargets

# Before any row is seen, a share is expected to lie about this far from an equal one, and their
# sum this far from 1. Each term is sound by itself, so a few lucky rows must not inflate them all.
_DOUBT, _DOUBT_OF_SUM = 0.3, 0.07
_LEAST_SHARE = 0.02


def held_back_shares(
    targets: ScaledTargets, table_rows: HostArray, *offers: HostArray
) -> HostArray:
    """Find the `shares` of all versions of the terms, from their scores for these rows."""
    starts = targets.starts(table_rows)
    return shares(targets.objective, np.concatenate(offers), *targets.goals(table_rows), starts)


def predictions(
    targets: ScaledTargets, starts: HostArray, shares: HostArray, *offers: HostArray
) -> HostArray:
    """Give the blend's predictions for the rows of the offers."""
    scores = starts + (shares[:, None] * (np.concatenate(offers) - starts)).sum(axis=0)
    return np.asarray(targets.objective.linked(scores * targets.unit + targets.origin))


def shares(
    objective: Objective, terms: HostArray, y: HostArray, weight: HostArray, constant: HostArray
) -> HostArray:
    """Find the shares s ≥ 0 for which constant + Σ s · (term - constant) has the least loss.

    `terms` is terms × rows × outputs, and the result terms × outputs. Each regression target gets
    its own shares, and all classes have the same. The constant may differ from row to row.
    """
    if isinstance(objective, ClassObjective):
        return np.repeat(
            _shares(objective, terms, y, weight, constant)[:, None], objective.width, axis=1
        )
    alone = [
        (terms[:, :, [k]], y[:, [k]], weight, constant[..., [k]]) for k in range(objective.width)
    ]
    return np.column_stack([_shares(replace(objective, outputs=1), *each) for each in alone])


def _shares(
    objective: Objective, terms: HostArray, y: HostArray, weight: HostArray, constant: HostArray
) -> HostArray:
    terms, y, equal = (
        terms.astype(float) - constant,
        y.astype(float),
        np.full(len(terms), 1 / len(terms)),
    )
    weight = weight / weight.sum(dtype=float)
    # A squared error becomes a log likelihood when it is divided by the noise's variance.
    noise = 2 * min(weight @ objective.loss(y, constant + term) for term in terms)
    spread = weight @ objective.loss(y, constant + 0 * terms[0])
    unit = (max(noise, 1e-12 * spread) or 1) if objective.is_quadratic else 1
    prior = weight @ weight * (np.eye(len(terms)) / _DOUBT**2 + 1 / _DOUBT_OF_SUM**2)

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
