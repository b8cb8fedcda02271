"""Sort the targets of a table by series and time, so that any row can look up earlier ones.

A *point* is a complex number: a series' code plus i times a time. NumPy orders those by series, and
then by time. Long arrays are mapped from temporary files, so memory does not limit the rows.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pipeline.data.cache import nearby
from pipeline.data.table import cut
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

# Each call yields the same blocks of points (rows,) and of their targets (rows, targets).
Observations = Callable[[], Iterable[tuple[HostArray, HostArray]]]
_CHUNK = 2**18
_HELD_BYTES = 2**25


class Disagreement(Exception):
    """Two rows of one series and time have different targets."""

    def __init__(self, point: complex) -> None:
        super().__init__(point)
        self.point = point


@dataclass(frozen=True, eq=False)
class KnownValues:
    """These are the distinct points of some rows in rising order, and the targets at them."""

    rows: HostArray  # all points, with a target or not
    points: HostArray  # those with a target
    values: HostArray  # points × targets

    @classmethod
    def of(cls, most: int, targets: int, *sources: Observations) -> "KnownValues":
        """Sort at most so many rows. Where two sources have a target, the later one's holds."""

        def known(source: Observations) -> Iterator[tuple[HostArray, HostArray]]:
            for points, y in source():
                kept = np.isfinite(points) & np.isfinite(y).all(axis=1)
                yield points[kept], y[kept]

        rows = _distinct(most, (p[np.isfinite(p)] for source in sources for p, _ in source()))
        points = _distinct(most, (p for source in sources for p, _ in known(source)))
        values, owner = _zeros((len(points), targets), float), _zeros((len(points),), np.uint8)
        for number, source in enumerate(sources, 1):
            for own, y in known(source):
                places = _places(points, own, "left")
                fresh = owner[places] < number
                values[places[fresh]], owner[places] = y[fresh], number
                if (differs := (values[places] != y).any(axis=1)).any():
                    raise Disagreement(own[differs][0])
        return cls(rows, points, values)

    def row_before(self, points: HostArray, count: int) -> HostArray:
        """Give the time of the row so many before each point in its series, or else NaN."""
        places = _places(self.rows, points, "left") - count
        return _times(self.rows, places, points)

    def latest_row(self, points: HostArray) -> HostArray:
        """Give the time of the last row up to each point in its series, or else NaN."""
        return _times(self.rows, _places(self.rows, points, "right") - 1, points)

    def latest(self, points: HostArray) -> tuple[HostArray, HostArray]:
        """Find the last target up to each point in its series: its place, and its time or NaN."""
        places = _places(self.points, points, "right") - 1
        return places, _times(self.points, places, points)

    def sums(self, start: HostArray, stop: HostArray) -> HostArray:
        """Sum the values from each start up to its stop, as rows × targets.

        Differences of running sums would be quicker, but would let values from outside round them.
        """
        total = np.zeros((len(start), self.values.shape[1]))
        for level in self._pair_sums:
            if not (open_ := start < stop).any():
                break
            left, right = open_ & (start % 2 == 1), open_ & (stop % 2 == 1)
            total[left] += level[start[left]]
            total[right] += level[stop[right] - 1]
            start, stop = (start + 1) // 2, stop // 2
        return total

    def chunks(self) -> Iterator[HostArray]:
        """Yield the points of all rows, a few at a time."""
        return (self.rows[part] for part in _parts(len(self.rows)))

    @cached_property
    def _pair_sums(self) -> list[HostArray]:
        """The values, then the sums of their pairs, then of pairs of those, and so on."""
        levels = [self.values]
        while len(last := levels[-1]) > 1:
            levels.append(_zeros((len(last) // 2, last.shape[1]), float))
            np.add(last[:-1:2], last[1::2], out=levels[-1])
        return levels


def at(series: HostArray, times: HostArray | float) -> HostArray:
    """Make points. Multiplying by i would spread a time's NaN or infinity to its series."""
    points = series.astype(complex)
    points.imag = times
    return points


def _places(ordered: HostArray, points: HostArray, side: Literal["left", "right"]) -> HostArray:
    """Search in rising order, which reads a mapped file once from its start to its end."""
    order, places = np.argsort(points, kind="stable"), np.empty(len(points), int)
    places[order] = np.searchsorted(ordered, points[order], side)
    return places


def _times(ordered: HostArray, places: HostArray, points: HostArray) -> HostArray:
    if not len(ordered):
        return np.full(len(points), np.nan)
    found = ordered[places.clip(0)]
    own = (places >= 0) & (found.real == points.real) & ~np.isnan(points)
    return np.where(own, found.imag, np.nan)


def _distinct(most: int, blocks: Iterable[HostArray]) -> HostArray:
    points, count, kept = _zeros((most,), complex), 0, 0
    for block in blocks:
        points[count : count + len(block)] = block
        count += len(block)
    points[:count].sort()  # in place, and each of its partitions reads the file in order
    for part in _parts(count):
        own = points[part]
        own = own[own != np.r_[points[kept - 1] if kept else np.nan, own[:-1]]]
        points[kept : kept + len(own)] = own
        kept += len(own)
    return points[:kept]


def _parts(count: int) -> list[slice]:
    return [slice(part.start, part.stop) for part in cut(range(count), _CHUNK)]


def _zeros(shape: tuple[int, ...], dtype: type) -> HostArray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size <= _HELD_BYTES:
        return np.zeros(shape, dtype)
    folder = nearby.scratch_folder() or tempfile.gettempdir()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            # A mapped file that found the disk full later would end the process with no word.
            for part in cut(range(size), _HELD_BYTES):
                file.write(bytes(len(part)))
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r+", shape=shape))
    except OSError as error:
        raise InputError(
            f"Cannot sort the history in {folder}: {error.strerror}. "
            "Set PIPELINE_SCRATCH_DIR to a folder with room."
        ) from None
