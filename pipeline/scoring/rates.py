"""Compare predicted counts or amounts with one rate for all rows, by sums that blocks can add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.objectives.log_link import Deviance, bounded
from pipeline.scoring.scores import Ranking, weighted_sum


@dataclass(frozen=True)
class RateScore:
    """A row's size e is its exposure times the exponential of its offset, and else 1.

    With the variance's power p, the best single rate is c = Σ y e¹⁻ᵖ / Σ e²⁻ᵖ. Its loss is that of
    the rate 1, less Σ e²⁻ᵖ times the loss of predicting 1 for c.
    """

    objective: Deviance
    sums: HostArray  # 4 × targets: the model's loss, that of the rate 1, and the two sums of c
    rankings: Sequence[Ranking]  # for each target: the sizes and the targets, by predicted rate

    @classmethod
    def of(
        cls, objective: Deviance, scores: Array, offsets: Array, y: Array, weights: Array | None
    ) -> Self:
        xp, power, logs = namespace(y), objective.power, bounded(offsets) + 0 * y
        parts = [objective.losses(y, each) for each in (bounded(scores), logs)]
        parts += [y * xp.exp((1 - power) * logs), xp.exp((2 - power) * logs)]
        sums = to_host(xp.stack([weighted_sum(part, weights) for part in parts]))
        rates, sides = xp.exp(scores - offsets), xp.arange(2 * len(y)) // max(len(y), 1)
        amounts = xp.stack([xp.exp(logs), y]) * (1 if weights is None else weights[:, None])
        rankings = [
            Ranking.of(xp.concatenate([rates[:, k]] * 2), sides, amounts[:, :, k].ravel())
            for k in range(y.shape[1])
        ]
        return cls(objective, sums, rankings)

    def __add__(self, other: Self) -> Self:
        rankings = [a + b for a, b in zip(self.rankings, other.rankings, strict=True)]
        return type(self)(self.objective, self.sums + other.sums, rankings)

    def deviance_explained(self) -> float:
        """Average the targets' shares. It is NaN if one rate fits every row."""
        own, at_one, total, size = self.sums
        plain = at_one - size * self.objective.losses(total / size, 0 * size)
        return float(np.mean(1 - own / plain)) if (plain > 1e-12 * at_one).all() else math.nan

    def gini(self) -> float:
        """Give twice the area between the diagonal and the ordered Lorenz curve."""
        return float(np.mean([2 * ranking.auc() - 1 for ranking in self.rankings]))
