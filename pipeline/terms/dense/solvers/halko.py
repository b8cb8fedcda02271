"""This is the slides' compressive ELM: ridge regression on a randomised SVD of all rows of H.

Its one pass takes two products, Y = HΩ and YᵀH.
"""

from dataclasses import replace
from functools import partial

from pipeline.settings import Fit
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.compressive import Compressive, FactoredSketch
from pipeline.terms.dense.algebra.costs import Footprint
from pipeline.terms.dense.algebra.missed import MissedPart
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers import sketching
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Solver
from pipeline.terms.dense.solvers.summarise import best_candidates, press_in_words


def _solve(problem: LeastSquares) -> Solved:
    found, sketcher, summary = sketching.sketched(problem, lambda _: (ScaledBlocks.training, 1))
    for tried, training in best_candidates(problem, partial(_candidates, found), sketcher, summary):
        yield tried, replace(training, missed=found)


def _candidates(
    found: MissedPart | None, step: Fit, sketcher: Compressive, summary: FactoredSketch
) -> list[Candidate]:
    spectrum = sketching.spectrum(found, step, sketcher, summary, with_dual=True)
    return [selection.penalised(step, sketcher.design, spectrum)]


def _settle(choices: Choices) -> Choices:
    """Unless it is named, Ω is Halko's own."""
    if choices.step.sketch != "auto":
        return choices
    return replace(choices, step=replace(choices.step, sketch="gaussian"))


def _nests_by(step: Fit) -> str | None:
    """A narrower Ω is the start of a wider one, unless it is sparse or as wide as the layer."""
    narrow = isinstance(step.rank, int) and step.rank + step.oversampling < step.neurons
    return "rank" if narrow and step.sketch != "sparse" else None


SOLVER = Solver(
    solve=_solve,
    passes=lambda step: [*sketching.pass_names(step), "leave-one-out"],
    validation=partial(press_in_words, kind="approximate"),
    memory=Footprint(squares=0, sketches=10, solutions=6),
    memory_cure="set a lower rank",
    reads=sketching.SETTINGS,
    nests_by=_nests_by,
    settle=_settle,
    notes=sketching.notes,
)
