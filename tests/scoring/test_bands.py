import operator
from functools import reduce

import numpy as np
import pytest

from pipeline.objectives.absolute import Absolute
from pipeline.objectives.poisson import Poisson
from pipeline.scoring import bands
from pipeline.scoring.bands import RateBins
from pipeline.scoring.judging import judged

ROWS = 12_000
SCALES = {
    "signed": lambda z: z,
    "skewed": lambda z: np.exp(5 * z),
    "far from 0": lambda z: 1.7e9 + z,
    "chances": lambda z: 1 / (1 + np.exp(-3 * z - 5)),
}


def rows(scale):
    random = np.random.default_rng(0)
    z, noise = random.normal(size=(2, ROWS))
    sizes, weights = random.uniform(0.1, 2, (2, ROWS))
    return scale(z) * sizes, scale(z + noise) * sizes, sizes, weights


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_bands_are_those_of_the_sorted_rows_however_they_are_cut(scale):
    columns = predicted, y, sizes, weights = rows(scale)
    odds = scale is SCALES["chances"]
    whole = RateBins.of(*columns, odds)
    blocks = np.split(np.arange(ROWS), [1, 700, 9000])
    merged = reduce(operator.add, (RateBins.of(*(c[b] for c in columns), odds) for b in blocks))
    np.testing.assert_array_equal(merged.keys, whole.keys)
    assert 1000 < len(whole.keys) <= 2048
    share, *means = merged.bands()
    np.testing.assert_allclose(share, np.full(10, 0.1), atol=0.012)
    order = np.argsort(predicted / sizes)
    size = (sizes * weights)[order]
    band = np.searchsorted(share.cumsum() + 1e-9, size.cumsum() / size.sum())
    for found, values in zip(means, (predicted, y), strict=True):
        expected = np.bincount(band, (values * weights)[order]) / np.bincount(band, size)
        np.testing.assert_allclose(found, expected, 1e-10, 1e-12)


def test_no_band_gives_away_a_heavy_row():
    y, weights = np.arange(200.0), np.ones(200)
    weights[[0, 100, 101, 199]] = 1000
    _, _, means = RateBins.of(y, y, np.ones(200), weights, odds=False).bands()
    assert len(means) > 1
    assert abs(means[:, None] - y[[0, 100, 101, 199]]).min() > 1e-3


def test_rates_are_per_unit_of_exposure_and_rows_of_no_weight_do_not_count():
    rate, exposure = np.repeat([[0.5], [2.0]], 100, axis=0), np.tile([[0.1], [10.0]], (100, 1))
    given = np.log(rate * exposure), np.log(exposure), 3 * rate * exposure
    idle = judged(Poisson(1), *given, np.zeros(200), None, plotted=True)
    score = judged(Poisson(1), *given, None, None, plotted=True)
    share, predicted, observed = bands.arrays(bands.added(idle.tallies, score.tallies), 1).values()
    assert float(share.sum()) == pytest.approx(1)
    assert set(predicted.values.ravel().round(9)) == {0.5, 2}
    np.testing.assert_allclose(observed, 3 * predicted)


def test_medians_constants_and_few_rows_get_no_bands():
    y = np.arange(100.0)[:, None]
    assert not judged(Absolute(1), y, 0 * y, y, None, None, plotted=True).tallies
    assert not bands.arrays(bands.tallies(0 * y, y, None, None), 1)
    assert not bands.arrays(bands.tallies(y[:30], y[:30], None, None), 1)
