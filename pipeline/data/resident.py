"""Keep a table's blocks on this process's GPU while they fit, and read them ahead."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from pipeline.data.table import Segment, Table
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, HostArray, library

# Only a block's own segments: hashing all of a long table's would take longer than its work.
_Key = tuple[tuple[tuple[int, Segment], ...], range]
_READERS = 8
# Blocks may take this many times the memory that is still free: a third of the device's.
_HELD_TO_FREE = 0.5

# Nothing is evicted: passes go round the table, so the oldest block is the next one wanted.
_held: dict[_Key, Array] = {}
_coming: dict[_Key, Future[HostArray]] = {}


def read(table: Table, block: range) -> Array:
    """Give a block on the GPU. Do not change it: later passes get the same array."""
    key = table.segments_of(block), block
    if key in _held:
        return _held[key]
    coming = _coming.pop(key, None)
    rows = library(True).asarray(coming.result() if coming else table.read(block))
    held = rows.nbytes + sum(array.nbytes for array in list(_held.values()))
    if held < _HELD_TO_FREE * gpu.free_bytes():
        _held[key] = rows
    return rows


def ahead(table: Table, blocks: Sequence[range]) -> Iterator[range]:
    """Yield each block in turn, while threads read those that follow it."""
    keys = [(table.segments_of(block), block) for block in blocks]
    try:
        with ThreadPoolExecutor(_READERS) as readers:
            for place, block in enumerate(blocks):
                for key in keys[place : place + _READERS + 1]:
                    if key not in _held and key not in _coming:
                        _coming[key] = readers.submit(table.read, key[1])
                yield block
    finally:
        for key in keys:
            _coming.pop(key, None)


def release() -> None:
    _held.clear()
    gpu.empty_pool()
