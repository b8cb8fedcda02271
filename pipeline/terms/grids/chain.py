"""A chain is a sum of grids that grows in rounds, each from the residual of all rows.

In a round, every shard screens some grids on a sample of its rows. All shards then take the steps
of all those grids, and their sums give the cells' coefficients.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.objectives.objective import Objective
from pipeline.system.in_process import InProcess
from pipeline.system.passes import Handle, Ready, added
from pipeline.terms.grids.algebra import screening, steps
from pipeline.terms.grids.algebra.proposals import MOST_CUTS, RECENT_WINNERS
from pipeline.terms.grids.algebra.screening import Search
from pipeline.terms.grids.algebra.steps import BinnedRows, CellTable, Plan
from pipeline.terms.grids.rows import Shards, loaded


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


@dataclass(frozen=True)
class ChainPasses:
    """This runs the passes that advance a chain over the shards."""

    shards: Shards
    judges: BinnedRows

    def new(self) -> Chain:
        return Chain((), [None] * len(self._filled), self.judges.scores)

    def each(self, method: Callable[..., Chain], calls: Sequence[Sequence[Any]]) -> list[Chain]:
        """Call a method for several chains. On a lone shard each is a task, and they go at once."""
        shards = self.shards
        if len(shards.rows) > 1:
            return [method(self, *call) for call in calls]
        given = shards.objective, *shards.rows, *shards.learned, self.judges, method
        found = shards.passes.spread("steps", _in_one_task, [(*given, *call) for call in calls])
        return [each.result() for each in found]

    def grown(self, chain: Chain, search: Search, grids: int, least: float, seed: int) -> Chain:
        """Add a round of so many grids. Each seed gives other candidates."""
        passes, count, rng = self.shards.passes, len(self._filled), np.random.default_rng(seed)
        calls = [
            (*shard, search, chain.winners, len(range(place, grids, count)), rng.integers(2**62))
            for place, shard in enumerate(self._shards(chain)[:grids])
        ]
        found = passes.spread("screen", _screened, calls)
        plans = passes.map("screen", operator.itemgetter(0), found)
        new = Round(Plan.interleaved(plans), least, self._nothing)
        lone = len(self.shards.rows) == 1
        # A lone shard's pilot is all its rows, so the steps have been taken.
        sums = passes.begin("screen", operator.itemgetter(1), *found) if lone else None
        return self._stepped(chain, len(chain.rounds), new, sums)

    def replayed(self, chain: Chain) -> Chain:
        """Take the steps of a chain's grids again from the start, on these shards' rows."""
        again = self.new()
        for place, each in enumerate(chain.rounds):
            again = self._stepped(again, place, replace(each, beta=self._nothing))
        return again

    def solved(self, chain: Chain, penalty: float) -> Chain:
        """Make one sweep of Gauss-Seidel toward the ridge solution for all cells of a chain.

        A cell's prior variance is the signal's, shared among the grids. So `penalty` is per grid.
        """
        for place, each in enumerate(chain.rounds):
            plan = each.plan.solving(penalty * chain.grids)
            chain = self._stepped(chain, place, Round(plan, 0, each.beta))
        return chain

    def solved_again(self, chain: Chain, penalty: float) -> Chain:
        """Go on solving a chain that was solved on fewer rows."""
        calls = [(*shard, chain.rounds, ()) for shard in self._shards(self.new())]
        chain = replace(chain, scores=self.shards.passes.spread("steps", _applied, calls))
        return self.solved(chain, penalty)

    @property
    def _filled(self) -> list[tuple[Handle, int | None]]:
        """The shards that have rows to learn. All of another's may be held back, or weigh 0."""
        each = zip(self.shards.rows, self.shards.learned, strict=True)
        return [(rows, learned) for rows, learned in each if learned != 0]

    @property
    def _nothing(self) -> CellTable:
        return CellTable.empty(self.shards.objective.width)

    def _shards(self, chain: Chain) -> list[tuple[Objective, Handle, int | None, Handle | None]]:
        each = zip(self._filled, chain.scores, strict=True)
        return [(self.shards.objective, *shard, scores) for shard, scores in each]

    def _stepped(self, chain: Chain, place: int, old: Round, sums: Handle | None = None) -> Chain:
        """Take a round's steps, unless `sums` has them, and put the outcome in this place."""
        passes, shards = self.shards.passes, self._shards(chain)
        if not sums:
            parts = passes.spread("steps", _swept, [(*each, old, len(shards)) for each in shards])
            sums = added(passes, "steps", parts)
        given = self.shards.objective, self.judges.bins, old, sums
        new, change = passes.call("steps", _finished, *given).result()
        swap = [new], [old]  # the same lists for all shards, so that they travel once
        scores = passes.spread("steps", _applied, [(*each, *swap) for each in shards])
        rounds = *chain.rounds[:place], new, *chain.rounds[place + 1 :]
        return Chain(rounds, scores, chain.held_back + change)


def _in_one_task(
    objective: Objective,
    rows: BinnedRows,
    learned: int | None,
    judges: BinnedRows,
    method: Callable[..., Chain],
    *arguments: Any,
) -> Chain:
    shards = Shards(InProcess(), objective, [Ready(rows)], [learned])
    chain = method(ChainPasses(shards, judges), *arguments)
    # The chain goes back to the runner, which may have no GPU.
    return replace(chain, scores=[own and Ready(to_host(own.result())) for own in chain.scores])


def _current(rows: BinnedRows, learned: int | None, scores: Array | None) -> BinnedRows:
    rows = loaded(rows).head(len(rows) if learned is None else learned)
    return rows if scores is None else replace(rows, scores=namespace(rows.y).asarray(scores))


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
    now = _current(rows, learned, scores)
    scores = now.scores + _change(now.bins, new, old)[: len(now)]
    return scores if on_gpu(rows.y) else to_host(scores)


def _change(bins: Array, new: Sequence[Round], old: Sequence[Round]) -> Array:
    taken_off = (each.plan.outputs(bins, each.beta) for each in old if len(each.beta.keys))
    return sum(each.plan.outputs(bins, each.beta) for each in new) - sum(taken_off)
