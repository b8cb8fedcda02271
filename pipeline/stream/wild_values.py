"""Tell a stream's wild values, inputs and targets alike, by how many ranges they lie out.

The range is that of the sound values so far. A fit's rules in `numerics.extremes` weigh a value
against its whole column, which a stream has not seen.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.stream.row_loops import inlined, loop

# A value is wild if it lies so many ranges beyond the others. Much further out, it says nothing.
WILD, SENSELESS = 5.0, 100.0


@inlined
def bounded(value: float, low: float, high: float, ranges: float) -> float:
    """Bring a value to within so many ranges of the sound ones, which run from low to high."""
    reach = ranges * (high - low)
    return min(max(value, low - reach), high + reach)


@inlined
def is_beyond(value: float, low: float, high: float, ranges: float) -> bool:
    return bounded(value, low, high, ranges) != value


@loop
def sound_span(values: HostArray, ranges: float) -> tuple[int, int]:
    """Find the first and last sound one of different values, which are in rising order.

    The closest half are sound, and so is each that lies within `ranges` ranges of sound ones.
    A few values tell little of their range, so then the reach is longer.
    """
    count, half = len(values), len(values) // 2
    first = int(np.argmin(values[half:] - values[: count - half]))
    last, ranges = first + half, ranges + 1e4 / count**3
    while True:
        reach = ranges * (values[last] - values[first])
        if first and values[first] - values[first - 1] <= reach:
            first -= 1
        elif last + 1 < count and values[last + 1] - values[last] <= reach:
            last += 1
        else:
            return first, last
