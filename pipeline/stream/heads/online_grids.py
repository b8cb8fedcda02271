"""This head adds up one cell from each of many random grids over the inputs' z-scores.

A grid cuts a few inputs into even intervals, and hashes the cell that a row falls in to one of its
slots. A label moves only the cells of its row, so the head follows a drift in one place without
forgetting the others. Now and then the grids that have helped least give way to new ones.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.numerics.simd import prefer_wide_vectors
from pipeline.settings import Replay
from pipeline.stream.row_loops import goal, inlined, loop, softmax, vectorised
from pipeline.stream.scaling import CLIP
from pipeline.stream.tile import Tile

GRIDS = 256
SLOT_BITS = 10
MIXER = 0x9E3779B1  # 2³² over the golden ratio, which spreads neighbouring cells over the slots
MOST_CUT = 16  # inputs, by one grid
_WIDTHS = (0.7, 7.0)  # of an interval, in deviations
# The cells take a megabyte for each class.
MOST_CLASSES = 64
CLASS_RATE = 16.0
# A row with less squared error in its classes' shares is not worth a step.
SETTLED_ROW = 1e-3
# A cell's pace falls from 1 as AdaGrad's steps do, but not so far that it stops following a drift.
SLOWING, LEAST_PACE = 0.2, 0.05
GAIN_RATE, GAIN_FADING, LEAST_GAIN, MOST_GAIN = 0.3, 0.999, 0.1, 4.0
LEAST_POWER = 1e-30
# After every so many rows, so many grids are replaced by changed copies of some of the best.
RENEWAL_ROWS, _COPIED, _PARENTS = 2048, 16, 64
_BLIND = 16  # more are drawn afresh. With fewer, the head is slow to follow a drift to other inputs


def size(step: Replay, outputs: int) -> int:
    """Count the numbers that the head's cells hold, which is 0 for a learner that goes without."""
    suits = step.scaling == "running" and outputs <= MOST_CLASSES
    return suits * (GRIDS << SLOT_BITS) * (1 + outputs)


@dataclass
class GridHead:
    """This head scores a row by the sum, over the grids, of the gain times its cell's weights."""

    # Each is grids × MOST_CUT. An interval is ⌊slope · z[source] + offset⌋. A slope of 0 ends them.
    sources: HostArray
    slopes: HostArray
    offsets: HostArray
    cells: HostArray  # grids × slots × (1 - pace, then a weight for each output)
    gains: HostArray
    powers: HostArray  # for each gain, the faded sum of its squared gradients

    @classmethod
    def start(cls, step: Replay, inputs: int, outputs: int) -> "GridHead":
        random = generator(step.seed, "online grids")
        sources, slopes = _drawn(random, GRIDS, inputs, step.precision)
        offsets = _offsets(random, slopes)
        cells = np.zeros((GRIDS, 2**SLOT_BITS, 1 + outputs), step.precision)
        return cls(sources, slopes, offsets, cells, np.ones(GRIDS), np.zeros(GRIDS))

    def advance(self, tile: Tile, delayed: bool, opinions: HostArray, head: int) -> None:
        """Fill this head's part of opinions (rows, heads, outputs), and train it row by row."""
        labels, seen = tile.fresh_labels
        asked = self._places(tile.asked_inputs[tile.fresh])
        taught = self._places(tile.taught_inputs[tile.fresh]) if delayed else asked
        state = self.cells.reshape(-1), self.gains, self.powers
        _look_up(asked, taught, labels, seen, delayed, *state, opinions, head)

    def renew(self, z: HostArray, random: np.random.Generator) -> None:
        """Replace the grids of least gain by empty ones, given the latest rows z (rows, inputs).

        The low gains stay until the new grids earn more, as the first steps of a cell are noisy.
        """
        ranked = self.gains.argsort(kind="stable")
        worst, parents = ranked[: _COPIED + _BLIND], random.choice(ranked[-_PARENTS:], _COPIED)
        copied = _changed(random, self.sources[parents], self.slopes[parents], z)
        blind = _drawn(random, _BLIND, z.shape[1], self.slopes.dtype)
        self.sources[worst], self.slopes[worst] = map(np.vstack, zip(copied, blind, strict=True))
        self.offsets[worst], self.cells[worst] = _offsets(random, self.slopes[worst]), 0

    def _places(self, z: HostArray) -> HostArray:
        return _locate(z.T.copy(), self.sources, self.slopes, self.offsets, self.cells.shape[2])


def _drawn(
    random: np.random.Generator, grids: int, inputs: int, dtype: DTypeLike
) -> tuple[HostArray, HostArray]:
    """Draw sources and slopes, each (grids, MOST_CUT), without a look at any row."""
    sources, slopes = np.zeros((grids, MOST_CUT), np.int64), np.zeros((grids, MOST_CUT), dtype)
    cuts = min(inputs, MOST_CUT)
    sources[:, :cuts] = random.random((grids, inputs)).argsort()[:, :cuts]
    used = np.arange(cuts) <= random.integers(MOST_CUT, size=(grids, 1))
    slopes[:, :cuts] = used * _slopes(random, used.shape)
    return sources, slopes


def _changed(
    random: np.random.Generator, sources: HostArray, slopes: HostArray, z: HostArray
) -> tuple[HostArray, HostArray]:
    """Add, drop or replace a cut of each grid. A new one takes an input by its spread in z."""
    spread = abs(z - z.mean(axis=0, dtype=float)).mean(axis=0) + 1e-6
    cuts = np.count_nonzero(slopes, axis=1)
    # Place -1 drops the last cut. That is as likely as adding one, so the grids do not deepen.
    place = random.integers(-1 * (cuts > 1), np.minimum(cuts + 1, min(len(spread), MOST_CUT)))
    changed = np.arange(len(cuts)), np.where(place < 0, cuts - 1, place)
    sources[changed] = random.choice(len(spread), len(cuts), p=spread / spread.sum())
    slopes[changed] = (place >= 0) * _slopes(random, place.shape)
    return sources, slopes


def _slopes(random: np.random.Generator, shape: tuple[int, ...]) -> HostArray:
    narrowest, widest = np.log(_WIDTHS)
    return np.exp(-random.uniform(narrowest, widest, shape))


def _offsets(random: np.random.Generator, slopes: HostArray) -> HostArray:
    """Shift the cuts at random, and so far that no interval has a negative number."""
    return np.asarray(CLIP * slopes + random.random(slopes.shape).astype(slopes.dtype))


@loop
def _locate(
    columns: HostArray, sources: HostArray, slopes: HostArray, offsets: HostArray, stride: int
) -> HostArray:
    """Find where each row's cell of each grid starts in the flat cells, from (inputs, rows)."""
    prefer_wide_vectors()
    rows = columns.shape[1]
    # The spare columns keep a grid's places out of a single set of the processor's cache.
    places, hashes = np.empty((rows, GRIDS + 16), np.uint32), np.empty(rows, np.uint32)
    for grid in range(GRIDS):
        hashes[:] = 0
        for cut in range(MOST_CUT):
            source, slope, offset = sources[grid, cut], slopes[grid, cut], offsets[grid, cut]
            if not slope:
                break
            z = columns[source]
            for i in range(rows):
                hashes[i] = (hashes[i] + np.uint32(np.int32(slope * z[i] + offset))) * MIXER
        for i in range(rows):
            places[i, grid] = ((grid << SLOT_BITS) + (hashes[i] >> (32 - SLOT_BITS))) * stride
    return places


@loop
def _look_up(
    asked: HostArray,
    taught: HostArray,
    labels: HostArray,
    seen: HostArray,
    delayed: bool,
    cells: HostArray,
    gains: HostArray,
    powers: HostArray,
    opinions: HostArray,
    head: int,
) -> None:
    prefer_wide_vectors()
    classify, errors = opinions.shape[2] > 1, np.zeros(opinions.shape[2])
    found, gradients, steps = np.empty((len(errors), GRIDS)), np.empty(GRIDS), np.empty(GRIDS)
    for i in range(len(labels)):
        _opine(cells, asked[i], gains, seen[i], found, errors)
        for k in range(seen[i]):
            opinions[i, head, k] = errors[k]
        if np.isnan(labels[i]):
            continue
        count, squared_error = seen[i + 1], 0.0
        if delayed or count > seen[i]:
            _opine(cells, taught[i], gains, count, found, errors)
        for k in range(count):
            errors[k] = goal(labels[i], k, classify) - errors[k]
            squared_error += errors[k] ** 2
        if classify and squared_error < SETTLED_ROW:
            continue
        rate = CLASS_RATE / GRIDS if classify else 1 / gains.sum()  # a value never overshoots
        _slow(cells, taught[i], rate, SLOWING * (squared_error if classify else 1.0), steps)
        gradients[:] = 0
        for k in range(count):
            weights, error = cells[1 + k :], errors[k]
            for grid in range(GRIDS):
                gradients[grid] += error * found[k, grid]
            for grid in range(GRIDS):
                weights[taught[i, grid]] += error * steps[grid]
        _weigh(gains, powers, gradients)


@vectorised
def _opine(
    cells: HostArray,
    places: HostArray,
    gains: HostArray,
    count: int,
    found: HostArray,
    scores: HostArray,
) -> None:
    """Fill `found` (outputs, grids) with the weights of a row's cells, and then its opinion."""
    prefer_wide_vectors()
    for k in range(count):
        weights, own, total = cells[1 + k :], found[k], 0.0
        for grid in range(GRIDS):
            own[grid] = weights[places[grid]]
        for grid in range(GRIDS):
            total += gains[grid] * own[grid]
        scores[k] = total
    if len(scores) > 1:
        softmax(scores, count)


@inlined
def _slow(cells: HostArray, places: HostArray, rate: float, by: float, steps: HostArray) -> None:
    """Fill `steps` with the rate times each cell's pace, and then lower the paces."""
    for grid in range(GRIDS):
        pace = 1.0 - cells[places[grid]]
        steps[grid] = rate * pace
        cells[places[grid]] = 1 - max(pace * (1 - by * pace * pace), LEAST_PACE)


@inlined
def _weigh(gains: HostArray, powers: HostArray, gradients: HostArray) -> None:
    """Raise the gains of the grids whose cells pointed the right way, and lower the others'."""
    for grid in range(GRIDS):
        powers[grid] = GAIN_FADING * powers[grid] + gradients[grid] ** 2 + LEAST_POWER
        gain = gains[grid] * (1 + GAIN_RATE * gradients[grid] / np.sqrt(powers[grid]))
        gains[grid] = min(max(gain, LEAST_GAIN), MOST_GAIN)
