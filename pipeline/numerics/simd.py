"""Give compiled loops full-width vectors, and arrays that suit them."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from pipeline.numerics.arrays import HostArray

_LINE_BYTES = 64


def padded_zeros(rows: int, columns: int, dtype: DTypeLike) -> HostArray:
    """Make zeros with added columns, so that every row starts on a cache line."""
    row_bytes = -(-columns * np.dtype(dtype).itemsize // _LINE_BYTES) * _LINE_BYTES
    raw = np.zeros(rows * row_bytes + _LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % _LINE_BYTES
    return raw[start : start + rows * row_bytes].reshape(rows, row_bytes).view(dtype)


def aligned(array: HostArray) -> HostArray:
    """Copy an array that `padded_zeros` made, keeping the alignment that other copies lose."""
    flat = array.reshape(-1, array.shape[-1])
    copy = padded_zeros(*flat.shape, array.dtype)
    copy[:] = flat
    return copy.reshape(array.shape)


def _prefer_wide_vectors(_typing: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        # llvmlite's own `add` accepts only the attributes that take no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


# Call it first in a compiled function. On Intel's AVX-512 cores LLVM otherwise uses half the width.
prefer_wide_vectors: Any = intrinsic(_prefer_wide_vectors)
