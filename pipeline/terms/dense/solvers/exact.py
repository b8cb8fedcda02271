"""The exact solver does ridge regression on the Gram matrix of all training rows."""

from pipeline.numerics.arrays import Array
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Solver, nests_by_neurons
from pipeline.terms.dense.solvers.summarise import by_folds, in_one_pass, press_in_words


def _candidates(step: Fit, exact: Exact, gram: Array) -> list[Candidate]:
    exact, gram = selection.nested(step, exact, gram)
    return [selection.penalised(step, exact.design, exact.finish(gram))]


def _solve(problem: LeastSquares) -> Solved:
    if folds := problem.choices.folds:
        return by_folds(_candidates, problem, folds)
    return in_one_pass("gram", Exact, _candidates, problem)


SOLVER = Solver(
    solve=_solve,
    passes=lambda _: ["gram", "leave-one-out"],
    validation=press_in_words,
    subtracts=True,
    nests_by=nests_by_neurons,
)
