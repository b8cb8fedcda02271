"""Record, in bounded space, which rows a replay has learned."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.stream.row_loops import loop

NEWEST = 2**16
# Of older rows it keeps at most so many evenly spaced runs, of so many rows.
_RUNS, RUN_ROWS = 512, 64
_MOST_SPANS = 2**15


@dataclass(frozen=True)
class RowHashes:
    """Each row is recognised by two hashes, in arrays of shape (rows,). A missing label's is 0."""

    inputs: HostArray
    labels: HostArray

    @classmethod
    def of(cls, x: HostArray, y: HostArray) -> "RowHashes":
        labels = np.where(np.isnan(y), np.uint64(0), hashed(y[:, None]) | np.uint64(1))
        return cls(hashed(x), labels)

    @classmethod
    def joined(cls, *parts: "RowHashes") -> "RowHashes":
        inputs, labels = zip(*((part.inputs, part.labels) for part in parts), strict=True)
        return cls(np.concatenate(inputs), np.concatenate(labels))

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: HostArray | slice) -> "RowHashes":
        return RowHashes(self.inputs[rows], self.labels[rows])

    def agree(self, other: "RowHashes") -> HostArray:
        """Tell which rows are the same in both, but for a label that one of them lacks."""
        labels = (self.labels == other.labels) | (self.labels == 0) | (other.labels == 0)
        return np.asarray((self.inputs == other.inputs) & labels)


@dataclass(frozen=True)
class RowLedger:
    """A ledger has hashes of the newest rows and of a sample of older ones.

    It also knows which rows still lack a label.
    """

    rows: int
    kept: HostArray  # the rising numbers, in the stream, of the rows that have marks
    marks: RowHashes
    unlabelled: HostArray  # start, stop, start, ... of the newest spans of rows without a label
    known_from: int  # of earlier rows, it is not known which had a label

    @classmethod
    def after(cls, rows: int) -> "RowLedger":
        """Start the record after so many rows, of which nothing is known."""
        none, no_marks = np.zeros(0, np.int64), np.zeros(0, np.uint64)
        return cls(rows, none, RowHashes(no_marks, no_marks), none, rows)

    def including(self, marks: RowHashes) -> "RowLedger":
        """Append the hashes of newly learned rows, and thin out the old ones."""
        rows = self.rows + len(marks)
        kept = np.concatenate([self.kept, np.arange(self.rows, rows)])
        stride = 1 << (max(rows - NEWEST, 0) // (_RUNS * RUN_ROWS)).bit_length()
        keep = (kept >= rows - NEWEST) | (kept // RUN_ROWS & stride - 1 == 0)
        edges = np.flatnonzero(np.diff(marks.labels == 0, prepend=False, append=False))
        ledger = replace(self, rows=rows, kept=kept[keep])
        return replace(ledger, marks=RowHashes.joined(self.marks, marks)[keep])._flipped(
            self.rows + edges
        )

    def awaits(self, rows: HostArray) -> HostArray:
        """Tell which of these rows of the stream are still without a label."""
        return np.asarray(self.unlabelled.searchsorted(rows, "right") % 2 == 1)

    def labelled(self, rows: HostArray, labels: HostArray) -> "RowLedger":
        """Enter the marks of labels that these rows awaited."""
        _, here, given = np.intersect1d(self.kept, rows, return_indices=True)
        marks = RowHashes(self.marks.inputs, self.marks.labels.copy())
        marks.labels[here] = labels[given]
        return replace(self, marks=marks)._flipped(np.setxor1d(rows, rows + 1))

    def find(self, rows: HostArray) -> tuple[HostArray, HostArray]:
        """Return which of these rows of the stream have marks, and where in `marks` those are."""
        known = np.isin(rows, self.kept)
        return known, self.kept.searchsorted(rows[known])

    def _flipped(self, edges: HostArray) -> "RowLedger":
        edges = np.setxor1d(self.unlabelled, edges, assume_unique=True)
        lost, spans = np.split(edges, [max(0, len(edges) - 2 * _MOST_SPANS)])
        return replace(self, unlabelled=spans, known_from=int(lost.max(initial=self.known_from)))


def hashed(x: HostArray) -> HostArray:
    """Hash each row of a matrix."""
    x = np.ascontiguousarray(x + 0.0)  # -0.0 is 0.0
    return _hashed(x, x.view(np.uint64))


@loop
def _hashed(x: HostArray, bits: HostArray) -> HostArray:
    """A fraction loses its last 16 bits, which a round trip through text may change."""
    hashes = np.empty(len(x), np.uint64)
    for i in range(len(x)):
        total = np.uint64(1)
        for j in range(x.shape[1]):
            value = np.uint64(1) if np.isnan(x[i, j]) else bits[i, j]
            if np.floor(x[i, j]) < x[i, j]:
                value = (value + np.uint64(2**15)) >> np.uint64(16)
            total = (total ^ value) + np.uint64(0x9E3779B97F4A7C15)  # SplitMix64
            total = (total ^ total >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            total = (total ^ total >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            total ^= total >> np.uint64(31)
        hashes[i] = total
    return hashes
