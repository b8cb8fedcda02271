"""These passes find wild inputs in the training rows. A table with no suspect takes none."""

import operator
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pipeline.data.blocks import Blocks, Examples
from pipeline.numerics import pooling
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.numerics.extremes import Extremes, Wild, suspects
from pipeline.numerics.moments import Moments
from pipeline.system.passes import Passes
from pipeline.terms.dense.outliers import Outliers
from pipeline.terms.dense.scaled import ScaledBlocks

# A mean that is so many typical deviations from the median would round the typical values away.
_DISPLACED = 1e6


def screen(passes: Passes, blocks: ScaledBlocks, pilot: Examples) -> Outliers:
    raw, moments = blocks.raw, blocks.inputs
    if not (inputs := suspects(moments, pilot.x)):
        return Outliers()
    training = raw.holding(test=False)
    found = passes.reduce("screen", training, _extremes, _add_each, raw, inputs).result()
    pairs = zip(inputs, found, strict=True)
    judged = {i: ends.wild(moments.present[i], moments.squares[i]) for i, ends in pairs}
    return Outliers({feature: wild for feature, wild in judged.items() if wild})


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


def _add_each(left: list[Extremes], right: list[Extremes]) -> list[Extremes]:
    return list(map(operator.add, left, right))


def _within(raw: Blocks, low: HostArray, high: HostArray, block: range) -> Moments:
    x = to_host(raw.read(block, test=False).weighing().x)
    return Moments.of(np.where((x < low) | (x > high), np.nan, x))
