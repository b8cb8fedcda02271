"""Find, bound and report wild inputs in the training rows. With no suspect it takes no pass."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.data import words
from pipeline.data.blocks import Blocks, Examples
from pipeline.data.column import Column
from pipeline.numerics import pooling
from pipeline.numerics.arrays import HostArray, add_each, to_host
from pipeline.numerics.extremes import Extremes, Wild, suspects
from pipeline.numerics.moments import Moments
from pipeline.system.passes import Passes
from pipeline.terms.dense.scaled import ScaledBlocks

# A mean that is so many typical deviations from the median would round the typical values away.
_DISPLACED = 1e6
_MOST_NAMED = 5  # columns


@dataclass(frozen=True)
class WildInputs:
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


def screen(passes: Passes, blocks: ScaledBlocks, pilot: Examples) -> WildInputs:
    raw, moments = blocks.raw, blocks.inputs
    if not (inputs := suspects(moments, pilot.x)):
        return WildInputs()
    training = raw.holding(test=False)
    found = passes.reduce("screen", training, _extremes, add_each, raw, inputs).result()
    pairs = zip(inputs, found, strict=True)
    judged = {i: ends.wild(moments.present[i], moments.squares[i]) for i, ends in pairs}
    return WildInputs({feature: wild for feature, wild in judged.items() if wild})


def tamed(
    passes: Passes, blocks: ScaledBlocks, pilot: Examples, wild: Mapping[int, Wild]
) -> ScaledBlocks:
    """Scale and bound the blocks' inputs by the values that are not wild."""
    inputs = blocks.inputs
    if wild:
        low, high = inputs.low.copy(), inputs.high.copy()
        for feature, found in wild.items():
            low[feature], high[feature] = found.bounds
        training, shared = blocks.raw.holding(test=False), (blocks.raw, low, high)
        others = passes.reduce("screen", training, _within, operator.add, *shared).result()
        inputs = replace(others, low=low, high=high).blurred()
    return replace(blocks, inputs=replace(inputs, mean=_centres(inputs, pilot.x)))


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


def _centres(inputs: Moments, sample: HostArray) -> HostArray:
    """Give each input's mean, or its median where huge values are too many to be wild."""
    centres = inputs.mean.copy()
    for feature in range(len(centres)):
        if len(values := sample[~np.isnan(sample[:, feature]), feature]):
            median = pooling.median(values)
            if 0 < _DISPLACED * np.median(abs(values - median)) < abs(centres[feature] - median):
                centres[feature] = median
    return centres


def _extremes(raw: Blocks, inputs: list[int], block: range) -> list[Extremes]:
    examples = raw.read(block, test=False)
    rows = raw.row_numbers(block, test=False)[to_host(examples.weight) > 0]
    x = examples.weighing().x
    return [Extremes.of(to_host(x[:, i]), rows) for i in inputs]


def _within(raw: Blocks, low: HostArray, high: HostArray, block: range) -> Moments:
    x = to_host(raw.read(block, test=False).weighing().x)
    return Moments.of(np.where((x < low) | (x > high), np.nan, x))
