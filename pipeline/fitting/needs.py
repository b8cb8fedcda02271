"""The memory that a step should need on one worker."""

from typing import NamedTuple

from pipeline.batch import costs
from pipeline.data.blocks import Blocks
from pipeline.data.table import Table
from pipeline.fitting import search
from pipeline.fitting.solvers.summarise import MOST_AUTOMATIC_RANK
from pipeline.settings import Fit

# Python, the libraries and the compiled loops.
_PROCESS = 300 * 2**20
# Of a block of rows, as it is inflated, split, encoded and scaled.
_BLOCK_COPIES = 5
# Of the outputs that are calibrated, and of the targets in the search's sample.
_CALIBRATION_CELLS, _CALIBRATION_COPIES, _SAMPLE_COPIES = 2**22, 10, 3


class Need(NamedTuple):
    matrices: int  # bytes, which a GPU worker holds on its card
    cure: str  # what else than fewer neurons would lower them

    def total(self, table: Table | None = None) -> int:
        block = 8 * min(table.rows, table.chunk_rows) * len(table.columns) if table else 0
        return _PROCESS + _BLOCK_COPIES * block + self.matrices


def of_fit(step: Fit, features: int) -> Need:
    width = step.neurons * (not step.time_budget) + step.linear * features
    rank = MOST_AUTOMATIC_RANK if step.rank == "auto" else int(step.rank)
    columns, layers = min(width, rank + step.oversampling), 3 + 20 * (step.plasticity == "cv")
    cure = "set a lower rank" if step.solver == "compressive" else "use solver=compressive"
    return Need(costs.memory(step.solver, width, features, columns, layers), cure)


def with_outputs(step: Fit, raw: Blocks) -> Need:
    """The need of a fit on these blocks, whose every class takes a column of its own."""
    features, outputs, rows = len(raw.features), raw.problem.outputs, raw.split.train_rows
    width = step.neurons * (not step.time_budget) + step.linear * features
    shape, solver = costs.Shape(rows, features, outputs, width), step.solver
    if solver == "auto" and shape.favours_iterating(rows):
        solver = "preconditioned"
    # The passes take turns, so only the one that holds the most rows of targets counts.
    held = [_BLOCK_COPIES * max(raw.holding(test=False).values())]
    if step.probabilities:
        held.append(_CALIBRATION_COPIES * min(rows, _CALIBRATION_CELLS // outputs, 2**16))
    if step.searches:
        held.append(_SAMPLE_COPIES * min(rows, search.most_rows(step.neurons)))
    extra = costs.output_memory(solver, width, outputs, rows) + 8 * outputs * max(held)
    need = of_fit(step, features)
    cure = "use fewer classes or targets" if extra > need.matrices and outputs > 2 else need.cure
    return Need(need.matrices + extra, cure)
