"""Make judged chains into a term, by taking their steps again with the rows that they lack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.data import words
from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids import growth
from pipeline.terms.grids.algebra.bins import Binning
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.chain import ChainPasses, Round
from pipeline.terms.grids.growth import Generation
from pipeline.terms.grids.rows import Shards
from pipeline.terms.grids.sizes import GridSizes
from pipeline.terms.grids.term import Grids
from pipeline.terms.learner import FitContext, Report, Trained
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import Term

_LOOKS = 40  # training costs about as much as predicting every row so many times


@dataclass(frozen=True)
class TrainedGrids(Trained):
    """This holds the generations of chains whose average is the term."""

    fit: FitContext
    sizes: GridSizes
    inputs: Sequence[Binning]
    runs: ChainPasses
    generations: Sequence[Generation]
    gains: Mapping[int, float]

    def offers(self) -> HostArray:
        return growth.scores(self.generations)[None]

    def with_test_rows(self) -> Self:
        shards = self.runs.shards.with_test_rows(self.fit.targets, self.inputs)
        return replace(self, runs=replace(self.runs, shards=shards))

    def moved_to(self, targets: ScaledTargets) -> Self:
        shards = Shards.read(self.fit.passes, targets, self.inputs, HeldBack(0), self.sizes)
        return replace(self, runs=replace(self.runs, shards=shards))

    def term(self, shares: HostArray) -> Grids:
        runs = replace(self.runs, shards=self.runs.shards.with_held_back_rows())
        weighted = list[Sequence[tuple[Sequence[Round], HostArray]]]()
        for each, weight in zip(self.generations, growth.weights(self.generations), strict=True):
            own, versions = shares[0] * weight / len(each.best), []
            if each.solved_share < 1:
                stepped = runs.each(ChainPasses.replayed, [[chain] for chain in each.best])
                versions.append([(c.rounds, own * (1 - each.solved_share)) for c in stepped])
            if each.solved:
                solved = runs.each(
                    ChainPasses.solved_again, [(c, each.penalty) for c in each.solved]
                )
                versions.append([(c.rounds, own * each.solved_share) for c in solved])
            weighted += zip(*versions, strict=True)
        cells, beta = self.fit.passes.call("steps", _blended, weighted).result()
        targets = self.fit.targets
        unit = targets.unit * np.ones(beta.shape[1])
        arrays = beta, unit, shares[0] * targets.start * unit, runs.shards.weights(cells)
        inputs, counted = runs.shards.counted(self.inputs)
        return Grids.tidied(inputs, counted, self.fit.raw.columns, cells, self.fit.signs, *arrays)

    def report(self, term: Term | None, share: float, brief: bool) -> Report:
        if not isinstance(term, Grids):
            return Report("", reasons=["Chose no grids: on the held-back rows they added nothing."])
        cells, columns, summary = term.cells, self.fit.raw.columns, term.summary
        solved = ", and solved for them together" * any(g.solved for g in self.generations)
        names = [columns[p].name for p in term.levels if columns[p].identifier]
        note = f"The grids do use {words.listed(names)}, as many rows share each value."
        return Report(
            summary,
            term.figures,
            chosen={"grids": cells.grids},
            reasons=[f"Chose {summary}{solved}."],
            notes=[note] * bool(names),
            relevance=self.gains,
            work=_LOOKS * self.fit.raw.split.train_rows * term.row_work,
        )


def _blended(
    chains: Sequence[Sequence[tuple[Sequence[Round], HostArray]]],
) -> tuple[Cells, HostArray]:
    """Join the chains' grids. Each chain has a few versions of its rounds, with their weights."""
    cells, beta = [], []
    for versions in chains:
        for place, first in enumerate(versions[0][0]):
            table, *others = (rounds[place].beta * weight for rounds, weight in versions)
            table = sum(others, table)
            cells.append(first.plan.cells(table.keys))
            beta.append(table.values)
    return Cells.joined(cells), np.concatenate(beta)
