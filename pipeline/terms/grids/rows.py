"""The training rows as grids take them: binned, and with some held back for making choices."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.features import PERIODS
from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.system.passes import Handle, Passes
from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra.bins import Binning, CategoryBins, NumberBins
from pipeline.terms.grids.algebra.screening import BinnedRows
from pipeline.terms.grids.sizes import KEPT_BYTES, GridSizes
from pipeline.terms.targets import ScaledTargets


@dataclass(frozen=True)
class GridSamples:
    """The screenings learn from the census, and are judged by the held-back rows."""

    census: BinnedRows
    held_back: BinnedRows


@dataclass(frozen=True)
class BinnedBlocks:
    """This reads runs of a table's blocks, and bins their rows."""

    targets: ScaledTargets
    inputs: Sequence[Binning]
    held_back: HeldBack

    def ahead(self, runs: Sequence[range]) -> Iterator[range]:
        return iter(runs)

    def runs(self, rows: int) -> Mapping[range, int]:
        """Join the blocks into runs of about so many rows, and count each one's training rows."""
        counts = self.targets.raw.holding(test=False)
        blocks, size = list(counts), max(1, round(rows / max(counts.values())))
        groups = (blocks[start : start + size] for start in range(0, len(blocks), size))
        return {range(g[0].start, g[-1].stop): sum(map(counts.__getitem__, g)) for g in groups}

    def learned(self, run: range, everything: bool) -> BinnedRows:
        """Give a run's training rows. The held-back ones weigh 0, unless `everything` is wanted."""
        rows, held = self._kept.get(run) or self._read(run)
        return rows if everything else replace(rows, weight=rows.weight * ~held)

    @cached_property
    def _kept(self) -> dict[range, tuple[BinnedRows, Array]]:
        """The runs that this worker has binned, and keeps for the later passes."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _read(self, run: range) -> tuple[BinnedRows, Array]:
        raw, parts, marks = self.targets.raw, [], []
        for block in raw.ahead(raw.blocks_in(run)):
            rows = raw.table_rows(block, test=False)
            parts.append(self.binned(rows))
            marks.append(self.held_back.of(raw, block, rows)[0])
        whole = BinnedRows.joined(parts)
        found = whole, namespace(whole.y).asarray(np.concatenate(marks))
        if (len(self._kept) + 1) * (whole.bins.nbytes + 2 * whole.y.nbytes) <= KEPT_BYTES:
            self._kept[run] = found
        return found

    def census(self, size: int, block: range) -> BinnedRows:
        """Take the block's part of a sample of `size` rows, without the held-back ones."""
        taken = to_host(self.targets.sample_without(self.held_back, size, "census", block))
        return self.binned(taken[self.targets.raw.problem.weights(taken) > 0])

    def binned(self, rows: Array) -> BinnedRows:
        y, weight = self.targets.goals(rows)
        return BinnedRows(
            bins.binned(self.inputs, rows), y.astype("float32"), weight.astype("float32")
        )


def binnings(
    passes: Passes, raw: Blocks, held_back: HeldBack, positions: Sequence[int], sizes: GridSizes
) -> list[Binning]:
    """Find the bins of these columns from a sample, and leave out those that are constant in it."""
    training, size = raw.holding(test=False), sizes.binning_rows
    sample = passes.reduce("bins", training, _sampled, operator.add, raw, size)
    return list(passes.call("bins", _binnings, raw, held_back, positions, size, sample).result())


def sampled(passes: Passes, blocks: BinnedBlocks, held_back: Handle, sizes: GridSizes) -> Handle:
    """Gather the `GridSamples` on a worker, given the table's rows that are held back."""
    training, size = blocks.targets.raw.holding(test=False), sizes.census_rows
    census = passes.reduce("census", training, BinnedBlocks.census, operator.add, blocks, size)
    return passes.begin(
        "census", GridSamples, census, passes.begin("census", blocks.binned, held_back)
    )


def _sampled(raw: Blocks, size: int, block: range) -> list[HostArray]:
    rows = to_host(raw.table_rows(block, test=False, sample=raw.split.sample(block, size, "bins")))
    return [rows[raw.problem.weights(rows) > 0]]


def _binnings(
    raw: Blocks, held_back: HeldBack, positions: Sequence[int], size: int, parts: list[HostArray]
) -> list[Binning]:
    sample, columns, found = np.asfortranarray(np.concatenate(parts)), raw.columns, list[Binning]()
    # Held-back groups must fall among the others' bins, as new groups will.
    groups = held_back.groups
    others = sample[~groups.is_test(sample)] if groups else sample
    others = others if 4 * len(others) >= len(sample) else sample
    for position in positions:
        if (column := columns[position]).text:
            codes = np.array([column.code(name) for name in column.named()])
            if len(codes):
                found.append(
                    CategoryBins.of(sample, position, codes, whole=size == raw.split.train_rows)
                )
        else:
            periods = [0, *PERIODS.values()] if column.kind == "date" else [0]
            found += [NumberBins.of(others, position, period) for period in periods]
    return bins.informative(found, sample)
