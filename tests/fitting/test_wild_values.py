"""Wild values and sentinels are named, and what the note says to set cures them."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline import Data, ELMRegressor, Fit, Reading
from pipeline.data.sentinels import codes

PLAIN = Fit(neurons=40, weights="gaussian", test_rows=200)


def table():
    x = np.random.default_rng(0).standard_normal((1000, 3))
    return x, np.sin(x[:, 0]) + x[:, 1]


@pytest.mark.parametrize("size", [99999, -1e30])
def test_a_wild_input_is_named_and_robust_scaling_cures_it(run, csv, size):
    x, y = table()
    x[100, :2], y[:30] = size, np.nan
    tree = run(csv(x, y), plain=PLAIN, robust=replace(PLAIN, scaling="robust"))
    note = next(note for note in tree["plain"].attrs["notes"] if "'x0'" in note)
    assert "row 101 has" in note
    assert "scaling=robust" in note
    assert tree["plain/r2"] < 0.5 < 0.95 < tree["robust/r2"]


@pytest.mark.slow
def test_the_default_fit_survives_a_few_wild_rows_and_names_them(run, csv):
    x, y = table()
    x[[5, 700], 1] = 1e30, -1e4
    fit = run(csv(x, y), fit=replace(PLAIN, weights="auto"))["fit"]
    assert "2 rows (6, 701)" in fit.attrs["notes"][0]
    assert fit["r2"] > 0.95


@pytest.mark.parametrize("row", [100, 900])
def test_a_wild_target_is_named_and_missing_cures_it(run, csv, row):
    x, y = table()
    y[row] = 1e30
    notes = run(file := csv(x, y), fit=PLAIN)["fit"].attrs["notes"]
    assert any(f"row {row + 1} has" in note and "missing=1e+30" in note for note in notes)
    assert run(Data(file, reading=Reading(missing=["1e+30"])), fit=PLAIN)["fit/r2"] > 0.95


def test_a_rare_one_is_not_wild_and_a_sentinel_is_noted(run, csv):
    x, y = table()
    x[::5, 2] = -200
    tree = run(csv(np.column_stack([x, np.arange(1000) == 7]), y), fit=PLAIN)
    assert not any("wild" in note for note in tree["fit"].attrs["notes"])
    assert "missing=-200" in tree.attrs["notes"][0]


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ([-999], [-999]),
        ([-9999, -200, 99999], [-9999, -200, 99999]),
        ([9.96921e36], [9.96921e36]),
        ([0], []),
        ([-1], []),
        ([999], []),  # a cap
    ],
)
def test_which_values_are_sentinels(added, expected):
    values = np.random.default_rng(0).uniform(500, 990, 300)
    assert codes(np.r_[values, np.repeat(added, 20)]) == expected


def test_an_estimator_names_a_wild_row_too():
    x = np.random.default_rng(0).standard_normal((400, 2))
    y = x.sum(axis=1)
    x[41, 1] = 1e9
    with pytest.warns(UserWarning, match=r"\b42\b.*scaling=robust"):
        ELMRegressor(10, weights="gaussian").fit(x, y)
