"""OP-ELM ranks the neurons by least angle regression, and keeps the count with the least error."""

from functools import partial

from pipeline.numerics.arrays import Array
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.costs import Footprint
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.solvers.solver import Solver, nests_by_neurons
from pipeline.terms.dense.solvers.summarise import in_one_pass, press_in_words


def _candidates(step: Fit, exact: Exact, gram: Array) -> list[Candidate]:
    return [selection.unpenalised(*part) for part in selection.ranked(step, exact, gram)]


SOLVER = Solver(
    solve=partial(in_one_pass, "gram", Exact, _candidates),
    passes=lambda _: ["gram", "leave-one-out"],
    validation=partial(press_in_words, selected=True),
    memory=Footprint(squares=12, solutions=14),
    nests_by=nests_by_neurons,
)
