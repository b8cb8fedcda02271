"""The text term of a model, and its variables in the store (see docs/store.md)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from pipeline.data import words
from pipeline.data.column import Column, Form
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.terms.further_rows import FurtherRows
from pipeline.terms.term import Term, values
from pipeline.terms.text import continuing
from pipeline.terms.text.design import TextDesign
from pipeline.terms.text.vocabulary import Vocabulary
from pipeline.terms.text.words import WordWeights
from pipeline.terms.trend.curves import TrendCurve
from pipeline.terms.trend.term import Trend

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

BYTE_WORK = 2500.0  # the operations of scoring one byte of text
_Part = WordWeights | TrendCurve
_BY_BUCKET = "buckets", "rarity", "weights"


@dataclass(frozen=True, eq=False)
class Text(Term):
    """The text term scores a row by its texts' buckets, and by curves of its other columns."""

    columns: Sequence[WordWeights]
    curves: Trend
    means: HostArray  # of each column's scores in training, and then of each curve's
    penalty: float  # on the words' weights, in rows

    knows_new_categories = True

    @classmethod
    def of(
        cls,
        design: TextDesign,
        weights: HostArray,
        penalty: float,
        columns: Sequence[Column],
        sample: HostArray,
    ) -> Self:
        """Make it from a design's weights, in the model's units, and some training rows."""
        *own, heights = design.split(weights.astype(float))
        texts = [
            WordWeights(columns[p].name, p, vocabulary, each, columns[p].texts)
            for (p, vocabulary), each in zip(design.vocabularies.items(), own, strict=True)
        ]
        parts = np.split(
            heights, np.cumsum([curve.size for curve in design.curves[:-1]], dtype=int)
        )
        curves = [
            replace(curve, heights=each.reshape(len(curve.codes), len(curve.knots), -1))
            for curve, each in zip(design.curves, parts, strict=True)
        ]
        curves[0] = replace(curves[0], position=texts[0].position)  # its column may be left out
        scoring: list[_Part] = [*texts, *curves]
        means = [part.scores(sample).mean(axis=0) for part in scoring]
        texts = [own.knowing_gaps(mean) for own, mean in zip(texts, means, strict=False)]
        return cls(texts, Trend.naming(curves, columns), np.array(means), penalty)

    @property
    def positions(self) -> Sequence[int]:
        return [*self.texts, *self.curves.positions]

    @property
    def texts(self) -> Sequence[int]:
        return [column.position for column in self.columns]

    def reading(self, columns: Sequence[Column]) -> Self:
        own = [replace(each, lexicon=columns[each.position].texts) for each in self.columns]
        return replace(self, columns=own)

    def scores(self, block: Array) -> Array:
        rows = to_host(block)
        found = sum((column.scores(rows) for column in self.columns), self.curves.scores(rows))
        return namespace(block).asarray(found)

    def contributions(self, block: HostArray, typical: HostArray) -> HostArray:
        """The term is a sum over columns, so each one's is its part less that part's mean."""
        found = np.zeros((len(block), len(typical) + 1, self.means.shape[1]))
        found[:, -1] = self.means.sum(axis=0)
        parts: list[_Part] = [*self.columns, *self.curves.curves]
        for part, mean in zip(parts, self.means, strict=True):
            found[:, part.position] += part.scores(block) - mean
        return found

    def telling_words(self, block: HostArray) -> Mapping[int, HostArray]:
        return {column.position: column.telling(block) for column in self.columns}

    def continued(self, rows: FurtherRows) -> Self:
        """Move the words' weights. The curves stay, as other terms learn their columns."""
        return replace(self, columns=continuing.continued(self.columns, self.penalty, rows))

    @property
    def summary(self) -> str:
        names = words.listed([column.name for column in self.columns])
        return f"{self.figures['kept_buckets']:,} hashed words and n-grams of {names}"

    @property
    def figures(self) -> Mapping[str, float]:
        return {"kept_buckets": sum(len(column.vocabulary) for column in self.columns)}

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        own = self.columns
        return self.curves.variables(forms).assign(
            text_column=("text", np.array([forms[each.position].name for each in own], object)),
            text_buckets=("text", [len(each.vocabulary) for each in own]),
            buckets=("bucket", np.concatenate([each.vocabulary.buckets for each in own])),
            rarity=("bucket", np.concatenate([each.vocabulary.rarity for each in own])),
            weights=(("bucket", "score"), np.concatenate([each.weights for each in own])),
            penalty=self.penalty,
            part_mean=(("part", "score"), self.means),
        )

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        v, names = values(group), [form.name for form in forms]
        split = [np.split(v[n], v["text_buckets"].cumsum()[:-1]) for n in _BY_BUCKET]
        columns = [
            WordWeights(name, names.index(name), Vocabulary(buckets, rarity), weights)
            for name, buckets, rarity, weights in zip(
                v["text_column"].tolist(), *split, strict=True
            )
        ]
        return cls(columns, Trend.stored(group, forms), v["part_mean"], float(v["penalty"]))

    def onnx(self, g: "Graph", block: "Tensor") -> "Tensor":
        from pipeline.terms.text import onnx_form  # onnx is an extra

        own = (
            onnx_form.scores(g, c.name, c.position, c.vocabulary, c.weights, block)
            for c in self.columns
        )
        return g("Sum", self.curves.onnx(g, block), *own)

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return self.curves.levels

    @property
    def row_work(self) -> float:
        length = sum(column.lexicon.mean_length or 100 for column in self.columns)
        return BYTE_WORK * length + self.curves.row_work

    @property
    def row_values(self) -> int:
        return 1024 * len(self.means[0])


TERM = Text
