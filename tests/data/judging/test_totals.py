import numpy as np
import pytest

from pipeline import InputError
from pipeline.data.judging import totals


def report(label, groups=4, added=0):
    """Write five sales for each region, and below them a row with their sum and this label."""
    rng, text = np.random.default_rng(0), "region,units,price\n"
    for group in range(groups):
        sales = rng.integers(1, 90, (5, 2))
        text += "".join(f"area {group},{units},{price}\n" for units, price in sales)
        units, price = sales.sum(axis=0) + added
        text += f"{label.format(group)},{units},{price}\n"
    return text + "area 9,3,4\n" * 6


@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize("label", ["Subtotal", "area {} Total", "SUB-TOTAL"])
def test_labelled_subtotals_are_refused(load, label, groups):
    with pytest.raises(InputError, match=r"'units', row 6 is the sum .* 'region'"):
        totals.refuse(load(report(label, groups)))


@pytest.mark.parametrize(("label", "added"), [("Total loss", 1), ("Totally", 0)])
def test_a_row_needs_both_the_label_and_the_sum_to_be_a_subtotal(load, label, added):
    totals.refuse(problem := load(report(label, added=added)))
    assert problem.rows == 30


def test_small_counts_beside_such_a_label_do_not_add_up_by_chance(load):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["Total loss", "Partial loss"], 400, p=[0.3, 0.7])
    rows = "".join(f"{kind},{rng.poisson(0.5)},{rng.random()}\n" for kind in kinds)
    totals.refuse(problem := load("kind,claims,cost\n" + rows))
    assert problem.rows == 400
