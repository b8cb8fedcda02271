"""Follow the held-back loss of chains that grow together, and tell what more rounds promise."""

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


def average(chains: Sequence[Chain]) -> HostArray:
    """Give the held-back rows' scores under the chains' `weights`."""
    return np.tensordot(weights(chains), [chain.held_back for chain in chains], 1)


def weights(chains: Sequence[Chain]) -> HostArray:
    """Weigh chains by their grids. A longer one took shorter steps, and is the smoother."""
    grids = np.array([chain.grids for chain in chains], np.float32)
    return np.asarray(grids / grids.sum())


@dataclass
class Generation:
    """A generation is a few chains with one rate, and their state at its best."""

    search: Search
    chains: Sequence[Chain]
    losses: dict[int, float]  # in logarithms, by the number of grids in a chain
    best: Sequence[Chain] = field(default=())

    @property
    def grids(self) -> int:
        return self.chains[0].grids

    def next_round(self, shards: int) -> int:
        """Size a round. Early ones are short, while each grid still changes the residual much."""
        grids = min(max(_FEWEST_GRIDS, self.grids // 4), _MOST_GRIDS)
        unit = STEPS_AT_ONCE if shards == 1 else shards
        return -(-grids // unit) * unit

    def record(self, chains: Sequence[Chain], loss: float) -> None:
        if not self.best or loss <= min(self.losses.values()) + _TIE:
            self.best = chains
        self.chains, self.losses[chains[0].grids] = chains, loss

    def fall(self) -> float:
        """Estimate the fall in the log loss that one more grid in each chain brings."""
        span = max(self.grids / 3, _RECENT_RATES / self.search.rate)
        if not (earlier := [grids for grids in self.losses if grids <= self.grids - span]):
            return math.inf
        before = min(self.losses[grids] for grids in earlier)
        return (before - min(self.losses.values())) / (self.grids - earlier[-1]) / 2
