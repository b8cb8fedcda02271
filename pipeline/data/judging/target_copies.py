"""Find a target that a table has twice under one name, as a join of two tables leaves it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.data.table import Table


def left_out(table: Table, targets: Sequence[int]) -> tuple[Table, list[str]]:
    """Ignore each column such as `y.1` that has the values of the target `y`, and give notes."""
    columns, notes = list(table.columns), []
    names = [re.sub(r"\.\d+$", "", name) for name in table.names]
    for target in targets:
        namesakes = (p for p in table.filled if names[p] == names[target] and p not in targets)
        for position in (p for p in namesakes if not columns[p].stated):
            sample = table.sample()
            if np.array_equal(sample[:, position], sample[:, target], equal_nan=True):
                columns[position] = replace(columns[position], kind="ignored")
                notes.append(f"Ignored {columns[position].name!r}, a copy of the target.")
    return replace(table, columns=tuple(columns)), notes
