"""Counts are quantities, codes are classes, and a last column of identifiers is not learned."""

import numpy as np
import pytest

from pipeline import Data, InputError
from pipeline.data.column import Form
from pipeline.data.parsing.values import counted_up
from pipeline.data.problem import Problem
from pipeline.data.table import Table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3))
A, NOISE = X[:, 0], RNG.normal(size=900)
COUNTS = RNG.poisson(np.exp(0.4 + 0.4 * A))


def nearest(count):
    """Number so many regions of the inputs, in no order."""
    return ((X[:, None] - X[:count]) ** 2).sum(axis=2).argmin(axis=1)


def posed(name, last, **data):
    rows, names = np.column_stack([X, last]), ["u", "v", "rent", name]
    columns = (counted_up(own, Form(n), True) for n, own in zip(names, rows.T, strict=True))
    return Problem.posed(Table(tuple(columns), held=rows).judged(), Data(**data))


QUANTITIES = {
    "counts": ("y", COUNTS),
    "counts that nothing predicts": ("y", RNG.poisson(2, 900)),
    "counts with many zeros": ("y", RNG.poisson(5, 900) * (A > NOISE)),
    "counts with a sentinel": ("y", np.where(NOISE > 2, -999, COUNTS)),
    "successes of eight": ("y", RNG.binomial(8, 1 / (1 + np.exp(-2 * A)))),
    "few, but named": ("numChildren", COUNTS.clip(0, 2)),
    "ages": ("y", np.rint(45 + 9 * A + 5 * NOISE)),
    "years": ("y", RNG.integers(1980, 2020, 900)),
    "prices of products": ("unit_price", 10 + nearest(30)),
}
CLASSES = {
    "0 or 1": ("count", A > 0),
    "digits": ("y", nearest(10)),
    "digits that nothing predicts": ("y", RNG.integers(10, size=900)),
    "ratings": ("y", np.rint(3 + A).clip(1, 5)),
    "ratings out of ten": ("rating", np.rint(5 + 1.5 * A).clip(1, 10)),
    "codes in turn": ("y", 500 + nearest(40)),
    "scattered codes": ("y", RNG.choice(99_999, 25, replace=False)[nearest(25)]),
    "named codes": ("fault code", RNG.integers(30, size=900)),
    "an id that the inputs decide": ("store_id", nearest(40)),
}


@pytest.mark.parametrize("kind", QUANTITIES | CLASSES)
def test_whole_numbers_get_the_task_that_suits_them(kind):
    task = posed(*(QUANTITIES | CLASSES)[kind]).task
    assert task == ("classification" if kind in CLASSES else "regression")


def test_a_given_task_is_not_guessed():
    assert posed("y", COUNTS, task="classification").classes[:3] == (0, 1, 2)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ticketID", RNG.choice(10**6, 900, replace=False)),
        ("invoice no", RNG.choice(10**6, 900, replace=False)),
        ("line", 7 + RNG.permutation(900)),
        ("customer_id", RNG.integers(150, size=900)),
    ],
)
def test_a_last_column_of_identifiers_is_learned_only_by_name(name, values):
    with pytest.raises(InputError, match=f"'{name}', looks like an identifier.*--target.*'rent'"):
        posed(name, values)
    assert posed(name, values, target=name).target_names == [name]
