"""Pose any loss, on top of any offsets, as the weighted least squares of one Newton step."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu
from pipeline.objectives.objective import Slopes
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import Term

_FLATTEST = 1e-6  # of a row's curvature, in usual ones


@dataclass(frozen=True)
class WorkingResponse:
    """This maps a table's rows to the targets and weights of iteratively reweighted least squares.

    At scores s with descent g and curvature h, a row's target is s + g / h less its start, and its
    weight is h. The outputs of a row share one weight, the largest, so that no step is too long.
    """

    targets: ScaledTargets
    guess: Term | None  # of what the dense term will add to the starts
    usual: HostArray  # each output's curvature, such that the weights average 1

    @classmethod
    def around(cls, targets: ScaledTargets, guess: Term | None, sample: HostArray) -> Self:
        _, slopes, weight = (unscaled := cls(targets, guess, np.ones(1)))._slopes(sample)
        return replace(unscaled, usual=usual_curvature(slopes, weight))

    def __call__(self, table_rows: Array) -> tuple[Array, Array]:
        return stepped(*self._slopes(table_rows), namespace(table_rows).asarray(self.usual))

    def _slopes(self, rows: Array) -> tuple[Array, Slopes, Array]:
        xp, (y, weight), starts = (
            namespace(rows),
            self.targets.goals(rows),
            self.targets.starts(rows),
        )
        guess = self.guess and (self.guess.on(xp) if on_gpu(rows) else self.guess)
        guessed = guess.scores(rows) if guess else 0 * starts
        return guessed, self.targets.objective.slopes(y, starts + guessed, xp.ones(len(y))), weight


def usual_curvature(slopes: Slopes, weight: HostArray) -> HostArray:
    usual = np.average(slopes.curvature, 0, weight)
    return np.asarray(usual * np.average((slopes.curvature / usual).max(axis=1), 0, weight))


def stepped(guessed: Array, slopes: Slopes, weight: Array, usual: Array) -> tuple[Array, Array]:
    """Give the targets and the weights of the step from `guessed`. The slopes are unweighted."""
    curvature = namespace(weight).maximum((slopes.curvature / usual).max(axis=1), _FLATTEST)
    return guessed + slopes.descent / (usual * curvature[:, None]), weight * curvature
