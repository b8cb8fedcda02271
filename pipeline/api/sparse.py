"""SciPy's sparse matrices are made dense a block of rows at a time, never all at once."""

from collections.abc import Iterator
from typing import Any

from dask.delayed import delayed

from pipeline.api.collections import Partitions
from pipeline.numerics.arrays import HostArray

_BLOCK_VALUES = 2**23


def dense_blocks(matrix: Any) -> Iterator[HostArray]:
    return map(_dense, _cut(matrix))


def for_fitting(matrix: Any) -> HostArray | Partitions:
    """Give one block as it is, and more as partitions, which are fitted out of core."""
    if len(blocks := _cut(matrix)) == 1:
        return _dense(matrix)
    parts = [delayed(_dense)(block) for block in blocks]
    return Partitions(parts, tuple(block.shape[0] for block in blocks))


def _cut(matrix: Any) -> list[Any]:
    if matrix.ndim != 2 or matrix.shape[0] * matrix.shape[1] <= _BLOCK_VALUES:
        return [matrix]
    rows, size = matrix.tocsr(), max(1, _BLOCK_VALUES // matrix.shape[1])
    return [rows[start : start + size] for start in range(0, rows.shape[0], size)]


def _dense(matrix: Any) -> HostArray:
    dense: HostArray = matrix.toarray()
    return dense
