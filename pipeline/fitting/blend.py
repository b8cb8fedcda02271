"""Weigh a model's terms against each other, on rows that none of them has learned."""

import numpy as np
import scipy

from pipeline.objectives.objective import Loss, Squared
from pipeline.numerics.arrays import HostArray

# Before any row is seen, a share is expected to lie about this far from an equal one, and their
# sum this far from 1. Each term is sound by itself, so a few lucky rows must not inflate them all.
_DOUBT, _DOUBT_OF_SUM = 0.3, 0.07
_LEAST_SHARE = 0.02


def shares(
    loss: Loss, terms: HostArray, y: HostArray, weight: HostArray, constant: HostArray
) -> HostArray:
    """Find the shares s ≥ 0 for which constant + Σ s · (term - constant) has the least loss.

    `terms` is terms × rows × outputs, and the result terms × outputs. Each regression target gets
    its own shares, and all classes have the same.
    """
    if not loss.is_quadratic:
        return np.repeat(_shares(loss, terms, y, weight, constant)[:, None], loss.width, axis=1)
    alone = [(terms[:, :, [k]], y[:, [k]], weight, constant[[k]]) for k in range(loss.width)]
    return np.column_stack([_shares(Squared(1), *each) for each in alone])


def _shares(
    loss: Loss, terms: HostArray, y: HostArray, weight: HostArray, constant: HostArray
) -> HostArray:
    terms, y, equal = (
        terms.astype(float) - constant,
        y.astype(float),
        np.full(len(terms), 1 / len(terms)),
    )
    weight = weight / weight.sum(dtype=float)
    # A squared error becomes a log likelihood when it is divided by the noise's variance.
    noise = 2 * min(weight @ loss.each(y, constant + term) for term in terms)
    spread = weight @ loss.each(y, constant + 0 * terms[0])
    unit = (max(noise, 1e-12 * spread) or 1) if loss.is_quadratic else 1
    prior = weight @ weight * (np.eye(len(terms)) / _DOUBT**2 + 1 / _DOUBT_OF_SUM**2)

    def objective(tried: HostArray) -> tuple[float, HostArray]:
        outputs, gap = constant + np.tensordot(tried, terms, 1), tried - equal
        slope = -np.tensordot(terms, loss.slopes(y, outputs, weight).descent, 2)
        mean = weight @ loss.each(y, outputs)
        return mean / unit + gap @ prior @ gap / 2, slope / unit + prior @ gap

    def best(allowed: HostArray) -> HostArray:
        bounds = [(0, None if free else 0) for free in allowed]
        found = scipy.optimize.minimize(
            objective, equal * allowed, jac=True, bounds=bounds, tol=1e-10
        )
        return np.asarray(found.x)

    found = best(equal > 0)
    return found if (found >= _LEAST_SHARE).all() else best(found >= min(_LEAST_SHARE, found.max()))
