"""The memory that a step should need on one worker, and the most that it did."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.batch import costs
from pipeline.data.table import Table
from pipeline.graphs.summarise import MOST_AUTOMATIC_RANK
from pipeline.settings import Fit

# Python, the libraries and the compiled loops.
_PROCESS = 300 * 2**20
# Of a block of rows, as it is inflated, split, encoded and scaled.
_BLOCK_COPIES = 5
LEAST_LIMIT = 400 * 2**20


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


def forget_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak() -> int | None:
    """This process's largest resident size, on Linux. `getrusage` would count the parent's too."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return None
