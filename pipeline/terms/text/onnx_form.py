"""The ONNX nodes of a column's words, which mirror `data/text/algebra/loops.py`.

Standard ONNX cannot take a string apart, so one node is ONNX Runtime's own `Tokenizer`. The last
column of the block is the row's number, by which its text is taken from the graph's input.
"""

import sys
import unicodedata
from collections.abc import Iterator
from functools import cache

import numpy as np

from pipeline.data.text.algebra.loops import FACTORS, GRAMS, HALF, MASK, PAIRING, PLACES, SPACE
from pipeline.data.text.letters import LONGEST_FOLDING, folding
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.onnx_graph import INT64, RUNTIME, Graph, Tensor
from pipeline.terms.text.vocabulary import Vocabulary

_POINTS = 2**21  # above every code point
# A key is a row's number, then the half of its bucket, and then the rest, or a mark for their end.
_PER_HALF, _PER_ROW, _END = 2 * HALF, 4 * HALF, HALF
_LAST = 2**62


def scores(
    g: Graph, name: str, position: int, vocabulary: Vocabulary, weights: HostArray, block: Tensor
) -> Tensor:
    """Map rows of the table to the scores of their texts in one column."""
    texts = g("Gather", g("Reshape", name, [-1]), g("Cast", g.columns(block, -1), to=INT64))
    texts = g("Where", g("IsNaN", g.columns(block, position)), _text(""), texts)
    texts = g("Concat", _text(["a first row"]), texts, axis=0)  # so that there may be no other
    letters, row = _letters(g, texts)
    halves = g("Range", 0, g("Mul", g("Size", texts), 2), 1)
    ends = g("Add", g("Mul", halves, _PER_HALF), _END)
    found = *_word_keys(g, letters, row), *(_gram_keys(g, letters, row, n) for n in GRAMS)
    keys = g("Mod", g("Unique", g("Concat", ends, *found, axis=0)), _PER_ROW)
    known = vocabulary.buckets // HALF * _PER_HALF + vocabulary.buckets % HALF
    place = g.looked_up(keys, known, 1 + np.arange(len(known)), 0)
    rarity = vocabulary.rarity.astype(float)[:, None]
    table = np.pad(np.hstack([rarity**2, rarity * weights]), [(1, 0), (0, 0)])
    is_end = g("Equal", g("Mod", keys, _PER_HALF), _END)
    totals = g("Compress", g("CumSum", g("Gather", table, place), 0), is_end, axis=0)
    before, after = _pairs(g, g("Pad", totals, [1, 0, 0, 0]))
    sums = g("Sub", after, before)
    length = g("Sqrt", g("Max", g.columns(sums, [0]), 1e-30))
    each = g("Div", g("Slice", sums, [1], [_LAST], [1]), length)
    both = g("ReduceSum", g("Reshape", each, [-1, 2, weights.shape[1]]), [1], keepdims=0)
    return g("Slice", both, [1], [_LAST])


def _letters(g: Graph, texts: Tensor) -> tuple[Tensor, Tensor]:
    """Give the folded texts' code points end to end, each text between spaces, and their rows."""
    spaced = g("StringConcat", g("StringConcat", _text(" "), texts), _text(" "))
    cutting = {"separators": [""], "pad_value": " ", "mark": 0, "mincharnum": 1}
    packed = g.looked_up(g("Tokenizer", spaced, domain=RUNTIME, **cutting), *_foldings(), SPACE)
    points = g("Div", g("Unsqueeze", packed, [2]), _POINTS ** np.arange(LONGEST_FOLDING))
    points = g("Mod", points, _POINTS)
    row = g("Gather", g("NonZero", points), 0)
    letters = g("Compress", points, g("Reshape", g("Greater", points, 0), [-1]))
    repeats = g("And", g("And", *_pairs(g, g("Equal", letters, SPACE))), _in_one(g, row))
    kept = g("Concat", [True], g("Not", repeats), axis=0)
    return g("Compress", letters, kept), g("Compress", row, kept)


def _word_keys(g: Graph, letters: Tensor, row: Tensor) -> Iterator[Tensor]:
    """Yield the keys of the words, of their pairs, and of the texts that have no word."""
    is_space, at = g("Equal", letters, SPACE), g("Range", 0, g("Size", letters), 1)
    word = g("Sub", g("CumSum", g("Cast", is_space, to=INT64), 0), 1)
    place = g("Sub", g("Sub", at, g("Gather", g("Compress", at, is_space), word)), 1)
    parts = g("Mul", letters, g("Gather", FACTORS, g("Mod", place, PLACES)))
    parts = g("Where", is_space, 0, g("BitwiseAnd", parts, MASK))
    before, after = _pairs(g, g("Compress", g("CumSum", parts, 0), is_space))
    hashes, row = g("BitwiseAnd", g("Sub", after, before), MASK), g("Compress", row, is_space)
    is_word, rows = _in_one(g, row), _pairs(g, row)[0]
    yield _keys(g, hashes, rows, is_word, 0)
    first, second = _pairs(g, hashes)
    paired = g("Add", g("Mul", first, PAIRING), second)
    yield _keys(g, paired, _pairs(g, rows)[0], g("And", *_pairs(g, is_word)), 0)
    has_word = g("Or", *_pairs(g, g("Concat", [False], is_word, [False], axis=0)))
    yield _keys(g, g("Mul", row, 0), row, g("Not", has_word), 0)


def _gram_keys(g: Graph, letters: Tensor, row: Tensor, size: int) -> Tensor:
    def shifted(values: Tensor, place: int) -> Tensor:
        return g("Slice", values, [place], [place + 1 - size or _LAST])

    hashes = g("Identity", 0)
    for place in range(size):
        hashes = g("Add", hashes, g("Mul", shifted(letters, place), FACTORS[place]))
    rows = shifted(row, 0)
    return _keys(g, hashes, rows, g("Equal", rows, shifted(row, size - 1)), 1)


def _keys(g: Graph, hashes: Tensor, row: Tensor, wanted: Tensor, half: int) -> Tensor:
    buckets = g("Div", g("BitwiseAnd", hashes, MASK), HALF)
    return g(
        "Compress", g("Add", g("Add", g("Mul", row, _PER_ROW), half * _PER_HALF), buckets), wanted
    )


def _pairs(g: Graph, values: Tensor) -> tuple[Tensor, Tensor]:
    """Give all but the last, and all but the first."""
    return g("Slice", values, [0], [-1]), g("Slice", values, [1], [_LAST])


def _in_one(g: Graph, row: Tensor) -> Tensor:
    """Mark the neighbours that belong to one row."""
    return g("Equal", *_pairs(g, row))


def _text(value: str | list[str]) -> HostArray:
    return np.array(value, object)


@cache
def _foldings() -> tuple[list[str], list[int]]:
    """List each character that becomes more than a space, and what it becomes, in one number."""
    assigned = (c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) != "Cn")
    found = {character: own for character in assigned if (own := folding(character)) != " "}
    packed = [sum(ord(c) * _POINTS**i for i, c in enumerate(own)) for own in found.values()]
    return list(found), packed
