"""Choose the mean output for plasticity among 20, by leave-one-out error on the pilot.

One sort adapts the layer to every mean. Three of them search for their penalty, which takes an
eigendecomposition, and so does the mean halfway between two whose penalties lie far apart. The
others borrow one between those, and need only a Cholesky factor.

Screening the means on fewer neurons would be cheaper still, but the best mean moves with the size.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.hidden.draw import layers_with_means
from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import HostArray, namespace
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import blas
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.ridge import best_penalties

MEANS = [round(0.05 * i, 2) for i in range(1, 21)]
_ANCHORS = [0, 4, 19]
_FAR_APART = np.log(20)
# The pilot has too few rows to tell more neurons apart.
_MOST_NEURONS = 2048


@dataclass(frozen=True)
class MeanSearch:
    """This holds the leave-one-out error that each mean output of plasticity gave."""

    errors: HostArray  # for each of MEANS

    @property
    def best(self) -> int:
        return int(self.errors.argmin())


def search(step: Fit, pilot: Rows) -> tuple[Layer, MeanSearch]:
    layers = layers_with_means(step, pilot.x, MEANS)
    # Spread evenly, since binary and ternary layers begin with their simplest neurons.
    neurons = np.linspace(0, step.neurons - 1, min(step.neurons, _MOST_NEURONS)).astype(int)
    judged = [layer.only(np.r_[neurons, step.neurons : layer.width]) for layer in layers]
    anchored, wanted = dict[int, tuple[float, float]](), set(_ANCHORS)
    while wanted:
        anchored |= {i: best_penalty(judged[i], pilot) for i in wanted}
        places = np.array(sorted(anchored))
        known = np.log([anchored[i][0] for i in places])
        halfway = (places[1:] + places[:-1]) // 2
        wanted = set(halfway[abs(np.diff(known)) > _FAR_APART].tolist()) - set(anchored)
    penalties = np.exp(np.interp(np.log(MEANS), np.log(MEANS)[places], known))
    errors = [
        anchored[i][1] if i in anchored else error_at(judged[i], pilot, float(penalties[i]))
        for i in range(len(MEANS))
    ]
    result = MeanSearch(np.array(errors))
    return layers[result.best], result


def best_penalty(layer: Layer, pilot: Rows) -> tuple[float, float]:
    """Give the best penalty, and its mean squared leave-one-out error."""
    solver = Exact(Design.centred_on(layer, pilot.x))
    spectrum = solver.finish(solver.summarise(pilot))
    candidate = Candidate(solver.design, spectrum, spectrum.penalties())
    errors = candidate.mean_error(candidate.summarise(pilot)).mean(axis=1, keepdims=True)
    return float(best_penalties(candidate.penalties, errors)[0]), float(errors.min())


def error_at(layer: Layer, pilot: Rows, penalty: float) -> float:
    """With F = [H | 1] and FᵀF + λI = L Lᵀ, the hat matrix is ZᵀZ for Z = L⁻¹Fᵀ."""
    xp, width = namespace(pilot.x), layer.width
    tiles = Design.centred_on(layer, pilot.x).tiles(pilot)
    a = xp.concatenate([tile.copy() for tile in tiles])
    y = a[:, width:-1].copy()
    a[:, width] = a[:, -1]
    f = a[:, : width + 1]
    penalties = penalty * (xp.arange(width + 1) < width)  # none for the intercept
    lower = blas.cholesky(f.T @ f + xp.diag(penalties)).astype(f.dtype)
    z = blas.solve_lower(lower, f.T)
    slack = xp.maximum(1 - xp.einsum("ij,ij->j", z, z), 1e-6)
    left_out = (y - z.T @ (z @ y)) / slack[:, None]
    return float((left_out**2).mean(dtype="float64") / (f[:, -1] ** 2).mean(dtype="float64"))
