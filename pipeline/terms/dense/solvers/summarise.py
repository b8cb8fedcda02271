"""Most solvers share these passes, which reduce the hidden matrix to a summary and solve from it.

A summariser, such as `Exact`, has `summarise(rows)` and `merge(left, right)`.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from pipeline.data.splitting.folds import Folds
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, add_each
from pipeline.settings import Fit
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.design import Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.preconditioned import Iteration
from pipeline.terms.dense.algebra.press import Candidate, Press
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Training
from pipeline.terms.dense.threads import decomposing

# From a step, a summariser and its summary, this makes the models that are worth comparing.
Candidates = Callable[[Fit, Any, Any], list[Candidate]]
Read = Callable[[ScaledBlocks, range], Rows]


def in_one_pass(name: str, kind: Any, candidates: Candidates, problem: LeastSquares) -> Solved:
    """Solve from the summary that `kind(design)` makes of all rows, in a pass of this name."""
    summariser = problem.passes.begin("layer", kind, problem.design)
    summary = all_rows(problem, name, summariser, kind.merge)
    return best_candidates(problem, candidates, summariser, summary)


def by_folds(candidates: Candidates, problem: LeastSquares, folds: Folds) -> Solved:
    """Solve from the Gram matrix of all rows, which is summed fold by fold in one pass."""
    passes, blocks = problem.passes, problem.choices.blocks
    exact, training = passes.begin("layer", Exact, problem.design), blocks.raw.holding(test=False)
    shared = blocks, folds, exact, problem.choices.step.tf32 and blocks.raw.gpu
    grams = passes.reduce("gram", training, _fold_grams, add_each, *shared)
    total = passes.call("gram", reduce, Exact.merge, grams)
    for tried, trained in best_candidates(problem, candidates, exact, total):
        yield tried, replace(trained, fold_grams=grams)


def all_rows(
    problem: LeastSquares,
    name: str,
    summariser: Handle,
    merge: Callable[[Any, Any], Any],
    read: Read = ScaledBlocks.training,
) -> Handle:
    """Summarise every block of training rows, and merge the summaries."""
    blocks = problem.choices.blocks
    training, tf32 = blocks.raw.holding(test=False), problem.choices.step.tf32 and blocks.raw.gpu
    summary = partial(_summary, read)
    return problem.passes.reduce(name, training, summary, merge, blocks, summariser, tf32)


def sample_gram(
    problem: LeastSquares, rows: int, exact: Handle | None = None
) -> tuple[Handle, Handle]:
    """Give an `Exact`, by default the whole layer's, and its Gram matrix of so many rows."""
    passes, blocks = problem.passes, problem.choices.blocks
    exact = exact or passes.begin("layer", Exact, problem.design)
    training = blocks.raw.holding(test=False)
    return exact, passes.reduce("sample", training, _sampled, Exact.merge, blocks, exact, rows)


def best_candidates(
    problem: LeastSquares, candidates: Candidates, summariser: Handle, summary: Handle
) -> Solved:
    """Choose each step's candidate and penalty by their leave-one-out error."""
    passes, choices, blocks = problem.passes, problem.choices, problem.choices.blocks
    training, rows = blocks.raw.holding(test=False), choices.loo_rows
    classes = blocks.raw.problem.classes is not None
    for step in [*problem.smaller, choices.step]:
        decompose = partial(decomposing, step.neurons, candidates)
        tried = passes.call("decompose", decompose, step, summariser, summary)
        sums = passes.reduce("leave-one-out", training, _press, add_each, blocks, tried, rows)
        solution = passes.call("solve", _choose, tried, sums, classes).result()
        yield tried, Training(step, blocks, solution, problem.means, loo_rows=rows)


def multiplied(problem: LeastSquares, name: str, state: Handle, read: Read) -> Handle:
    """Make the pass that an `Iteration` of conjugate gradients wants next. It never uses TF32."""
    passes, blocks = problem.passes, problem.choices.blocks
    product, summary = passes.begin(name, Iteration.next_product, state), partial(_summary, read)
    training = blocks.raw.holding(test=False)
    return passes.reduce(name, training, summary, operator.add, blocks, product, False)


def iterated(
    problem: LeastSquares, solved: Handle, excesses: Sequence[float], refined: bool = False
) -> tuple[Handle, Training]:
    """Give the candidates and the outcome, from a handle to an `Iteration`'s solution."""
    tried, found = (problem.passes.begin("solve", operator.itemgetter(i), solved) for i in (0, 1))
    given = problem.choices.step, problem.choices.blocks, found.result(), problem.means
    return tried, Training(*given, excesses=excesses, refined=refined)


def weight_notes(training: Training) -> Iterator[str]:
    """Warn where generalised cross-validation, which takes all leverages as equal, may mislead."""
    if training.blocks.factors is not None and not training.step.penalty:
        yield "With uneven weights this penalty may be too small. Compare with solver=exact."


def press_in_words(training: Training, kind: str = "exact", selected: bool = False) -> str:
    """Describe the error that `best_candidates` found. `selected` neurons have seen the targets."""
    rows = "all" if training.loo_rows == training.blocks.raw.split.train_rows else "a sample of"
    doubt = ", optimistic since the neurons were chosen on them" * selected
    return f"{kind} PRESS on {rows} {training.loo_rows} training rows{doubt}"


def _summary(read: Read, blocks: ScaledBlocks, summariser: Any, tf32: bool, block: range) -> Any:
    with gpu.tf32() if tf32 else nullcontext():
        return summariser.summarise(read(blocks, block))


def _fold_grams(
    blocks: ScaledBlocks, folds: Folds, exact: Exact, tf32: bool, block: range
) -> list[Array]:
    parts = (blocks.raw.examples(rows).weighing() for rows in folds.tested(block))
    with gpu.tf32() if tf32 else nullcontext():
        return [exact.summarise(blocks.rows(part)) for part in parts]


def _sampled(blocks: ScaledBlocks, exact: Exact, size: int, block: range) -> Array:
    return exact.summarise(blocks.rows(blocks.sampled(block, size, "sample")))


def _press(blocks: ScaledBlocks, tried: list[Candidate], size: int, block: range) -> list[Press]:
    rows = blocks.rows(blocks.sampled(block, size))
    return [candidate.summarise(rows) for candidate in tried]


def _choose(tried: list[Candidate], sums: list[Press], classes: bool) -> Solution:
    errors = [candidate.mean_error(press) for candidate, press in zip(tried, sums, strict=True)]
    return selection.choose(tried, errors, classes)
