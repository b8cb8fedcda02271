"""A chain is a sum of grids that grows in rounds, each from the residual of all rows.

In a round, every shard screens some grids on a sample of its rows. All shards then take the steps
of all those grids, and their sums give the cells' coefficients. Chains advance side by side.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray
from pipeline.numerics.seeds import generator
from pipeline.objectives.objective import Objective
from pipeline.system.passes import Handle, tree
from pipeline.terms.grids.algebra import screening, steps
from pipeline.terms.grids.algebra.proposals import MOST_CUTS, RECENT_WINNERS
from pipeline.terms.grids.algebra.screening import Search
from pipeline.terms.grids.algebra.steps import BinnedRows, CellTable, Plan
from pipeline.terms.grids.rows import Shards


@dataclass(frozen=True)
class Round:
    """A round holds some grids, with the coefficients of their cells."""

    plan: Plan
    least: float  # of a cell's gain, as `Plan.coefficients` takes it
    beta: CellTable


@dataclass(frozen=True)
class Chain:
    """A chain holds its rounds, and the scores that they give."""

    rounds: tuple[Round, ...]
    scores: Sequence[Handle | None]  # of each shard's learned rows. None: as the fit started
    held_back: HostArray  # the scores of the rows that judge

    @property
    def grids(self) -> int:
        return sum(len(each.plan) for each in self.rounds)

    @property
    def cells(self) -> int:
        return sum(len(each.beta.keys) for each in self.rounds)

    @property
    def winners(self) -> HostArray:
        grids = [each.plan.grids for each in self.rounds]
        return np.concatenate([np.zeros((0, MOST_CUTS, 5), np.uint32), *grids])[-RECENT_WINNERS:]

    def with_round(self, place: int, new: Round) -> Self:
        return replace(self, rounds=(*self.rounds[:place], new, *self.rounds[place + 1 :]))


@dataclass(frozen=True)
class ChainPasses:
    """This runs the passes that advance several chains over the same shards."""

    shards: Shards
    judges: BinnedRows

    def new(self) -> Chain:
        return Chain((), [None] * len(self.shards.rows), self.judges.scores)

    def grown(
        self,
        chains: Sequence[Chain],
        search: Search,
        counts: Sequence[int],
        least: float,
        seed: int,
    ) -> list[Chain]:
        """Add a round to each chain, of so many grids. Each seed gives other candidates."""
        passes, count, rng = self.shards.passes, len(self.shards.rows), generator(seed, "grids")
        calls = [
            (*shard, search, chain.winners, len(range(place, grids, count)), rng.integers(2**62))
            for chain, grids in zip(chains, counts, strict=True)
            for place, shard in enumerate(self._shards(chain)[:grids])
        ]
        found = passes.spread("screen", _screened, calls)
        plans = passes.map("screen", operator.itemgetter(0), found)
        if count == 1:  # its pilot was all its rows, so the steps have been taken
            sums = [passes.begin("screen", operator.itemgetter(1), each) for each in found]
        else:
            ends = np.cumsum([0, *(min(count, grids) for grids in counts)])
            plans = [Plan.interleaved(plans[a:b]) for a, b in pairwise(ends)]
            sums = None
        rounds = [Round(plan, least, self._nothing) for plan in plans]
        return self._stepped(chains, len(chains[0].rounds), rounds, sums)

    def replayed(self, chains: Sequence[Chain]) -> list[Chain]:
        """Take the steps of the chains' grids again from the start, on these shards' rows."""
        emptied = ([replace(r, beta=self._nothing) for r in chain.rounds] for chain in chains)
        return self._each_round([self.new()] * len(chains), list(emptied))

    def solved(self, chains: Sequence[Chain], penalty: float) -> list[Chain]:
        """Make one sweep of Gauss-Seidel toward the ridge solution for all cells of each chain.

        A cell's prior variance is the signal's, shared among the grids. So `penalty` is per grid.
        """
        rounds = [
            [Round(r.plan.solving(penalty * chain.grids), 0, r.beta) for r in chain.rounds]
            for chain in chains
        ]
        return self._each_round(chains, rounds)

    def rescored(self, chains: Sequence[Chain]) -> list[Chain]:
        """Give chains that grew on other rows the scores of these shards."""
        calls = [(*shard, c.rounds, ()) for c in chains for shard in self._shards(self.new())]
        return self._with_scores(chains, self.shards.passes.spread("steps", _applied, calls))

    @property
    def _nothing(self) -> CellTable:
        return CellTable.empty(self.shards.targets.objective.width)

    def _shards(self, chain: Chain) -> list[tuple[Objective, Handle, int | None, Handle | None]]:
        each = zip(self.shards.rows, self.shards.learned, chain.scores, strict=True)
        return [(self.shards.targets.objective, *shard) for shard in each]

    def _each_round(self, chains: Sequence[Chain], rounds: list[list[Round]]) -> list[Chain]:
        chains = list(chains)
        for place in range(max(map(len, rounds))):
            going = [i for i, own in enumerate(rounds) if place < len(own)]
            done = self._stepped(
                [chains[i] for i in going], place, [rounds[i][place] for i in going]
            )
            for i, chain in zip(going, done, strict=True):
                chains[i] = chain
        return chains

    def _stepped(
        self,
        chains: Sequence[Chain],
        place: int,
        rounds: Sequence[Round],
        sums: Sequence[Handle] | None = None,
    ) -> list[Chain]:
        """Take a round's steps in each chain, unless `sums` has them, and put it in this place."""
        passes, count = self.shards.passes, len(self.shards.rows)
        pairs = list(zip(chains, rounds, strict=True))
        if not sums:
            calls = [(*shard, old, count) for c, old in pairs for shard in self._shards(c)]
            parts, add = passes.spread("steps", _swept, calls), partial(passes.begin, "steps")
            sums = [
                tree(
                    parts[first : first + count], operator.itemgetter(0), partial(add, operator.add)
                )
                for first in range(0, len(parts), count)
            ]
        objective, bins = self.shards.targets.objective, self.judges.bins
        calls = [(objective, bins, old, total) for old, total in zip(rounds, sums, strict=True)]
        found = [each.result() for each in passes.spread("steps", _finished, calls)]
        changed = [
            replace(chain.with_round(place, new), held_back=chain.held_back + change)
            for chain, (new, change) in zip(chains, found, strict=True)
        ]
        calls = [
            (*shard, [chain.rounds[place]], [old])
            for chain, old in zip(changed, rounds, strict=True)
            for shard in self._shards(chain)
        ]
        return self._with_scores(changed, passes.spread("steps", _applied, calls))

    def _with_scores(self, chains: Sequence[Chain], scores: Sequence[Handle]) -> list[Chain]:
        count = len(self.shards.rows)
        return [replace(c, scores=scores[i * count :][:count]) for i, c in enumerate(chains)]


def _current(rows: BinnedRows, learned: int | None, scores: Array | None) -> BinnedRows:
    rows = rows.head(len(rows) if learned is None else learned)
    return rows if scores is None else replace(rows, scores=scores)


def _screened(
    objective: Objective,
    rows: BinnedRows,
    learned: int | None,
    scores: Array | None,
    search: Search,
    winners: HostArray,
    count: int,
    seed: int,
) -> tuple[Plan, CellTable]:
    return screening.screen(
        _current(rows, learned, scores), objective, search, winners, count, seed
    )


def _swept(
    objective: Objective,
    rows: BinnedRows,
    learned: int | None,
    scores: Array | None,
    old: Round,
    shards: int,
) -> CellTable:
    return steps.swept(_current(rows, learned, scores), objective, old.plan, old.beta, shards)


def _finished(
    objective: Objective, judges: HostArray, old: Round, sums: CellTable
) -> tuple[Round, HostArray]:
    """Give a round its new coefficients, and the change in the scores of the judges' bins."""
    new = replace(old, beta=old.plan.coefficients(sums, objective, old.least))
    return new, _change(judges, [new], [old])


def _applied(
    _: Objective,
    rows: BinnedRows,
    learned: int | None,
    scores: Array | None,
    new: Sequence[Round],
    old: Sequence[Round],
) -> Array:
    rows = _current(rows, learned, scores)
    return rows.scores + _change(rows.bins, new, old)[: len(rows)]


def _change(bins: Array, new: Sequence[Round], old: Sequence[Round]) -> Array:
    taken_off = (each.plan.outputs(bins, each.beta) for each in old if len(each.beta.keys))
    return sum(each.plan.outputs(bins, each.beta) for each in new) - sum(taken_off)
