"""Train a step whose settings are all settled: draw its layer, and then call its solver."""

import operator
from collections.abc import Sequence

from pipeline.data.blocks import Examples
from pipeline.hidden.draw import piloted_layer
from pipeline.settings import Fit
from pipeline.system.passes import Passes
from pipeline.terms.dense.algebra import mean_search
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Solver


def train(
    passes: Passes, choices: Choices, sample: Examples, smaller: Sequence[Fit] = ()
) -> Solved:
    """Yield the candidates and the outcome for each `smaller` step, and then for the chosen one."""
    pilot, means = passes.begin("layer", choices.blocks.rows, sample), None
    if choices.step.plasticity == "cv":
        searched = passes.call("layer", _searched, choices.step, pilot)
        design = passes.begin("layer", operator.itemgetter(0), searched)
        means = passes.begin("layer", operator.itemgetter(1), searched).result()
    else:
        design = passes.call("layer", _design, choices.step, pilot)
    problem = LeastSquares(passes, choices, design, pilot, means, smaller)
    yield from Solver.named(choices.step.solver).solve(problem)


def _design(step: Fit, pilot: Rows) -> Design:
    return Design.centred_on(piloted_layer(step, pilot.x), pilot.x)


def _searched(step: Fit, pilot: Rows) -> tuple[Design, mean_search.MeanSearch]:
    layer, means = mean_search.search(step, pilot)
    return Design.centred_on(layer, pilot.x), means
