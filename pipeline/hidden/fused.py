"""Evaluate a layer on a GPU, by `numerics/kernels/hidden.cu` and its kind's own expression."""

import functools
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from pipeline.hidden.layer import Layer
from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics.arrays import Array, namespace
from pipeline.numerics.kernels import Kernel

_ROWS, _COLUMNS = 64, 128  # of H, for one thread block
# A layer goes up once, however many blocks use it.
_uploaded: WeakKeyDictionary[Layer, dict[str, tuple[Array, Array]]] = WeakKeyDictionary()


@functools.cache
def kernel(activation: str) -> Kernel:
    """Give the kernel for one kind of neuron, so that no kind pays for the code of another."""
    function = f"""__device__ real activated(real drive, const real* held) {{
    return {Neuron.named(activation).cuda};
}}"""
    constants = {"PATCH_ROWS": _ROWS, "PATCH_COLUMNS": _COLUMNS}
    return Kernel("hidden", ["hidden"], 256, constants, preamble=function)


def evaluator(
    layer: Layer, like: Array, shift: Array | None = None
) -> Callable[[Array, Array], None]:
    """Do as `Layer.evaluator` does. The columns past the layer's width get a 1, and then 0s.

    For a kind with a running mean, each row of inputs is followed by the mean of the rows so far.
    """
    xp, dtype, (inputs, neurons) = namespace(like), like.dtype, layer.weights.shape
    copies = _uploaded.setdefault(layer, {})
    if dtype.name not in copies:
        stacked = np.ascontiguousarray(np.vstack([layer.weights, layer.bias]), dtype)
        copies[dtype.name] = xp.asarray(stacked), xp.asarray(layer.linear.astype(np.int64))
    matrix, linear = copies[dtype.name]
    offset = xp.zeros(layer.width, dtype) if shift is None else xp.asarray(shift, dtype)
    # Where a launch finds its inputs in a row, and whether it activates or only leaves the drive.
    launches = [(inputs, 0), (0, 1)] if layer.kind.with_running_mean else [(0, 1)]

    def evaluate(x: Array, out: Array) -> None:
        rows, columns = out.shape
        grid = -(-rows // _ROWS), -(-columns // _COLUMNS)
        flat = xp.ascontiguousarray(x, dtype).reshape(-1)
        for start, activates in launches:
            kernel(layer.activation).launch(
                dtype,
                grid,
                *(flat[start:], x.shape[1], rows, inputs),
                *(matrix, neurons, float(layer.gamma), activates),
                *(linear, layer.width, offset, out, columns),
            )

    return evaluate
