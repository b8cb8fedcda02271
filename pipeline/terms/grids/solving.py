"""The passes that solve for the coefficients of all cells, on all rows."""

import operator
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import HostArray, namespace, to_host
from pipeline.system.passes import Handle, Passes
from pipeline.terms.grids.algebra.descent import Descent, PassSums
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.rows import BinnedBlocks, GridSamples

# The passes stop after so many that did not lower the held-back rows' loss by this share.
_PATIENCE, _PROGRESS = 3, 5e-4
_LAST_PASSES = 3


@dataclass(frozen=True, eq=False)
class JudgedDescent:
    """This holds a descent, and the point on its way where the held-back rows' loss was least."""

    descent: Descent
    best: HostArray
    losses: tuple[float, ...] = ()

    def has_stalled(self) -> bool:
        earlier, latest = self.losses[:-_PATIENCE], self.losses[-_PATIENCE:]
        return bool(earlier) and min(latest) > (1 - _PROGRESS) * min(earlier)


@dataclass(frozen=True)
class CellSolver:
    """This solves for the cells' coefficients. Its handles keep large values on the workers."""

    passes: Passes
    runs: Mapping[range, int]
    blocks: Handle
    cells: Handle

    def descended(
        self, penalty: float, samples: Handle, most: int, deadline: float
    ) -> tuple[Handle, int]:
        """Descend without the held-back rows, while they gain. Give its end, and its passes."""
        begin, count, started = self.passes.begin, 0, time.perf_counter()
        state = begin("cells", _start, self.blocks, self.cells, penalty)
        while count < most:
            found = self._pass(state, everything=False)
            state = self.passes.call(
                "cells", _judged, self.blocks, self.cells, samples, state, found
            )
            count, now = count + 1, time.perf_counter()
            late = now + (1 + _LAST_PASSES) * (now - started) / count > deadline
            if late or (
                count > _PATIENCE and begin("cells", JudgedDescent.has_stalled, state).result()
            ):
                break
        return state, count

    def finished(self, state: Handle) -> HostArray:
        """Go on from the best point for a few passes, in which the held-back rows count too."""
        state = self.passes.begin("cells", _restarted, state)
        for _ in range(_LAST_PASSES):
            state = self.passes.call("cells", _after, state, self._pass(state, everything=True))
        beta: HostArray = self.passes.begin("cells", _lowest, state).result()
        return beta

    def _pass(self, state: Handle, everything: bool) -> Handle:
        point = self.passes.begin("cells", _point, state)
        shared = self.blocks, self.cells, point, everything
        return self.passes.reduce("cells", self.runs, _summary, operator.add, *shared)


def _start(blocks: BinnedBlocks, cells: Cells, penalty: float) -> JudgedDescent:
    objective = blocks.targets.objective
    zeros = np.zeros((len(cells), objective.width), np.float32)
    return JudgedDescent(Descent(penalty, cells.grids, objective.is_quadratic, zeros), zeros)


def _point(state: JudgedDescent) -> tuple[HostArray, bool]:
    return state.descent.beta, state.descent.wants_curvature


def _summary(
    blocks: BinnedBlocks, cells: Cells, point: tuple[HostArray, bool], everything: bool, run: range
) -> PassSums:
    rows, (beta, with_curvature) = blocks.learned(run, everything), point
    xp, objective = namespace(rows.y), blocks.targets.objective
    outputs = cells.outputs(rows.bins, xp.asarray(beta)) + xp.asarray(blocks.targets.start)
    slopes = objective.slopes(rows.y, outputs, rows.weight)
    summed = xp.concatenate(slopes, axis=1) if with_curvature else slopes.descent
    loss = (objective.loss(rows.y, outputs) * rows.weight).sum(dtype="float64")
    return PassSums(float(loss), to_host(cells.sums(rows.bins, summed)))


def _after(state: JudgedDescent, found: PassSums) -> JudgedDescent:
    return replace(state, descent=state.descent.after(found))


def _judged(
    blocks: BinnedBlocks, cells: Cells, samples: GridSamples, state: JudgedDescent, found: PassSums
) -> JudgedDescent:
    descent, held_back = state.descent.after(found), samples.held_back
    outputs = cells.outputs(held_back.bins, descent.beta) + blocks.targets.start
    loss = held_back.mean_loss(blocks.targets.objective, outputs)
    best = descent.beta if loss < min(state.losses, default=np.inf) else state.best
    return JudgedDescent(descent, best, (*state.losses, loss))


def _restarted(state: JudgedDescent) -> JudgedDescent:
    return replace(state, descent=state.descent.restarted(state.best))


def _lowest(state: JudgedDescent) -> HostArray:
    assert state.descent.lowest
    return state.descent.lowest[0]
