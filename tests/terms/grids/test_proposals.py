"""Cuts part the bins as they say, and a grid keeps their combinations apart."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.terms.grids.algebra import proposals
from tests.terms.grids import naive


def parts_of(cut, count):
    _, slope, offset, parts, _ = cut.tolist()
    return (slope * np.arange(1, count + 1) + offset) % 2**32 * parts // 2**32


def whole(inputs):
    """Give each bin of each input a part of its own."""
    cuts = np.zeros((len(inputs), 5), np.uint32)
    for place, each in enumerate(inputs):
        cuts[place, 0] = place
        proposals.cut_evenly(cuts[place], each.count, each.count)
    return cuts


@pytest.mark.parametrize("count", [1, 2, 3, 7, 256, 1023, 40_000, 65_535])
def test_a_cut_with_as_many_parts_as_bins_gives_each_its_own(count):
    [cut] = whole([naive.category(count)])
    np.testing.assert_array_equal(parts_of(cut, count), np.arange(count))


@given(st.integers(0, 2**31), st.integers(2, 1023))
def test_a_number_is_cut_into_two_or_more_intervals(seed, count):
    for grid in naive.random_grids([naive.number(count)], 10, 256, seed):
        for parts in (parts_of(cut, count) for cut in grid.cuts):
            assert (np.diff(parts) >= 0).all()
            assert parts[0] < parts[-1]


def test_a_numbered_grid_gives_each_combination_and_each_gap_its_own_slot():
    inputs = [naive.number(3), naive.category(4), naive.number(5, gaps=True)]
    grid = naive.numbered(whole(inputs), inputs, 256)
    bins = np.array(list(itertools.product(range(1, 4), range(5), range(6)))).T
    assert sorted(naive.slots(grid, bins)) == list(range(grid.size))


def test_a_hashed_grid_spreads_its_combinations():
    inputs = [naive.category(500)] * 2
    grid = naive.numbered(whole(inputs), inputs, 4096)
    slots = naive.slots(grid, naive.random_bins(inputs, 1000, np.random.default_rng(0)))
    assert grid.size == 4096
    assert len(set(slots)) > 800  # 887 are expected of a random function


def test_the_seed_alone_decides_the_grids():
    def drawn(seed):
        inputs = [naive.number(50), naive.category(50)]
        return [grid.cuts.tolist() for grid in naive.random_grids(inputs, 9, 256, seed)]

    assert drawn(1) == drawn(1) != drawn(2)
