"""A curve is a broken line in one column. The trend is a sum of curves."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True, eq=False)
class TrendCurve:
    """A curve joins its `heights` at rising knots by straight lines, and is flat beyond them.

    With `by`, each of some categories has heights of its own, and any other category has 0.
    """

    position: int
    knots: HostArray
    fill: float  # what a gap is taken for
    period: float = 0.0  # if not 0, the value is taken modulo this
    by: int | None = None  # the position of the categories
    codes: HostArray = field(default_factory=lambda: np.zeros(1))  # of the categories, rising
    heights: HostArray = field(default_factory=lambda: np.zeros(0))  # codes × knots × scores

    @property
    def size(self) -> int:
        return len(self.codes) * len(self.knots)

    @property
    def positions(self) -> list[int]:
        return [self.position] if self.by is None else [self.position, self.by]

    def values(self, block: HostArray) -> HostArray:
        values = np.where(np.isfinite(x := block[:, self.position]), x, self.fill)
        return values % self.period if self.period else values

    def categories(self, block: HostArray) -> tuple[HostArray, HostArray]:
        """Give each row's place among the codes, and whether its category is there."""
        if self.by is None:
            return np.zeros(len(block), int), np.ones(len(block), bool)
        places = self.codes[:-1].searchsorted(block[:, self.by])
        return places, self.codes[places] == block[:, self.by]

    def hats(self, block: HostArray) -> scipy.sparse.csr_array:
        """Give the matrix, rows × `size`, that maps the heights to the rows' scores."""
        below, above, share, known = self._between(block)
        weights, places = np.c_[known - share, share], np.c_[below, above]
        starts = np.arange(0, 2 * len(block) + 1, 2)
        return scipy.sparse.csr_array(
            (weights.ravel(), places.ravel(), starts), (len(block), self.size)
        )

    def scores(self, block: HostArray) -> HostArray:
        below, above, share, known = self._between(block)
        heights = self.heights.reshape(self.size, -1)
        return np.asarray(
            heights[below] * (known - share)[:, None] + heights[above] * share[:, None]
        )

    def _between(self, block: HostArray) -> tuple[HostArray, HostArray, HostArray, HostArray]:
        """Find the heights on either side of each row, the second one's share, and their sum."""
        count, (category, known) = len(self.knots), self.categories(block)
        place = np.interp(self.values(block), self.knots, np.arange(count))
        below, first = place.astype(int), category * count
        return (
            first + below,
            first + np.minimum(below + 1, count - 1),
            (place - below) * known,
            known,
        )
