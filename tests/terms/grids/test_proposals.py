"""Cuts part the bins as they say, and a grid keeps their combinations apart."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.terms.grids.algebra.proposals import Proposals
from tests.terms.grids import naive


def parts_of(cut, count):
    return (cut.slope * np.arange(1, count + 1) + cut.offset) % 2**32 * cut.parts // 2**32


@pytest.mark.parametrize("count", [1, 2, 3, 7, 256, 1023, 40_000, 65_535])
def test_a_cut_with_as_many_parts_as_bins_gives_each_its_own(count):
    cut = Proposals([naive.category(count)], 1000, 256, 0).even_cut(0, count)
    np.testing.assert_array_equal(parts_of(cut, count), np.arange(count))


@given(st.integers(0, 2**31), st.integers(2, 1023))
def test_a_number_is_cut_into_two_or_more_intervals(seed, count):
    proposals = Proposals([naive.number(count)], 1000, 256, seed)
    for wanted in np.geomspace(1, 2000, 40):
        parts = parts_of(proposals.cut(0, wanted), count)
        assert (np.diff(parts) >= 0).all()
        assert parts[0] < parts[-1]


def test_a_numbered_grid_gives_each_combination_and_each_gap_its_own_slot():
    inputs = [naive.number(3), naive.category(4), naive.number(5, gaps=True)]
    proposals = Proposals(inputs, 1000, 256, 0)
    grid = proposals.grid([proposals.even_cut(i, each.count) for i, each in enumerate(inputs)])
    bins = np.array(list(itertools.product(range(1, 4), range(5), range(6))), np.uint16).T.copy()
    assert sorted(grid.slots(bins)) == list(range(grid.size))


def test_a_hashed_grid_spreads_its_combinations():
    inputs = [naive.category(500)] * 2
    proposals = Proposals(inputs, 10_000, 4096, 0)
    grid = proposals.grid([proposals.even_cut(i, 500) for i in range(2)])
    slots = grid.slots(naive.random_bins(inputs, 1000, np.random.default_rng(0)))
    assert grid.size == 4096
    assert len(set(slots)) > 800  # 887 are expected of a random function


def test_the_seed_alone_decides_the_grids():
    def drawn(seed):
        inputs = [naive.number(50), naive.category(50)]
        return [grid.cuts.tolist() for grid in naive.random_grids(inputs, 9, 256, seed)]

    assert drawn(1) == drawn(1) != drawn(2)
