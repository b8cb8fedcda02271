"""Say how much memory a step needs on one worker."""

from typing import NamedTuple

from pipeline.data.table import Table

# Python, the libraries and the compiled loops.
_PROCESS = 300 * 2**20
# Of a block of rows, as it is inflated, split, encoded and scaled.
BLOCK_COPIES = 5


class Need(NamedTuple):
    """A need is the memory for a step's own arrays, and how a user can lower it."""

    matrices: int  # bytes, which a GPU worker holds on its card
    cure: str  # what else than fewer neurons would lower them

    def total(self, table: Table | None = None) -> int:
        block = 8 * min(table.rows, table.chunk_rows) * len(table.columns) if table else 0
        return _PROCESS + BLOCK_COPIES * block + self.matrices
