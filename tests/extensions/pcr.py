"""Principal component regression keeps the `rank` leading directions of the layer."""

from functools import partial

from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.terms.dense.solvers.summarise import in_one_pass, press_in_words


def _candidates(step, exact, gram):
    return [selection.unpenalised(exact.design, exact.finish(gram).leading(step.rank))]


SOLVER = Solver(
    solve=partial(in_one_pass, "gram", Exact, _candidates),
    passes=lambda _: ["gram", "leave-one-out"],
    validation=press_in_words,
    reads=("rank",),
    notes=lambda training: [f"Kept {training.step.rank} components."],
)
