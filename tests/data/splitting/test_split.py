import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Fit
from pipeline.data.sources import catalog
from pipeline.data.splitting.lottery import RowLottery
from pipeline.data.splitting.split import Split


@given(st.integers(3, 5000), st.floats(0, 1), st.booleans(), st.integers(1, 6000))
def test_blocks_add_up_to_the_exact_test_set_and_sample(rows, share, random, size):
    split = Split(rows, max(1, int(share * (rows - 2))), random, seed=0)
    blocks = [range(start, min(start + 1024, rows)) for start in range(0, rows, 1024)]
    counts = [split.is_test(block).sum() for block in blocks]
    assert counts == [split.tests_in(block) for block in blocks]
    assert sum(counts) == split.test_rows
    sampled = sum(len(set(split.sample(block, size, "pilot"))) for block in blocks)
    assert sampled == min(size, split.train_rows)


def test_a_random_split_follows_its_seed():
    first, again, other = (Split(999, 200, True, s).is_test(range(999)) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first & other).sum() < 70


def test_the_official_split_applies_to_the_whole_set_only():
    susy = catalog.entries()["susy"]
    assert Split.of(Fit(), 5_000_000, susy) == Split(5_000_000, 500_000, False, 0)
    assert Split.of(Fit(), 1000, susy) == Split(1000, 200, True, 0, lottery=RowLottery(0.2, 0))
    assert Split.of(Fit(test_fraction=0.5), 5_000_000, susy).test_rows == 2_500_000
