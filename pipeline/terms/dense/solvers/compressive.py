"""The compressive solver does ridge regression within a range that a sketch finds on a sample.

Within it, all rows are learned from their small Gram matrix, or by conjugate gradients where those
cost less. With `refine`, the passes leave the range, and lead towards the exact model.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pipeline.numerics.arrays import Array
from pipeline.settings import Fit
from pipeline.settings.steps import ROUGH_EXCESS
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.costs import Shape
from pipeline.terms.dense.algebra.design import Rows
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.projected import Projected
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers import halko, preconditioned, refining, sketching
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Solver, Training
from pipeline.terms.dense.solvers.summarise import Read, all_rows, best_candidates, press_in_words

# So many passes make up for a start that has seen only a sample of the rows.
_MANY_PASSES = 10


def _solve(problem: LeastSquares) -> Solved:
    passes, step = problem.passes, problem.choices.step
    found, sketcher, summary = sketching.sketched(problem, partial(_sampling, problem.choices))
    sketch = passes.call("decompose", sketching.spectrum, found, step, sketcher, summary)
    del sketcher, summary  # so that the workers can free them
    if step.refine >= _MANY_PASSES:
        solved = refining.solve(problem, sketch)
    else:
        within = passes.begin("decompose", Projected.onto, problem.design, sketch)
        solved = _from_range(problem, within, found.rank if found else int(step.rank))
    for tried, training in solved:
        yield tried, replace(training, missed=found)


def _from_range(problem: LeastSquares, within: Handle, rank: int) -> Solved:
    choices, loo_rows = problem.choices, problem.choices.loo_rows
    if choices.step.refine:
        gram = all_rows(problem, "project", within, Projected.merge, refining.probed)
        whole = problem.passes.call("decompose", Projected.finish, within, gram)
        return refining.solve(problem, whole)

    def directly() -> Solved:
        gram = all_rows(problem, "project", within, Projected.merge)
        return best_candidates(problem, _candidates, within, gram)

    shape = replace(choices.shape, rank=min(rank, choices.shape.width))
    if choices.step.loo_rows == "all" or not shape.favours_iterating(loo_rows):
        return directly()
    step = replace(choices.step, convergence=choices.step.convergence or ROUGH_EXCESS)
    limited = replace(choices, step=step, passes=min(choices.passes, shape.passes_worth(loo_rows)))
    iterating = replace(problem, choices=limited)
    return preconditioned.converged(iterating, shape.sample_rows(), directly, within)


def _sampling(choices: Choices, rank: int) -> tuple[Read, float]:
    shape, rows = choices.shape, choices.shape.sketched_rows(rank)
    if choices.step.refine >= _MANY_PASSES:
        return partial(refining.probed, share=rows / shape.rows), rows / shape.rows
    if shape.weighted or rows == shape.rows:  # a sample may lack the few rows that weigh most
        return ScaledBlocks.training, 1
    return partial(_sampled, rows), rows / shape.rows


def _sampled(size: int, blocks: ScaledBlocks, block: range) -> Rows:
    return blocks.rows(blocks.sampled(block, size, "range"))


def _candidates(step: Fit, within: Projected, gram: Array) -> list[Candidate]:
    return [selection.penalised(step, within.design, within.finish(gram))]


def _passes(step: Fit) -> list[str]:
    if not step.refine:
        rest = ["either project and leave-one-out, or sample and iterate (a few times)"]
    else:
        rest = [*["project"] * (step.refine < _MANY_PASSES), f"refine (up to {step.refine} times)"]
    return [*sketching.pass_names(step), *rest]


def _work(step: Fit, shape: Shape, loo_rows: int) -> float:
    if step.refine or step.rank == "auto":  # whose passes are not known ahead
        return shape.exact(loo_rows)
    within = replace(shape, rank=min(int(step.rank), shape.width))
    return shape.sketching(within.rank) + within.cheapest(loo_rows) - within.serial()


def _validation(training: Training) -> str:
    if training.loo_rows:
        return press_in_words(training, kind="approximate")
    return "randomised " * bool(training.step.refine) + preconditioned.SOLVER.validation(training)


def _notes(training: Training) -> Iterator[str]:
    yield from sketching.notes(training)
    if training.step.refine:
        yield from refining.notes(training)


SOLVER = Solver(
    solve=_solve,
    passes=_passes,
    validation=_validation,
    work=_work,
    memory=halko.SOLVER.memory,
    memory_cure=halko.SOLVER.memory_cure,
    reads=(*sketching.SETTINGS, "refine"),
    weighs_costs=True,
    notes=_notes,
)
