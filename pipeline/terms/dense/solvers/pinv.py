"""The pseudo-inverse solver does least squares without a penalty, from a QR decomposition."""

from functools import partial

from pipeline.numerics.arrays import Array
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.costs import Footprint
from pipeline.terms.dense.algebra.pinv import PseudoInverse
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.solvers.solver import Solver, nests_by_neurons
from pipeline.terms.dense.solvers.summarise import in_one_pass, press_in_words


def _candidates(step: Fit, inverse: PseudoInverse, r: Array) -> list[Candidate]:
    inverse, r = selection.nested(step, inverse, r)
    return [selection.unpenalised(inverse.design, inverse.finish(r))]


SOLVER = Solver(
    solve=partial(in_one_pass, "qr", PseudoInverse, _candidates),
    passes=lambda _: ["qr", "leave-one-out"],
    validation=press_in_words,
    memory=Footprint(squares=10),
    nests_by=nests_by_neurons,
)
