"""The preconditioned solver does ridge regression by conjugate gradients, a pass for each step.

If it does not converge, the exact solver takes over.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from pipeline.numerics.arrays import Array
from pipeline.settings import Fit
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra.costs import EXPECTED_PASSES, Footprint
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.preconditioned import Iteration
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers import exact
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Solver, Training
from pipeline.terms.dense.solvers.summarise import iterated, multiplied, sample_gram, weight_notes
from pipeline.terms.dense.threads import decomposing


def _solve(problem: LeastSquares) -> Solved:
    def exactly() -> Solved:
        return exact.SOLVER.solve(replace(problem, choices=problem.choices.solved_by("exact")))

    return converged(problem, problem.choices.shape.sample_rows(), exactly)


def converged(
    problem: LeastSquares, rows: int, otherwise: Callable[[], Solved], within: Handle | None = None
) -> Solved:
    """Iterate from a sample of so many rows, or solve `otherwise` if that does not converge.

    `within` is a `Projected`, if the coefficients are to stay in its range.
    """
    passes, choices = problem.passes, problem.choices
    state, excesses, refined = _iterate(problem, rows, within)
    if excesses[-1] <= choices.step.allowed_excess:
        yield iterated(problem, passes.call("solve", Iteration.solution, state), excesses, refined)
        return
    del state  # so that the workers can free its matrices
    for tried, ended in otherwise():
        yield tried, replace(ended, excesses=excesses, abandoned=choices.step.solver)


def _iterate(
    problem: LeastSquares, rows: int, within: Handle | None
) -> tuple[Handle, list[float], bool]:
    """Give the last iteration, each pass's excess error, and whether the sample took float64."""
    passes, choices = problem.passes, problem.choices
    step, blocks, shape = choices.step, choices.blocks, choices.shape
    sampler, gram = sample_gram(problem, rows, within)
    state = passes.call("decompose", decomposing, shape.width, _start, step, blocks, sampler, gram)
    excesses, refined = [], False
    del gram
    for _ in range(choices.passes):
        product = multiplied(problem, "iterate", state, ScaledBlocks.training)
        state = passes.call("iterate", Iteration.after, state, product)
        excess, stuck, limited = passes.call("iterate", _progress, state).result()
        if limited and choices.free_precision and not (refined or within):
            state, refined = _in_float64(problem, state), True
            excess, stuck, _ = passes.call("iterate", _progress, state).result()
        excesses.append(excess)
        if excess <= step.allowed_excess or stuck:
            break
    return state, excesses, refined


def _in_float64(problem: LeastSquares, state: Handle) -> Handle:
    passes, choices, shape = problem.passes, problem.choices, problem.choices.shape
    design = passes.begin("layer", _finer, problem.design)
    finer = replace(problem, choices=choices.finer(), design=design)
    sampler, gram = sample_gram(finer, shape.sample_rows())
    own = passes.call("decompose", decomposing, shape.width, Exact.finish, sampler, gram)
    return passes.call("decompose", Iteration.refined, state, choices.step, own)


def _finer(design: Design) -> Design:
    return Design(design.layer, design.shift.astype("float64"))


def _start(step: Fit, blocks: ScaledBlocks, sampler: Exact, gram: Array) -> Iteration:
    classes = blocks.raw.problem.classes is not None
    return Iteration.start(step, sampler.design, sampler.finish(gram), blocks.inputs.rows, classes)


def _progress(state: Iteration) -> tuple[float, bool, bool]:
    return state.excess, not state.pending.shape[1], state.solution()[1].limited_by_rounding()


def _settle(choices: Choices) -> Choices:
    if choices.shape.sample_rows() < choices.shape.rows:
        return choices
    reason = "Chose the exact solver: the preconditioner would take every row."
    return choices.solved_by("exact").because(reason)


def _notes(training: Training) -> Iterator[str]:
    step, excesses = training.step, training.excesses
    if not excesses[-1] <= step.allowed_excess:
        yield (
            f"The preconditioned solver had not converged after pass {len(excesses)}: its excess "
            f"error was {excesses[-1]:.2g}, and convergence={step.allowed_excess:g}. The exact "
            "solver took over, so the model is sound. solver=exact would save the time."
        )
    if not training.abandoned:
        yield from weight_notes(training)


SOLVER = Solver(
    solve=_solve,
    passes=lambda _: ["sample", "iterate (a few times)"],
    validation=lambda _: "generalised cross-validation on all training rows",
    work=lambda _, shape, __: shape.preconditioned(2 * EXPECTED_PASSES),  # it converges further
    memory=Footprint(solutions=40, output_squares=16),
    settle=_settle,
    notes=_notes,
)
