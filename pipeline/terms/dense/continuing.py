"""Find how a finished layer's output weights should change for further rows.

A store has no Gram matrix, so that of the further rows stands for the earlier rows' too. The change
is then their share of a regression on their residuals. As those rows may all lie in one corner,
such as one season, it is also held to 0 on random points that spread as the earlier rows did.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.input_scaling import InputScaling
from pipeline.terms.further_rows import FurtherRows, ScoredBlock

_MOST_COLUMNS = 512  # of H. A wider layer changes others each time
_POINTS, _POINTS_WEIGHT = 1024, 0.1  # beside that of the further rows, if those are many


def learned(
    rows: FurtherRows, scaling: InputScaling, network: Network, calibrated: bool
) -> tuple[HostArray, HostArray]:
    """Give the changes in the network's weights and in its intercept, as learned scores.

    A `calibrated` network's outputs are no scores, and go on to learn the classes' indicators.
    """
    width = len(network.beta)
    rng = generator(int(rows.earlier), "further rows")
    columns = np.sort(rng.permutation(width)[:_MOST_COLUMNS])
    design, count = network.design.only(columns), len(columns)
    gram = rows.summed(_gram, scaling, design, rows.curvature, network if calibrated else None)
    weight, centred, (mean, scale) = gram[-1, -1], Exact.centred(gram), scaling.statistics[2:4]
    points = scaling.scaled(mean + scale * rng.standard_normal((_POINTS, len(mean))))
    spread = Exact.centred(Exact(design).summarise(Rows(points, points[:, :0]))) / _POINTS
    spread += (1e-6 * np.trace(spread) / count + 1e-30) * np.eye(count)
    doubt = _POINTS_WEIGHT + count / sum(rows.blocks.values())
    system = centred[:count, :count] + doubt * weight * spread
    solved = np.linalg.solve(system, centred[:count, count:])
    change, share = np.zeros(network.beta.shape), weight / (weight + rows.earlier)
    change[columns] = share * solved
    return change, -gram[-1, :count] / weight @ change[columns]


def _gram(
    scaling: InputScaling,
    design: Design,
    usual: HostArray,
    calibrated: Network | None,
    block: ScoredBlock,
) -> HostArray:
    x = scaling(block.rows)
    if calibrated:
        residuals, weight = block.y - calibrated.outputs(x), block.weight
    else:  # the outputs of a row share one weight, the largest, so that no step is too long
        descent, curvature = block.slopes()
        weight = (curvature / usual).max(axis=1) + 1e-30
        residuals = descent / usual / weight[:, None]
    return np.asarray(Exact(design).summarise(Rows(x, residuals, weight)))
