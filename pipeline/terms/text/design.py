"""Lay out the features of the text term: each column's buckets, and curves of the other columns.

Without the curves, words would stand in for whatever other column goes with them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from pipeline.data.text.hashing import HashedTexts
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import median, quantiles
from pipeline.terms.learner import FitContext
from pipeline.terms.text.vocabulary import Vocabulary
from pipeline.terms.trend.curves import TrendCurve

_MOST_CURVES, _MOST_KNOTS, _ROWS_FOR_A_KNOT = 32, 9, 100


@dataclass(frozen=True, eq=False)
class TextDesign:
    """Its weights are features × scores: those of each vocabulary in turn, and then the curves'."""

    vocabularies: Mapping[int, Vocabulary]  # by position
    curves: Sequence[TrendCurve]  # of which the first is a constant

    @cached_property
    def sizes(self) -> list[int]:
        """The features of each vocabulary, and then of all the curves."""
        return [*map(len, self.vocabularies.values()), sum(curve.size for curve in self.curves)]

    def split(self, weights: HostArray) -> list[HostArray]:
        return np.split(weights, np.cumsum(self.sizes[:-1], dtype=int))

    def moved(self, weights: HostArray, other: "TextDesign") -> HostArray:
        """Give the weights for another design, which has the same curves and no further column."""
        *own, of_curves = self.split(weights)
        found = dict(zip(self.vocabularies, own, strict=True))
        moved = [self.vocabularies[p].moved(found[p], v) for p, v in other.vocabularies.items()]
        return np.concatenate([*moved, of_curves])

    def keeping(self, positions: Sequence[int]) -> "TextDesign":
        return replace(self, vocabularies={p: self.vocabularies[p] for p in positions})

    def matrix(self, block: HostArray, hashed: Mapping[int, HashedTexts]) -> "DesignMatrix":
        """Make the features of a block, whose texts have been hashed."""
        texts, picks, ones = [], [], np.ones(len(block), np.float32)
        for position, vocabulary in self.vocabularies.items():
            texts.append(vocabulary.features(own := hashed[position]))
            texts[-1].eliminate_zeros()
            arrays = ones, own.of_row, np.arange(len(block) + 1)
            picks.append(scipy.sparse.csr_array(arrays, (len(block), len(own.texts))))
        rows = scipy.sparse.hstack([*picks, *(c.hats(block) for c in self.curves)], "csr", "f4")
        rows.eliminate_zeros()
        return DesignMatrix(texts, rows)


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """This is rows × features in two factors, so that a text which many rows have counts once."""

    texts: Sequence[scipy.sparse.csr_array]  # for each column: its different texts × its features
    rows: scipy.sparse.csr_array  # rows × all those texts, and then the curves' features

    def __matmul__(self, weights: HostArray) -> HostArray:
        return np.asarray(self.rows @ _blockwise(self.texts, weights))

    def summed(self, values: HostArray) -> HostArray:
        """Multiply by the transpose: from rows × scores to features × scores."""
        rows, *texts = self._transposed
        return _blockwise(texts, rows @ values.astype(np.float32))

    def squared(self) -> "DesignMatrix":
        return DesignMatrix([each.power(2) for each in self.texts], self.rows.power(2))

    @cached_property
    def _transposed(self) -> list[scipy.sparse.csc_array]:
        return [each.T for each in (self.rows, *self.texts)]


def _blockwise(blocks: Sequence[scipy.sparse.sparray], values: HostArray) -> HostArray:
    """Multiply by a block diagonal matrix, whose last block is an identity."""
    products, start = [], 0
    for block in blocks:
        products.append(block @ values[start : start + block.shape[1]])
        start += block.shape[1]
    return np.concatenate([*products, values[start:]])


def curves(fit: FitContext) -> list[TrendCurve]:
    """Draw a constant, and a curve for each of the other columns that are most like the target."""
    raw, rows, pilot = fit.raw, fit.survey.table_rows, fit.survey.pilot
    allowed = fit.targets.allowed & fit.survey.inputs.varies
    allowed &= np.isin(raw.features.parts, ["value", "category"])
    allowed &= ~np.isin(raw.features.column, [*fit.signs])
    features, x = raw.features[allowed], np.nan_to_num(pilot.x[:, allowed])
    likeness = ((pilot.y - pilot.y.mean(axis=0)).T @ x / (x.std(axis=0) + 1e-100)) ** 2
    ranked = features.column[np.argsort(-likeness.sum(axis=0), kind="stable")]
    found = [TrendCurve(raw.texts[0], np.zeros(1), 0.0)]
    levels = np.linspace(0, 1, np.clip(len(rows) // _ROWS_FOR_A_KNOT, 2, _MOST_KNOTS))
    for position in list(dict.fromkeys(ranked.tolist()))[:_MOST_CURVES]:
        if raw.columns[position].text:
            codes = np.sort(features.code[features.column == position])
            found.append(TrendCurve(position, np.zeros(1), 0.0, by=position, codes=codes))
        elif len(present := (values := rows[:, position])[np.isfinite(values)]):
            knots = np.unique(quantiles(present, levels))
            found.append(TrendCurve(position, knots, median(present)))
    return found
