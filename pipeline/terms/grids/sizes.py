"""How large a grid fit is. Sizes follow the table's shape alone, so that a run can be repeated."""

from dataclasses import dataclass

from pipeline.data.blocks import Blocks
from pipeline.settings import Fit
from pipeline.terms.grids.algebra.screening import ScreeningEffort

# Fewer training rows leave too few to hold back, and `grids="auto"` then means none.
FEWEST_ROWS = 500
# A worker keeps so much of the binned rows between passes, and bins the others again.
KEPT_BYTES = 2**26
# Bounds on the values of a float64 sample, of a binned one, of a sample's targets, and of β.
_SAMPLE_VALUES, _BINNED_VALUES, _TARGET_VALUES, _COEFFICIENTS = 2**22, 2**24, 2**21, 2**22
# A screening's steps, times its candidates, the pilot's rows and the cost of one.
_SCREENING_WORK = 2**34
_CANDIDATES = 24
_TABLE_BYTES = 2**24  # a screening's sums by slot
_SMALL_PILOT = 2**15


@dataclass(frozen=True)
class GridSizes:
    """This is the shape of a grid fit, from which its samples and its effort follow."""

    rows: int  # for training
    columns: int  # of the table
    outputs: int
    asked: int | None  # the number of grids, if the user gave it

    @classmethod
    def of(cls, step: Fit, raw: Blocks) -> "GridSizes | None":
        """Give None for a fit that gets no grids."""
        rows, columns, outputs = raw.split.train_rows, len(raw.columns), raw.problem.outputs
        if (wanted := step.wanted_grids) == "auto":
            return cls(rows, columns, outputs, None) if rows >= FEWEST_ROWS else None
        return cls(rows, columns, outputs, int(wanted)) if wanted else None

    @property
    def binning_rows(self) -> int:
        return min(self.rows, 2**16, max(256, _SAMPLE_VALUES // self.columns))

    @property
    def census_rows(self) -> int:
        """The sample that decides which cells get a neuron. The pilots are drawn from it."""
        return min(
            self.rows, 2**19, _BINNED_VALUES // self.columns, 2 * _TARGET_VALUES // self.outputs
        )

    @property
    def pilot_rows(self) -> int:
        grown = min(max(2**16, self.rows // 4), 2**18)
        return min(self.census_rows, grown, _TARGET_VALUES // self.outputs)

    @property
    def pass_rows(self) -> int:
        """For one task of a pass. Its summary has a value for every cell, so tasks are few."""
        most = min(2**17, _BINNED_VALUES // self.columns, _TARGET_VALUES // self.outputs)
        return min(max(2**13, self.rows // 4), most)

    @property
    def efforts(self) -> list[ScreeningEffort]:
        """One for each screening. They run side by side, and their average is better than any."""
        small, rows = self.pilot_rows <= _SMALL_PILOT, self.pilot_rows
        count, rate = (4, 0.12) if small else (2, 0.2 if rows <= 2**16 else 0.25)
        if self.asked:
            shares = [len(range(first, self.asked, count)) for first in range(count)]
            return [
                ScreeningEffort(n, _CANDIDATES, max(rate, min(1, 8 / n)), stops_early=False)
                for n in shares
                if n
            ]
        affordable = 2 * _SCREENING_WORK // (count * _CANDIDATES * rows * (3 + self.outputs // 4))
        return [
            ScreeningEffort(max(16, min(600 if small else 400, affordable)), _CANDIDATES, rate)
        ] * count

    @property
    def most_cells(self) -> int:
        return _COEFFICIENTS // self.outputs

    @property
    def memory(self) -> int:
        """The bytes that one worker may hold: the samples, and some twenty copies of β."""
        grids = sum(effort.steps for effort in self.efforts)
        coefficients = self.outputs * min(self.most_cells, grids * self.rows // 8)
        census = self.census_rows * (2 * self.columns + 4 * self.outputs + 8)
        kept = min(KEPT_BYTES, self.rows * (2 * self.columns + 8 * self.outputs))
        samples = 3 * census + 24 * self.binning_rows * self.columns + kept
        return 4 * 20 * coefficients + samples + 32 * self.pilot_rows * self.outputs + _TABLE_BYTES
