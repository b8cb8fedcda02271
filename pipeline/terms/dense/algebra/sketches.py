"""Draw the random test matrices Ω of a sketch, for any width and always on the host.

Except for the sparse one, a narrower Ω is the first columns of a wider one with the same seed.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.lib.stride_tricks import as_strided

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.terms.dense.algebra import hadamard

_SPARSE_SIGNS = 8
# What each step of `apply` costs for one row, in the operations that a matrix product does in the
# same time. benchmarks/sketches.py shows how well they place the crossover.
_SCATTER_COST, _BUTTERFLY_COST, _PICK_COST = 80, 4, 10


@dataclass(frozen=True)
class StructuredOmega:
    """This is a test matrix Ω = D S Pᵀ that can be applied without forming it.

    D signs the inputs and places them among P's columns. S is Hadamard's matrix, or I.
    """

    places: HostArray
    signs: HostArray
    mixed: bool
    # P's values, indices and pointers, and its shape. Saved progress can hold only plain arrays.
    compressed: tuple[HostArray, HostArray, HostArray]
    shape: tuple[int, int]

    @classmethod
    def of(
        cls, places: HostArray, signs: HostArray, mixed: bool, picks: "scipy.sparse.csr_array"
    ) -> Self:
        rows, columns = map(int, picks.shape)
        return cls(places, signs, mixed, (picks.data, picks.indices, picks.indptr), (rows, columns))

    @property
    def picks(self) -> "scipy.sparse.csr_array":
        return scipy.sparse.csr_array(self.compressed, self.shape)

    def dense(self) -> HostArray:
        columns = np.ascontiguousarray(self.picks.toarray().T)
        if self.mixed:
            hadamard.transform(columns)
        omega: HostArray = self.signs[:, None] * columns[self.places]
        return omega

    def apply(self, tile: HostArray) -> HostArray:
        """Compute tile[:, :width] @ Ω, without forming Ω."""
        picks, size = self.picks, self.picks.shape[1]
        csr = picks.indptr.astype(np.int64), picks.indices.astype(np.int64)
        values, signs = picks.data.astype(tile.dtype), self.signs.astype(tile.dtype)
        tile = tile if tile.strides[0] == tile.itemsize else np.asfortranarray(tile)
        rows, stride = len(tile), tile.strides[1] // tile.itemsize
        flat = as_strided(tile, ((len(signs) - 1) * stride + rows,), (tile.itemsize,))
        given = (self.places, signs), size, self.mixed, (*csr, values)
        return hadamard.sketch(flat, rows, stride, *given).T

    @property
    def beats_dense(self) -> bool:
        """Say whether a dense Ω costs more, by a count so that a job always rounds alike.

        The solver then multiplies by a square matrix, which a dense Ω would have absorbed.
        """
        (columns, size), width = self.picks.shape, len(self.places)
        cost = _SCATTER_COST * (width + columns) + _PICK_COST * self.picks.nnz + 2 * columns**2
        cost += self.mixed * _BUTTERFLY_COST * size * math.log2(size)
        return bool(cost < 2 * width * columns)


def draw(kind: str, width: int, columns: int, seed: int) -> HostArray | StructuredOmega:
    if columns >= width:
        return np.eye(width)  # nothing to compress, and a structured Ω could be singular
    if kind == "auto":  # where a sparse Ω is quicker, it is also large enough to be as accurate
        sparse = draw("sparse", width, columns, seed)
        quicker = isinstance(sparse, StructuredOmega) and sparse.beats_dense
        return sparse if quicker else draw("gaussian", width, columns, seed)
    rng = generator(seed, "sketch")
    if kind == "gaussian":
        return rng.standard_normal((columns, width)).T
    if kind == "sparse":
        # Each neuron goes to a few columns, with random signs.
        picks = _sparse_rows(width, columns, min(_SPARSE_SIGNS, columns), rng).sign()
        return StructuredOmega.of(np.arange(width), np.ones(width), False, picks.T.tocsr())
    size = 2 ** (width - 1).bit_length()
    # Padding at the end would make columns j and j + size/2 nearly equal. Random places do not.
    places, signs = rng.permutation(size)[:width], rng.choice([-1.0, 1.0], width)
    if kind == "srht":
        picks = scipy.sparse.eye_array(size, format="csr")[rng.permutation(size)[:columns]]
    else:
        picks = _sparse_rows(columns, size, min(size, math.ceil(math.log(size) ** 2)), rng)
    return StructuredOmega.of(places, signs, True, picks)


def warm_up(precision: str) -> None:
    """Compile the loops of the structured sketches, or load them from Numba's cache."""
    omega = draw("srht", 4, 2, 0)
    assert isinstance(omega, StructuredOmega)
    omega.apply(np.zeros((2, 4), precision))
    omega.dense()


def _sparse_rows(
    rows: int, columns: int, each: int, rng: np.random.Generator
) -> "scipy.sparse.csr_array":
    """Draw a sparse matrix with `each` Gaussian entries in every row."""
    drawn = [(rng.choice(columns, each, False), rng.standard_normal(each)) for _ in range(rows)]
    indices, values = map(np.concatenate, zip(*drawn, strict=True))
    return scipy.sparse.csr_array((values, indices, each * np.arange(rows + 1)), (rows, columns))
