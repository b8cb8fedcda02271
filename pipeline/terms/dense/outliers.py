"""Report the wild values that a fit met, in notes that name their rows and say what to do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.numerics.extremes import Wild

_MOST_NAMED = 5  # columns


@dataclass(frozen=True)
class Outliers:
    """This holds the training rows' wild inputs, by the position of their feature."""

    inputs: Mapping[int, Wild] = field(default_factory=dict)
    bounded: bool = False  # whether the inputs were scaled without theirs

    def notes(self, raw: Blocks) -> Iterator[str]:
        columns = raw.problem.table.columns
        outcome = (
            "The fit scaled the column by those others. Check the data."
            if self.bounded
            else "On that scale the others look all alike. Set scaling=robust, or correct the data."
        )
        inputs = [(columns[raw.features.column[i]], wild) for i, wild in self.inputs.items()]
        for column, wild in inputs[:_MOST_NAMED]:
            yield f"{_named(raw, column, wild)} {outcome}"
        if others := [column.name for column, _ in inputs[_MOST_NAMED:]]:
            yield f"{len(others):,} more columns have wild values: {words.listed(others)}."


def _named(raw: Blocks, column: Column, wild: Wild) -> str:
    def shown(value: float) -> str:
        return str(np.datetime64(int(value), "s")) if column.kind == "date" else f"{value:.6g}"

    rows = words.listed([raw.row_name(row) for row in wild.rows[:6].tolist()])
    which = f"row {rows} has the wild value"
    if len(wild.rows) > 1:
        which = f"{len(wild.rows)} rows ({rows}) have wild values, as far out as"
    return (
        f"In {column.name.strip()!r}, {which} {shown(wild.values[0])}, where the others lie "
        f"between {shown(wild.low)} and {shown(wild.high)}."
    )
