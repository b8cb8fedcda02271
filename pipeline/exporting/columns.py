"""The graph's inputs, and the rows of the table that they become."""

import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from pipeline.data import unseen, words
from pipeline.data.column import Form
from pipeline.data.parsing import values
from pipeline.data.unseen import MOST_COMBINATIONS, KnownCategories
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.onnx_graph import DOUBLE, GAP, Graph, Tensor

_NEW = GAP - 1  # the code of a category that the model does not know
_PADDED = 11  # a whole number may have leading zeros, up to fewer digits than this


def table(
    g: Graph, forms: Sequence[Form], names: Iterable[Iterable[str]], missing: Sequence[str] | None
) -> Tensor:
    """Join the inputs as float64 rows. `names` lists the known categories of each column."""
    pairs = zip(forms, names, strict=True)
    own = [
        _codes(g, f, known, missing) if f.text else _numbers(g, f, missing) for f, known in pairs
    ]
    return g("Concat", *own, axis=1)


def numbered(g: Graph, block: Tensor) -> Tensor:
    """Add a last column with each row's number, by which a term finds its text in the inputs."""
    numbers = g("Range", 0, g("Gather", g("Shape", block), 0), 1)
    return g("Concat", block, g("Unsqueeze", g("Cast", numbers, to=DOUBLE), [1]), axis=1)


def _numbers(g: Graph, form: Form, missing: Sequence[str] | None) -> Tensor:
    numbers = form.name
    for mark in words.gap_numbers(missing):
        numbers = g("Where", g("Equal", numbers, mark), np.nan, numbers)
    return numbers


def _codes(g: Graph, form: Form, known: Iterable[str], missing: Sequence[str] | None) -> Tensor:
    """Look each text up as it is, then without stray spaces, and then in lower case too."""

    def codes(texts: Sequence[str], form: Form) -> HostArray:
        read = values.converted(pa.array(texts, pa.string()), form, missing)[0]
        return np.nan_to_num(read, nan=GAP)

    exact = sorted({*known, *form.apart, *words.MISSING, *(missing or ())})
    others = sorted({spelling for word in exact for spelling in _spellings(words.tidy(word))})
    # Where an upper and a lower case are read alike, any mixture of them is.
    loose = replace(form, apart=())
    lower = sorted({word.encode().lower().decode() for word in others})
    meant = codes(lower, loose)
    alike = meant == codes([word.encode().upper().decode() for word in lower], loose)
    tidied, lowered = _tidied(g, form.name, max(len(word.split()) for word in exact))
    found = g.looked_up(lowered, list(compress(lower, alike)), meant[alike], _NEW)
    if form.apart or form.kind == "cased":
        for text in (tidied, form.name):
            own = g.looked_up(text, exact, codes(exact, form), _NEW)
            found = g("Where", g("Equal", own, _NEW), found, own)
    return g("Where", g("Equal", found, GAP), np.nan, g("Cast", found, to=DOUBLE))


def _spellings(word: str) -> set[str]:
    """List the ways to write a word that ONNX, which knows only ASCII letters, cannot undo."""
    key = words.key(word)
    found = {word, key, f"{key}.", word.upper(), word.title(), word.capitalize()}
    found |= {each.replace("'", "’") for each in found}
    found |= {unicodedata.normalize("NFD", each) for each in found}
    if key.removeprefix("-").isdecimal():
        found |= {f"{key}.0", f"{key}.00", *(key.rjust(width, "0") for width in range(_PADDED))}
    with suppress(ValueError), np.errstate(over="ignore"):
        found.add(str(float(np.float32(key))))
    return {each for each in found if words.key(each) == key}


def _tidied(g: Graph, text: Tensor, most_words: int) -> tuple[Tensor, Tensor]:
    """Give texts (rows, 1) with single spaces between their words, and the same in lower case."""
    # A first row of our own makes the split wide enough, and lets there be no other rows.
    widest = np.array([" ".join("x" * (most_words + 1))], object)
    parts, count = g.split(g("Concat", widest, g("Reshape", text, [-1]), axis=0))
    joined, space, nothing = g.columns(parts, 0), np.array(" ", object), np.array("", object)
    for place in range(1, most_words + 1):
        joined = g("StringConcat", joined, g("Where", g("Greater", count, place), space, nothing))
        joined = g("StringConcat", joined, g.columns(parts, place))
    lowered = g("StringNormalizer", joined, case_change_action="LOWER", locale="C")
    tidy, lower = (g("Unsqueeze", g("Slice", t, [1], [2**62]), [1]) for t in (joined, lowered))
    return tidy, lower


def copies(
    g: Graph, block: Tensor, columns: Sequence[KnownCategories], width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Do as `unseen.averaged` does: copy a row for each combination of categories that it lacks.

    Returns the copies (copies × `width`), and for each the number of its row and its weight.
    """
    lacks, combinations = [], g("Identity", 1)
    for column in columns:
        known = np.r_[column.codes, [GAP] * column.knows_gaps].astype(np.int64)
        own = g.codes(g.columns(block, column.position))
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
