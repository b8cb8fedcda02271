"""Add and prune neurons. At fixed rows of the stream, the layer is chosen anew on the last rows."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import padded_zeros
from pipeline.stream.tile import HiddenBuffer

WINDOW = 8192
_FIRST_REVIEW = 256
_LEAST_LABELS = 64
LEAST_CANDIDATES = 128
# What a neuron must take off the squared error, in units of one row's. For a new one this is
# Akaike's price. One that the heads have trained on stays for less.
_TO_JOIN = 2.0
_TO_STAY = 0.5
# Relative sizes below this are rounding in float32 tiles.
_NEGLIGIBLE = 1e-5


def review_after(rows: int) -> int:
    """Give the next row at which the layer is reviewed: 256, 512, ..., then once a window."""
    if rows < WINDOW:
        return max(_FIRST_REVIEW, 1 << rows.bit_length())
    return rows - rows % WINDOW + WINDOW


def goals(labels: HostArray, outputs: int, *, classify: bool) -> HostArray:
    """Turn label codes (rows,) into targets (rows, outputs): one-hot for classes."""
    return (labels[:, None] == np.arange(outputs)).astype(float) if classify else labels[:, None]


@dataclass(frozen=True)
class LayerChange:
    """A review yields this: a new layer, and how it relates to the old on the rows that chose it.

    With G = [H | 1] for each layer, G_new ≈ G_old @ new_from_old, and the other way round. `gram`
    is G_newᵀ G_new, and `cross` is Yᵀ G_new, of shape (outputs, new columns).
    """

    layer: Layer
    added: int
    pruned: int
    new_from_old: HostArray
    old_from_new: HostArray
    gram: HostArray
    cross: HostArray

    def carried(self, weights: HostArray) -> HostArray:
        """Convert weights (..., columns) so that the new layer gives nearly the old outputs."""
        new, old = self.old_from_new.shape
        flat = weights.reshape(-1, weights.shape[-1])
        carried = padded_zeros(len(flat), new, weights.dtype)
        for before, after in zip(flat, carried, strict=True):  # so that no row's rounding
            after[:new] = self.old_from_new @ before[:old]  # depends on the number of classes
        return carried.reshape(*weights.shape[:-1], -1)


def review(
    layer: Layer, candidates: Layer, budget: int, z: HostArray, y: HostArray
) -> LayerChange | None:
    """Choose the best neurons of both layers for inputs z (rows, inputs) and y (rows, outputs).

    Returns None if the layer stays as it is.
    """
    if len(z) < _LEAST_LABELS:
        return None
    weights = np.hstack([layer.weights, candidates.weights])
    both = replace(layer, weights=weights, bias=np.concatenate([layer.bias, candidates.bias]))
    h = HiddenBuffer(both, len(z), z.dtype)(z)[:, : both.width + 1].astype(np.float64)
    gram, cross = h.T @ h, h.T @ y
    if not np.isfinite(gram).all():
        return None  # the heads report it
    present, neurons = len(layer.bias), len(both.bias)
    prices = np.where(np.arange(neurons) < present, _TO_STAY, _TO_JOIN)
    chosen = select(gram, cross, float((y**2).sum()), prices, budget)
    if not len(chosen):
        chosen = np.arange(1)
    if np.array_equal(chosen, np.arange(present)):
        return None
    fixed = np.arange(neurons, len(gram))
    old, new = np.concatenate([np.arange(present), fixed]), np.concatenate([chosen, fixed])
    return LayerChange(
        layer=both.only(new[:-1]),
        added=int((chosen >= present).sum()),
        pruned=present - int((chosen < present).sum()),
        new_from_old=_expressed(gram, new, old),
        old_from_new=_expressed(gram, old, new),
        gram=gram[np.ix_(new, new)],
        cross=cross[new].T,
    )


def select(
    gram: HostArray, cross: HostArray, squares: float, prices: HostArray, budget: int
) -> HostArray:
    """Choose up to `budget` of the first len(prices) columns of H, by forward selection.

    `gram` is HᵀH, `cross` is HᵀY and `squares` is ‖Y‖². The other columns are always in, and the
    last is all 1s.

    The next is the one whose gain, in least-squares error, is largest for its price. This is a
    pivoted Cholesky factorisation, with `left` and `cross` what the chosen do not explain.
    """
    neurons, rows = len(prices), gram[-1, -1]
    left, cross, floor = gram.diagonal().copy(), cross.copy(), _NEGLIGIBLE * gram.diagonal()
    least_error = _NEGLIGIBLE * max(squares - (cross[-1] ** 2).sum() / rows, _NEGLIGIBLE * squares)
    factor, used = np.zeros((budget + len(gram) - neurons, len(gram))), 0

    def take(column: int) -> None:
        nonlocal squares, used
        root = np.sqrt(left[column])
        factor[used] = (gram[column] - factor[:used, column] @ factor[:used]) / root
        explained = cross[column] / root
        cross[:] -= np.outer(factor[used], explained)
        left[:] -= factor[used] ** 2
        squares, used = squares - explained @ explained, used + 1

    for column in reversed(range(neurons, len(gram))):
        if left[column] > floor[column]:
            take(column)
    chosen: list[int] = []
    while len(chosen) < budget and 2 * used < rows:
        usable = np.where(left > floor, left, np.inf)[:neurons]
        worth = (cross[:neurons] ** 2).sum(axis=1) / usable / prices
        if not worth.max() > max(squares, least_error) / (rows - used):
            break
        chosen.append(int(worth.argmax()))
        take(chosen[-1])
    return np.sort(np.array(chosen, int))


def _expressed(gram: HostArray, wanted: HostArray, given: HostArray) -> HostArray:
    """Find A with H[:, wanted] ≈ H[:, given] A, which is exact for columns that both have."""
    mapping: HostArray = (given[:, None] == wanted).astype(float)
    lacking, system = ~np.isin(wanted, given), gram[np.ix_(given, given)]
    system += np.diag(_NEGLIGIBLE * (system.diagonal() + 1))
    mapping[:, lacking] = np.linalg.solve(system, gram[np.ix_(given, wanted[lacking])])
    return mapping
