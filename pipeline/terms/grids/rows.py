"""The training rows as grids take them: binned, and with some held back for making choices."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.features import PERIODS
from pipeline.data.held_back import HeldBack
from pipeline.terms.grids.sizes import KEPT_BYTES, Sizes
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra.bins import Binning, Levels, Scale
from pipeline.terms.grids.algebra.screening import Binned
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host


@dataclass(frozen=True)
class Samples:
    """What the screenings work on. `held_back_rows` are `held_back` with the table's columns."""

    census: Binned
    held_back: Binned
    held_back_rows: HostArray

    def __add__(self, later: "Samples") -> "Samples":
        rows = np.concatenate([self.held_back_rows, later.held_back_rows])
        return Samples(self.census + later.census, self.held_back + later.held_back, rows)

    def counts(self) -> tuple[int, int]:
        return len(self.census), len(self.held_back)


@dataclass(frozen=True)
class BinnedBlocks:
    """Reads runs of blocks, and bins them."""

    scaled: ScaledBlocks
    inputs: Sequence[Binning]
    held_back: HeldBack

    def ahead(self, runs: Sequence[range]) -> Iterator[range]:
        return iter(runs)

    def runs(self, rows: int) -> Mapping[range, int]:
        """Join the blocks into runs of about so many rows, and count each one's training rows."""
        counts = self.scaled.raw.holding(test=False)
        blocks, size = list(counts), max(1, round(rows / max(counts.values())))
        groups = (blocks[start : start + size] for start in range(0, len(blocks), size))
        return {range(g[0].start, g[-1].stop): sum(map(counts.__getitem__, g)) for g in groups}

    def learned(self, run: range, everything: bool) -> Binned:
        """Give a run's training rows. The held-back ones weigh 0, unless `everything` is wanted."""
        rows, held = self._kept.get(run) or self._read(run)
        return rows if everything else replace(rows, weight=rows.weight * ~held)

    @cached_property
    def _kept(self) -> dict[range, tuple[Binned, Array]]:
        """The runs that this worker has binned, and keeps for the later passes."""
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _read(self, run: range) -> tuple[Binned, Array]:
        raw, parts, marks = self.scaled.raw, [], []
        for block in raw.ahead(raw.blocks_in(run)):
            rows = raw.table_rows(block, test=False)
            parts.append(self.binned(rows))
            marks.append(self.held_back.of(raw, block, rows)[0])
        whole = Binned.joined(parts)
        found = whole, namespace(whole.y).asarray(np.concatenate(marks))
        if (len(self._kept) + 1) * (whole.bins.nbytes + 2 * whole.y.nbytes) <= KEPT_BYTES:
            self._kept[run] = found
        return found

    def samples(self, size: int, block: range) -> Samples:
        """Take the block's held-back rows, and its part of a census of `size` other rows."""
        raw = self.scaled.raw
        rows = raw.table_rows(block, test=False)
        held, looked_at = self.held_back.of(raw, block, rows)
        counted = np.zeros(len(rows), bool)
        counted[raw.split.sample(block, size, "census")] = True
        census, judged = (_weighing(raw, rows, chosen) for chosen in (counted & ~held, looked_at))
        return Samples(self.binned(census), self.binned(judged), judged)

    def binned(self, rows: Array) -> Binned:
        y, weight = self.scaled.goals(rows)
        return Binned(bins.binned(self.inputs, rows), y.astype("float32"), weight.astype("float32"))


def binnings(passes: Passes, raw: Blocks, positions: Sequence[int], sizes: Sizes) -> list[Binning]:
    """Find the bins of these columns from a sample, and leave out those that are constant in it."""
    training, size = raw.holding(test=False), sizes.binning_rows
    sample = passes.reduce("bins", training, _sampled, operator.add, raw, size)
    found: list[Binning] = passes.call("bins", _binnings, raw, positions, size, sample).result()
    return found


def sampled(passes: Passes, blocks: BinnedBlocks, sizes: Sizes) -> Handle:
    """Gather the `Samples` on a worker."""
    training = blocks.scaled.raw.holding(test=False)
    return passes.reduce(
        "census", training, BinnedBlocks.samples, operator.add, blocks, sizes.census_rows
    )


def _weighing(raw: Blocks, rows: Array, chosen: HostArray) -> HostArray:
    """Bring the chosen rows to the host, without those of weight 0."""
    taken = to_host(rows[namespace(rows).asarray(chosen)])
    return np.asarray(taken[raw.problem.weights(taken) > 0])


def _sampled(raw: Blocks, size: int, block: range) -> list[HostArray]:
    rows = to_host(raw.table_rows(block, test=False, sample=raw.split.sample(block, size, "bins")))
    return [rows[raw.problem.weights(rows) > 0]]


def _binnings(
    raw: Blocks, positions: Sequence[int], size: int, parts: list[HostArray]
) -> list[Binning]:
    sample, columns, found = np.asfortranarray(np.concatenate(parts)), raw.columns, list[Binning]()
    # Held-back groups must fall among the others' bins, as new groups will.
    groups = HeldBack.like_the_test(raw, 1).groups
    others = sample[~groups.is_test(sample)] if groups else sample
    others = others if 4 * len(others) >= len(sample) else sample
    for position in positions:
        if (column := columns[position]).text:
            codes = np.array([column.code(name) for name in column.named()])
            if len(codes):
                found.append(Levels.of(sample, position, codes, whole=size == raw.split.train_rows))
        else:
            periods = [0, *PERIODS.values()] if column.kind == "date" else [0]
            found += [Scale.of(others, position, period) for period in periods]
    return bins.informative(found, sample)
