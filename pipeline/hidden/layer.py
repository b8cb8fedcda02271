"""A layer holds fixed random neurons, and evaluates them on a tile of rows on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics.arrays import HostArray

# OpenBLAS does a product of up to a million multiplications without packing or clearing memory.
# With few inputs, a stack of those is nearly twice as fast as one large product.
_SLAB_ROWS = 32
_SMALL_PRODUCT = 10**6


@dataclass(frozen=True, eq=False)
class Layer:
    """Neuron j gives f(x · weights[:, j] + bias[j] - gamma ‖x‖²).

    The argument of f is the neuron's drive, and `activation` names f. Gamma is 0 except for RBF
    neurons. The inputs listed in `linear` follow the neurons, unchanged.
    """

    activation: str
    weights: HostArray
    bias: HostArray
    gamma: float
    linear: HostArray

    @property
    def kind(self) -> Neuron:
        return Neuron.named(self.activation)

    @property
    def width(self) -> int:
        return len(self.bias) + len(self.linear)

    def only(self, columns: HostArray) -> "Layer":
        """Make the layer that gives just these columns of H, which must be in rising order."""
        neurons = columns[columns < len(self.bias)]
        linear = self.linear[columns[len(neurons) :] - len(self.bias)]
        return replace(
            self, weights=self.weights[:, neurons], bias=self.bias[neurons], linear=linear
        )

    def evaluate_with_means(self, z: HostArray, out: HostArray) -> None:
        """Write H for [rows | their running means]. The mean's drive is the drives' mean."""
        assert self.kind.with_running_mean
        (rows, means), weights = np.hsplit(z, 2), self.weights.astype(z.dtype)
        drives = rows @ weights + self.bias, means @ weights + self.bias
        out[:, : len(self.bias)] = self.kind.with_running_mean(*drives)
        out[:, len(self.bias) : self.width] = rows[:, self.linear]

    def evaluator(
        self, like: HostArray, shift: HostArray | None = None
    ) -> Callable[[HostArray, HostArray], None]:
        """Make a function that writes H - shift for rows `x` into the first columns of `out`.

        `like` gives the precision and the column count of `out`. `out` must be
        contiguous, and its columns past the layer's width are overwritten too: that doubles the
        speed of the element-wise steps.
        """
        inputs, neurons = self.weights.shape
        folded = np.zeros((inputs + 2, like.shape[1]))
        folded[:, :neurons] = np.vstack([self.weights, self.bias, np.full(neurons, -self.gamma)])
        matrix = np.asarray(folded, like.dtype)
        slabs = _SLAB_ROWS * matrix.size <= _SMALL_PRODUCT
        offset = np.zeros(like.shape[1], like.dtype)
        if shift is not None:
            offset[: self.width] -= np.asarray(shift, like.dtype)
        linear = slice(None) if len(self.linear) == inputs else self.linear
        linear_shift = 0 if shift is None else np.asarray(shift[neurons:], like.dtype)
        activate = self.kind.activate

        def evaluate(x: HostArray, out: HostArray) -> None:
            extended = np.ones((len(x), inputs + 2), x.dtype)
            extended[:, :inputs] = x
            if self.gamma:
                extended[:, -1] = np.einsum("ij,ij->i", x, x)
            rows = _SLAB_ROWS if slabs and len(x) % _SLAB_ROWS == 0 else len(x)
            stacked = out.reshape(-1, rows, out.shape[1])
            np.matmul(extended.reshape(-1, rows, inputs + 2), matrix, out=stacked)
            activate(out, offset)
            out[:, neurons : self.width] = x[:, linear] - linear_shift

        return evaluate
