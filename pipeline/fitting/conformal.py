"""Give a regression its intervals, from its errors on training rows that it did not learn.

Those rows stand to the others as the test rows do. The grids predict them as they were before they
learned them. The dense term leaves each out in turn or, where a row's neighbours would give it
away, is fitted again without them all.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pipeline.batch.design import Design
from pipeline.batch.exact import Exact
from pipeline.batch.network import Network
from pipeline.batch.press import Candidate
from pipeline.batch.selection import Solution
from pipeline.fitting.gridding.rows import HeldBack
from pipeline.fitting.passes import Handle, Passes
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.fitting.training import Training
from pipeline.model.additive import Model
from pipeline.model.intervals import CHECKED_LEVEL, Intervals
from pipeline.numerics.arrays import Array, HostArray, library, namespace, to_host
from pipeline.numerics.moments import Moments

_FEWEST_ROWS, _MOST_ROWS, _MOST_VALUES = 10, 4096, 2**22
_MOST_FEATURES = 64
# Where rows are held back together, they are at most this share.
_TOGETHER_SHARE = 0.15
# The dense term's second fit has at most so many columns of H, and so many rows for each.
_REFITTED_WIDTH, _ROWS_FOR_EACH = 2048, 32
_DOUBTED_SHORTFALL = 0.03


@dataclass(frozen=True)
class Unlearned:
    """Some training rows, and what the grids made of them before they learned them."""

    held_back: HeldBack
    rows: Handle  # to rows × the table's columns
    outputs: Handle | float = 0.0  # to rows × outputs, standardised
    dense_share: HostArray | float = 1.0  # of the dense term's outputs, which add to those


def intervals(
    passes: Passes,
    training: Training,
    candidates: Handle,
    unlearned: Unlearned | None,
    relevance: HostArray,
    model: Handle,
    tested: HostArray,
) -> Intervals | None:
    """Calibrate the intervals, and check them. None if too few rows have an honest prediction.

    `unlearned` comes from the grids, if the model has any. `relevance` is that of each feature.
    `model` is on its device, and `tested` is a sample of the test rows.
    """
    blocks, solution = training.blocks, training.solution
    unlearned = unlearned or _gathered(passes, blocks)
    held_back, rows, dense = unlearned.held_back, unlearned.rows, None
    if not np.any(unlearned.dense_share):
        dense = passes.call("intervals", float)
    elif _goes_together(held_back):
        dense = _refitted(passes, blocks, solution, held_back, rows)
    elif np.isfinite(solution.loo_error).all():
        dense = passes.call("intervals", _left_out, blocks, solution, candidates, rows)
    chosen = np.sort(np.argsort(-relevance, kind="stable")[:_MOST_FEATURES])
    given = rows, unlearned.outputs, unlearned.dense_share, dense
    calibrated = passes.call("intervals", _calibrated, blocks, chosen, *given)
    found: Intervals | None = passes.call(
        "intervals", _checked, blocks, calibrated, model, tested
    ).result()
    return found


def notes(found: Intervals | None, test_rows: int) -> Iterator[str]:
    """Warn of a coverage that falls short by more than chance would explain."""
    if found:
        variance = CHECKED_LEVEL * (1 - CHECKED_LEVEL) * (1 / test_rows + 1 / len(found.scores))
        if found.coverage < CHECKED_LEVEL - max(_DOUBTED_SHORTFALL, 3 * variance**0.5):
            yield (
                f"The {CHECKED_LEVEL:.0%} intervals hold only {found.coverage:.0%} of the test "
                "rows, whose errors are larger than those of the held-back training rows."
            )


def _goes_together(held_back: HeldBack) -> bool:
    """Tell whether the user said that rows belong together, in groups or in time."""
    return bool(held_back.groups or held_back.timeline)


def _gathered(passes: Passes, blocks: ScaledBlocks) -> Unlearned:
    """Sample the rows for a model that has no grids, and so held none back."""
    raw = blocks.raw
    width = len(raw.columns) + len(raw.features) + raw.problem.outputs
    share = min(_MOST_ROWS, max(256, _MOST_VALUES // width)) / raw.split.train_rows
    held_back = HeldBack.like_the_test(raw, min(share, _TOGETHER_SHARE))
    held_back = held_back if _goes_together(held_back) else HeldBack(share)
    training = raw.holding(test=False)
    parts = passes.reduce("intervals", training, _held, operator.add, blocks, held_back)
    return Unlearned(held_back, passes.call("intervals", _joined, parts))


def _held(blocks: ScaledBlocks, held_back: HeldBack, block: range) -> list[HostArray]:
    raw = blocks.raw
    rows = raw.table_rows(block, test=False)
    taken = to_host(rows[namespace(rows).asarray(held_back.of(raw, block, rows)[1])])
    return [taken[raw.problem.weights(taken) > 0]]


def _joined(parts: list[HostArray]) -> HostArray:
    return np.concatenate(parts)


def _left_out(
    blocks: ScaledBlocks, solution: Solution, candidates: list[Candidate], table_rows: HostArray
) -> HostArray:
    """Give each row's standardised outputs from the dense term without that row."""
    winner = candidates[solution.winner]
    rows = blocks.rows(blocks.raw.examples(table_rows))
    y, outputs = to_host(rows.y), np.empty(rows.y.shape)
    for penalty in np.unique(solution.penalty):
        own, penalised = solution.penalty == penalty, replace(winner, penalties=penalty[None])
        outputs[:, own] = to_host(penalised.left_out_outputs(rows))[:, own]

    def slack(eigenvalues: HostArray) -> HostArray:
        freedom = (eigenvalues / (eigenvalues + solution.penalty[:, None])).sum(axis=1)
        return np.asarray(np.maximum(1 - freedom / winner.spectrum.rows, 1e-3))

    # An iterative solver knows leverages only within the span of its steps. The rest of the
    # degrees of freedom are shared evenly among the rows, as in generalised cross-validation.
    known = to_host(winner.spectrum.eigenvalues)
    return np.asarray(y + (outputs - y) * slack(known) / slack(solution.singular_values**2))


def _refitted(
    passes: Passes, blocks: ScaledBlocks, solution: Solution, held_back: HeldBack, rows: Handle
) -> Handle:
    """Predict `rows` by the same layer, fitted to a sample of the rows that are not held back."""
    design = solution.model.design
    design = design.only(np.arange(min(design.layer.width, _REFITTED_WIDTH)))
    exact = passes.call("intervals", _placed, design, blocks.raw.gpu)
    training, size = blocks.raw.holding(test=False), _ROWS_FOR_EACH * design.layer.width
    shared = blocks, exact, held_back, max(size, _MOST_ROWS)
    summary = passes.reduce("intervals", training, _summary, _merged, *shared)
    return passes.call("intervals", _outputs, blocks, exact, summary, solution.penalty, rows)


def _placed(design: Design, gpu: bool) -> Exact:
    return Exact(replace(design, shift=library(gpu).asarray(design.shift)))


def _summary(
    blocks: ScaledBlocks, exact: Exact, held_back: HeldBack, size: int, block: range
) -> tuple[Array, Moments]:
    raw = blocks.raw
    rows, sample = raw.table_rows(block, test=False), raw.split.sample(block, size, "intervals")
    learned = sample[~held_back.of(raw, block, rows)[0][sample]]
    examples = raw.examples(rows[namespace(rows).asarray(learned)]).weighing()
    return exact.summarise(blocks.rows(examples)), Moments.of(examples.x)


def _merged(left: tuple[Array, Moments], right: tuple[Array, Moments]) -> tuple[Array, Moments]:
    return Exact.merge(left[0], right[0]), left[1] + right[1]


def _outputs(
    blocks: ScaledBlocks,
    exact: Exact,
    summary: tuple[Array, Moments],
    penalty: HostArray,
    table_rows: HostArray,
) -> HostArray | None:
    gram, seen = summary
    if seen.rows < 2:
        return None
    spectrum = exact.finish(gram)
    network = Network(exact.design, *spectrum.solve(np.maximum(penalty, spectrum.floor)))
    # Like the whole model, it does not go beyond the range that it learned, as of later times.
    examples = blocks.raw.examples(table_rows)
    bounded = np.where(seen.present > 0, np.clip(examples.x, seen.low, seen.high), np.nan)
    return to_host(network.outputs(blocks.rows(replace(examples, x=bounded)).x))


def _calibrated(
    blocks: ScaledBlocks,
    chosen: HostArray,
    rows: HostArray,
    grids: HostArray | float,
    dense_share: HostArray | float,
    dense: HostArray | float | None,
) -> Intervals | None:
    if dense is None or len(rows) < _FEWEST_ROWS:
        return None
    predictions = blocks.unscaled(np.asarray(grids + dense_share * dense, float))
    raw = blocks.raw
    groups = None if raw.problem.groups is None else rows[:, raw.problem.groups]
    return Intervals.fitted(raw.features, chosen, rows, predictions, raw.targets(rows), groups)


def _checked(
    blocks: ScaledBlocks, found: Intervals | None, model: Model, sample: HostArray
) -> Intervals | None:
    if found is None or not len(sample):
        return found
    predictions = to_host(model.scores(library(blocks.raw.gpu).asarray(sample)))
    return found.checked(sample, predictions, blocks.raw.targets(sample))
