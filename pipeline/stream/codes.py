"""Encode labels for the heads, in a way that depends on no later label."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.stream.row_loops import loop
from pipeline.stream.wild_values import SENSELESS, bounded, is_beyond, sound_span

# After so many targets, one is learned as lying at most this share of their range beyond them.
_SETTLED, _REACH = 100, 0.5
# Fewer different targets than this do not tell which of them is wild.
_TELLING = 6


@dataclass
class ClassCodes:
    """Classes are numbered as they first appear, so those still to come change nothing."""

    order: HostArray  # the class of each code

    def encode(self, y: HostArray) -> HostArray:
        """Turn class positions (rows,) into codes, and number new classes. NaN stays NaN."""
        present = ~np.isnan(y)
        labels, codes = y[present].astype(int), np.full(len(y), np.nan)
        new, first = np.unique(labels[~np.isin(labels, self.order)], return_index=True)
        self.order = np.concatenate([self.order, new[first.argsort()]])
        lookup = np.zeros(self.order.max(initial=0) + 1)
        lookup[self.order] = np.arange(len(self.order))
        codes[present] = lookup[labels]
        return codes

    def decode(self, codes: HostArray) -> HostArray:
        known = np.isfinite(codes)
        classes = codes.copy()
        classes[known] = self.order[codes[known].astype(int)]
        return classes

    def by_class(self, outputs: HostArray) -> HostArray:
        """Order the columns of (rows, classes) by class, with 0 for those not yet seen."""
        arranged = np.zeros_like(outputs)
        arranged[:, self.order] = outputs[:, : len(self.order)]
        return arranged


@dataclass
class TargetCodes:
    """A target's code is its distance from the first, in units of the first nonzero one.

    The heads are linear in the target, so this only keeps it within float32's digits and range.
    """

    origin: float = np.nan
    unit: float = 0.0
    # The count, the least and the greatest of the codes so far.
    record: HostArray = field(default_factory=lambda: np.zeros(3))
    # The targets as they came, until there are enough to bound the next.
    early: HostArray = field(default_factory=lambda: np.zeros(0))
    # How many were senseless; and of the first, the rows that have come since, and its value.
    wild: HostArray = field(default_factory=lambda: np.zeros(3))

    def encode(self, y: HostArray) -> HostArray:
        present = y[~np.isnan(y)]
        if np.isnan(self.origin) and len(present):
            self.origin = float(present[0])
        if not self.unit and len(others := present[present != self.origin]):
            self.unit = abs(float(others[0]) - self.origin)
        settled = self.record[0] + len(present) >= _SETTLED
        self.early = np.zeros(0) if settled else np.append(self.early, y)[-(_SETTLED**2) :]
        return _tamed((y - self.origin) / (self.unit or 1), y, self.record, self.wild)

    def fresh_start(self, y: HostArray) -> tuple[int, "TargetCodes"] | None:
        """Find after how many of these rows an early target, which nothing bounded, proves wild.

        Returns that count and codes for the sound targets, or None if there is no such row.
        """
        for row in np.flatnonzero(~np.isnan(y))[: max(0, _SETTLED - int(self.record[0]))]:
            targets = np.append(self.early, y[: row + 1])
            values = np.unique(targets[~np.isnan(targets)])
            if len(values) < _TELLING:
                continue
            low, high = values[list(sound_span(values, SENSELESS))]
            if len(wild := np.flatnonzero((targets < low) | (targets > high))):
                found = np.array([len(wild), len(targets) - 1 - wild[0], targets[wild[0]]])
                record = np.array([_SETTLED, 0.0, 1.0])
                return int(row) + 1, TargetCodes(float(low), float(high - low), record, wild=found)
        return None

    def decode(self, codes: HostArray) -> HostArray:
        return self.origin + codes * (self.unit or 1)


@loop
def _tamed(codes: HostArray, y: HostArray, record: HostArray, wild: HostArray) -> HostArray:
    """Bound each code in place, so that a wild label is harmless but a real jump is followed."""
    count, low, high = record
    for i in range(len(codes)):
        wild[1] += wild[0] > 0
        if np.isnan(codes[i]):
            continue
        if count >= _SETTLED and high > low:
            if is_beyond(codes[i], low, high, SENSELESS):
                wild[0], wild[2] = wild[0] + 1, wild[2] if wild[0] else y[i]
            codes[i] = bounded(codes[i], low, high, _REACH)
        count, low, high = count + 1, min(low, codes[i]), max(high, codes[i])
    record[0], record[1], record[2] = count, low, high
    return codes
