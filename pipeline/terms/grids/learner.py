"""Learn the grids: screen them on pilots, and then solve for all their cells on all rows."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.needs import Need
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.system.passes import Handle
from pipeline.terms.grids import choosing, rows
from pipeline.terms.grids.algebra import bins, launches, loops
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.choosing import ScreenedCells
from pipeline.terms.grids.rows import BinnedBlocks, GridSamples
from pipeline.terms.grids.sizes import GridSizes
from pipeline.terms.grids.solving import CellSolver, JudgedDescent
from pipeline.terms.grids.term import Grids, look_work
from pipeline.terms.learner import Cost, FitContext, Learner, Report, Standing, Trained
from pipeline.terms.term import Term

_MOST_ROUNDS = 4
# A cell's prior variance is the signal's, shared among the grids. So its penalty, in rows, is this
# times the number of grids, times the ratio of noise to signal on the held-back rows.
_PENALTY, _MOST_NOISE, _LEAST_NOISE = 1.5, 3.0, 1e-3
# Of the sum of β² over the rows, the part that goes with the cells that matter least.
_PRUNED = 1e-3
# The most passes of the solver, and its share of the time that is left.
_SOLVING = {Standing.BESIDE: (16, 0.35), Standing.ALONE: (24, 0.65)}
# Of the time that is left: for the first screening, and for more if the grids are alone.
_SCREENING, _FURTHER_SCREENING = 0.25, 0.15
# Solving costs about as much as predicting every row so many times, and screening as much again.
_LOOKS = 20


@dataclass(frozen=True)
class GridSkill:
    """This measures how the screened grids do on the held-back rows."""

    explained: float  # the share of the squared error, of values or of probabilities
    noise: float  # the loss that is left, over the loss that was removed
    curvature: float  # of the loss, for a typical row


@dataclass(frozen=True)
class GridLearner(Learner, Trained):
    """This screens grids and may then solve them. It offers both results, as two versions."""

    fit: FitContext
    blocks: BinnedBlocks
    sizes: GridSizes
    samples: Handle
    screened: ScreenedCells
    skill: GridSkill
    solver: CellSolver
    progress: Handle | None = None
    passes_made: int = 0
    versions: int = 1

    title = "grids"
    figures: ClassVar = {"kept_grids": 0, "kept_cells": 0}
    ends_early = True

    @classmethod
    def cost(cls, step: Fit, raw: Blocks) -> Cost | None:
        if not (sizes := GridSizes.of(step, raw)):
            return None
        each = (
            e.steps * (e.candidates * sizes.pilot_rows + _LOOKS * sizes.rows) for e in sizes.efforts
        )
        return Cost(
            "" if step.time_budget else "grids",
            ["bins", "census", "cells (up to a few dozen times)"],
            sum(each) * look_work(sizes.outputs),
            Need(sizes.memory, "set grids=0"),
        )

    @classmethod
    def warm_up(cls, steps: Sequence[Fit], gpu: bool) -> None:
        loops.warm_up()
        if gpu:
            launches.warm_up()

    @classmethod
    def start(cls, fit: FitContext) -> Self | None:
        passes, raw, seconds = fit.passes, fit.raw, fit.seconds(_SCREENING)
        if not (sizes := GridSizes.of(fit.step, raw)):
            return None
        positions = list(dict.fromkeys(raw.features.column.tolist()))
        positions += raw.problem.repeating_identifiers() if fit.step.inputs is None else []
        held = fit.held_back
        if not (held and (inputs := rows.binnings(passes, raw, held.rule, positions, sizes))):
            if sizes.asked:
                raise InputError("Too few training rows differ to choose grids on. Set grids=0.")
            return None
        blocks = BinnedBlocks(fit.targets, inputs, held.rule)
        samples = rows.sampled(passes, blocks, held.rows, sizes)
        placed = passes.begin("screen", _same, blocks)
        screened = choosing.choose(passes, placed, samples, sizes, seconds)
        cells = passes.begin("screen", _same, screened.cells)
        skill = passes.call("screen", _skill, placed, samples, cells, screened.stepped).result()
        solver = CellSolver(passes, blocks.runs(sizes.pass_rows), placed, cells)
        return cls(fit, blocks, sizes, samples, screened, skill, solver)

    @property
    def is_asked_for(self) -> bool:
        return bool(self.sizes.asked)

    @property
    def gains(self) -> dict[int, float]:
        gains: dict[int, float] = {}
        for each, gain in zip(self.blocks.inputs, self.screened.gains, strict=True):
            for position in (own := bins.positions(each)):
                gains[position] = gains.get(position, 0) + gain / len(own)
        return gains

    def promise(self, gains: Mapping[int, float]) -> float:
        return self.skill.explained

    def trained(self, standing: Standing) -> Iterator[Self]:
        done, fit = self, self.fit
        # More grids make each pass longer, so most of the time is left for the passes.
        further = fit.seconds(_FURTHER_SCREENING) if fit.step.time_budget else 0
        if standing is Standing.ALONE and fit.passes.seconds["screen"] < further:
            done = done._enlarged(further)
        if standing in _SOLVING:
            done = done._solved(*_SOLVING[standing])
        return itertools.repeat(done, len(fit.steps))

    def offers(self) -> Handle:
        given = self.samples, self.solver.cells, self.screened.stepped, self.progress
        return self.fit.passes.begin("blend", _offered, self.fit.targets.start, *given)

    def term(self, shares: HostArray) -> Grids:
        screened, targets = self.screened, self.fit.targets
        beta = shares[0] * screened.restepped
        if self.progress and shares[1].any():
            beta += shares[1] * self.solver.finished(self.progress)
        kept = _weighty(beta, screened.counts)
        cells, unit = screened.cells.only(kept), targets.unit * np.ones(beta.shape[1])
        intercept = shares.sum(axis=0) * targets.start * unit
        arrays = beta[kept].astype(np.float32), unit, intercept
        return Grids.tidied(self.blocks.inputs, self.fit.raw.columns, cells, *arrays)

    def report(self, term: Term | None, share: float, brief: bool) -> Report:
        if not isinstance(term, Grids):
            reason = "Chose no grids: on the held-back rows they added nothing."
            return Report("", reasons=[reason])
        cells, columns = term.cells, self.fit.raw.columns
        summary = f"{cells.grids:,} grids with {len(cells):,} cells"
        solved = f", solved in {self.passes_made} passes" * bool(self.passes_made)
        names = [columns[p].name for p in term.levels if columns[p].identifier]
        note = f"The grids do use {words.listed(names)}, as many rows share each value."
        return Report(
            summary,
            {"kept_grids": cells.grids, "kept_cells": len(cells)},
            chosen={"grids": cells.grids},
            reasons=[f"Chose {summary}{solved}."],
            notes=[note] * bool(names),
            relevance=self.gains,
            work=2 * _LOOKS * self.sizes.rows * term.row_work,
        )

    def _enlarged(self, seconds: float) -> Self:
        """Add rounds of screening for about so many seconds, while their cells have room."""
        passes, screened, started = self.fit.passes, self.screened, time.perf_counter()
        for rounds in range(_MOST_ROUNDS - 1):
            spent = time.perf_counter() - started
            if spent + spent / max(rounds, 1) > seconds:
                break
            given = self.solver.blocks, self.samples, self.sizes, seconds - spent
            more = choosing.choose(passes, *given, screened.screenings)
            if len(screened.cells) + len(more.cells) > self.sizes.most_cells:
                break
            screened = ScreenedCells.average([screened, more])
        cells = passes.begin("screen", _same, screened.cells)
        return replace(self, screened=screened, solver=replace(self.solver, cells=cells))

    def _solved(self, most_passes: int, time_share: float) -> Self:
        """Solve for all cells at once, on every training row that is not held back."""
        noise = min(max(self.skill.noise, _LEAST_NOISE), _MOST_NOISE)
        penalty = _PENALTY * self.screened.cells.grids * noise * self.skill.curvature
        deadline = time.perf_counter() + self.fit.seconds(time_share)
        progress, count = self.solver.descended(penalty, self.samples, most_passes, deadline)
        return replace(self, progress=progress, passes_made=count, versions=2)


def _same(value: object) -> object:
    return value


def _skill(blocks: BinnedBlocks, samples: GridSamples, cells: Cells, beta: HostArray) -> GridSkill:
    rows, targets, objective = samples.held_back, blocks.targets, blocks.targets.objective
    scores = cells.outputs(rows.bins, beta) + targets.start
    both = scores, np.tile(targets.start, (len(rows), 1))
    left, whole = (rows.mean_loss(objective, each) for each in both)
    missed, spread = (
        rows.weight @ ((rows.y - objective.linked(each)) ** 2).sum(axis=1) for each in both
    )
    curvature = float(objective.slopes(rows.y, scores, rows.weight).curvature.mean(axis=0).max())
    noise = left / max(whole - left, 1e-30)
    return GridSkill(float(1 - missed / (spread or 1)), noise, max(curvature, 1e-6))


def _offered(
    start: HostArray,
    samples: GridSamples,
    cells: Cells,
    stepped: HostArray,
    progress: JudgedDescent | None,
) -> HostArray:
    versions = [stepped, progress.best] if progress else [stepped]
    return np.stack([cells.outputs(samples.held_back.bins, beta) + start for beta in versions])


def _weighty(beta: HostArray, counts: HostArray) -> HostArray:
    """Mark the cells that are worth storing."""
    sizes = (beta**2).sum(axis=1) * counts
    ordered = np.sort(sizes)
    total = ordered.cumsum()
    return np.asarray(sizes >= ordered[np.searchsorted(total, _PRUNED * total[-1])])


LEARNER = GridLearner
