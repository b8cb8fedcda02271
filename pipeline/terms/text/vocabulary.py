"""A vocabulary is the buckets that enough rows of a column have. It holds no word."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from pipeline.data.column import FEWEST_NAMED
from pipeline.data.text.hashing import HashedTexts
from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True, eq=False)
class BucketCounts:
    """These count the rows that have each bucket. Those of two sets of rows add up."""

    rows: int
    holding: HostArray

    @classmethod
    def of(cls, hashed: HashedTexts) -> Self:
        from pipeline.data.text.algebra import loops  # Numba is slow to import

        times = np.bincount(hashed.of_row, minlength=len(hashed.texts))
        return cls(len(hashed.of_row), loops.counted(hashed.starts, hashed.buckets, times))

    def __add__(self, other: "BucketCounts") -> "BucketCounts":
        return BucketCounts(self.rows + other.rows, self.holding + other.holding)

    def vocabulary(self, most: int) -> "Vocabulary":
        """Keep the commonest buckets. One that few rows have could give their words away."""
        buckets = np.flatnonzero(self.holding >= FEWEST_NAMED)
        if len(buckets) > most:
            buckets = np.sort(buckets[np.argsort(-self.holding[buckets], kind="stable")[:most]])
        rarity = 1 + np.log((1 + self.rows) / (1 + self.holding[buckets]))
        return Vocabulary(buckets.astype(np.int32), rarity.astype(np.float32))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Each of these buckets is a feature. Any other bucket of a text is passed over."""

    buckets: HostArray  # rising
    rarity: HostArray  # the inverse document frequency, as in TF-IDF

    def __len__(self) -> int:
        return len(self.buckets)

    def features(self, hashed: HashedTexts) -> scipy.sparse.csr_array:
        """Give the matrix of texts × features. It has an entry for each of the texts' buckets."""
        from pipeline.data.text.algebra import loops

        given = hashed.starts, hashed.buckets, np.array(self.buckets), np.array(self.rarity)
        (places, values), starts = loops.weighed(*given), hashed.starts.astype(np.int32)
        return scipy.sparse.csr_array((values, places, starts), (len(hashed.texts), len(self)))

    def mean_squares(self) -> HostArray:
        """Estimate each feature's mean square over the rows, from the share that have it."""
        from pipeline.data.text.algebra.loops import HALF

        squares, halves = np.exp(1 - self.rarity) * self.rarity**2, self.buckets // HALF
        return np.asarray(squares / np.bincount(halves, squares)[halves])

    def grown(self, further: BucketCounts, earlier: float, most: int) -> "Vocabulary":
        """Add, up to `most`, the buckets of further rows that the `earlier` ones lacked."""
        holding = further.holding.copy()
        holding[self.buckets] = 0
        new = BucketCounts(further.rows + round(earlier), holding).vocabulary(
            max(most - len(self), 0)
        )
        buckets, rarity = np.r_[self.buckets, new.buckets], np.r_[self.rarity, new.rarity]
        return Vocabulary(np.sort(buckets), rarity[buckets.argsort()])

    def moved(self, values: HostArray, other: "Vocabulary") -> HostArray:
        """Give the `values` of these buckets for those of another vocabulary, or else zeros."""
        _, own, others = np.intersect1d(self.buckets, other.buckets, True, return_indices=True)
        found = np.zeros((len(other), values.shape[1]), values.dtype)
        found[others] = values[own]
        return found
