import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Fit
from pipeline.data.blocks import Blocks
from pipeline.data.sources import catalog
from pipeline.data.splitting.lottery import RowLottery
from pipeline.data.splitting.split import Split
from pipeline.errors import InputError
from tests.steps import plain_fit

FRACTIONS = st.floats(0, 1, exclude_min=True, exclude_max=True) | st.sampled_from([0.2, 0.4, 0.5])
SEEDS = st.integers(0, 2**32)


@given(FRACTIONS, SEEDS, st.integers(0, 900), st.integers(0, 900), st.sampled_from([0, 10**9]))
def test_a_rows_side_depends_on_no_other_row(fraction, seed, cut, more, start):
    lottery, stop = RowLottery(fraction, seed), start + cut + more
    whole = lottery.is_test(range(start, stop))
    assert whole[:cut].tolist() == lottery.is_test(range(start, start + cut)).tolist()
    assert whole[cut:].tolist() == lottery.is_test(range(start + cut, stop)).tolist()
    assert whole.sum() == lottery.tests_before(stop) - lottery.tests_before(start)
    assert abs(lottery.tests_before(stop) - fraction * stop) <= 1 + 1e-6


@pytest.mark.parametrize("fraction", [0.1, 0.2, 0.3, 0.5, 0.8])
@pytest.mark.parametrize("period", [2, 5, 7, 10])
def test_a_file_with_a_period_splits_fairly(fraction, period):
    tested = RowLottery(fraction, 0).is_test(range(70_000))
    assert tested.reshape(-1, period).mean(axis=0) == pytest.approx(fraction, abs=0.04)


def test_two_seeds_share_no_more_test_rows_than_by_chance():
    first, *others = (RowLottery(0.2, seed).is_test(range(50_000)) for seed in range(20))
    assert [(first & other).mean() for other in others] == pytest.approx([0.04] * 19, abs=0.004)


@given(st.floats(1e-300, 1 / 3), SEEDS)
def test_three_rows_are_enough(fraction, seed):
    split = Split.of(Fit(test_fraction=fraction, seed=seed), 3, None)
    assert (split.train_rows, split.test_rows) == (2, 1)


def test_a_catalogs_random_count_is_exact():
    split = Split.of(Fit(), 4177, catalog.entries()["abalone"])
    assert (split.is_test(range(4177)).sum(), split.rule) == (2177, "fixed count")


def table(rows, unlabelled=(), width=0):
    lines = (f"{i}.5,{'1,' * width}{'' if i in unlabelled else i % 7 + 0.5}\n" for i in rows)
    return f"x,{''.join(f'c{i},' for i in range(width))}y\n" + "".join(lines)


def first_inputs(problem, *, test, **settings):
    blocks = Blocks.of(Fit(**settings), problem, None)
    held = blocks.holding(test=test)
    values = [int(x) for block in held for x in blocks.read(block, test=test).x[:, 0]]
    assert len(values) == sum(held.values())
    return set(values)


def test_no_row_changes_sides_with_more_rows_more_columns_or_late_labels(load):
    tested = first_inputs(load(table(range(5000))), test=True)
    assert len(tested) == 1000
    grown = first_inputs(load(table(range(70_001), width=2)), test=True)
    assert grown & set(range(5000)) == tested
    late = {0, 1, 2, *range(40, 70_001, 9)}
    problem = load(table(range(70_001), late))
    assert first_inputs(problem, test=True) == grown - late
    assert first_inputs(problem, test=False) == set(range(70_001)) - grown - late
    blocks = Blocks.of(Fit(), problem, None)
    assert (blocks.split.kind, blocks.split.rule) == ("random", "row number")
    assert blocks.row_name(blocks.split.rows - 1) == str(max(grown - late) + 1)


def test_a_fit_on_a_grown_table_tests_the_same_rows_again(run, load, tmp_path):
    """Only the first test rows lie off the line, so any that changes sides alters the error."""
    off = first_inputs(load(table(range(303))), test=True)
    for rows in (303, 777):
        lines = (f"{i}.5,{i / 1000 + 5 * (i in off)}\n" for i in range(rows))
        (tmp_path / "grown.csv").write_text("x,y\n" + "".join(lines))
        fit = run(tmp_path / "grown.csv", fit=plain_fit(neurons=0, penalty=1e-6))["fit"]
        assert float(fit["rmse"] ** 2 * fit["test_rows"]) == pytest.approx(25 * len(off), rel=2e-3)


def test_a_draw_of_only_unlabelled_rows_is_refused(load):
    drawn = set(np.flatnonzero(RowLottery(0.2, 0).is_test(range(10))))
    with pytest.raises(InputError, match="None of the 8 usable rows was drawn"):
        Blocks.of(Fit(), load(table(range(10), drawn)), None)


def grouped(count):
    return "x,g,y\n" + "".join(f"{i // 2}.5,{i // 2},{i % 7}.5\n" for i in range(2 * count))


def test_no_group_changes_sides_when_new_groups_appear(load):
    *earlier, last = (
        (count, first_inputs(load(grouped(count), groups="g"), test=True))
        for count in (30, 31, 200, 1000, 1500)
    )
    assert all(tested == last[1] & set(range(count)) for count, tested in earlier)


@pytest.mark.parametrize("fraction", [0.001, 0.999])
def test_a_side_with_no_group_borrows_one(load, fraction):
    tested = first_inputs(load(grouped(4), groups="g"), test=True, test_fraction=fraction)
    assert len(tested) == (1 if fraction < 0.5 else 3)
