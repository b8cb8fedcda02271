"""Dask arrays and data frames, as the estimators take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True)
class Partitions:
    """These are the blocks of rows of a Dask array or data frame, each still to be computed."""

    parts: Sequence[Any]  # delayed, and none of them empty
    lengths: tuple[int, ...]

    @classmethod
    def of(cls, rows: Any) -> "Partitions":
        if isinstance(rows, da.Array):
            rows = _sized(rows)
            rows = rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1))
            parts, lengths = rows.to_delayed().ravel(), rows.chunks[0]
        else:
            parts = rows.to_delayed()
            lengths = compute(*map(delayed(len), parts))
        kept = [(part, length) for part, length in zip(parts, lengths, strict=True) if length]
        if not kept:
            raise ValueError("X has no rows. Give it at least two.")
        return cls([part for part, _ in kept], tuple(length for _, length in kept))

    def with_targets(self, y: Any, weights: Any) -> Sequence[tuple[Any, Any, Any]]:
        """Give each part its targets and weights. No weights, or one for all, go to each whole."""
        shared = weights is None or np.isscalar(weights)
        own = [weights] * len(self.parts) if shared else self.alongside(weights, "sample_weight")
        return list(zip(self.parts, self.alongside(y), own, strict=True))

    def alongside(self, y: Any, name: str = "y") -> Sequence[Any]:
        """Cut the targets into parts of the same lengths as these."""
        if hasattr(y, "to_dask_array"):
            # Left to itself, Dask turns nullable numbers into objects.
            kind = getattr(getattr(y, "dtype", None), "numpy_dtype", np.dtype(object))
            y = (y.astype(kind) if kind.kind in "iubf" else y).to_dask_array(lengths=True)
        y = _sized(y) if isinstance(y, da.Array) else da.from_array(np.asarray(y), -1)
        if len(y) != sum(self.lengths):
            raise ValueError(
                f"X has {sum(self.lengths):,} rows and {name} has {len(y):,}. Give as many."
            )
        return list(y.rechunk((self.lengths, *y.shape[1:])).to_delayed().ravel())

    def mapped(self, function: Callable[[Any], HostArray]) -> da.Array:
        """Apply a function lazily to each part. The first shows the results' type and width."""
        shared = delayed(function, traverse=False)
        like = shared(self.parts[0]).compute()
        pairs = zip(self.parts, self.lengths, strict=True)
        blocks = [da.from_delayed(shared(p), (n, *like.shape[1:]), like.dtype) for p, n in pairs]
        joined: da.Array = da.concatenate(blocks)
        return joined


def _sized(array: da.Array) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
