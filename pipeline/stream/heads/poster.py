"""With learner="poster", one last layer is trained by gradient descent with momentum."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import aligned, padded_zeros, prefer_wide_vectors
from pipeline.settings import Replay
from pipeline.stream.growth import LayerChange
from pipeline.stream.heads import calibration
from pipeline.stream.heads.calibration import calibrate, record
from pipeline.stream.row_loops import TINY, dot, goal, inlined, loop, softmax, vectorised
from pipeline.stream.tile import Tile

_NORMALISED_RATE = 0.1
_MOMENTUM = {"classical": 0.3, "decay": 1.0}
# An output this many times beyond every target so far is lost long before it overflows.
ASTRAY = 1e3


@dataclass
class PosterHead:
    """The poster's learner has this single head, with the same methods as a HeadBank."""

    weights: HostArray  # outputs × columns of [H | 1 | 0]
    velocity: HostArray
    calibration: HostArray
    pending: HostArray  # as a contest's, with one rival
    largest_target: float = 1.0

    @classmethod
    def start(cls, step: Replay, width: int, outputs: int) -> "PosterHead":
        weights = padded_zeros(outputs, width + 1, step.precision)
        pending = np.zeros((step.lag + 1, 1, outputs))
        return cls(weights, aligned(weights), calibration.blank(outputs), pending)

    @property
    def judge(self) -> "PosterHead":
        return self

    def advance(self, step: Replay, tile: Tile, guesses: HostArray, outputs: HostArray) -> None:
        rows = tile.asked[tile.fresh], tile.taught[tile.fresh], *tile.fresh_labels, step.lag > 0
        descent = self.weights, self.velocity, *rule(step), step.loss == "squared"
        places = tile.opinion_places(len(self.pending))
        records = *places, self.pending, self.calibration, self.largest_target
        self.largest_target = _test_then_train(*rows, *descent, *records, guesses, outputs)

    def ask(self, step: Replay, tile: Tile, guesses: HostArray, outputs: HostArray) -> None:
        replace(self, pending=self.pending[:1].copy()).advance(step, tile, guesses, outputs)

    def align(self) -> None:
        self.weights, self.velocity = aligned(self.weights), aligned(self.velocity)

    def follow(self, change: LayerChange) -> None:
        self.weights, self.velocity = change.carried(self.weights), change.carried(self.velocity)

    def best_weights(self) -> HostArray:
        return self.weights

    def objective(self, step: Replay) -> str:
        return "one_against_rest" if step.loss == "squared" else "softmax"


def rule(step: Replay) -> tuple[tuple[float, bool], tuple[float, float]]:
    """Give the update rule as (η, whether to divide it by ‖h‖²) and (a, b).

    A step keeps the share a of the weights, and b of the velocity.
    """
    momentum = float(_MOMENTUM[step.update] if step.momentum is None else step.momentum)
    kept = (1.0, momentum) if step.update == "classical" else (momentum, 0.0)
    return (step.rate or _NORMALISED_RATE, step.rate is None), kept


@loop
def _test_then_train(
    asked: HostArray,
    taught: HostArray,
    labels: HostArray,
    seen: HostArray,
    delayed: bool,
    weights: HostArray,
    velocity: HostArray,
    rate: tuple[float, bool],
    kept: tuple[float, float],
    squared: bool,
    kept_at: HostArray,
    judged_at: HostArray,
    pending: HostArray,
    sums: HostArray,
    largest: float,
    guesses: HostArray,
    outputs: HostArray,
) -> float:
    """Predict and then learn each row. From a divergence on, the guesses are infinite."""
    prefer_wide_vectors()
    classify, scores = len(weights) > 1, np.zeros(len(weights))
    # Softmax gradients sum to zero, so of two classes only the second needs training.
    paired = classify and not squared
    for i in range(len(asked)):
        count, h = seen[i], asked[i]
        if count:
            best = _score(weights, count, paired, h, scores)
            if not abs(scores[best]) < (np.inf if classify else ASTRAY * largest):
                guesses[i:] = np.inf
                break
            guesses[i] = best if classify else scores[0]
            if classify:
                _activate(scores, count, squared)
                calibrate(sums, scores, 0.0, count, best, outputs[i])
                for k in range(count):
                    pending[kept_at[i], 0, k] = scores[k]
        if np.isnan(labels[i]):
            continue
        if delayed or seen[i + 1] > count:
            _mirror(weights, velocity, paired and count == 2 < seen[i + 1])
            count, h = seen[i + 1], taught[i]
            _score(weights, count, paired, h, scores)
            if classify:
                _activate(scores, count, squared)
        if classify:
            record(sums, pending[judged_at[i], 0], 0.0, count, labels[i])
        largest = max(largest, abs(labels[i]))
        size = rate[0] / dot(h, h) if rate[1] else rate[0]
        for k in range(int(paired and count == 2), count):
            slope = scores[k] * (1 - scores[k]) if classify and squared else 1.0
            error = goal(labels[i], k, classify) - scores[k]
            _descend(weights[k], velocity[k], h, size * slope * error, kept)
    _mirror(weights, velocity, paired and seen[-1] == 2)
    return largest


@vectorised
def _score(weights: HostArray, count: int, paired: bool, h: HostArray, scores: HostArray) -> int:
    """Fill `scores` and return the best output, or one whose score is not finite."""
    if paired and count == 2:
        scores[1] = dot(weights[1], h)
        scores[0] = -scores[1]
        return int(scores[1] > 0)
    best = 0
    for k in range(count):
        scores[k] = dot(weights[k], h)
        if scores[k] > scores[best] or not np.isfinite(scores[k]):
            best = k
    return best


@inlined
def _activate(scores: HostArray, count: int, squared: bool) -> None:
    """Apply a sigmoid for each class, or else softmax, in place."""
    if squared:
        for k in range(count):
            scores[k] = 1 / (1 + np.exp(-max(scores[k], -100.0)))
    else:
        softmax(scores, count)


@vectorised
def _descend(
    weights: HostArray, velocity: HostArray, h: HostArray, step: float, kept: tuple[float, float]
) -> None:
    """Update v ← b v + step · h, and then w ← a w + v, for `kept` = (a, b)."""
    prefer_wide_vectors()
    cast = weights.dtype.type
    push, tiny = cast(step if abs(step) > TINY else 0), cast(TINY)
    a, b = cast(kept[0]), cast(kept[1])
    for j in range(len(h)):
        moved = b * velocity[j] + push * h[j]
        velocity[j] = cast(0) if abs(moved) < tiny else moved
        weight = a * weights[j] + moved
        weights[j] = cast(0) if abs(weight) < tiny else weight


@inlined
def _mirror(weights: HostArray, velocity: HostArray, wanted: bool) -> None:
    if wanted:
        for j in range(weights.shape[1]):
            weights[0, j], velocity[0, j] = -weights[1, j], -velocity[1, j]
