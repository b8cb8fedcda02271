"""Mark where a learner's loss rose, and how long it took to come back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.stream.row_loops import inlined, loop

_BLOCK = 50
# The usual loss follows this many blocks, and is trusted after this many.
_MEMORY = 40
_SETTLING = 10
# Page's cumulative sum, in standard deviations. With the cap, an alarm takes three blocks.
# The allowance grows by so many standard errors of the usual loss, which few blocks leave in doubt.
_ALLOWANCE, _DOUBT = 1.0, 2.0
_CAP = 4.0
_ALARM = 7.0
_SMOOTHING = 3
# Places in `watched`. The running loss; the cumulative sum, the row at which it last left 0, and
# the loss at that time; and after an alarm, the smoothed loss and what it must fall to.
_MEAN, _VARIANCE, _EXCESS, _RISING_SINCE, _USUAL, _DEVIATION, _LEVEL, _GOAL = range(8)


@dataclass
class DriftDetector:
    """This detector finds drifts by Page's cumulative sum over the losses of blocks of rows."""

    # A row for each drift: where it began, and the rows until recovery, or NaN.
    found: HostArray = field(default_factory=lambda: np.zeros((0, 2)))
    # The row numbers and losses of the block that is not yet full.
    unfinished: HostArray = field(default_factory=lambda: np.zeros((2, 0)))
    blocks: int = 0
    watched: HostArray = field(default_factory=lambda: np.append(np.zeros(_GOAL), np.nan))

    def possible_starts(self) -> HostArray:
        """List the rows at which drifts began, and those so far at which one may prove to have."""
        return np.hstack([self.found[:, 0], self.watched[_RISING_SINCE], self.unfinished[0, :1]])


def watch(
    detectors: Sequence[DriftDetector], rows: HostArray, losses: Array, *, classify: bool
) -> None:
    """Give detectors that have seen the same rows further losses (detectors, n), on any device.

    Their arrays are replaced and not changed, so a shallow copy of a detector keeps its own.
    """
    xp, rows = namespace(losses), np.append(detectors[0].unfinished[0], rows)
    unfinished = np.stack([detector.unfinished[1] for detector in detectors])
    losses = xp.concatenate([xp.asarray(unfinished), losses], axis=1)
    whole = (blocks := len(rows) // _BLOCK) * _BLOCK
    means = losses[:, :whole].reshape(len(detectors), blocks, _BLOCK).mean(axis=2)
    edges = rows[:whole:_BLOCK].copy(), rows[_BLOCK - 1 : whole : _BLOCK] + 1
    for own, mean, rest in zip(detectors, to_host(means), to_host(losses[:, whole:]), strict=True):
        found = np.vstack([own.found, np.zeros((blocks // _SETTLING + 1, 2))])
        own.watched, own.unfinished = own.watched.copy(), np.stack([rows[whole:], rest])
        count, own.blocks = _watch(
            *edges, mean, classify, own.watched, own.blocks, found, len(own.found)
        )
        own.found = found[:count].copy()


@loop
def _watch(
    starts: HostArray,
    stops: HostArray,
    losses: HostArray,
    classify: bool,
    watched: HostArray,
    blocks: int,
    found: HostArray,
    count: int,
) -> tuple[int, int]:
    for i, loss in enumerate(losses):
        watched[_LEVEL] += (loss - watched[_LEVEL]) / _SMOOTHING
        if watched[_LEVEL] <= watched[_GOAL]:
            found[count - 1, 1] = stops[i] - found[count - 1, 0]
            blocks, watched[_EXCESS], watched[_GOAL] = 0, 0.0, np.nan
        if blocks >= _SETTLING and _alarms(watched, blocks, starts[i], loss, classify):
            found[count, 0], found[count, 1] = watched[_RISING_SINCE], np.nan
            watched[_LEVEL], watched[_GOAL] = loss, watched[_USUAL] + watched[_DEVIATION] / 2
            count, blocks, watched[_EXCESS] = count + 1, 0, 0.0
        blocks += 1
        weight, gap = 1 / min(blocks, _MEMORY), loss - watched[_MEAN]
        watched[_MEAN] += weight * gap
        watched[_VARIANCE] = (1 - weight) * (watched[_VARIANCE] + weight * gap**2)
    return count, blocks


@inlined
def _alarms(watched: HostArray, blocks: int, start: float, loss: float, classify: bool) -> bool:
    if not watched[_EXCESS]:
        # No less than chance gives: binomial counts, or the sizes of normal errors.
        mean = watched[_MEAN]
        least = max(mean * (1 - mean), 1 / _BLOCK) if classify else 0.57 * mean**2
        watched[_RISING_SINCE], watched[_USUAL] = start, mean
        watched[_DEVIATION] = np.sqrt(max(watched[_VARIANCE], least / _BLOCK))
    rise, deviation = loss - watched[_USUAL], watched[_DEVIATION]
    score = min(rise / deviation, _CAP) if deviation else _CAP * (rise > 0)
    allowance = _ALLOWANCE + _DOUBT / np.sqrt(blocks)
    watched[_EXCESS] = max(0.0, watched[_EXCESS] + score - allowance)
    return bool(watched[_EXCESS] > _ALARM)
