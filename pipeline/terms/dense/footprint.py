"""Estimate the memory that a dense term needs on one worker."""

from dataclasses import replace

from pipeline.data.blocks import Blocks
from pipeline.data.needs import BLOCK_COPIES, Need
from pipeline.settings import Fit
from pipeline.terms.dense import search
from pipeline.terms.dense.algebra import missed
from pipeline.terms.dense.choices import shape_of
from pipeline.terms.dense.solvers import auto
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.terms.dense.trained import calibration_rows

# Of the outputs that are calibrated, and of the targets in the search's sample.
_CALIBRATION_COPIES, _SAMPLE_COPIES = 10, 3
# Of the folds' Gram matrices: two that are merged, and their sum.
_FOLD_COPIES = 3


def of_fit(step: Fit, features: int) -> Need:
    """Estimate the least need of a fit from its settings alone, before its rows are known."""
    sketches = step.solver == "auto" and auto.may_compress(step, step.neurons)
    return _of_layer(replace(step, solver="compressive") if sketches else step, features)


def _least_width(step: Fit, features: int) -> int:
    """Count the columns of H. A layer that grows takes only the neurons that there is room for."""
    return step.neurons * (not step.grows) + step.linear * features


def _of_layer(step: Fit, features: int) -> Need:
    width = _least_width(step, features)
    rank = missed.MOST_RANK if step.rank == "auto" else int(step.rank)
    columns, layers = min(width, rank + step.oversampling), 3 + 20 * (step.plasticity == "cv")
    solver = Solver.named(step.solver)
    return Need(solver.memory.of_layer(width, features, columns, layers), solver.memory_cure)


def with_outputs(step: Fit, raw: Blocks) -> Need:
    """Estimate the need of a fit on these blocks, where every class takes a column of its own."""
    shape = shape_of(step, raw)
    shape = replace(shape, width=_least_width(step, shape.features))
    features, outputs, rows = shape.features, shape.outputs, shape.rows
    solved = (step.solver == "auto" and auto.compressed(step, shape)) or step
    solver = Solver.named(solved.solver)
    memory = auto.likely_memory(shape) if solved.solver == "auto" else solver.memory
    # The passes take turns, so only the one that holds the most rows of targets counts.
    learned = raw.all_training() if raw.split.refit else raw
    held = [BLOCK_COPIES * max(learned.holding(test=False).values())]
    if step.calibrates and raw.problem.classes:
        held.append(_CALIBRATION_COPIES * min(rows, calibration_rows(outputs)))
    if step.searches:
        held.append(_SAMPLE_COPIES * min(rows, search.most_rows(step.neurons)))
    extra = memory.of_outputs(shape) + 8 * outputs * max(held)
    need = _of_layer(solved, features)
    if solved.refine and "refine" in solver.reads:
        directions = memory.of_refining(shape, solved.refine)
        need = Need(need.matrices + directions, f"{need.cure} or refine")
    if step.folds and solver.subtracts and not step.wanted_grids:
        grams = 8 * _FOLD_COPIES * step.folds * (shape.width + outputs) ** 2
        need = Need(need.matrices + grams, "lower folds")
    cure = "use fewer classes or targets" if extra > need.matrices and outputs > 2 else need.cure
    return Need(need.matrices + extra, cure)
