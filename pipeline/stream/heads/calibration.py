"""Correct a learner's doubt in its best class by how often such answers have lately been wrong.

The *doubt* of an answer is the probability of all other classes. For each class, knots at even
steps of √(-ln doubt) keep two faded sums: the wrong answers, and those that were expected.
Their ratio scales the doubt, but never so far that another class becomes the best.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.stream.row_loops import TINY, inlined

KNOTS, KNOT_SPACING = 24, 0.125
KNOT_MEMORY = 2000  # in answers near that knot
PRIOR_ERRORS = 3.0  # added to both sums, so that few labels change little
KEPT_LEAD = 0.1  # the least share of its lead that the best class keeps, so rows keep their order


def blank(outputs: int) -> HostArray:
    """Make the sums (outputs, knots, 2) that change no probability."""
    return np.zeros((outputs, KNOTS, 2))


@inlined
def calibrate(
    sums: HostArray, opinion: HostArray, least: float, count: int, best: int, shares: HostArray
) -> None:
    """Fill `shares` with probabilities, from the first `count` of an opinion raised to `least`."""
    total, doubt, second = _weighed(opinion, least, count, best)
    (knot, beyond), ratio = _place(doubt), 0.0
    for side in range(2):
        wrong, expected = sums[best, knot + side, 0], sums[best, knot + side, 1]
        ratio += abs(1 - side - beyond) * (wrong + PRIOR_ERRORS) / (expected + PRIOR_ERRORS)
    lead = 1 - doubt - second
    ratio = min(ratio, (1 - KEPT_LEAD * lead) / (doubt + second + TINY))
    for k in range(count):
        shares[k] = 1 - ratio * doubt if k == best else ratio * max(opinion[k], least) / total


@inlined
def record(sums: HostArray, opinion: HostArray, least: float, count: int, label: float) -> None:
    """Learn how an opinion fared, as it was given. One of zeros came before any label."""
    best = best_output(opinion, count)
    if best < 0 or opinion[best] <= 0:
        return
    doubt = _weighed(opinion, least, count, best)[1]
    knot, beyond = _place(doubt)
    for side in range(2):
        weight, at = abs(1 - side - beyond), knot + side
        kept = 1 - weight / KNOT_MEMORY
        wrong = kept * sums[best, at, 0] + weight * (label != best)
        expected = kept * sums[best, at, 1] + weight * doubt
        sums[best, at, 0], sums[best, at, 1] = wrong * (wrong > TINY), expected * (expected > TINY)


@inlined
def best_output(opinion: HostArray, count: int) -> int:
    """Find the greatest of the first `count` outputs, or give -1 after divergence."""
    best = 0
    for k in range(count):
        if not np.isfinite(opinion[k]):
            return -1
        best = k if opinion[k] > opinion[best] else best
    return best


@inlined
def _weighed(opinion: HostArray, least: float, count: int, best: int) -> tuple[float, float, float]:
    """Give an opinion's total, and as shares of that its doubt and its second class."""
    others, second = 0.0, 0.0
    for k in range(count):
        if k != best:
            others, second = others + max(opinion[k], least), max(second, opinion[k], least)
    total = others + max(opinion[best], least)
    return total, others / total, second / total


@inlined
def _place(doubt: float) -> tuple[int, float]:
    """Give the knot before a doubt, and the share of the way from there to the next."""
    place = min(np.sqrt(-np.log(doubt)) / KNOT_SPACING, KNOTS - 1) if doubt > 0 else KNOTS - 1
    knot = min(int(place), KNOTS - 2)
    return knot, place - knot
