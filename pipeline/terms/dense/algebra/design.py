"""The design matrix A = [H - shift | y | 1] is made a tile at a time, and never stored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.hidden import fused
from pipeline.hidden.layer import Layer
from pipeline.hidden.panels import Panels
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu
from pipeline.terms.dense.algebra import blas

# Long enough for BLAS to reach its rate, short enough for float32 sums to stay accurate.
_TILE_ROWS = 4096
_TILE_CELLS = 2**24
# The layer's element-wise steps run on strips that stay in a core's cache.
_STRIP_CELLS = 140_000
_SHORTEST_STRIP = 128  # each strip reads all the weights again
# Up to so many columns, the fused loop multiplies by them more quickly than BLAS does.
_THIN = 24
# On a GPU a tile takes at most this share of the free memory, since the solvers make copies of it.
_GPU_TILE_ROWS = 8192
_GPU_SHARE = 1 / 16


@dataclass(frozen=True)
class Rows:
    """Rows hold standardised inputs and targets, and weights that average 1 in training."""

    x: Array
    y: Array
    weight: Array | None = None

    def __getitem__(self, chosen: slice | Array) -> "Rows":
        weight = None if self.weight is None else self.weight[chosen]
        return Rows(self.x[chosen], self.y[chosen], weight)

    def __add__(self, other: "Rows") -> "Rows":
        join = namespace(self.x).concatenate
        weight = None if self.weight is None else join([self.weight, other.weight])
        return Rows(join([self.x, other.x]), join([self.y, other.y]), weight)

    def astype(self, precision: str) -> "Rows":
        weight = None if self.weight is None else self.weight.astype(precision)
        return Rows(self.x.astype(precision), self.y.astype(precision), weight)


@dataclass(frozen=True)
class Design:
    """A design is a layer and a shift near the mean of H, so that centring cancels few digits."""

    layer: Layer
    shift: Array

    @classmethod
    def centred_on(cls, layer: Layer, pilot: Array) -> "Design":
        xp = namespace(pilot)
        tiles = cls(layer, xp.zeros(layer.width)).hidden_tiles(pilot)
        mean = sum(tile.sum(axis=0, dtype="float64") for tile in tiles) / len(pilot)
        # Rounded here, so that the shift that tiles subtract is the one that is added back.
        return cls(layer, xp.asarray(mean, pilot.dtype))

    def only(self, columns: HostArray) -> "Design":
        return Design(self.layer.only(columns), self.shift[namespace(self.shift).asarray(columns)])

    def tiles(self, rows: Rows, cached: bool = False, zeros: int = 0) -> Iterator[Array]:
        """Yield tiles of A in the precision of x, each row times the root of its weight.

        They share a buffer, in either order of axes: use each before the next. `cached` suits thin
        products: where BLAS makes H, its tiles are then short enough to stay in a core's cache.
        On a GPU, a tile can end in so many columns of `zeros`.
        """
        x, y = rows.x, rows.y
        xp, width = namespace(x), self.layer.width
        ones, (tile_rows, strip_rows) = width + y.shape[1], _sizes(x, width)
        if panels := self._panels(x):
            buffer = panels.buffer(min(tile_rows, len(x)), ones + 1)
        else:
            tile_rows = strip_rows if cached else tile_rows
            buffer = xp.empty((min(tile_rows, len(x)), ones + 1 + zeros), x.dtype)
            evaluator = fused.evaluator if on_gpu(x) else Layer.evaluator
            evaluate = evaluator(self.layer, buffer, self.shift)
        for start in range(0, len(x), tile_rows):
            part = rows[start : start + tile_rows]
            tile = buffer[: len(part.x)]
            if panels:
                panels.write(part.x, buffer)
            else:
                for first in range(0, len(tile), strip_rows):
                    evaluate(part.x[first : first + strip_rows], tile[first : first + strip_rows])
            tile[:, width:ones] = part.y
            tile[:, ones] = 1
            if part.weight is not None:
                tile *= xp.sqrt(part.weight)[:, None]
            yield tile

    def hidden_tiles(self, x: Array) -> Iterator[Array]:
        """Yield tiles of H - shift, without the targets and the ones."""
        return (tile[:, :-1] for tile in self.tiles(Rows(x, x[:, :0])))

    def project(self, x: Array, matrix: Array) -> Array:
        """Compute (H - shift) @ matrix for the rows `x`."""
        xp = namespace(x)
        matrix = xp.asarray(matrix, x.dtype)
        thin = matrix.shape[1] <= _THIN
        if thin and (panels := self._panels(x)):
            starts = range(0, len(x), _TILE_ROWS)
            parts = [panels.times(x[start : start + _TILE_ROWS], matrix) for start in starts]
        else:
            tiles, matrix = self.tiles(Rows(x, x[:, :0]), cached=thin), blas.padded(matrix, 1)
            parts = [tile[:, : len(matrix)] @ matrix for tile in tiles]
        return xp.concatenate(parts) if parts else xp.zeros((0, matrix.shape[1]), x.dtype)

    def gram_times(self, rows: Rows, columns: Array) -> Array:
        """Compute AᵀA @ columns, summed in float64, without forming AᵀA."""
        total, width = namespace(rows.x).zeros(columns.shape), self.layer.width
        if columns.shape[1] > _THIN or not (panels := self._panels(rows.x)):
            for tile in self.tiles(rows, cached=True):
                total += ((tile @ columns).T @ tile).T
            return total
        for start in range(0, len(rows.x), _TILE_ROWS):
            part = rows[start : start + _TILE_ROWS]
            others = np.column_stack([part.y, np.ones(len(part.y), part.x.dtype)])
            offset = others @ columns[width:]
            products, back = panels.there_and_back(part.x, columns[:width], offset, part.weight)
            total[:width] += back
            total[width:] += (
                others.T if part.weight is None else others.T * part.weight
            ) @ products
        return total

    def _panels(self, x: Array) -> Panels | None:
        return None if on_gpu(x) else Panels.of(self.layer, np.asarray(self.shift, x.dtype))


def _sizes(x: Array, width: int) -> tuple[int, int]:
    """Choose how many rows a tile has, and how many a strip of it has."""
    if not on_gpu(x):
        rows = max(1, min(_TILE_ROWS, _TILE_CELLS // width))
        return rows, max(_SHORTEST_STRIP, _STRIP_CELLS // width // 32 * 32)
    fitting = int(_GPU_SHARE * gpu.free_bytes() / (width * x.dtype.itemsize))
    # A power of two, so that a small change in the free memory seldom changes the rounding.
    rows = min(_GPU_TILE_ROWS, 2 ** (fitting // 2).bit_length())
    return rows, rows
