"""New rows, read by a stored model's forms, and a bounded random sample of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.column import Column
from pipeline.data.table import Table
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.system.passes import Passes

_SAMPLE_CELLS = 2**21
_FEWEST_SAMPLED = 1024
_MOST_TASKS = 64


@dataclass(frozen=True)
class NewRows:
    """This is a table whose columns are put in the order of a model's forms as it is read."""

    table: Table
    places: tuple[int, ...] | None = None  # of each form in the table, if it has another order

    @property
    def columns(self) -> Sequence[Column]:
        columns = self.table.columns
        return [columns[place] for place in self.places] if self.places else columns

    def read(self, block: range) -> HostArray:
        rows = self.table.read(block)
        return rows.take(self.places, axis=1) if self.places else rows

    def bare(self) -> "NewRows":
        """Leave out the columns' descriptions, which are large, and which no task needs."""
        return replace(self, table=replace(self.table, columns=()))

    def sample(self, passes: Passes, most: int, rows: int | None = None) -> HostArray:
        """Draw up to `most` rows, or fewer of a wide table, from all or from the first `rows`."""
        rows, step = self.table.rows if rows is None else rows, self.table.chunk_rows
        size = min(rows, most, max(_FEWEST_SAMPLED, _SAMPLE_CELLS // len(self.columns)))
        chosen = np.sort(generator(0, "sample of rows").choice(rows, size, replace=False))
        run = step * -(-rows // (step * _MOST_TASKS))
        shares = np.split(chosen, np.flatnonzero(np.diff(chosen // run)) + 1)
        return np.concatenate(passes.map("sample", _picked, shares, self.bare(), step))


def _picked(rows: NewRows, step: int, chosen: HostArray) -> HostArray:
    """Read the rows with these rising numbers, one chunk of the table at a time."""
    parts = np.split(chosen, np.flatnonzero(np.diff(chosen // step)) + 1)
    return np.concatenate([rows.read(range(p[0], p[-1] + 1))[p - p[0]] for p in parts])
