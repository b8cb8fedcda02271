"""Sum and move binned rows on a GPU, by `numerics/kernels/steps.cu`.

Grids and their steps are host arrays, as in a `steps.Plan`. A step waits for no result, unless its
grid is monotone: the host puts those few cells in order.
"""

from typing import Any

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.kernels import Kernel
from pipeline.terms.grids.algebra import launches, monotone
from pipeline.terms.grids.algebra.damping import FEWEST_ROWS, PENALTIES, Damping
from pipeline.terms.grids.algebra.grid import INPUT, MOST_SLOTS, PARTS
from pipeline.terms.grids.algebra.proposals import MOST_CUTS

_THREADS, _FOR_A_THREAD = 256, 8  # rows or slots
_CONSTANTS = {"MOST_CUTS": MOST_CUTS, "PENALTIES": len(PENALTIES), "SHARED_SUMS": 4096}
KERNELS = {
    name: Kernel(name, ["cuts", "steps"], _THREADS, _CONSTANTS)
    for name in ("find_units", "slot_sums", "promises", "row_gains", "newton_steps", "move_rows")
}


class DeviceRows:
    """These rows take a few steps on a GPU, which change their derivatives and scores in place."""

    def __init__(self, bins: Array, derivatives: Array, scores: Array, damping: Damping) -> None:
        self._bins, self._derivatives, self._scores = bins, derivatives, scores
        self._xp, self._damping, self._width = namespace(bins), damping, scores.shape[1]
        self._rows, self._columns = derivatives.shape
        self._binned = *launches.of_bins(bins), self._rows
        self._units = self._xp.full(self._columns, np.finfo(float).tiny)
        self._taken: dict[int, Array] = {}  # the sums of each step, by its place
        _launch("find_units", self._rows, 1, *derivatives.shape, derivatives, self._units)

    def uploaded(self, grids: HostArray, steps: HostArray) -> Array:
        """Give the grids as the kernels take them."""
        sizes = (grids[:, :, PARTS] > 0).sum(axis=1), steps["shift"], steps["slots"]
        table = np.column_stack([grids.reshape(len(grids), -1), *sizes])
        return self._xp.asarray(table.astype(np.uint32, "C"))

    def sums(self, uploaded: Array, slots: int) -> Array:
        """Sum the derivatives by slot, in all grids at once. Together they have so many `slots`."""
        sums = self._xp.zeros((slots, self._columns), np.int64)
        given = uploaded, self._columns, self._derivatives, self._units, sums
        _launch("slot_sums", self._rows, len(uploaded), *self._binned, *given)
        return (sums * self._units).astype(np.float32)

    def promises(self, grids: HostArray, steps: HostArray, penalties: HostArray) -> HostArray:
        """Give the a and b of `trying.promise`, as grids × penalties × 2."""
        xp, slots, uploaded = self._xp, steps["slots"].tolist(), self.uploaded(grids, steps)
        sums, signs = self.sums(uploaded, sum(slots)), self._damping.signs
        for i in range(len(grids) * bool(signs.any())):
            if len(ordered := monotone.pairs(grids[i], slots[i], signs)):
                own = sums[sum(slots[:i]) :][: slots[i]]
                merged = to_host(own)
                monotone.merge_violations(merged, self._width, ordered, penalties[1, 0])
                own[:] = xp.asarray(merged)
        parts = xp.empty((len(grids), _blocks(max(slots)), len(PENALTIES), 2), np.float32)
        given = uploaded, self._width, sums, xp.asarray(penalties[0]), parts
        _launch("promises", max(slots), len(grids), *given)
        return np.asarray(to_host(parts).sum(axis=1))

    def bin_gains(
        self, grids: HostArray, steps: HostArray, place: int, count: int, penalty: float
    ) -> HostArray:
        """Give what `trying.bin_gains` does, for one grid."""
        uploaded, gains = self.uploaded(grids, steps), self._xp.empty(self._rows)
        sums = self.sums(uploaded, int(steps["slots"][0]))
        given = uploaded, int(place), self._width, self._derivatives, sums, float(penalty), gains
        _launch("row_gains", self._rows, 1, *self._binned, *given)
        own = self._bins[int(grids[0, place, INPUT]), : self._rows]
        return to_host(self._xp.bincount(own, gains, minlength=int(count) + 1))

    def take_step(
        self, grids: HostArray, steps: HostArray, place: int, before: HostArray | None = None
    ) -> None:
        """Do as `steps.take_step` does for the grid at this place, and replace any `before`."""
        xp, width, (rate, limit, shards, signs) = self._xp, self._width, self._damping
        slots, penalty = int(steps[place]["slots"]), float(steps[place]["penalty"]) / shards
        uploaded = self.uploaded(grids[place : place + 1], steps[place : place + 1])
        self._taken[place] = sums = self.sums(uploaded, slots)
        changes = xp.zeros((slots, width), np.float32) if before is None else xp.asarray(before)
        rule = penalty, float(rate), float(limit), FEWEST_ROWS / shards
        _launch("newton_steps", slots, 1, slots, width, *rule, sums, changes)
        if len(ordered := monotone.pairs(grids[place], slots, signs)):
            values = to_host(changes)
            monotone.put_in_order(values, to_host(sums)[:, width] + penalty, ordered)
            changes = xp.asarray(values)
        given = uploaded, width, changes, self._derivatives, self._scores, self._units
        _launch("move_rows", self._rows, 1, *self._binned, *given)

    def cell_sums(self) -> tuple[HostArray, HostArray]:
        """Fetch the keys and the values of a `steps.CellTable`, for the steps that were taken."""
        xp, sums = self._xp, self._xp.concatenate(list(self._taken.values()))
        kept = xp.flatnonzero(sums[:, -1] >= FEWEST_ROWS / self._damping.shards)
        keys = [place * MOST_SLOTS + np.arange(len(own)) for place, own in self._taken.items()]
        return np.concatenate(keys, dtype=np.int32)[to_host(kept)], to_host(sums.take(kept, axis=0))


def _blocks(items: int) -> int:
    return -(-items // (_THREADS * _FOR_A_THREAD))


def _launch(name: str, items: int, grids: int, *arguments: Any) -> None:
    KERNELS[name].launch(np.float32, (_blocks(items), grids), *arguments)
