"""The pruned solver picks `rank` neurons greedily on a sample, and solves exactly for those."""

from dataclasses import replace
from functools import partial

from pipeline.numerics.arrays import Array, to_host
from pipeline.terms.dense.algebra import greedy
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.solvers import exact
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Solver
from pipeline.terms.dense.solvers.summarise import press_in_words, sample_gram


def _solve(problem: LeastSquares) -> Solved:
    step, shape = problem.choices.step, problem.choices.shape
    # The rows that had no say in the choice keep the leave-one-out error from flattering it.
    sample = sample_gram(problem, min(shape.sample_rows(), shape.rows // 2))
    design = problem.passes.call("prune", _pruned, int(step.rank), *sample)
    del sample  # so that the workers can free its Gram matrix
    return exact.SOLVER.solve(replace(problem, design=design))


def _pruned(count: int, whole: Exact, gram: Array) -> Design:
    return whole.design.only(greedy.columns(to_host(whole.centred(gram)), whole.design, count))


SOLVER = Solver(
    solve=_solve,
    passes=lambda _: ["sample", "gram", "leave-one-out"],
    validation=partial(press_in_words, selected=True),
    reads=("rank",),
)
