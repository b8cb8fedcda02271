"""Propose random grids: fresh ones, and changed copies of those that did well."""

import math
import random
from collections.abc import Sequence

import numpy as np

from pipeline.terms.grids.algebra.bins import Binning, NumberBins
from pipeline.terms.grids.algebra.grid import CIRCLE, Cut, Grid

_MOST_FRESH_CUTS, _MOST_CUTS = 7, 12
_FEWEST_CELLS = 8
_RECENT_WINNERS = 60
# How often an input is drawn as the recent winners used it.
_AS_BEFORE = 0.7
# How often a number gets one cut however many parts it was dealt.
_SINGLE = 0.25
# How often categories are cut by how common they are, and otherwise how often they stay whole.
_BY_COUNT, _WHOLE = 0.1, 0.6


class Proposals:
    """This draws grids from a seed, each as its list of cuts, and learns from those that win."""

    def __init__(self, inputs: Sequence[Binning], rows: int, most_slots: int, seed: int) -> None:
        self._counts = [each.count for each in inputs]
        self._ordered = [isinstance(each, NumberBins) for each in inputs]
        self._gaps = [each.has_gaps for each in inputs]
        self._rows, self._random = rows, random.Random(seed)
        self._bits = min(most_slots.bit_length() - 1, rows.bit_length() + 1)
        self._winners: list[list[Cut]] = []
        self._favourites = list(range(len(inputs)))

    def favour(self, inputs: Sequence[int]) -> None:
        """Draw these as often as all others together, which matters among very many."""
        self._favourites = list(inputs)

    def won(self, cuts: list[Cut]) -> None:
        self._winners = [*self._winners[-_RECENT_WINNERS:], cuts]

    def fresh(self) -> list[Cut]:
        """Draw a few inputs, and share a log-uniform number of cells among them at random."""
        rng, inputs = self._random, list[int]()
        for _ in range(rng.randint(1, _MOST_FRESH_CUTS)):
            inputs.append(self._input(inputs))
        cells = rng.uniform(math.log(_FEWEST_CELLS), math.log(self._rows / 2))
        shares = [rng.expovariate(1) for _ in inputs]
        pairs = zip(inputs, shares, strict=True)
        return [self.cut(each, math.exp(cells * share / sum(shares))) for each, share in pairs]

    def like_a_winner(self) -> list[Cut]:
        """Cut a recent winner's inputs anew, about as finely."""
        if not self._winners:
            return self.fresh()
        winner = self._random.choice(self._winners[-_RECENT_WINNERS // 2 :])
        cuts = [self.cut(c.input, c.parts - (c.parts < self._counts[c.input])) for c in winner]
        return self.changed(cuts) if self._random.random() < 0.5 else cuts

    def changed(self, cuts: Sequence[Cut]) -> list[Cut]:
        """Drop a cut, add one, or make one anew."""
        rng, cuts = self._random, list(cuts)
        lot, place = rng.random(), rng.randrange(len(cuts))
        if lot < 0.25 and len(cuts) > 1:
            del cuts[place]
        elif lot < 0.55 and len(cuts) < _MOST_CUTS:
            # A second cut of a number makes an interval, but one of a category adds little.
            taken = [cut.input for cut in cuts if not self._ordered[cut.input]]
            cuts.append(self.cut(self._input(taken), 2 ** rng.uniform(0.5, 2.5)))
        else:
            cuts[place] = self.cut(cuts[place].input, cuts[place].parts * 2 ** rng.uniform(-1.5, 1))
        return cuts

    def cut(self, which: int, parts: float) -> Cut:
        """Cut an input into about so many parts."""
        rng, count = self._random, self._counts[which]
        if not self._ordered[which] and rng.random() > _BY_COUNT:
            if 2 * parts < count and rng.random() > _WHOLE:
                slope, offset = rng.getrandbits(32) | 1, rng.getrandbits(32)
                return Cut(which, slope, offset, max(2, round(parts)))
            parts = count
        if parts >= count or count <= 2:
            return self.even_cut(which, count)
        if parts < 2.5 or rng.random() < _SINGLE:
            slope = CIRCLE // 2 // count
            return Cut(which, slope, (CIRCLE // 2 - slope * rng.randint(2, count)) % CIRCLE, 2)
        reach = math.ceil(parts) + 1  # the random offset needs one part more
        slope = int(CIRCLE / reach * parts / count)
        return Cut(which, slope, (rng.randrange(CIRCLE // reach) - slope) % CIRCLE, reach)

    def even_cut(self, which: int, parts: int) -> Cut:
        """Cut an input's bins into equal runs. With as many parts as bins, each has its own."""
        count = self._counts[which]
        # Each bin lies half a slope inside its part, so rounding the slope moves none across.
        slope = min(round(CIRCLE / count), CIRCLE - 1)
        return Cut(which, slope, -(slope // 2) % CIRCLE, min(parts, count))

    def grid(self, cuts: Sequence[Cut]) -> Grid:
        """Give the cuts their strides."""
        strides = [1]
        for cut in cuts:
            strides.append(strides[-1] * (cut.parts + self._gaps[cut.input]))
        size, shift = strides.pop(), 0
        if size > 2**self._bits:
            strides = [self._random.getrandbits(32) | 1 for _ in cuts]
            size, shift = 2**self._bits, 32 - self._bits
        rows = [(*cut, stride) for cut, stride in zip(cuts, strides, strict=True)]
        return Grid(np.array(rows, np.uint32), shift, size)

    def _input(self, taken: Sequence[int]) -> int:
        rng = self._random
        for _ in range(20):
            if self._winners and rng.random() < _AS_BEFORE:
                drawn = rng.choice(rng.choice(self._winners)).input
            elif rng.random() < 0.5:
                drawn = rng.choice(self._favourites)
            else:
                drawn = rng.randrange(len(self._counts))
            if drawn not in taken:
                break
        return drawn
