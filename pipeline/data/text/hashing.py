"""Turn the texts of a block's column into buckets, once for each different text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from pipeline.data.text.lexicon import Lexicon
from pipeline.numerics.arrays import HostArray

_BATCH_BYTES = 2**21  # of text, whose buckets take some thirty times as much


@dataclass(frozen=True)
class HashedTexts:
    """These are some rows' different texts, and the buckets of each, end to end."""

    texts: pa.Array
    of_row: HostArray  # the number of each row's text
    starts: HostArray  # of each text's buckets, and then their number
    buckets: HostArray
    spans: HostArray  # for each bucket, its first and last word, if they were asked for

    @classmethod
    def of(cls, lexicon: Lexicon, codes: HostArray, with_spans: bool = False) -> Self:
        from pipeline.data.text.algebra import loops  # Numba is slow to import

        distinct, of_row = np.unique(codes, return_inverse=True)
        _, offsets, utf8 = (texts := lexicon.texts(distinct)).buffers()
        offsets = np.frombuffer(offsets, np.int64, len(texts) + 1)
        return cls(
            texts,
            of_row,
            *loops.hashed(np.frombuffer(utf8, np.uint8).copy(), offsets.copy(), with_spans),
        )

    @property
    def owners(self) -> HostArray:
        """The number of the text that each bucket belongs to."""
        return np.arange(len(self.texts)).repeat(np.diff(self.starts))


def rows_within(size: int, lexicons: Iterable[Lexicon]) -> int:
    """Count the rows whose texts have about so many bytes."""
    return int(size / (1 + sum(lexicon.mean_length for lexicon in lexicons))) + 1


def batches(block: HostArray, lexicons: Iterable[Lexicon]) -> Iterator[HostArray]:
    """Cut a block into runs of rows whose buckets fit in memory. An empty block is one run."""
    size = rows_within(_BATCH_BYTES, lexicons)
    return (block[start : start + size] for start in range(0, len(block) or 1, size))


def projected(lexicon: Lexicon, codes: HostArray, width: int) -> HostArray:
    """Add up each row's words in so many columns, each with a random sign."""
    from pipeline.data.text.algebra.loops import HALF

    def rows(some: HostArray) -> HostArray:
        hashed = HashedTexts.of(lexicon, some, with_spans=True)
        own = (hashed.buckets < HALF) & np.equal(*hashed.spans.T)
        buckets, owners = hashed.buckets[own], hashed.owners[own]
        values = (1 - 2 * (buckets // width % 2)) / np.sqrt(np.bincount(owners))[owners]
        sums = np.bincount(owners * width + buckets % width, values, len(hashed.texts) * width)
        return sums.reshape(-1, width)[hashed.of_row]

    return np.concatenate([*map(rows, batches(codes, [lexicon]))])
