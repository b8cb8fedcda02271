"""Blend the heads' opinions, and let the head or blend with the least faded loss answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.stream.heads import calibration
from pipeline.stream.heads.calibration import best_output, calibrate, record
from pipeline.stream.row_loops import TINY, goal, inlined, loop
from pipeline.stream.tile import Tile

FADING = 0.999
# A blend's ridge penalty, in rows' worth of its own loss.
BLEND_PENALTY = 10.0
# The probability that is spread over all classes seen, so that none is ruled out.
DOUBT = 0.005


@dataclass
class HeadContest:
    """A contest keeps each head's faded loss, and learns blends of their opinions.

    Blend b is the mean opinion of the first blends[0] heads, plus a least-squares combination of
    how the first blends[b] heads differ from it. The loss is the squared error of an opinion.
    """

    blends: HostArray
    # Each head's and blend's opinion as it was given, until the row's label arrives.
    pending: HostArray
    gram: HostArray
    cross: HostArray
    weights: HostArray
    losses: HostArray
    led: HostArray
    calibration: HostArray
    faded_rows: float = 0.0

    @classmethod
    def start(cls, blends: Sequence[int], outputs: int, lag: int) -> "HeadContest":
        heads, rivals = blends[-1], blends[-1] + len(blends)
        return cls(
            blends=np.array(blends),
            pending=np.zeros((lag + 1, rivals, outputs)),
            gram=np.zeros((heads, heads)),
            cross=np.zeros(heads),
            weights=np.zeros((len(blends), heads)),
            losses=np.zeros(rivals),
            led=np.zeros(rivals, np.int64),
            calibration=calibration.blank(outputs),
        )

    def advance(
        self, tile: Tile, opinions: HostArray, guesses: HostArray, outputs: HostArray
    ) -> None:
        """Answer from opinions (rows, heads, outputs), and learn from the tile's labels."""
        rows = opinions, *tile.opinion_places(len(self.pending)), *tile.fresh_labels
        blending = self.blends, self.pending, self.gram, self.cross, self.weights
        standings = self.losses, self.led, self.calibration, self.faded_rows
        self.faded_rows = _compete(*rows, *blending, *standings, guesses, outputs)

    def ask(self, tile: Tile, opinions: HostArray, guesses: HostArray, outputs: HostArray) -> None:
        """Answer a tile that brings no labels, and keep no record of it."""
        unrecorded = replace(self, pending=self.pending[:1].copy(), led=self.led.copy())
        unrecorded.advance(tile, opinions, guesses, outputs)


@loop
def _compete(
    opinions: HostArray,
    kept_at: HostArray,
    judged_at: HostArray,
    labels: HostArray,
    seen: HostArray,
    blends: HostArray,
    pending: HostArray,
    gram: HostArray,
    cross: HostArray,
    weights: HostArray,
    losses: HostArray,
    led: HostArray,
    sums: HostArray,
    rows: float,
    guesses: HostArray,
    outputs: HostArray,
) -> float:
    heads, classify, gaps = len(gram), opinions.shape[2] > 1, np.zeros(len(gram))
    for i in range(len(opinions)):
        given = pending[kept_at[i]]
        for k in range(seen[i]):
            for head in range(heads):
                given[head, k] = opinions[i, head, k]
            base = _gaps(given, k, blends[0], gaps)
            for b in range(len(blends)):
                given[heads + b, k] = base
                for head in range(blends[b]):
                    given[heads + b, k] += weights[b, head] * gaps[head]
        leader = 0
        for rival in range(len(losses)):
            leader = rival if losses[rival] <= losses[leader] else leader
        count = seen[i]
        if count:
            led[leader] += 1
            best = best_output(given[leader], count)
            guesses[i] = np.inf if best < 0 else best if classify else given[leader, 0]
            if classify and best >= 0:
                calibrate(sums, given[leader], DOUBT / count, count, best, outputs[i])
        if np.isnan(labels[i]):
            continue
        given, rows = pending[judged_at[i]], FADING * rows + 1
        count = seen[i + 1]
        if classify:
            record(sums, given[leader], DOUBT / count, count, labels[i])
        _fade(losses)
        _fade(cross)
        _fade(gram.reshape(-1))
        for k in range(count):
            wanted, base = goal(labels[i], k, classify), _gaps(given, k, blends[0], gaps)
            for rival in range(len(losses)):
                losses[rival] += (given[rival, k] - wanted) ** 2
            for head in range(heads):
                cross[head] += gaps[head] * (wanted - base)
                for other in range(heads):
                    gram[head, other] += gaps[head] * gaps[other]
        for b in range(len(blends)):
            penalty = BLEND_PENALTY * losses[heads + b] / rows + TINY
            _relax(gram, cross, penalty, weights[b], blends[b])
    return rows


@inlined
def _gaps(given: HostArray, output: int, plain: int, gaps: HostArray) -> float:
    base = 0.0
    for head in range(plain):
        base += given[head, output]
    base /= plain
    for head in range(len(gaps)):
        gaps[head] = given[head, output] - base
    return base


@inlined
def _fade(sums: HostArray) -> None:
    for j in range(len(sums)):
        sums[j] = FADING * sums[j] if abs(sums[j]) > TINY**2 else 0.0


@inlined
def _relax(
    gram: HostArray, cross: HostArray, penalty: float, weights: HostArray, size: int
) -> None:
    """Take one Gauss-Seidel sweep, which keeps up with equations that change by one row."""
    for head in range(size):
        residual = cross[head] - penalty * weights[head]
        for other in range(size):
            residual -= gram[head, other] * weights[other]
        weights[head] += residual / (gram[head, head] + penalty)
