"""Compute the leave-one-out error (PRESS) for a whole grid of penalties, without refitting.

Row i's residual, had it been left out, is rᵢ / (1 - leverageᵢ). The unpenalised intercept adds
1/N to each leverage, and the row's weight multiplies it. This is exact for fixed features. For a
compressive model it is approximate, because the subspace was found with the row in it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.terms.dense.algebra import blas
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.ridge import Spectrum


@dataclass(frozen=True)
class Press:
    """This holds weighted sums of squares over some training rows, as penalties × outputs."""

    weight: float
    left_out: Array
    # The residuals y - U D Vᵀ β, whose sum over all rows the spectrum knows.
    in_sample: Array

    def __add__(self, other: "Press") -> "Press":
        return Press(
            self.weight + other.weight,
            self.left_out + other.left_out,
            self.in_sample + other.in_sample,
        )


@dataclass(frozen=True)
class Candidate:
    """A candidate model is a layer, its decomposition, and the penalties to try."""

    design: Design
    spectrum: Spectrum
    penalties: HostArray
    # Where the spectrum has too little of H to give each row's leverage, the mean of those.
    mean_leverage: float | None = None

    def summarise(self, rows: Rows) -> Press:
        xp = namespace(rows.x)
        shape = len(self.penalties), rows.y.shape[1]
        left_out, in_sample, weight = xp.zeros(shape), xp.zeros(shape), _weights(rows)
        for part, output, held_out, fitted in self._residuals(rows):
            left_out[:, output] += weight[part] @ held_out**2
            in_sample[:, output] += weight[part] @ fitted**2
        return Press(float(weight.sum()), left_out, in_sample)

    def left_out_outputs(self, rows: Rows) -> Array:
        """Give each row's outputs from the model without that row, at the first penalty."""
        outputs = rows.y.astype("float64")
        for part, output, held_out, _ in self._residuals(rows):
            outputs[part, output] -= held_out[:, 0]
        return outputs

    def error_on_new(self, rows: Rows) -> HostArray:
        """Give the mean squared error on rows that it has not learned, as penalties × outputs."""
        press = replace(self, mean_leverage=0.0).summarise(rows)
        return np.asarray(to_host(press.left_out) / press.weight)

    def mean_error(self, press: Press) -> HostArray:
        """Give the mean squared leave-one-out error, as penalties × outputs.

        From a sample it is the known training error of all rows, times the factor by which leaving
        out raised the sample's. That varies far less than the sample's own mean.
        """
        spectrum, left_out = self.spectrum, to_host(press.left_out)
        interpolates = self.penalties[0] == 0 and len(spectrum.eigenvalues) + 1.5 > spectrum.rows
        if interpolates or press.weight == 0:
            return np.full(left_out.shape, np.inf)  # every residual is 0 / 0
        error: HostArray = left_out / press.weight
        if press.weight < (1 - 1e-4) * spectrum.rows:
            training = to_host(spectrum.residual_squares(self.penalties))
            in_sample = to_host(press.in_sample)
            # In a near-perfect fit the training error is a difference lost to rounding.
            sound = (training > 1e-4 * to_host(spectrum.target_squares)) & (in_sample > 0)
            error[sound] = training[sound] / spectrum.rows * left_out[sound] / in_sample[sound]
        return error

    def _residuals(self, rows: Rows) -> Iterator[tuple[slice, int, Array, Array]]:
        """Yield each tile's and output's left-out and in-sample residuals, as rows × penalties."""
        xp, spectrum, weight = namespace(rows.x), self.spectrum, _weights(rows)
        inverse, part = spectrum.inverse(self.penalties), slice(0, 0)

        def times(left: Array, right: Array) -> Array:
            """Multiply in the precision of the tiles, whose own rounding is no smaller."""
            return left @ right.astype(left.dtype, copy=False)

        on_basis = self._coordinates(spectrum.basis, rows.x.dtype)
        on_dual = None if spectrum.dual is None else self._coordinates(spectrum.dual, rows.x.dtype)
        for tile in self.design.tiles(Rows(rows.x, rows.x[:, :0])):
            part = slice(part.stop, part.stop + len(tile))
            hv = on_basis(tile)
            ud = on_dual(tile) if on_dual else hv
            own = times(hv * ud, inverse).astype("float64")
            leverage = weight[part, None] * (1 / spectrum.rows + own)
            if self.mean_leverage is not None:
                leverage = xp.full(leverage.shape, self.mean_leverage)
            # A leverage that rounding took to 1 gives a huge error, so its penalty is never chosen.
            slack = xp.maximum(1 - leverage, 1e-12)
            for output in range(rows.y.shape[1]):
                target = rows.y[part, output, None].astype("float64") - spectrum.target_mean[output]
                coefficients = inverse * spectrum.correlation[:, output, None]
                residual = target - times(hv, coefficients)
                fitted = residual if ud is hv else target - times(ud, coefficients)
                yield part, output, residual / slack, fitted

    def _coordinates(self, axes: Array, precision: DTypeLike) -> Callable[[Array], Array]:
        """Make the function that gives the centred H times `axes`, for a tile of [H | 1]."""
        centre = (self.spectrum.hidden_mean @ axes).astype(precision)
        matrix = blas.padded(axes.astype(precision, copy=False), 1)

        def coordinates(tile: Array) -> Array:
            found = tile[:, : len(matrix)] @ matrix
            found -= centre
            return found

        return coordinates


def _weights(rows: Rows) -> Array:
    ones = namespace(rows.x).ones(len(rows.x))
    return ones if rows.weight is None else ones * rows.weight
