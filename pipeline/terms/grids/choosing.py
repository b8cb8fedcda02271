"""Screen grids on pilots, side by side, and decide which of their cells get a neuron."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.system.passes import Handle, Passes
from pipeline.terms.grids.algebra.grid import Cells, Grid
from pipeline.terms.grids.algebra.screening import (
    BinnedRows,
    ChosenGrid,
    ScreeningEffort,
    Stagewise,
    screen,
)
from pipeline.terms.grids.rows import BinnedBlocks, GridSamples
from pipeline.terms.grids.sizes import GridSizes
from pipeline.terms.targets import ScaledTargets

_MOST_COUNTED = 4096
_FEWEST_ROWS = 2  # a cell of one row would store that row's bins and its error


@dataclass(frozen=True, eq=False)
class ScreenedCells:
    """These are the chosen cells, with the screening's coefficients as cells × outputs."""

    cells: Cells
    counts: HostArray  # of the sampled rows in each cell
    stepped: HostArray
    restepped: HostArray  # the same steps, taken with the held-back rows too
    gains: HostArray  # for each input, its part of the fall in the loss
    screenings: int = 1

    @classmethod
    def average(cls, parts: Sequence["ScreenedCells"]) -> "ScreenedCells":
        count = sum(part.screenings for part in parts)
        return cls(
            Cells.joined([part.cells for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.stepped * (part.screenings / count) for part in parts]),
            np.concatenate([part.restepped * (part.screenings / count) for part in parts]),
            np.sum([part.gains for part in parts], axis=0),
            count,
        )


def choose(
    passes: Passes,
    blocks: Handle,
    samples: Handle,
    sizes: GridSizes,
    seconds: float,
    first: int = 0,
) -> ScreenedCells:
    """Run a round of screenings, numbered from `first`, in about so many seconds at most."""
    efforts = sizes.efforts
    each = seconds / -(-len(efforts) // passes.lanes())
    numbered = [(i, replace(effort, seconds=each)) for i, effort in enumerate(efforts, first)]
    parts = passes.map("screen", _screened, numbered, blocks, samples, sizes)
    return ScreenedCells.average(parts)


def _screened(
    blocks: BinnedBlocks,
    samples: GridSamples,
    sizes: GridSizes,
    numbered: tuple[int, ScreeningEffort],
) -> ScreenedCells:
    (number, effort), inputs, targets = numbered, blocks.inputs, blocks.targets
    seed = targets.raw.split.seed
    rng, census, held_back = generator(seed, "grids", number), samples.census, samples.held_back
    pilot = census[np.sort(rng.permutation(len(census))[: sizes.pilot_rows])]
    given = inputs, pilot, held_back, targets.objective, targets.start, effort
    chosen = screen(*given, int(rng.integers(2**62)))
    grids = [choice.grid for choice in chosen]
    kept, counts = _fullest(grids, census + held_back, sizes.most_cells // len(sizes.efforts))
    gains = np.zeros(len(inputs))
    for choice in chosen:
        np.add.at(gains, choice.grid.cuts[:, 0], choice.gain / len(choice.grid.cuts))
    steps = (_steps(rows, targets, effort, chosen, kept) for rows in (pilot, pilot + held_back))
    return ScreenedCells(Cells.of(grids, kept), counts, next(steps), next(steps), gains)


def _fullest(
    grids: Sequence[Grid], rows: BinnedRows, most: int
) -> tuple[list[HostArray], HostArray]:
    """List each grid's occupied slots and their rows, without the emptiest beyond `most`."""
    sizes = np.zeros(_MOST_COUNTED + 1, int)
    for grid in grids:
        counts = np.bincount(grid.slots(rows.bins))
        sizes += np.bincount(np.minimum(counts, _MOST_COUNTED), minlength=len(sizes))
    least = max(_FEWEST_ROWS, int((sizes[::-1].cumsum() > most).sum()))
    kept, filled = [], []
    for grid in grids:
        counts = np.bincount(grid.slots(rows.bins))
        kept.append(np.flatnonzero(counts >= least))
        filled.append(counts[kept[-1]])
    return kept, np.concatenate(filled).astype(np.float32)


def _steps(
    rows: BinnedRows,
    targets: ScaledTargets,
    effort: ScreeningEffort,
    chosen: Sequence[ChosenGrid],
    kept: Sequence[HostArray],
) -> HostArray:
    model = Stagewise(rows, targets.objective, targets.start, effort.rate)
    width = targets.objective.width
    pairs = zip(chosen, kept, strict=True)
    return np.concatenate([model.step(c.grid, c.penalty)[slots, :width] for c, slots in pairs])
