"""Measure a column's importance: the rise in the loss on test rows when it is shuffled."""

from collections.abc import Sequence

import numpy as np

from pipeline.fitting.explaining.probe import Group, Probe, batch_rows
from pipeline.numerics.arrays import HostArray
from pipeline.objectives.squared import Squared


def loss_name(probe: Probe) -> str:
    objective = probe.model.objective
    return "standardised " * (objective.is_quadratic and len(probe.scale) > 1) + objective.loss_name


def losses(probe: Probe, scores: HostArray) -> HostArray:
    """Map scores of changes × rows × width to losses of changes × rows, in standard units."""
    y, objective = probe.raw.targets(probe.rows), probe.model.objective
    if _is_squared(probe):
        values = scores if probe.model.classifier else objective.linked(scores)
        return np.asarray((((values - y) / probe.scale) ** 2).mean(axis=2))
    return np.stack([objective.loss(y, each) for each in scores])


def _is_squared(probe: Probe) -> bool:
    return probe.model.objective.loss_name == Squared.loss_name


def unshuffled(probe: Probe) -> HostArray:
    return np.asarray(losses(probe, probe.scores([((), probe.rows[:, :0])]))[0])


def rises(probe: Probe, before: HostArray, groups: Sequence[Group]) -> HostArray:
    """Give each group's mean rise over the losses `before`, and its standard error: groups × 2.

    The rows are in random order, so each takes the values of the one before it, and never its own.
    """
    shares, count, found = probe.shares, len(probe.rows), []
    together = max(1, batch_rows(probe.raw) // count)
    for first in range(0, len(groups), together):
        some = groups[first : first + together]
        changes = [(group, np.roll(probe.rows[:, list(group)], 1, axis=0)) for group in some]
        each = losses(probe, probe.scores(changes)) - before
        mean = each @ shares
        variance = (each - mean[:, None]) ** 2 @ shares**2 * count / (count - 1)
        found.append(np.column_stack([mean, variance**0.5]))
    unit = probe.scale[0] ** 2 if len(probe.scale) == 1 and _is_squared(probe) else 1
    return np.asarray(np.concatenate(found) * unit)
