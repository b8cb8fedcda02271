"""Read some of a table's rows, or all of them in turn, in the process that plans a job."""

from collections.abc import Iterator

import numpy as np

from pipeline.data.table import Table
from pipeline.numerics.arrays import HostArray

_CHUNKS, _CELLS = 6, 2**22


def sample(table: Table) -> HostArray:
    """Read evenly spaced rows of evenly spaced chunks. A small table is taken whole."""
    spans = _spans(table)
    spans = spans[:: -(-len(spans) // _CHUNKS)]
    step = -(-sum(map(len, spans)) * len(table.columns) // _CELLS)
    return np.concatenate([table.read(span)[::step].copy() for span in spans])


def chunks(table: Table) -> Iterator[HostArray]:
    return map(table.read, _spans(table))


def _spans(table: Table) -> list[range]:
    rows, size = range(table.rows), table.chunk_rows
    return [rows[start : start + size] for start in rows[::size]]
