"""These heads answer from the labels that arrived last, and not from the layer."""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import padded_zeros, prefer_wide_vectors
from pipeline.stream.loops import TINY, goal, inlined, loop, vectorised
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
        self.count = _recall(
            tile.asked_inputs[tile.fresh],
            tile.taught_inputs[tile.fresh],
            *tile.fresh_labels,
            self.inputs,
            self.labels,
            self.faded,
            self.successors,
            self.count,
            opinions,
            first_head,
        )


@loop
def _recall(
    asked: HostArray,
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
    prefer_wide_vectors()
    classify, distances = len(faded) > 1, np.zeros(ROWS, ring.dtype)
    near, near_labels = np.zeros(NEIGHBOURS), np.zeros(NEIGHBOURS)
    for i in range(len(asked)):
        last, before = ring_labels[(count - 1) % ROWS], ring_labels[max(count - 2, 0) % ROWS]
        if count:
            _measure(ring, asked[i], distances)
            _nearest(distances, ring_labels, count, near, near_labels)
            _vote(near, near_labels, 1, opinions[i, head])
            _vote(near, near_labels, 4, opinions[i, head + 1])
            for k in range(seen[i]):
                opinions[i, head + 2, k] = goal(last, k, classify)
                opinions[i, head + 3, k] = faded[k]
                opinions[i, head + 4, k] = successors[int(last), k] if classify else before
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


@vectorised
def _measure(ring: HostArray, row: HostArray, distances: HostArray) -> None:
    prefer_wide_vectors()
    distances[:] = 0
    for j in range(len(ring)):
        value, column = row[j], ring[j]
        for place in range(len(distances)):
            gap = column[place] - value
            distances[place] += gap * gap


@inlined
def _nearest(
    distances: HostArray, labels: HostArray, count: int, near: HostArray, near_labels: HostArray
) -> None:
    """Fill `near` with the smallest distances, in rising order. A tie goes to the newer row."""
    near[:] = np.inf
    furthest = np.inf
    for age in range(min(count, ROWS)):
        place = (count - 1 - age) & (ROWS - 1)
        if distances[place] < furthest:
            rank = len(near) - 1
            while rank and near[rank - 1] > distances[place]:
                near[rank], near_labels[rank] = near[rank - 1], near_labels[rank - 1]
                rank -= 1
            near[rank], near_labels[rank] = distances[place], labels[place]
            furthest = near[-1]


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
