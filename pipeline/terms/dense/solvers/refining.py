"""These passes follow a sketch if `refine` is set, and lead its model towards the exact one."""

from collections.abc import Iterator

import numpy as np

from pipeline.numerics.arrays import namespace
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.refinement import Refinement, with_probe
from pipeline.terms.dense.algebra.ridge import Spectrum
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Training
from pipeline.terms.dense.solvers.summarise import iterated, multiplied, weight_notes

_NOTABLE_EXCESS = 0.001


def solve(problem: LeastSquares, sketch: Handle) -> Solved:
    """Refine the Spectrum of a sketch, whose rows were `probed`."""
    passes, choices = problem.passes, problem.choices
    step, blocks, excesses = choices.step, choices.blocks, []
    state = passes.call("refine", _start, step, blocks, problem.design, sketch)
    for _ in range(step.refine):
        product = multiplied(problem, "refine", state, probed)
        state = passes.call("refine", Refinement.after, state, product)
        excess, stuck = passes.call("refine", _progress, state).result()
        excesses.append(excess)
        if excess <= step.allowed_excess or stuck:
            break
    yield iterated(problem, passes.call("solve", _solution, step, state), excesses)


def probed(blocks: ScaledBlocks, block: range, share: float = 1) -> Rows:
    """Read a block's training rows, or a random share of them, with the same probe every time."""
    rng = generator(blocks.raw.split.seed, "probe", block.start)
    rows = with_probe(blocks.training(block), rng)
    if share == 1:
        return rows
    return rows[namespace(rows.x).asarray(np.flatnonzero(rng.random(len(rows.x)) < share))]


def notes(training: Training) -> Iterator[str]:
    step, excesses = training.step, training.excesses
    if not excesses[-1] <= max(step.allowed_excess, _NOTABLE_EXCESS):
        yield (
            f"Refining had not converged after pass {len(excesses)}: its excess error was about "
            f"{excesses[-1]:.2g}. Raise refine or rank to come nearer the model of solver=exact."
        )
    yield from weight_notes(training)


def _start(step: Fit, blocks: ScaledBlocks, design: Design, sketch: Spectrum) -> Refinement:
    classes = blocks.raw.problem.classes is not None
    return Refinement.start(step, design, sketch, blocks.inputs.rows, classes)


def _progress(state: Refinement) -> tuple[float, bool]:
    return state.excess, not state.pending.shape[1]


def _solution(step: Fit, state: Refinement) -> tuple[list[Candidate], Solution]:
    tried, solution = state.solution()
    selection.penalties(step, tried[0].spectrum)  # refuses one that rounding has swamped
    return tried, solution
