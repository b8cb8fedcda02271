"""Measure what a sketch missed, E = H - U D Vᵀ, with Gaussian probes ω that it has not seen.

The mean of ‖Eω‖² estimates ‖E‖² in the Frobenius norm. And in the spectral norm, with r probes,
‖E‖ ≤ 10 √(2/π) max ‖Eω‖ except with probability 10⁻ʳ (Halko, Martinsson and Tropp).
"""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.seeds import generator
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.ridge import Spectrum

_PROBES = 10
MOST_RANK = 4096  # that rank="auto" tries


@dataclass(frozen=True)
class MissedPart:
    """This measures the part E of the hidden matrix H that a sketch of some rank misses."""

    rank: int
    estimate: float  # ‖E‖ / ‖H‖ in the Frobenius norm
    bound: float  # on ‖E‖ / ‖H‖ in the spectral norm


def probe(design: Design, spectrum: Spectrum, seed: int, rows: Rows) -> Array:
    """Sum these rows' part of each ‖Eω‖². As U D = H P, Eω = H (ω - P Vᵀω), and nothing cancels."""
    xp, (width, columns) = namespace(rows.x), spectrum.basis.shape
    probes = xp.asarray(generator(seed, "probes", columns).standard_normal((width, _PROBES)))
    dual = spectrum.basis if spectrum.dual is None else spectrum.dual
    rest = probes - dual @ (spectrum.basis.T @ probes)
    squares = (design.project(rows.x, rest) - spectrum.hidden_mean @ rest) ** 2
    return squares.sum(axis=0) if rows.weight is None else rows.weight @ squares


def least_rank(spectrum: Spectrum, probed: HostArray, tolerance: float) -> MissedPart:
    """Find the smallest rank whose estimate is within the tolerance, or else the sketch's.

    What is cut from the sketch is known exactly, and is orthogonal to what the sketch missed.
    """
    cut = np.append(to_host(spectrum.eigenvalues), 0)
    squares = probed.mean() + cut[::-1].cumsum()[::-1]
    estimates = np.sqrt(squares / squares[0])
    rank = min(int((estimates > tolerance).sum()), len(cut) - 1)
    bound = math.sqrt((cut[rank] + 200 / math.pi * probed.max()) / cut[0])
    return MissedPart(rank, float(estimates[rank]), bound)
