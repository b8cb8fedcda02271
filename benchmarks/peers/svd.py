"""Ridge regression on dask.array.linalg.svd_compressed of our hidden matrix, in float32."""

import time
from pathlib import Path

import dask.array as da
import numpy as np
from dask.base import compute
from threadpoolctl import threadpool_limits

from benchmarks.peers.inputs import Layer, Split
from benchmarks.peers.measure import Measurement
from pipeline.numerics.arrays import HostArray

_CHUNK_ROWS = 16_384


def compressed(split: Split, store: Path, rank: int, recompute: bool) -> Measurement:
    """It needs H twice, and either holds it or, with `recompute`, makes it again.

    Dask's threads fill the cores, each with one BLAS thread, which is the fastest way to run it.
    """
    (training, test), layer = split.read(), Layer.stored(store)
    started = time.perf_counter()
    centre, mean = layer.hidden(training.x[:_CHUNK_ROWS]).mean(axis=0), training.y.mean()

    def centred(x: HostArray) -> HostArray:
        hidden = layer.hidden(x)
        hidden -= centre
        return hidden

    x = da.from_array(training.x, (_CHUNK_ROWS, -1), name=False)
    y = da.from_array(training.y - mean, _CHUNK_ROWS, name=False)
    hidden = x.map_blocks(centred, chunks=(x.chunks[0], layer.width), meta=training.x[:0])
    with threadpool_limits(1):
        u, d, vt = da.linalg.svd_compressed(
            hidden, rank, seed=0, compute=recompute, coerce_signs=False
        )
        uty, d, vt = compute(y @ u, d, vt)
    beta = vt.T @ (uty * d / (d**2 + _penalty(d, uty, training.y - mean)))
    error = test.mse(layer.outputs(test.x, beta) - centre @ beta + mean)
    return Measurement(time.perf_counter() - started, error)


def _penalty(d: HostArray, uty: HostArray, y: HostArray) -> float:
    """By generalised cross-validation, which needs no further pass."""
    penalties = np.logspace(-4, 6, 41)
    kept = d**2 / (d**2 + penalties[:, None])
    residual = np.sum(y**2, dtype=float) - (kept * (2 - kept)) @ uty**2
    return float(penalties[np.argmin(residual / (len(y) - kept.sum(axis=1)) ** 2)])
