"""Read a column of declared or cased levels as plain text is read: `A` as `a`, `NA` as a gap."""

from collections.abc import Mapping

import numpy as np

from pipeline.data import words
from pipeline.data.column import Column
from pipeline.numerics.arrays import HostArray

# For some positions in a table, the new code of each category that changes. NaN is a gap.
Recoding = Mapping[int, Mapping[float, float]]


def plain_codes(column: Column) -> dict[float, float]:
    """Map the code of each level to the one that it would have in plain text."""
    return {
        column.code(level): np.nan if level.casefold() in words.MISSING else words.code(level)
        for level in column.levels or ()
    }


def recoded(block: HostArray, recoding: Recoding) -> HostArray:
    """Give a table's rows (rows, columns) with some of their codes replaced."""
    result = block.copy() if recoding else block
    for position, codes in recoding.items():
        found, places = np.unique(block[:, position], return_inverse=True)
        result[:, position] = np.array([codes.get(code, code) for code in found.tolist()])[places]
    return result
