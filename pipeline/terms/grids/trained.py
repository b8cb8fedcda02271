"""Make judged chains into a term, by taking their steps again with the rows that they lack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.data import words
from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids import growth
from pipeline.terms.grids.algebra.bins import Binning
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.chain import Chain, ChainPasses, Round
from pipeline.terms.grids.term import Grids
from pipeline.terms.learner import FitContext, Report, Trained
from pipeline.terms.term import Term

LAST_SWEEPS = 2
_LOOKS = 40  # training costs about as much as predicting every row so many times


@dataclass(frozen=True)
class TrainedGrids(Trained):
    """This offers the chains as their steps made them and, if that helped, as solved jointly."""

    fit: FitContext
    inputs: Sequence[Binning]
    runs: ChainPasses
    stepped: Sequence[Chain]
    solved: Sequence[Chain]
    penalty: float
    gains: Mapping[int, float]

    @property
    def versions(self) -> int:
        return 1 + bool(self.solved)

    def offers(self) -> HostArray:
        return np.stack([growth.average(each) for each in (self.stepped, self.solved) if each])

    def with_test_rows(self) -> Self:
        shards = self.runs.shards.with_test_rows(self.fit.targets, self.inputs)
        return replace(self, runs=replace(self.runs, shards=shards))

    def term(self, shares: HostArray) -> Grids:
        runs = replace(self.runs, shards=self.runs.shards.with_held_back_rows())
        versions = []
        if shares[0].any():
            calls = [[chain] for chain in self.stepped]
            versions.append((runs.each(ChainPasses.replayed, calls), shares[0]))
        if shares[1:].any():
            solves = [(chain, self.penalty, LAST_SWEEPS) for chain in self.solved]
            versions.append((runs.each(ChainPasses.solved_again, solves), shares[1]))
        weighted = [
            [(chains[i].rounds, weight * share) for chains, share in versions]
            or [(self.stepped[i].rounds, 0 * shares[0])]
            for i, weight in enumerate(growth.weights(self.stepped))
        ]
        cells, beta = self.fit.passes.call("steps", _blended, weighted).result()
        targets = self.fit.targets
        unit = targets.unit * np.ones(beta.shape[1])
        arrays = beta, unit, shares.sum(axis=0) * targets.start * unit
        return Grids.tidied(self.inputs, self.fit.raw.columns, cells, *arrays)

    def report(self, term: Term | None, share: float, brief: bool) -> Report:
        if not isinstance(term, Grids):
            return Report("", reasons=["Chose no grids: on the held-back rows they added nothing."])
        cells, columns = term.cells, self.fit.raw.columns
        summary = f"{cells.grids:,} grids with {len(cells):,} cells"
        solved = ", and solved for them together" * bool(self.solved)
        names = [columns[p].name for p in term.levels if columns[p].identifier]
        note = f"The grids do use {words.listed(names)}, as many rows share each value."
        return Report(
            summary,
            {"kept_grids": cells.grids, "kept_cells": len(cells)},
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
