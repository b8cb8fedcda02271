"""Make H, or multiply by it without storing it, with the fused loop of `panel_loop.py`."""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pipeline.hidden import panel_loop
from pipeline.hidden.layer import Layer
from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics import vectors
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import padded_zeros

# Where a neuron has more weights than this on average, and most are not 0, BLAS is quicker.
_MOST_WEIGHTS, _SPARSE = 100, 0.25
# A layer's weights are packed once, however few rows each call has.
_packed: WeakKeyDictionary[Layer, dict[str, tuple[HostArray, ...] | None]] = WeakKeyDictionary()


def warm_up(activation: str, precision: str) -> None:
    """Compile a kind's loop, or load it from Numba's cache."""
    if Neuron.named(activation).vector:
        panel_loop.compiled(activation, precision)


@dataclass(frozen=True)
class Panels:
    """This evaluates H - shift for a layer, in the precision of `shift`."""

    layer: Layer
    packed: tuple[HostArray, ...]
    shift: HostArray

    @classmethod
    def of(cls, layer: Layer, shift: HostArray) -> "Panels | None":
        """Give None if the neurons have no vector form, or BLAS would be quicker."""
        known, precision = _packed.setdefault(layer, {}), shift.dtype.name
        if precision not in known:
            known[precision] = _pack(layer, precision)
        packed = known[precision]
        return cls(layer, packed, np.ascontiguousarray(shift)) if packed else None

    @property
    def lanes(self) -> int:
        return vectors.register_bytes() // self.shift.itemsize

    @property
    def rows(self) -> int:
        """A panel has so many rows."""
        return panel_loop.REGISTERS * self.lanes

    def buffer(self, rows: int, columns: int) -> HostArray:
        """Make room for `write`: at least so many rows, with each column contiguous."""
        # An odd number of panels, or all columns would compete for one set of the cache.
        return padded_zeros(columns, (-(-rows // self.rows) | 1) * self.rows, self.shift.dtype).T

    def write(self, x: HostArray, buffer: HostArray) -> None:
        """Write H - shift into the first rows and columns of a `buffer`."""
        hidden = buffer.T.reshape(buffer.shape[1], -1, self.rows).transpose(1, 0, 2)
        self._run(x, np.empty((self.layer.width, 0)), hidden=hidden)

    def times(self, x: HostArray, directions: HostArray) -> HostArray:
        """Compute (H - shift) @ directions."""
        return self._run(x, directions)[0]

    def there_and_back(
        self, x: HostArray, directions: HostArray, offset: HostArray, weight: HostArray | None
    ) -> tuple[HostArray, HostArray]:
        """Compute P = (H - shift) @ directions + offset, and (H - shift)ᵀ @ (weight · P)."""
        return self._run(x, directions, offset=offset, weight=weight)

    def _run(
        self,
        x: HostArray,
        directions: HostArray,
        hidden: HostArray | None = None,
        offset: HostArray | None = None,
        weight: HostArray | None = None,
    ) -> tuple[HostArray, HostArray]:
        inputs, (width, count) = self._inputs(x), directions.shape
        panels, size, dtype = len(inputs), self.rows, self.shift.dtype
        if hidden is None:
            one = self._zeros(width, size)
            hidden = as_strided(one, (panels, width, size), (0, *one.strides))
        products, row_weights = self._zeros(count, panels, size), self._zeros(panels, size)
        by_row = products.reshape(count, panels * size).T[: len(x)]
        if offset is not None:
            by_row[:] = offset
            row_weights.reshape(-1)[: len(x)] = 1 if weight is None else weight
        sums = self._zeros(width, 0 if offset is None else count, self.lanes)
        given = self.shift, np.ascontiguousarray(directions, dtype), row_weights
        loop = panel_loop.compiled(self.layer.activation, dtype.name)
        loop((inputs, *self.packed, *given, hidden, products, sums))
        across_lanes = sums.reshape(-1, self.lanes) @ np.ones(self.lanes, dtype)
        return by_row, across_lanes.reshape(sums.shape[:2])

    def _inputs(self, x: HostArray) -> HostArray:
        """Lay out [x | ‖x‖²] as panels × inputs × rows, with 0s after the last row."""
        inputs, (whole, rest) = len(self.layer.weights), divmod(len(x), self.rows)
        panels = self._zeros(whole + (rest > 0), inputs + 1, self.rows)
        by_row = panels[:, :inputs].transpose(0, 2, 1)
        by_row[:whole] = x[: len(x) - rest].reshape(whole, self.rows, inputs)
        by_row[whole:, :rest] = x[len(x) - rest :]
        if self.layer.gamma:
            panels[:, -1] = np.einsum("prj,prj->pr", by_row, by_row)
        return panels

    def _zeros(self, *shape: int) -> HostArray:
        size = math.prod(shape)
        return padded_zeros(1, size, self.shift.dtype)[0, :size].reshape(shape)


def _pack(layer: Layer, precision: str) -> tuple[HostArray, ...] | None:
    """List each column's weights that are not 0, on the inputs and then ‖x‖², and the biases."""
    most = max(_MOST_WEIGHTS * len(layer.bias), _SPARSE * layer.weights.size)
    if not layer.kind.vector or np.count_nonzero(layer.weights) > most:
        return None
    weights = np.column_stack([layer.weights.T, np.full(len(layer.bias), -layer.gamma)])
    neurons, sources = weights.nonzero()
    columns = np.r_[neurons, len(layer.bias) : layer.width]
    return (
        np.searchsorted(columns, np.arange(layer.width + 1)),
        np.r_[sources, layer.linear].astype(np.intp),
        np.r_[weights[neurons, sources], np.ones(len(layer.linear))].astype(precision),
        layer.bias.astype(precision),
    )
