"""Generate the catalog's synthetic sets, block by block and at any size."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pipeline.data.column import Column
from pipeline.data.sources import collisions, drifting
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator

VERSION = 2  # raise it when a generator changes
_BLOCK_ROWS = 16_384
_Maker = Callable[[HostArray, np.random.Generator], HostArray]
_SETS: dict[str, tuple[_Maker, Sequence[Column]]] = {
    "susy-synthetic": (collisions.block, collisions.COLUMNS),
    "sea": (drifting.sea, drifting.columns(3)),
    "sea-gradual": (drifting.gradual_sea, drifting.columns(3)),
    "hyperplane": (drifting.hyperplane, drifting.columns(drifting.HYPERPLANE_INPUTS)),
}


def fingerprint(name: str, rows: int) -> str:
    return f"synthetic:{name}:version-{VERSION}:rows-{rows}"


def columns(name: str) -> Sequence[Column]:
    return _SETS[name][1]


def blocks(name: str, rows: int) -> Iterator[HostArray]:
    """Yield blocks, each from its own seed, so that a smaller table starts a larger one."""
    for index, start in enumerate(range(0, rows, _BLOCK_ROWS)):
        numbers = np.arange(start, start + _BLOCK_ROWS)
        yield _SETS[name][0](numbers, generator(0, name, index))[: rows - start]
