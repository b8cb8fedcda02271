"""Predict the held-back training rows by a dense term that has not learned them.

The term leaves each row out in turn. Where a row's neighbours would give it away, it is fitted
again without them all, and that second fit also chooses its penalty.
"""

from dataclasses import replace

import numpy as np

from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics.arrays import Array, HostArray, library, to_host
from pipeline.numerics.moments import Moments
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.learner import HeldBackRows

# The dense term's second fit has at most so many columns of H, and so many rows for each.
_REFITTED_WIDTH, _ROWS_FOR_EACH, _FEWEST_ROWS = 2048, 32, 4096


def left_out(
    blocks: ScaledBlocks, solution: Solution, candidates: list[Candidate], table_rows: HostArray
) -> HostArray:
    """Give each row's standardised outputs from the dense term without that row."""
    winner = candidates[solution.winner]
    rows = blocks.rows(blocks.raw.examples(table_rows))
    y, outputs = to_host(rows.y), np.empty(rows.y.shape)
    for penalty in np.unique(solution.penalty):
        own = np.broadcast_to(solution.penalty == penalty, y.shape[1])
        penalised = replace(winner, penalties=penalty[None])
        outputs[:, own] = to_host(penalised.left_out_outputs(rows))[:, own]

    def slack(eigenvalues: HostArray) -> HostArray:
        freedom = (eigenvalues / (eigenvalues + solution.penalty[:, None])).sum(axis=1)
        return np.asarray(np.maximum(1 - freedom / winner.spectrum.rows, 1e-3))

    # An iterative solver knows leverages only within the span of its steps. The rest of the
    # degrees of freedom are shared evenly among the rows, as in generalised cross-validation.
    known = to_host(winner.spectrum.eigenvalues)
    return np.asarray(y + (outputs - y) * slack(known) / slack(solution.singular_values**2))


def refitted(
    passes: Passes, blocks: ScaledBlocks, solution: Solution, candidates: Handle, held: HeldBackRows
) -> tuple[Solution, Handle]:
    """Fit the same layer to a sample of the rows that are not held back, and judge by those.

    This gives the solution at the penalty that they favour, and their outputs.
    """
    design = solution.model.design
    design = design.only(np.arange(min(design.layer.width, _REFITTED_WIDTH)))
    exact = passes.call("hold back", _placed, design, blocks.raw.gpu)
    training, size = blocks.raw.holding(test=False), _ROWS_FOR_EACH * design.layer.width
    shared = blocks, exact, held.rule, max(size, _FEWEST_ROWS)
    summary = passes.reduce("hold back", training, _summary, _merged, *shared)
    given = blocks, exact, summary, solution, candidates, held.rows
    solution, outputs = passes.call("hold back", _judged, *given).result()
    return solution, passes.begin("hold back", np.asarray, outputs)


def _placed(design: Design, gpu: bool) -> Exact:
    return Exact(replace(design, shift=library(gpu).asarray(design.shift)))


def _summary(
    blocks: ScaledBlocks, exact: Exact, held_back: HeldBack, size: int, block: range
) -> tuple[Array, Moments]:
    rows = blocks.sample_without(held_back, size, "intervals", block)
    examples = blocks.raw.examples(rows).weighing()
    return exact.summarise(blocks.rows(examples)), Moments.of(examples.x)


def _merged(left: tuple[Array, Moments], right: tuple[Array, Moments]) -> tuple[Array, Moments]:
    return Exact.merge(left[0], right[0]), left[1] + right[1]


def _judged(
    blocks: ScaledBlocks,
    exact: Exact,
    summary: tuple[Array, Moments],
    solution: Solution,
    candidates: list[Candidate],
    table_rows: HostArray,
) -> tuple[Solution, HostArray]:
    gram, seen = summary
    # Like the whole model, it does not go beyond the range that it learned, as of later times.
    examples = blocks.raw.examples(table_rows)
    bounded = np.where(seen.present > 0, np.clip(examples.x, seen.low, seen.high), np.nan)
    rows, spectrum = blocks.rows(replace(examples, x=bounded)), exact.finish(gram)
    winner, narrowed = candidates[solution.winner], exact.design.layer.width

    def like(penalties: HostArray) -> HostArray:
        """Fewer neurons each take a larger coefficient, and so a smaller penalty."""
        return np.asarray((penalties * narrowed / winner.design.layer.width).clip(spectrum.floor))

    errors = Candidate(exact.design, spectrum, like(winner.penalties)).error_on_new(rows)
    chosen = selection.choose([winner], [errors], pooled=bool(blocks.raw.problem.classes))
    network = Network(exact.design, *spectrum.solve(like(chosen.penalty)))
    solution = replace(solution, model=chosen.model, loo_error=chosen.loo_error)
    return solution, to_host(network.outputs(rows.x))
