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
        unscaled = cls(targets, guess, np.ones(1))
        _, slopes, weight = unscaled._slopes(sample)
        usual = np.average(slopes.curvature, 0, weight)
        usual *= np.average((slopes.curvature / usual).max(axis=1), 0, weight)
        return replace(unscaled, usual=usual)

    def __call__(self, table_rows: Array) -> tuple[Array, Array]:
        xp, (guessed, slopes, weight) = namespace(table_rows), self._slopes(table_rows)
        usual = xp.asarray(self.usual)
        curvature = xp.maximum((slopes.curvature / usual).max(axis=1), _FLATTEST)
        return guessed + slopes.descent / (usual * curvature[:, None]), weight * curvature

    def _slopes(self, rows: Array) -> tuple[Array, Slopes, Array]:
        xp, (y, weight), starts = (
            namespace(rows),
            self.targets.goals(rows),
            self.targets.starts(rows),
        )
        guess = self.guess and (self.guess.on(xp) if on_gpu(rows) else self.guess)
        guessed = guess.scores(rows) if guess else 0 * starts
        return guessed, self.targets.objective.slopes(y, starts + guessed, xp.ones(len(y))), weight
