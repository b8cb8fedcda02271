"""Let the words of a finished term learn further rows, and take in the words that are new.

The earlier rows are gone. A penalty on each weight's change stands for them, and grows with the
number of them that had its bucket, which the bucket's rarity tells.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from pipeline.data.text import hashing
from pipeline.data.text.hashing import HashedTexts
from pipeline.numerics.arrays import HostArray, add_each
from pipeline.terms.further_rows import NAME, FurtherRows, ScoredBlock
from pipeline.terms.text import solving
from pipeline.terms.text.descent import Patience
from pipeline.terms.text.design import TextDesign
from pipeline.terms.text.lessons import HELD_BYTES, HeldLesson, Lesson, SummedLesson
from pipeline.terms.text.words import WordWeights

# A word comes with its n-grams, so moving them all costs about so many times what each would alone.
_TOGETHER = 5
_PATIENCE = Patience(12, 1e-4, math.inf)


@dataclass(frozen=True)
class _Words:
    """These are a term's columns as they stand, and the unit of the learned scores."""

    columns: Sequence[WordWeights]
    unit: HostArray

    def lesson(self, block: ScoredBlock) -> HeldLesson:
        """Give the rows with the scores that the rest of the model has for them."""
        lexicons = {column.position: column.lexicon for column in self.columns}
        hashed = {p: HashedTexts.of(lexicon, block.rows[:, p]) for p, lexicon in lexicons.items()}
        own = sum(column.of_hashed(hashed[column.position]) for column in self.columns) / self.unit
        return HeldLesson(replace(block, scores=block.scores - own), lexicons, hashed)

    def of_block(self, method: Callable[..., Any], given: Sequence[Any], block: ScoredBlock) -> Any:
        lexicons = [column.lexicon for column in self.columns]
        batches = hashing.batches(np.arange(len(block.y)), lexicons)
        return reduce(add_each, (method(self.lesson(block[some]), *given) for some in batches))


@dataclass(frozen=True)
class _FurtherLesson(SummedLesson):
    """These further rows are too many for one task."""

    rows: FurtherRows
    words: _Words

    def summed(self, name: str, method: Callable[..., Any], *arguments: Any) -> Sequence[Any]:
        return list(self.rows.summed(_Words.of_block, self.words, method, arguments))


def continued(
    columns: Sequence[WordWeights], penalty: float, rows: FurtherRows
) -> list[WordWeights]:
    """Give the columns' weights after these rows. `penalty` is the one of the first fit."""
    words, known = _Words(columns, rows.unit), (penalty, rows.earlier, rows.curvature.mean())
    if sum(rows.blocks.values()) > hashing.rows_within(HELD_BYTES, [c.lexicon for c in columns]):
        return _learned(_FurtherLesson(rows, words), words, *known)
    return list(rows.passes.call(NAME, _learned_here, rows.sample, words, *known).result())


def _learned_here(block: ScoredBlock, words: _Words, *known: float) -> list[WordWeights]:
    return _learned(words.lesson(block), words, *known)


def _learned(
    lesson: Lesson, words: _Words, penalty: float, earlier: float, row: float
) -> list[WordWeights]:
    old = TextDesign({column.position: column.vocabulary for column in words.columns}, ())
    before = np.concatenate([column.weights for column in words.columns]) / words.unit
    most = solving.most_buckets(before.shape[1], len(words.columns))
    counts = zip(old.vocabularies.items(), lesson.counts([*old.vocabularies]), strict=True)
    design = TextDesign({p: own.grown(new, earlier, most) for (p, own), new in counts}, ())
    squares = np.concatenate([own.mean_squares() for own in old.vocabularies.values()])[:, None]
    penalties = row * (penalty + _TOGETHER * earlier * old.moved(squares, design))
    start = old.moved(before, design).astype(np.float32)
    found = solving.penalised(lesson, design, start, start, penalties.astype("f4"), _PATIENCE)
    parts = zip(words.columns, design.split(found * words.unit), strict=False)
    return [
        replace(column, vocabulary=design.vocabularies[column.position], weights=own.astype(float))
        for column, own in parts
    ]
