"""These heads answer from the labels that arrived last, and not from the layer."""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import padded_zeros, prefer_wide_vectors
from pipeline.stream.heads.distances import OVERRUN, TOGETHER, measure
from pipeline.stream.row_loops import TINY, goal, inlined, loop
from pipeline.stream.tile import Tile

NAMES = ("near rows", "nearest rows", "last label", "recent labels", "next in turn")
ROWS = 512
NEIGHBOURS = 8
TOUCHING = 1e-6  # added to squared distances, so that copies of a row share the vote
LABEL_FADING = 0.9
SUCCESSOR_FADING = 0.98


@dataclass
class RecentHeads:
    """The heads in NAMES share this memory of the last labelled rows."""

    inputs: HostArray  # features × ROWS, a ring of the last labelled rows
    labels: HostArray
    faded: HostArray
    successors: HostArray  # for each class, faded counts of the class that came next
    count: int = 0

    @classmethod
    def start(cls, inputs: int, outputs: int, precision: str) -> "RecentHeads":
        ring = padded_zeros(inputs, ROWS, precision)
        return cls(ring, np.zeros(ROWS), np.zeros(outputs), np.zeros((outputs, outputs)))

    def advance(self, tile: Tile, opinions: HostArray, first_head: int) -> None:
        """Fill opinions (rows, heads, outputs) from `first_head` on, and remember the labels."""
        labels, seen = tile.fresh_labels
        asked, taught = tile.asked_inputs[tile.fresh], tile.taught_inputs[tile.fresh]
        labelled, oldest = ~np.isnan(labels), self.count % ROWS
        inputs = _lined_up(self.inputs, oldest, taught[labelled, : len(self.inputs)].T)
        known = _lined_up(self.labels, oldest, labels[labelled])
        ends = ROWS + np.cumsum(labelled) - labelled
        _search(asked, inputs, known, ends, self.count, opinions, first_head)
        state = self.inputs, self.labels, self.faded, self.successors, self.count
        self.count = _recall(taught, labels, seen, *state, opinions, first_head + 2)


def _lined_up(ring: HostArray, oldest: int, arriving: HostArray) -> HostArray:
    """Lay out a ring's last axis from its oldest place on, and then what is about to arrive."""
    line = np.zeros((*ring.shape[:-1], ROWS + arriving.shape[-1] + OVERRUN), ring.dtype)
    np.concatenate([ring[..., oldest:], ring[..., :oldest], arriving], -1, line[..., :-OVERRUN])
    return line


@loop
def _search(
    asked: HostArray,
    inputs: HostArray,
    labels: HostArray,
    ends: HostArray,
    count: int,
    opinions: HostArray,
    head: int,
) -> None:
    """Let the neighbours of row i vote, from the ROWS columns of `inputs` before ends[i].

    Of the first ROWS columns, only the last `count` hold a row.
    """
    prefer_wide_vectors()
    rows = np.zeros((len(inputs), TOGETHER), inputs.dtype)
    distances = np.zeros((TOGETHER, ROWS + TOGETHER + OVERRUN), inputs.dtype)
    near, near_labels = np.zeros(NEIGHBOURS), np.zeros(NEIGHBOURS)
    for first in range(0, len(asked), TOGETHER):
        stop, start = min(first + TOGETHER, len(asked)), ends[first] - ROWS
        for i in range(first, stop):
            for j in range(len(inputs)):
                rows[j, i - first] = asked[i, j]
        measure(inputs, start, ends[stop - 1], rows, distances)
        for i in range(first, stop):
            held = min(count + ends[i] - ROWS, ROWS)
            if held > 0:
                window = distances[i - first, ends[i] - held - start : ends[i] - start]
                _nearest(window, labels[ends[i] - held : ends[i]], near, near_labels)
                _vote(near, near_labels, 1, opinions[i, head])
                _vote(near, near_labels, 4, opinions[i, head + 1])


@loop
def _recall(
    taught: HostArray,
    labels: HostArray,
    seen: HostArray,
    ring: HostArray,
    ring_labels: HostArray,
    faded: HostArray,
    successors: HostArray,
    count: int,
    opinions: HostArray,
    head: int,
) -> int:
    """Give the opinions that come from the labels alone, and remember each labelled row."""
    classify = len(faded) > 1
    for i in range(len(labels)):
        last, before = ring_labels[(count - 1) % ROWS], ring_labels[max(count - 2, 0) % ROWS]
        if count:
            for k in range(seen[i]):
                opinions[i, head, k] = goal(last, k, classify)
                opinions[i, head + 1, k] = faded[k]
                opinions[i, head + 2, k] = successors[int(last), k] if classify else before
        if np.isnan(labels[i]):
            continue
        for k in range(seen[i + 1]):
            wanted = goal(labels[i], k, classify)
            faded[k] = _fade(faded[k], wanted, LABEL_FADING)
            if classify and count:
                successors[int(last), k] = _fade(successors[int(last), k], wanted, SUCCESSOR_FADING)
        for j in range(len(ring)):
            ring[j, count % ROWS] = taught[i, j]
        ring_labels[count % ROWS] = labels[i]
        count += 1
    return count


@inlined
def _nearest(
    distances: HostArray, labels: HostArray, near: HostArray, near_labels: HostArray
) -> None:
    """Fill `near` with the smallest distances, in rising order. A tie goes to the later row."""
    near[:] = np.inf
    furthest = distances.dtype.type(np.inf)
    for age in range(len(distances)):
        place = np.uint64(len(distances) - 1 - age)  # unsigned, which spares a test of its sign
        if distances[place] < furthest:
            rank = len(near) - 1
            while rank and near[rank - 1] > distances[place]:
                near[rank], near_labels[rank] = near[rank - 1], near_labels[rank - 1]
                rank -= 1
            near[rank], near_labels[rank] = distances[place], labels[place]
            furthest = distances.dtype.type(near[-1])


@inlined
def _vote(near: HostArray, labels: HostArray, power: int, opinion: HostArray) -> None:
    """Add the neighbours' labels to an opinion, weighted by squared distance to the -`power`."""
    total = 0.0
    for rank in range(len(near)):
        total += ((near[0] + TOUCHING) / (near[rank] + TOUCHING)) ** power
    for rank in range(len(near)):
        share = ((near[0] + TOUCHING) / (near[rank] + TOUCHING)) ** power / total
        if len(opinion) > 1:
            opinion[int(labels[rank])] += share
        else:
            opinion[0] += share * labels[rank]


@inlined
def _fade(value: float, towards: float, fading: float) -> float:
    value = fading * value + (1 - fading) * towards
    return value if abs(value) > TINY else 0.0
