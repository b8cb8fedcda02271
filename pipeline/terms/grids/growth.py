"""A generation is a few chains that grow together, while the held-back rows' loss falls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids.algebra.screening import Search
from pipeline.terms.grids.algebra.steps import STEPS_AT_ONCE
from pipeline.terms.grids.chain import Chain

_FEWEST_GRIDS, _MOST_GRIDS = 2 * STEPS_AT_ONCE, 48  # of a round
# The recent fall is that of the last third of the grids, or of enough for this sum of rates.
_RECENT_RATES = 4
# A longer chain is preferred within this share of the least loss: it will learn from more rows.
_TIE = 1e-3
_STRICT = 8  # a generation with a tenth more loss gets about half the weight


@dataclass
class Generation:
    """This holds a generation's chains: as they are, at their best, and solved jointly."""

    search: Search
    chains: Sequence[Chain]
    losses: dict[int, float]  # in logarithms, by the number of grids in a chain
    best: Sequence[Chain] = ()
    solved: Sequence[Chain] = ()
    solved_share: float = 0.0  # the rest is that of the best chains' own steps
    penalty: float = 0.0  # of the joint solve
    falls: list[float] = field(default_factory=list)  # in the log loss, by each of its sweeps

    @property
    def grids(self) -> int:
        return self.chains[0].grids

    @property
    def reach(self) -> float:
        """The sum of the rates of a best chain's steps."""
        return self.best[0].grids * self.search.rate

    @property
    def loss(self) -> float:
        return self.losses[self.best[0].grids] - sum(fall for fall in self.falls if fall > 0)

    @property
    def scores(self) -> HostArray:
        """The held-back rows' scores."""
        stepped = average(self.best)
        change: HostArray = average(self.solved or self.best) - stepped
        return np.asarray(stepped + self.solved_share * change)

    def next_round(self, shards: int, expected: float) -> int:
        """Size a round. Early ones are short, while each grid still changes the residual much."""
        grids = min(
            max(_FEWEST_GRIDS, self.grids // 4, int(expected / 2) * (shards == 1)), _MOST_GRIDS
        )
        unit = STEPS_AT_ONCE if shards == 1 else shards
        return -(-grids // unit) * unit

    def record(self, chains: Sequence[Chain], loss: float, keep: bool) -> None:
        """Note a round's outcome. It becomes the best if its loss is, or with `keep`."""
        if keep or not self.best or loss <= min(self.losses.values()) + _TIE:
            self.best = chains
        self.chains, self.losses[chains[0].grids] = chains, loss

    def fall(self) -> float:
        """Estimate the fall in the log loss that one more grid in each chain brings."""
        span = max(self.grids / 3, _RECENT_RATES / self.search.rate)
        if not (earlier := [grids for grids in self.losses if grids <= self.grids - span]):
            return math.inf
        before = min(self.losses[grids] for grids in earlier)
        return (before - min(self.losses.values())) / (self.grids - earlier[-1]) / 2


def average(chains: Sequence[Chain]) -> HostArray:
    return np.asarray(np.mean([chain.held_back for chain in chains], axis=0))


def weights(generations: Sequence[Generation]) -> HostArray:
    """Weigh generations by their grids, as shorter steps are smoother, and against their loss."""
    losses = np.array([each.loss for each in generations])
    found = [each.best[0].grids for each in generations] * np.exp(_STRICT * (losses.min() - losses))
    return np.asarray(found / found.sum(), np.float32)


def scores(generations: Sequence[Generation]) -> HostArray:
    return np.tensordot(weights(generations), [each.scores for each in generations], 1)
