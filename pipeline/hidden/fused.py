"""A layer's evaluation on a GPU, by kernels/hidden.cu."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import Array, namespace
from pipeline.numerics.kernels import Kernel

_ROWS, _COLUMNS = 64, 128  # of H, for one thread block
KERNEL = Kernel("hidden", ["hidden"], 256, {"PATCH_ROWS": _ROWS, "PATCH_COLUMNS": _COLUMNS})
# The kernel's Activation, as the passes that make each of ours.
_PASSES = {"sigmoid": [0], "relu": [1], "rbf": [2], "incremental_relu": [3, 4]}
# A layer goes up once, however many blocks use it.
_uploaded: WeakKeyDictionary[Layer, dict[str, tuple[Array, Array]]] = WeakKeyDictionary()


def evaluator(
    layer: Layer, like: Array, shift: Array | None = None
) -> Callable[[Array, Array], None]:
    """As `Layer.evaluator`. The columns past the layer's width get a 1, and then 0s.

    For incremental ReLU neurons, each row of inputs is followed by the mean of the rows so far.
    """
    xp, dtype, (inputs, neurons) = namespace(like), like.dtype, layer.weights.shape
    copies = _uploaded.setdefault(layer, {})
    if dtype.name not in copies:
        stacked = np.ascontiguousarray(np.vstack([layer.weights, layer.bias]), dtype)
        copies[dtype.name] = xp.asarray(stacked), xp.asarray(layer.linear.astype(np.int64))
    matrix, linear = copies[dtype.name]
    offset = xp.zeros(layer.width, dtype) if shift is None else xp.asarray(shift, dtype)

    def evaluate(x: Array, out: Array) -> None:
        (rows, columns), passes = out.shape, _PASSES[layer.activation]
        grid = -(-rows // _ROWS), -(-columns // _COLUMNS)
        flat = xp.ascontiguousarray(x, dtype).reshape(-1)
        for start, activation in zip([inputs, 0][-len(passes) :], passes, strict=True):
            KERNEL.launch(
                dtype,
                grid,
                *(flat[start:], x.shape[1], rows, inputs),
                *(matrix, neurons, float(layer.gamma), activation),
                *(linear, layer.width, offset, out, columns),
            )

    return evaluate
