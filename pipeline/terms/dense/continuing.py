"""Find how a finished layer's output weights should change for further rows.

A store has no Gram matrix, so that of the further rows stands for the earlier rows' too. The change
is then their share of the ridge regression on their residuals.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.input_scaling import InputScaling
from pipeline.terms.further_rows import FurtherBlock, FurtherRows

_MOST_COLUMNS = 512  # of H. A wider layer changes others each time
_RIDGE = 0.01  # of a column's sum of squares, if there are as many rows as columns


def learned(
    rows: FurtherRows, scaling: InputScaling, network: Network, calibrated: bool
) -> tuple[HostArray, HostArray]:
    """Give the changes in the network's weights and in its intercept, as learned scores.

    A `calibrated` network's outputs are no scores, and go on to learn the classes' indicators.
    """
    width = len(network.beta)
    columns = np.sort(generator(int(rows.earlier), "columns").permutation(width)[:_MOST_COLUMNS])
    given = scaling, network.design.only(columns), rows.curvature, network if calibrated else None
    gram, count = rows.summed(_gram, *given), len(columns)
    weight, centred = gram[-1, -1], Exact.centred(gram)
    squares, crowding = np.trace(centred[:count, :count]) / count, count / sum(rows.blocks.values())
    ridge = _RIDGE * crowding**2 * squares + 1e-9 * np.trace(gram[:count, :count]) / count + 1e-30
    solved = np.linalg.solve(
        centred[:count, :count] + ridge * np.eye(count), centred[:count, count:]
    )
    change, share = np.zeros(network.beta.shape), weight / (weight + rows.earlier)
    change[columns] = share * solved
    return change, -gram[-1, :count] / weight @ change[columns]


def _gram(
    scaling: InputScaling,
    design: Design,
    usual: HostArray,
    calibrated: Network | None,
    block: FurtherBlock,
) -> HostArray:
    x = scaling(block.rows)
    if calibrated:
        residuals, weight = block.y - calibrated.outputs(x), block.weight
    else:  # the outputs of a row share one weight, the largest, so that no step is too long
        descent, curvature = block.slopes()
        weight = (curvature / usual).max(axis=1) + 1e-30
        residuals = descent / usual / weight[:, None]
    return np.asarray(Exact(design).summarise(Rows(x, residuals, weight)))
