"""Bin the training rows once, into shards that stay on the workers."""

import operator
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.features import PERIODS
from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, HostArray, library, namespace, on_gpu, to_host
from pipeline.objectives.objective import Objective
from pipeline.system.passes import Handle, Passes, added
from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra.bins import Binning, CategoryBins, NumberBins
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.algebra.steps import BinnedRows
from pipeline.terms.grids.sizes import GridSizes
from pipeline.terms.targets import ScaledTargets

_SPARE_MEMORY = 1 / 3  # of a GPU's, which is left for the work on its shards


class ParkedRows(BinnedRows):
    """These rows wait on the host, as their GPU has no room to keep them between passes."""


@dataclass(frozen=True)
class Shards:
    """These are a table's binned rows, and how many of each shard's first rows are to be learned.

    A shard has blocks from all over the table, so that the shards of a sorted table are alike. Its
    held-back rows come last, and rows of weight 0 are left out.
    """

    passes: Passes
    objective: Objective
    rows: Sequence[Handle]  # to BinnedRows
    learned: Sequence[int | None]  # None: all

    @classmethod
    def read(
        cls,
        passes: Passes,
        targets: ScaledTargets,
        inputs: Sequence[Binning],
        held_back: HeldBack,
        sizes: GridSizes,
    ) -> Self:
        blocks, count = list(targets.raw.holding(test=False)), sizes.shards
        calls = [(targets, inputs, held_back, sizes, blocks[i::count]) for i in range(count)]
        both = passes.spread("bin", _read, calls)
        learned = passes.map("bin", operator.itemgetter(1), both)
        rows = [passes.begin("bin", operator.itemgetter(0), each) for each in both]
        return cls(passes, targets.objective, rows, learned)

    def with_held_back_rows(self) -> Self:
        return replace(self, learned=[None] * len(self.rows))

    def with_test_rows(self, targets: ScaledTargets, inputs: Sequence[Binning]) -> Self:
        blocks, count = list(targets.raw.holding(test=True)), len(self.rows)
        calls = [(targets, inputs, rows, blocks[i::count]) for i, rows in enumerate(self.rows)]
        more = replace(self.with_held_back_rows(), rows=self.passes.spread("bin", _added, calls))
        outer = targets.raw.outer
        return more.with_test_rows(replace(targets, raw=outer), inputs) if outer else more

    def weights(self, cells: Cells) -> HostArray:
        """Sum the weights of these rows in each cell."""
        parts = self.passes.spread("steps", _cell_weights, [(rows, cells) for rows in self.rows])
        return np.asarray(added(self.passes, "steps", parts).result())

    def counted(self, inputs: Sequence[Binning]) -> tuple[list[Binning], list[HostArray]]:
        """Find each bin's share of these rows, and drop the last categories if no row has them."""
        found = self.passes.map("steps", _bin_counts, self.rows, [own.count for own in inputs])
        counted, shares = (
            list(inputs),
            [c / c.sum() for c in map(np.add.reduce, zip(*found, strict=True))],
        )
        for place, own in enumerate(inputs):
            if isinstance(own, CategoryBins):
                kept = np.trim_zeros(shares[place][1:], "b")
                counted[place] = replace(own, codes=own.codes[: len(kept)], shares=kept)
                shares[place] = shares[place][: 1 + len(kept)]
        return counted, shares


def loaded(shard: BinnedRows) -> BinnedRows:
    """Give a shard on the device that works on it."""
    return shard.on(library(True)) if isinstance(shard, ParkedRows) else shard


def binned(targets: ScaledTargets, inputs: Sequence[Binning], rows: Array) -> BinnedRows:
    """Bin rows of the table, and give them the scores that a fit starts from."""
    y, weight = (each.astype("float32") for each in targets.goals(rows))
    return BinnedRows(bins.binned(inputs, rows), y, weight, targets.starts(rows).astype("float32"))


def binnings(
    passes: Passes,
    raw: Blocks,
    held_back: HeldBack,
    positions: Sequence[int],
    size: int,
    monotone: Container[int],
    may_refit: bool,
) -> list[Binning]:
    """Find the bins of these columns from a sample, and leave out those that are constant in it.

    If it `may_refit`, the test rows' categories get bins too, so that `refit` changes no choice.
    """
    sample = passes.reduce("bins", raw.holding(test=False), _sampled, operator.add, raw, size)
    return list(
        passes.call(
            "bins", _binnings, raw, held_back, positions, monotone, may_refit, sample
        ).result()
    )


def allowed(targets: ScaledTargets, inputs: Sequence[Binning]) -> list[Binning]:
    """Leave out the bins of a number, or of a date's cycle, whose features are barred."""
    features = targets.raw.features[~targets.allowed]
    periods = [PERIODS.get(part.split()[0], 0) for part in features.parts]
    barred = set(zip(features.column.tolist(), periods, strict=True))
    return [
        b for b in inputs if not (isinstance(b, NumberBins) and (b.position, b.period) in barred)
    ]


def _read(
    targets: ScaledTargets,
    inputs: Sequence[Binning],
    held_back: HeldBack,
    sizes: GridSizes,
    blocks: Sequence[range],
) -> tuple[BinnedRows, int]:
    raw, learned, held = targets.raw, [], []
    for block in raw.ahead(blocks):
        rows = raw.table_rows(block, test=False)
        xp, weighing = namespace(rows), raw.problem.weights(rows) > 0
        every, marks = binned(targets, inputs, rows), held_back.of(raw, block, rows)[0]
        learned.append(every.taken(xp.flatnonzero(weighing & ~marks)))
        held.append(every.taken(xp.flatnonzero(weighing & marks)))
    shard = BinnedRows.joined(learned + held)
    return shard.on(np) if sizes.is_tiny else _kept(shard), sum(map(len, learned))


def _added(
    targets: ScaledTargets, inputs: Sequence[Binning], shard: BinnedRows, blocks: Sequence[range]
) -> BinnedRows:
    raw = targets.raw
    tests = (raw.table_rows(block, test=True) for block in raw.ahead(blocks))
    weighing = (binned(targets, inputs, rows[raw.problem.weights(rows) > 0]) for rows in tests)
    shard = loaded(shard)
    return _kept(BinnedRows.joined([shard, *(each.on(namespace(shard.y)) for each in weighing)]))


def _kept(shard: BinnedRows) -> BinnedRows:
    if on_gpu(shard.y) and gpu.free_bytes() < _SPARE_MEMORY * gpu.total_bytes():
        return ParkedRows(**vars(shard.on(np)))
    return shard


def _cell_weights(shard: BinnedRows, cells: Cells) -> HostArray:
    shard = loaded(shard)
    return to_host(cells.sums(shard.bins, shard.weight[:, None]))[:, 0]


def _bin_counts(sizes: Sequence[int], shard: BinnedRows) -> list[HostArray]:
    bins = loaded(shard).bins
    return [
        to_host(namespace(bins).bincount(bins[i], minlength=1 + n)) for i, n in enumerate(sizes)
    ]


def _sampled(raw: Blocks, size: int, block: range) -> list[HostArray]:
    rows = to_host(raw.table_rows(block, test=False, sample=raw.split.sample(block, size, "bins")))
    return [rows[raw.problem.weights(rows) > 0]]


def _binnings(
    raw: Blocks,
    held_back: HeldBack,
    positions: Sequence[int],
    monotone: Container[int],
    may_refit: bool,
    parts: list[HostArray],
) -> list[Binning]:
    sample, columns, found = np.asfortranarray(np.concatenate(parts)), raw.columns, list[Binning]()
    # Held-back groups must fall among the others' bins, as new groups will.
    groups = held_back.groups
    others = sample[~groups.is_test(sample)] if groups else sample
    others = others if 4 * len(others) >= len(sample) else sample
    for position in positions:
        if (column := columns[position]).text:
            codes = np.array([column.code(name) for name in column.named()])
            if not (
                may_refit or len(sample) < raw.split.train_rows
            ):  # the rest only test rows have
                codes = codes[np.isin(codes, sample[:, position])]
            found += [CategoryBins.of(sample, position, codes)] if len(codes) else []
        else:
            periods = (
                [0, *PERIODS.values()]
                if column.kind == "date" and position not in monotone
                else [0]
            )
            found += [NumberBins.of(others, position, period) for period in periods]
    return bins.informative(found, sample, monotone)
