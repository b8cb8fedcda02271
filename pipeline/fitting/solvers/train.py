"""From a step with every setting settled to its model: the layer, then the solver's passes."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from pipeline.batch import greedy, mean_search, selection
from pipeline.batch.design import Design, Rows
from pipeline.batch.exact import Exact
from pipeline.batch.preconditioned import Iteration
from pipeline.batch.press import Candidate, Press
from pipeline.batch.selection import Solution
from pipeline.data.blocks import Examples
from pipeline.fitting.choices import Choices
from pipeline.fitting.passes import Handle, Passes
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.fitting.solvers.iterate import iterate
from pipeline.fitting.solvers.summarise import sample_gram, summarise
from pipeline.fitting.threads import decomposing
from pipeline.fitting.training import Training
from pipeline.hidden.draw import piloted_layer
from pipeline.numerics.arrays import Array, to_host
from pipeline.settings import Fit


def train(
    passes: Passes, choices: Choices, sample: Examples, smaller: Sequence[Fit] = ()
) -> Iterator[tuple[Handle, Training]]:
    """The candidates and the result for each step that nests in the chosen one, and then for it."""
    largest, blocks = choices.step, choices.blocks
    excesses: list[float] = []
    ended = partial(Training, outliers=choices.outliers)
    pilot = passes.call("layer", blocks.rows, sample)
    drawn = passes.call("layer", _design, largest, pilot)
    design = passes.call("layer", operator.itemgetter(0), drawn)
    means = passes.call("layer", operator.itemgetter(1), drawn).result()
    if largest.solver == "preconditioned":
        state, excesses, refined = iterate(passes, choices, design)
        if excesses[-1] <= largest.allowed_excess or choices.budget:
            solved = passes.call("solve", Iteration.solution, state)
            solution = passes.call("solve", operator.itemgetter(1), solved).result()
            tried = passes.call("solve", operator.itemgetter(0), solved)
            yield tried, ended(largest, blocks, solution, means, excesses=excesses, refined=refined)
            return
        largest = replace(largest, solver="exact")
        del state
    if largest.solver == "pruned":
        # The rows that had no say in the choice keep the leave-one-out error from flattering it.
        size = min(choices.shape.sample_rows(), choices.shape.rows // 2)
        solver, gram = sample_gram(passes, blocks, design, size)
        design = passes.call("prune", _pruned, int(largest.rank), solver, gram)
        del gram
    solver, summary, missed = summarise(passes, largest, blocks, design, pilot)
    training, loo_rows = blocks.raw.holding(test=False), choices.loo_rows
    for step in [*smaller, largest]:
        # A rank that was found keeps the whole sketch as its oversampling, as it was measured so.
        sized = replace(step, rank=missed.rank, oversampling=2**31) if missed else step
        decompose = partial(decomposing, step.neurons, selection.candidates)
        tried = passes.call("decompose", decompose, sized, solver, summary)
        sums = passes.reduce("leave-one-out", training, _press, _add_each, blocks, tried, loo_rows)
        classes = blocks.raw.problem.classes is not None
        solution = passes.call("solve", _choose, tried, sums, classes).result()
        yield tried, ended(step, blocks, solution, means, missed, loo_rows, excesses)


def _design(step: Fit, pilot: Rows) -> tuple[Design, mean_search.MeanSearch | None]:
    if step.plasticity != "cv":
        return Design.centred_on(piloted_layer(step, pilot.x), pilot.x), None
    layer, means = mean_search.search(step, pilot)
    return Design.centred_on(layer, pilot.x), means


def _pruned(count: int, solver: Exact, gram: Array) -> Design:
    return solver.design.only(greedy.columns(to_host(solver.centred(gram)), solver.design, count))


def _press(blocks: ScaledBlocks, tried: list[Candidate], size: int, block: range) -> list[Press]:
    rows = blocks.rows(blocks.sampled(block, size))
    return [candidate.summarise(rows) for candidate in tried]


def _add_each(left: list[Press], right: list[Press]) -> list[Press]:
    return list(map(operator.add, left, right))


def _choose(tried: list[Candidate], sums: list[Press], classes: bool) -> Solution:
    errors = [candidate.mean_error(press) for candidate, press in zip(tried, sums, strict=True)]
    return selection.choose(tried, errors, classes)
