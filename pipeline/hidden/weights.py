"""Each weight scheme returns an inputs × neurons matrix whose columns have unit length.

They are drawn on the host, so that a seed gives the same layer on every device, and neuron by
neuron, so that a smaller layer is the start of a larger one.
"""

import bisect
import itertools
import math
from collections.abc import Iterator

import numpy as np

from pipeline.numerics.arrays import HostArray


def gaussian(inputs: int, neurons: int, rng: np.random.Generator) -> HostArray:
    """Draw directions that are uniform on the sphere."""
    weights = rng.standard_normal((neurons, inputs)).T
    unit: HostArray = weights / np.linalg.norm(weights, axis=0)
    return unit


def orthogonal(inputs: int, neurons: int, rng: np.random.Generator) -> HostArray:
    """Draw one randomly rotated basis after another."""
    weights = gaussian(inputs, neurons, rng)
    for start in range(0, neurons, inputs):
        q, r = np.linalg.qr(weights[:, start : start + inputs])
        weights[:, start : start + inputs] = q * np.sign(r.diagonal())
    return weights


def binary(inputs: int, neurons: int, rng: np.random.Generator) -> HostArray:
    """Draw vectors of 0 and 1: all that use one input, then all that use two, and so on."""
    return _by_level(inputs, neurons, (1,), rng)


def ternary(inputs: int, neurons: int, rng: np.random.Generator) -> HostArray:
    """Draw vectors as `binary` does, with every choice of signs."""
    return _by_level(inputs, neurons, (1, -1), rng)


def _by_level(
    inputs: int, neurons: int, signs: tuple[int, ...], rng: np.random.Generator
) -> HostArray:
    """A level's vectors are numbered and never listed. After the last level the first returns."""
    numbered = (
        (level, number)
        for level in itertools.cycle(range(1, inputs + 1))
        for number in _shuffled(len(signs) ** level * math.comb(inputs, level), rng)
    )
    weights = np.zeros((inputs, neurons))
    for neuron, (level, number) in enumerate(itertools.islice(numbered, neurons)):
        subset, pattern = divmod(number, len(signs) ** level)
        # The combinatorial number system: subset = Σ C(usedₖ, k), for k from the level down.
        for k in range(level, 0, -1):
            used = _last_within(subset, k, inputs)
            subset -= math.comb(used, k)
            pattern, sign = divmod(pattern, len(signs))
            weights[used, neuron] = signs[sign] / math.sqrt(level)
    return weights


def _last_within(limit: int, k: int, inputs: int) -> int:
    return bisect.bisect(range(inputs), limit, key=lambda n: math.comb(n, k)) - 1


def _shuffled(count: int, rng: np.random.Generator) -> Iterator[int]:
    """Yield range(count) in random order, by a Fisher-Yates shuffle that stores only its moves."""
    moved: dict[int, int] = {}
    for place in range(count):
        other = int(rng.integers(place, count))
        yield moved.get(other, other)
        moved[other] = moved.pop(place, place)
