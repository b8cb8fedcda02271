"""Make the hidden layer a few rows at a time, so that the heads find them in the cache."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import padded_zeros

# A tile of hidden rows stays in a core's cache between its making and its use.
_CELLS = 160_000
LONGEST = 256
# The ridge head learns when a tile ends, so a stream starts with short ones.
SHORTEST = 32
SHORT_UNTIL = 1024


def usual_rows(width: int) -> int:
    """Choose the rows of a tile for a layer of this width, as a power of two."""
    return min(LONGEST, max(SHORTEST, (1 << (_CELLS // width).bit_length()) // 2))


@dataclass(slots=True)
class Tile:
    """A tile holds a few rows of the hidden layer, and the labels that arrive between them.

    Row i of `asked` is predicted. Then labels[i], unless NaN, arrives for row i of `taught`. Only
    the rows in `fresh` are new: a run of rows may start or end inside a tile.
    """

    first: int  # the row of the stream at which the tile starts
    fresh: slice
    neurons: int  # the columns before the linear ones
    asked: HostArray
    taught: HostArray  # the same array, unless labels are delayed
    asked_inputs: HostArray
    taught_inputs: HostArray
    labels: HostArray
    # How many outputs take part before each label, and after the last.
    seen: HostArray
    # For each fresh row, the place that keeps the opinion given and that of the opinion judged.
    places: tuple[HostArray, HostArray] | None = None

    def opinion_places(self, room: int) -> tuple[HostArray, HostArray]:
        """Give the `places`. Unless they are set, they go round a ring with this much room."""
        if self.places:
            return self.places
        ring = (self.first + np.arange(self.fresh.start, self.fresh.stop + 1)) % room
        return ring[:-1], ring[1:]

    def fresh_rows(self, origin: int) -> slice:
        """Give the places of the new rows, counted from this row of the stream."""
        return slice(self.first - origin + self.fresh.start, self.first - origin + self.fresh.stop)

    @property
    def fresh_labels(self) -> tuple[HostArray, HostArray]:
        return self.labels[self.fresh], self.seen[self.fresh.start : self.fresh.stop + 1]


class HiddenBuffer:
    """This makes [H | 1 | 0] for up to `rows` rows at a time, in a buffer that it uses again.

    For a kind with a running mean, each row of inputs is followed by the mean of the rows so far.
    """

    def __init__(self, layer: Layer, rows: int, dtype: DTypeLike) -> None:
        self._layer, self._buffer = layer, padded_zeros(rows, layer.width + 1, dtype)
        self._tail = np.eye(1, self._buffer.shape[1] - layer.width, dtype=dtype)
        own = layer.kind.with_running_mean
        self._evaluate = layer.evaluate_with_means if own else layer.evaluator(self._buffer)

    def __call__(self, z: HostArray) -> HostArray:
        hidden = self._buffer[: len(z)]
        self._evaluate(z, hidden)
        hidden[:, self._layer.width :] = self._tail
        return hidden
