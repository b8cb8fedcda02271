"""Fit the grids of a model, and blend them with its dense term on the held-back rows."""

import operator
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.fitting import blend
from pipeline.objectives.objective import Squared, loss_for
from pipeline.data.blocks import Blocks
from pipeline.data.held_back import FEWEST_ROWS, HeldBack
from pipeline.errors import InputError
from pipeline.terms.grids import choosing
from pipeline.terms.grids import rows
from pipeline.terms.grids.choosing import Objective, Screened
from pipeline.terms.grids.rows import BinnedBlocks, Samples
from pipeline.terms.grids.sizes import Sizes
from pipeline.terms.grids.solving import Progress, Solver
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.unlearned import Unlearned
from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra.bins import Binning
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.term import Blend, Gridded
from pipeline.numerics.arrays import HostArray

_MOST_ROUNDS = 4
# A cell's prior variance is the signal's, shared among the grids. So its penalty, in rows, is this
# times the number of grids, times the ratio of noise to signal on the held-back rows.
_PENALTY, _MOST_NOISE, _LEAST_NOISE = 1.5, 3.0, 1e-3
# Of the sum of β² over the rows, the part that goes with the cells that matter least.
_PRUNED = 1e-3


@dataclass(frozen=True)
class Skill:
    """How the screened grids do on the held-back rows."""

    explained: float  # the share of the squared error, of values or of probabilities
    noise: float  # the loss that is left, over the loss that was removed
    curvature: float  # of the loss, for a typical row


@dataclass(frozen=True)
class GridFit:
    """Grids that are chosen, and perhaps solved, while the dense term is still to come."""

    passes: Passes
    blocks: BinnedBlocks
    sizes: Sizes
    objective: Objective
    samples: Handle
    screened: Screened
    skill: Skill
    solver: Solver
    progress: Handle | None = None
    passes_made: int = 0

    @classmethod
    def screen(
        cls,
        passes: Passes,
        scaled: ScaledBlocks,
        positions: Sequence[int],
        sizes: Sizes,
        seconds: float,
    ) -> "GridFit | None":
        """Choose grids on these columns. None if the table has too little for any."""
        raw = scaled.raw
        inputs = rows.binnings(passes, raw, positions, sizes)
        gathered = _gathered(passes, scaled, inputs, sizes) if inputs else None
        if gathered is None:
            if sizes.asked:
                raise InputError("Too few training rows differ to choose grids on. Set grids=0.")
            return None
        blocks, samples = gathered
        objective = passes.call("screen", _objective, raw, samples).result()
        screened = choosing.choose(
            passes, inputs, samples, objective, sizes, raw.split.seed, seconds
        )
        cells, held = (passes.begin("screen", _same, value) for value in (screened.cells, blocks))
        skill = passes.call("screen", _skill, objective, samples, cells, screened.stepped).result()
        solver = Solver(passes, blocks.runs(sizes.pass_rows), held, cells, objective)
        return cls(passes, blocks, sizes, objective, samples, screened, skill, solver)

    @property
    def gains(self) -> dict[int, float]:
        """How much each column of the table has helped, by its position."""
        gains: dict[int, float] = {}
        for each, gain in zip(self.blocks.inputs, self.screened.gains, strict=True):
            for position in (own := bins.positions(each)):
                gains[position] = gains.get(position, 0) + gain / len(own)
        return gains

    def enlarged(self, seconds: float) -> "GridFit":
        """Add rounds of screening for about so many seconds, while their cells have room."""
        screened, started = self.screened, time.perf_counter()
        given = (
            self.blocks.inputs,
            self.samples,
            self.objective,
            self.sizes,
            self.blocks.scaled.raw.split.seed,
        )
        for rounds in range(_MOST_ROUNDS - 1):
            spent = time.perf_counter() - started
            if spent + spent / max(rounds, 1) > seconds:
                break
            more = choosing.choose(self.passes, *given, seconds - spent, screened.screenings)
            if len(screened.cells) + len(more.cells) > self.sizes.most_cells:
                break
            screened = Screened.average([screened, more])
        cells = self.passes.begin("screen", _same, screened.cells)
        return replace(self, screened=screened, solver=replace(self.solver, cells=cells))

    def solved(self, most_passes: int, seconds: float) -> "GridFit":
        """Solve for all cells at once, on every training row that is not held back."""
        noise = min(max(self.skill.noise, _LEAST_NOISE), _MOST_NOISE)
        penalty = _PENALTY * self.screened.cells.grids * noise * self.skill.curvature
        deadline = time.perf_counter() + seconds
        progress, count = self.solver.descended(penalty, self.samples, most_passes, deadline)
        return replace(self, progress=progress, passes_made=count)

    def held(self) -> Unlearned:
        """Give the rows that the grids have not learned yet."""
        rows = self.passes.begin("blend", operator.attrgetter("held_back_rows"), self.samples)
        return Unlearned(self.blocks.held_back, rows)

    def blended(self, held: Unlearned, outputs: Handle | None) -> tuple[Blend | None, Unlearned]:
        """Weigh the terms, and let the grids learn the held-back rows. None if they do not help.

        `outputs` are the dense term's for those rows, as if it had not learned them. For values,
        `held` comes back with the grids' outputs from before they learned them.
        """
        call, screened, scaled = self.passes.call, self.screened, self.blocks.scaled
        given = (
            self.objective,
            self.samples,
            self.solver.cells,
            screened.stepped,
            self.progress,
            outputs,
        )
        stepped, solved, dense_share = shares = call("blend", _shares, *given).result()
        if not (stepped.any() or solved.any() or self.sizes.asked or outputs is None):
            return None, held
        beta = stepped * screened.restepped
        if self.progress and solved.any():
            beta += solved * self.solver.finished(self.progress)
        kept = _weighty(beta, screened.counts)
        cells, beta = screened.cells.only(kept), beta[kept].astype(np.float32)
        scale, intercept = np.ones(beta.shape[1]), (1 - dense_share) * self.objective.constant
        if self.objective.loss.is_quadratic:  # back to the targets' own units
            scale = scaled.target_scale
            intercept = intercept * scale + (1 - dense_share) * scaled.targets.mean
            before = call("blend", _before, *given[:-1], shares)
            held = replace(held, grids=before, dense_share=dense_share)
        elif self.objective.loss.width == 1:
            intercept, dense_share = np.r_[0, intercept], dense_share.repeat(2)
        gridded = _tidied(Gridded(self.blocks.inputs, cells, beta, scale, intercept))
        return Blend(gridded, dense_share), held

    def described(self, blend: Blend | None) -> str:
        """Say what became of the grids."""
        if blend is None:
            return "Chose no grids: on the held-back rows they added nothing to the dense layer."
        cells, share = blend.gridded.cells, float(blend.dense_share.mean())
        solved = f", solved in {self.passes_made} passes" * bool(self.passes_made)
        return (
            f"Chose {cells.grids:,} grids with {len(cells):,} cells{solved}. On "
            f"the held-back rows the dense layer earned a share of {share:.2f} beside them."
        )


def _gathered(
    passes: Passes, scaled: ScaledBlocks, inputs: Sequence[Binning], sizes: Sizes
) -> tuple[BinnedBlocks, Handle] | None:
    """With very few groups, or rows that weigh nothing, random rows are held back instead."""
    share = sizes.held_back_share
    for held_back in dict.fromkeys([HeldBack.like_the_test(scaled.raw, share), HeldBack(share)]):
        blocks = BinnedBlocks(scaled, inputs, held_back)
        samples = rows.sampled(passes, blocks, sizes)
        learned, judged = passes.call("census", Samples.counts, samples).result()
        if judged >= FEWEST_ROWS and 4 * learned >= sizes.census_rows:
            return blocks, samples
    return None


def _same(value: object) -> object:
    return value


def _objective(raw: Blocks, samples: Samples) -> Objective:
    loss, rows = loss_for(raw.problem.outputs, bool(raw.problem.classes)), samples.census
    mean = np.average(rows.y.astype(float), axis=0, weights=rows.weight)
    return Objective(loss, loss.constant(mean).astype(np.float32))


def _skill(objective: Objective, samples: Samples, cells: Cells, beta: HostArray) -> Skill:
    rows, loss = samples.held_back, objective.loss
    outputs = cells.outputs(rows.bins, beta) + objective.constant
    both = outputs, np.tile(objective.constant, (len(rows), 1))
    left, whole = (rows.mean_loss(loss, each) for each in both)
    missed, spread = (rows.mean_loss(Squared(0), loss.linked(each)) for each in both)
    curvature = float(loss.slopes(rows.y, outputs, rows.weight).curvature.mean(axis=0).max())
    return Skill(1 - missed / (spread or 1), left / max(whole - left, 1e-30), max(curvature, 1e-6))


def _shares(
    objective: Objective,
    samples: Samples,
    cells: Cells,
    stepped: HostArray,
    progress: Progress | None,
    dense: HostArray | None,
) -> HostArray:
    """Give a row of shares each for the steps, the solution and the dense term, or 0s if absent."""
    rows, constant = samples.held_back, objective.constant
    terms = {0: cells.outputs(rows.bins, stepped) + constant}
    if progress:
        terms[1] = cells.outputs(rows.bins, progress.best) + constant
    if dense is not None:
        terms[2] = np.diff(dense) if dense.shape[1] > objective.loss.width else dense
    shares, stacked = np.zeros((3, objective.loss.width)), np.stack(list(terms.values()))
    shares[list(terms)] = blend.shares(objective.loss, stacked, rows.y, rows.weight, constant)
    return shares


def _before(
    objective: Objective,
    samples: Samples,
    cells: Cells,
    stepped: HostArray,
    progress: Progress | None,
    shares: HostArray,
) -> HostArray:
    """Give the grids' part of the blend's outputs for the held-back rows."""
    beta = shares[0] * stepped + (shares[1] * progress.best if progress else 0)
    outputs = cells.outputs(samples.held_back.bins, beta)
    return np.asarray(outputs + (1 - shares[2]) * objective.constant)


def _weighty(beta: HostArray, counts: HostArray) -> HostArray:
    """Mark the cells that are worth storing."""
    sizes = (beta**2).sum(axis=1) * counts
    ordered = np.sort(sizes)
    total = ordered.cumsum()
    return np.asarray(sizes >= ordered[np.searchsorted(total, _PRUNED * total[-1])])


def _tidied(term: Gridded) -> Gridded:
    """Leave out the inputs that no grid cuts."""
    used, numbers = np.unique(term.cells.cuts[:, 0], return_inverse=True)
    cuts = np.column_stack([numbers, term.cells.cuts[:, 1:]]).astype(np.uint32)
    inputs = [term.inputs[i] for i in used.tolist()]
    return replace(term, inputs=inputs, cells=replace(term.cells, cuts=cuts))
