"""Run the passes by which finished grids learn further rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.system.passes import Handle, added
from pipeline.terms.further_rows import NAME, FurtherRows, FurtherSource
from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra.bins import Binning
from pipeline.terms.grids.algebra.continuing import CellWeights, Descent, SlopedRows, Totals
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.sizes import GridSizes

_STEPS = 5  # of conjugate gradients. P is large beside the further rows, so few are needed


def learned(
    rows: FurtherRows,
    inputs: Sequence[Binning],
    cells: Cells,
    beta: HostArray,
    earlier: HostArray | None,
) -> tuple[CellWeights, HostArray]:
    """Give the cells after these rows, and the constant that keeps the earlier rows' mean.

    `beta` is in the units of the rows' scores, and `earlier` is the weight of each cell's rows.
    """
    passes, blocks = rows.passes, list(rows.blocks)
    sizes = GridSizes(
        sum(rows.blocks.values()), len(rows.columns), beta.shape[1], len(blocks), None
    )
    calls = [(rows.source, inputs, blocks[i :: sizes.shards]) for i in range(sizes.shards)]
    shards = passes.spread(NAME, _read, calls)

    def summed(function: Callable[..., Any], *shared: Any) -> Handle:
        parts = passes.spread(NAME, function, [(shard, *shared) for shard in shards])
        return added(passes, NAME, parts)

    count, weight, *descent = summed(_totals).result()
    totals = Totals(rows.earlier, float(weight), int(count))
    given: Sequence[Any] = (
        cells,
        beta,
        earlier,
        summed(SlopedRows.counts, cells),
        totals,
        sizes.most_cells,
    )
    every = passes.begin(NAME, CellWeights.of, *given)
    touched = passes.begin(NAME, _touched, every, cells)
    sums = summed(_sums, touched)
    given = every, touched, sums, totals, np.array(descent), rows.curvature, rows.noise
    state = passes.begin(NAME, _begun, *given)
    for _ in range(_STEPS):
        state = passes.begin(NAME, Descent.advanced, state, summed(_product, state))
    given = every, state, summed(_effects, state), sums, totals
    found: tuple[CellWeights, HostArray] = passes.call(NAME, _changed, *given).result()
    return found


def _read(source: FurtherSource, inputs: Sequence[Binning], blocks: Sequence[range]) -> SlopedRows:
    binned, numbers = [], []
    for block in map(source.read, source.ahead(blocks)):
        binned.append(bins.binned(inputs, block.rows))
        numbers.append([each.astype("f4") for each in (block.weight[:, None], *block.slopes())])
    return SlopedRows(np.hstack(binned), *map(np.concatenate, zip(*numbers, strict=True)))


def _totals(rows: SlopedRows) -> HostArray:
    return np.append([len(rows.weight), rows.weight.sum(dtype=float)], rows.descent.sum(0, float))


def _touched(every: CellWeights, cells: Cells) -> Cells:
    return cells.having(every.keys[every.counts > 0])


def _sums(rows: SlopedRows, cells: Cells) -> HostArray:
    return np.asarray(cells.sums(rows.bins, np.hstack([rows.weight, rows.descent, rows.curvature])))


def _begun(every: CellWeights, touched: Cells, *given: Any) -> Descent:
    return Descent.begun(touched, every.earlier[every.counts > 0], every.apart, *given)


def _product(rows: SlopedRows, state: Descent) -> HostArray:
    return state.product(rows)


def _effects(rows: SlopedRows, state: Descent) -> HostArray:
    return state.effects(rows)


def _changed(
    every: CellWeights, state: Descent, effects: HostArray, sums: HostArray, totals: Totals
) -> tuple[CellWeights, HostArray]:
    change, touched = state.shortened(effects, totals), np.flatnonzero(every.counts)
    beta, weights = every.beta.copy(), every.earlier.copy()
    beta[touched] += change
    weights[touched] += sums[:, 0]
    return replace(every, beta=beta, earlier=weights), -state.shares @ change
