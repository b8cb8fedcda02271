"""Train a step whose settings are all settled: draw its layer, and then call its solver."""

import operator
from collections.abc import Sequence

from pipeline.batch import mean_search
from pipeline.batch.design import Design, Rows
from pipeline.data.blocks import Examples
from pipeline.fitting.choices import Choices
from pipeline.fitting.passes import Passes
from pipeline.fitting.solvers.solver import LeastSquares, Solved, Solver
from pipeline.hidden.draw import piloted_layer
from pipeline.settings import Fit


def train(
    passes: Passes, choices: Choices, sample: Examples, smaller: Sequence[Fit] = ()
) -> Solved:
    """Yield the candidates and the outcome for each `smaller` step, and then for the chosen one."""
    pilot = passes.call("layer", choices.blocks.rows, sample)
    drawn = passes.call("layer", _design, choices.step, pilot)
    design = passes.call("layer", operator.itemgetter(0), drawn)
    means = passes.call("layer", operator.itemgetter(1), drawn).result()
    problem = LeastSquares(passes, choices, design, pilot, means, smaller)
    yield from Solver.named(choices.step.solver).solve(problem)


def _design(step: Fit, pilot: Rows) -> tuple[Design, mean_search.MeanSearch | None]:
    if step.plasticity != "cv":
        return Design.centred_on(piloted_layer(step, pilot.x), pilot.x), None
    layer, means = mean_search.search(step, pilot)
    return Design.centred_on(layer, pilot.x), means
