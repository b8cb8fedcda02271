"""The text term of a model, and its variables in the store (see docs/store.md)."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from pipeline.data.column import Column, Form
from pipeline.data.text import hashing
from pipeline.data.text.hashing import HashedTexts
from pipeline.data.text.lexicon import Lexicon
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.terms.term import Term, values
from pipeline.terms.text.design import TextDesign
from pipeline.terms.text.vocabulary import Vocabulary
from pipeline.terms.trend.term import Trend

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

BYTE_WORK = 2500.0  # the operations of scoring one byte of text
_NAMED_WORDS = 5


@dataclass(frozen=True, eq=False)
class WordWeights:
    """These score the texts of one column."""

    name: str
    position: int
    vocabulary: Vocabulary
    weights: HostArray  # buckets × scores, in float64
    lexicon: Lexicon = field(default_factory=Lexicon)  # of the rows that are to be scored

    def scores(self, block: HostArray) -> HostArray:
        parts = self._hashed(block, with_spans=False)
        return np.concatenate(
            [(self.vocabulary.features(own) @ self.weights)[own.of_row] for own in parts]
        )

    def telling(self, block: HostArray) -> HostArray:
        """Name each row's words that move each score most, with their sums, as rows × scores.

        A pair or an n-gram counts half for the word in which it begins, and half for the last.
        """
        found = []
        for own in self._hashed(block, with_spans=True):
            features = self.vocabulary.features(own)
            texts = [text.split(" ") for text in own.texts.to_pylist()]
            ends = np.cumsum([0, *map(len, texts)])
            places = (ends[own.owners, None] + own.spans).ravel()
            named = np.empty((len(texts), self.weights.shape[1]), object)
            for score, weights in enumerate(self.weights.T):
                halves = (features.data * weights[features.indices] / 2).repeat(2)
                sums = np.split(np.bincount(places, halves, ends[-1]), ends[1:-1])
                named[:, score] = [*map(_named, texts, sums)]
            found.append(named[own.of_row])
        return np.concatenate(found)

    def _hashed(self, block: HostArray, with_spans: bool) -> Iterator[HashedTexts]:
        batches = hashing.batches(block[:, self.position], [self.lexicon])
        return (HashedTexts.of(self.lexicon, codes, with_spans) for codes in batches)


def _named(words: Sequence[str], sums: HostArray) -> str:
    totals = Counter[str]()
    for word, own in zip(words, sums.tolist(), strict=True):
        totals[word] += own  # type: ignore[assignment]
    telling = sorted(
        (word for word in totals if word and totals[word]), key=lambda w: -abs(totals[w])
    )
    listed = ", ".join(f"{word} {totals[word]:+.3g}" for word in telling[:_NAMED_WORDS])
    return unicodedata.normalize("NFC", listed)


@dataclass(frozen=True, eq=False)
class Text(Term):
    """The text term scores a row by its texts' buckets, and by curves of its other columns."""

    columns: Sequence[WordWeights]
    curves: Trend
    means: HostArray  # of each column's scores in training, and then of each curve's

    knows_new_categories = True

    @classmethod
    def of(
        cls, design: TextDesign, weights: HostArray, columns: Sequence[Column], sample: HostArray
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
        means = [part.scores(sample).mean(axis=0) for part in (*texts, *curves)]
        return cls(texts, Trend.naming(curves, columns), np.array(means))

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
        for part, mean in zip((*self.columns, *self.curves.curves), self.means, strict=True):
            found[:, part.position] += part.scores(block) - mean
        return found

    def telling_words(self, block: HostArray) -> Mapping[int, HostArray]:
        return {column.position: column.telling(block) for column in self.columns}

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        own = self.columns
        return self.curves.variables(forms).assign(
            text_column=("text", np.array([forms[each.position].name for each in own], object)),
            text_buckets=("text", [len(each.vocabulary) for each in own]),
            buckets=("bucket", np.concatenate([each.vocabulary.buckets for each in own])),
            rarity=("bucket", np.concatenate([each.vocabulary.rarity for each in own])),
            weights=(("bucket", "score"), np.concatenate([each.weights for each in own])),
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
        return cls(columns, Trend.stored(group, forms), v["part_mean"])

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
        return 1024 * self.means.shape[1]


_BY_BUCKET = "buckets", "rarity", "weights"
TERM = Text
