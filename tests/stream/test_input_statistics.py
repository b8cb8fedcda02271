"""The running scale leaves out wild values, and nothing else."""

import numpy as np
import pytest

from pipeline.stream.input_statistics import (
    COUNT,
    MEAN,
    SQUARES,
    WILD_COUNT,
    WILD_ROW,
    InputStatistics,
)


def figures(values):
    extent = InputStatistics.start(1)
    for rows in np.split(np.arange(len(values)), [1, 7, 500]):
        extent.advance(values[rows, None], rows[0])
    return extent.columns[0]


@pytest.mark.parametrize("wild", [1e30, -1e6, 999])
@pytest.mark.parametrize("rows", [[0], [1], [0, 1], [1500], range(3, 3000, 50)])
@pytest.mark.parametrize("binary", [False, True])
def test_the_scale_is_that_of_the_other_rows(wild, rows, binary):
    values = np.random.default_rng(0).normal(size=3000)
    values = 1.0 * (values > 0) if binary else values
    values[rows] = wild
    column, sound = figures(values), np.delete(values, rows)
    assert (column[WILD_COUNT], column[WILD_ROW]) == (len(rows), rows[0])
    expected = sound.mean(), sound.var()
    assert (column[MEAN], column[SQUARES] / column[COUNT]) == pytest.approx(expected)


def test_level_shifts_rare_ones_and_heavy_tails_are_followed():
    rng = np.random.default_rng(0)
    noise, rare = rng.normal(size=20_000), rng.random(20_000) < 0.005
    shifted = noise + 1e6 * (np.arange(20_000) > 9000)
    for values in shifted, 1.0 * rare, rare * np.exp(noise), np.exp(noise):
        column = figures(values)
        assert np.sqrt(column[SQUARES] / column[COUNT]) == pytest.approx(values.std(), rel=0.05)
