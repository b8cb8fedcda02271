"""The graph's inputs, and the rows of the table that they become."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from pipeline.data import unseen, words
from pipeline.data.column import Form
from pipeline.data.parsing import values
from pipeline.data.unseen import MOST_COMBINATIONS, KnownCategories
from pipeline.exporting.graph import DOUBLE, INT64, Graph, Tensor

# No category's code is negative.
_GAP, _NEW = -1, -2


def table(
    g: Graph, forms: Sequence[Form], names: Iterable[Iterable[str]], missing: Sequence[str] | None
) -> Tensor:
    """Join the inputs as float64 rows. `names` lists the known categories of each column."""
    pairs = zip(forms, names, strict=True)
    own = [
        _codes(g, f, known, missing) if f.text else _numbers(g, f, missing) for f, known in pairs
    ]
    return g("Concat", *own, axis=1)


def whole(g: Graph, codes: Tensor) -> Tensor:
    """Turn the table's codes of categories into int64."""
    return g("Cast", g("Where", g("IsNaN", codes), float(_GAP), codes), to=INT64)


def _numbers(g: Graph, form: Form, missing: Sequence[str] | None) -> Tensor:
    numbers = form.name
    for mark in words.gap_numbers(missing):
        numbers = g("Where", g("Equal", numbers, mark), np.nan, numbers)
    return numbers


def _codes(g: Graph, form: Form, known: Iterable[str], missing: Sequence[str] | None) -> Tensor:
    """ONNX cannot tidy text, so the usual spellings are listed, and read as a file's would be."""
    cases = str, str.lower, str.upper, str.title, str.capitalize
    listed = [*known, *words.MISSING, "NaN", *(missing or ())]
    spellings = sorted({spell(word) for word in listed for spell in cases})
    codes = np.nan_to_num(values.converted(pa.array(spellings), form, missing)[0], nan=_GAP)
    found = g.looked_up(form.name, spellings, codes, _NEW)
    return g("Where", g("Equal", found, _GAP), np.nan, g("Cast", found, to=DOUBLE))


def copies(
    g: Graph, block: Tensor, columns: Sequence[KnownCategories], width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Do as `unseen.averaged` does: copy a row for each combination of categories that it lacks.

    Returns the copies (copies × `width`), and for each the number of its row and its weight.
    """
    lacks, combinations = [], g("Identity", 1)
    for column in columns:
        known = np.r_[column.codes, [_GAP] * column.knows_gaps].astype(np.int64)
        own = whole(g, g.columns(block, column.position))
        lacks.append(g.looked_up(own, known, np.zeros(len(known)), 1))
        times = g("Add", g("Mul", lacks[-1], len(column.codes) - 1), 1)
        combinations = g("Min", g("Mul", combinations, times), MOST_COMBINATIONS + 1)
    wanted = g("Less", np.arange(MOST_COMBINATIONS), g("Unsqueeze", combinations, [1]))
    pairs = g("NonZero", wanted)
    row, number = g("Gather", pairs, 0), g("Gather", pairs, 1)
    sampled = g("Greater", g("Gather", combinations, row), MOST_COMBINATIONS)
    block, orders = g("Gather", block, row), g("Identity", unseen.orders(len(columns)).ravel())
    # Unless they are sampled, a copy's number has a digit for each column that its row lacks.
    digits, earlier, weight, filled = number, g("Identity", 0), g("Identity", 1.0), []
    for column, lack in zip(columns, lacks, strict=True):
        lack = g("Gather", lack, row)
        is_lacking, base = g("Equal", lack, 1), g("Add", g("Mul", lack, len(column.codes) - 1), 1)
        digit, digits = g("Mod", digits, base), g("Div", digits, base)
        weight = g("Mul", weight, g("Where", is_lacking, g("Gather", column.shares, digit), 1.0))
        place = g("Add", g("Mul", earlier, MOST_COMBINATIONS), number)
        drawn = g("Gather", column.evenly(), g("Gather", orders, place))
        code = g("Where", sampled, drawn, g("Gather", column.codes, digit))
        code = g("Where", is_lacking, code, g.columns(block, column.position))
        filled.append(g("Unsqueeze", code, [1]))
        earlier = g("Add", earlier, lack)
    order = np.arange(width)
    order[[column.position for column in columns]] = width + np.arange(len(columns))
    block = g.columns(g("Concat", block, *filled, axis=1), order)
    return block, row, g("Where", sampled, 1 / MOST_COMBINATIONS, weight)
