"""A curve is a broken line in one column. The trend is a sum of curves."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace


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

    def values(self, block: Array) -> Array:
        xp = namespace(block)
        values = xp.where(xp.isfinite(x := block[:, self.position]), x, self.fill)
        return values % self.period if self.period else values

    def categories(self, block: Array) -> tuple[Array, Array]:
        """Give each row's place among the codes, and whether its category is there."""
        xp = namespace(block)
        if self.by is None:
            return xp.zeros(len(block), int), xp.ones(len(block), bool)
        codes = kept_on(xp, self.codes)
        places = xp.searchsorted(codes[:-1], block[:, self.by])
        return places, codes[places] == block[:, self.by]

    def hats(self, block: HostArray) -> scipy.sparse.csr_array:
        """Give the matrix, rows × `size`, that maps the heights to the rows' scores."""
        below, above, share, known = self._between(block)
        weights, places = np.c_[known - share, share], np.c_[below, above]
        starts = np.arange(0, 2 * len(block) + 1, 2)
        return scipy.sparse.csr_array(
            (weights.ravel(), places.ravel(), starts), (len(block), self.size)
        )

    def scores(self, block: Array) -> Array:
        below, above, share, known = self._between(block)
        heights = kept_on(namespace(block), self.heights).reshape(self.size, -1)
        return heights[below] * (known - share)[:, None] + heights[above] * share[:, None]

    def _between(self, block: Array) -> tuple[Array, Array, Array, Array]:
        """Find the heights on either side of each row, the second one's share, and their sum."""
        xp, count, (category, known) = namespace(block), len(self.knots), self.categories(block)
        place = xp.interp(self.values(block), kept_on(xp, self.knots), xp.arange(count))
        below, first = place.astype(int), category * count
        return (
            first + below,
            first + xp.minimum(below + 1, count - 1),
            (place - below) * known,
            known,
        )
