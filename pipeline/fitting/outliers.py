"""Report the wild values that a fit met, in notes that name their rows and say what to do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.batch.extremes import Extremes, Wild, is_far, most_wild
from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.sentinels import spelled
from pipeline.numerics.moments import Moments

_MOST_NAMED = 5  # columns


@dataclass(frozen=True)
class Outliers:
    """This holds the training rows' wild values, by the position of their feature or target."""

    inputs: Mapping[int, Wild] = field(default_factory=dict)
    targets: Mapping[int, Wild] = field(default_factory=dict)
    bounded: bool = False  # whether the inputs were scaled without theirs

    def notes(self, raw: Blocks, from_file: bool) -> Iterator[str]:
        """Word the notes. Only rows that come `from_file` have the option missing=."""
        columns = raw.problem.table.columns
        for target, wild in self.targets.items():
            named = _named(raw, columns[raw.problem.targets[target]], wild)
            yield f"{named} That distorts the whole fit. {_removal(wild, from_file)}"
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


def in_test_targets(
    raw: Blocks, trained: Moments, tested: Moments, known: Mapping[int, Wild]
) -> Iterator[str]:
    """Name the test rows whose wild target decides the score. Only then are rows read again."""
    raw, lows, highs = replace(raw, gpu=False), trained.low.copy(), trained.high.copy()
    for target, wild in known.items():
        lows[target], highs[target] = wild.low, wild.high
    spans, reach = highs - lows, np.maximum(tested.high - highs, lows - tested.low)
    for target, position in enumerate(raw.problem.targets):
        if not (spans[target] > 0 and is_far(reach[[target]], spans[target])):
            continue
        low, high, found = lows[target], highs[target], Extremes.none()
        for block in raw.holding(test=True):
            rows = block.start + np.flatnonzero(raw.split.is_test(block))
            found += Extremes.of(raw.read(block, test=True).y[:, target], rows)
        distances = np.maximum(found.values - high, low - found.values)
        far = np.argsort(-distances, kind="stable")[: (distances > spans[target]).sum()]
        if len(far) <= most_wild(raw.split.rows):
            wild = Wild(found.values[far], found.rows[far], low, high)
            named = _named(raw, raw.problem.table.columns[position], wild)
            yield f"{named} In the test rows, that decides the score. {_removal(wild, True)}"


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


def _removal(wild: Wild, from_file: bool) -> str:
    if not from_file:
        return "Correct the data, or leave such rows out."
    listed = ",".join(map(spelled, dict.fromkeys(wild.values.tolist())))
    return f"Correct the data, or leave such rows out with --read missing={listed}."
