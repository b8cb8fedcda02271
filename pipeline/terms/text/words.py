"""Score one column's texts, and name the words that move each score."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pipeline.data.text import hashing
from pipeline.data.text.hashing import HashedTexts
from pipeline.data.text.lexicon import Lexicon
from pipeline.numerics.arrays import HostArray
from pipeline.terms.text.vocabulary import Vocabulary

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
        return np.concatenate([*map(self.of_hashed, self._hashed(block, with_spans=False))])

    def of_hashed(self, hashed: HashedTexts) -> HostArray:
        """Give the scores of the rows whose texts these are."""
        return np.asarray((self.vocabulary.features(hashed) @ self.weights)[hashed.of_row])

    def knowing_gaps(self, usual: HostArray) -> Self:
        """Give a text without words these scores, unless it has learned some for it."""
        buckets, rarity = self.vocabulary.buckets, self.vocabulary.rarity
        if not buckets[0]:
            return self
        vocabulary = Vocabulary(np.insert(buckets, 0, 0), np.insert(rarity, 0, rarity.max()))
        return replace(self, vocabulary=vocabulary, weights=np.vstack([usual, self.weights]))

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
    totals = defaultdict[str, float](float)
    for word, own in zip(words, sums.tolist(), strict=True):
        totals[word] += own
    telling = sorted(
        (word for word in totals if word and totals[word]), key=lambda w: -abs(totals[w])
    )
    listed = ", ".join(f"{word} {totals[word]:+.3g}" for word in telling[:_NAMED_WORDS])
    return unicodedata.normalize("NFC", listed)
