"""How large a grid fit is. Sizes follow the table's shape alone, so that a run can be repeated."""

import math
from dataclasses import dataclass

from pipeline.data.blocks import Blocks
from pipeline.settings import Fit

# Fewer training rows leave too few to hold back, and `grids="auto"` then means none.
FEWEST_ROWS = 150
# Bounds on the values of a float64 sample, of a shard's derivatives and bins, and of β.
_SAMPLE_VALUES, _SHARD_VALUES, _COEFFICIENTS = 2**22, 2**22, 2**23
_LONE_ROWS, _HOST_ROWS = 2**16, 2**12
# In looks at a row: a step with its derivatives, and adding a finished step to the scores.
_STEP, _APPLYING = 4, 1
_UNCACHED = 2.7  # the derivatives of several outputs, on a large shard, outgrow the caches
# Operations that a candidate, a step and a task take however few the rows.
_CANDIDATE_WORK, _STEP_WORK, TASK_WORK = 1.5e5, 1.5e6, 4e7


@dataclass(frozen=True)
class GridSizes:
    """This is the shape of a grid fit, from which its samples and its costs follow."""

    rows: int  # for training
    columns: int  # of the table
    width: int  # of the scores
    blocks: int
    asked: int | None  # the number of grids, if the user gave it

    @classmethod
    def of(cls, step: Fit, raw: Blocks) -> "GridSizes | None":
        """Give None for a fit that gets no grids."""
        rows, wanted, problem = raw.split.train_rows, step.wanted_grids, raw.problem
        if not wanted or (wanted == "auto" and rows < FEWEST_ROWS and not step.monotone):
            return None
        width = 1 if problem.class_count == 2 else problem.outputs
        shape = rows, len(raw.columns), width, len(raw.holding(test=False))
        return cls(*shape, None if wanted == "auto" else int(wanted))

    @property
    def binning_rows(self) -> int:
        return min(self.rows, 2**16, max(256, _SAMPLE_VALUES // self.columns))

    @property
    def shards(self) -> int:
        """Each is one task of a pass. Their steps drift apart, so they are few and large."""
        if self.rows * (1 + self.width // 4) <= _LONE_ROWS:
            return 1
        values = self.rows * max(self._derivatives, self.columns // 4)
        return min(
            self.blocks,
            2 ** int(math.log2(max(2, (self.rows / 2**15) ** 0.5, values / _SHARD_VALUES))),
        )

    @property
    def is_tiny(self) -> bool:
        """Whether a launch would take longer than the rows do, so that they stay off a GPU."""
        return self.rows <= _HOST_ROWS

    @property
    def chains(self) -> int:
        """A table of one shard has two side by side, and their average is better than either."""
        return 2 if self.shards == 1 else 1

    @property
    def pilot_rows(self) -> int:
        """The rows of a shard that a screening tries its candidates on."""
        own = -(-self.rows // self.shards)
        return self.rows if self.shards == 1 else min(own, max(2**14, min(own // 8, 2**16)))

    @property
    def most_cells(self) -> int:
        return _COEFFICIENTS // (self.width + 1)

    @property
    def sweeping(self) -> float:
        """The operations of taking one grid's step on all rows."""
        uncached = _UNCACHED if self.width > 1 and self.shards > 1 else 1
        return uncached * (_STEP + _APPLYING) * self.rows * self._look + self.shards * _STEP_WORK

    def screening(self, candidates: int) -> float:
        """Count the operations of choosing one grid, and taking its step."""
        trying = candidates * (self.pilot_rows * self._look + _CANDIDATE_WORK)
        return trying + self.sweeping + (self.shards > 1) * _STEP * self.pilot_rows * self._look

    @property
    def memory(self) -> int:
        """The bytes that one worker must hold at once. Idle shards can wait on its disk."""
        shard = -(-self.rows // self.shards) * (4 * self.columns + 20 * self._derivatives)
        cells = min(self.most_cells, 300 * self.rows) * (self.width + 1)
        return shard + 24 * self.binning_rows * self.columns + 16 * cells

    @property
    def _derivatives(self) -> int:
        return 2 * self.width + 2

    @property
    def _look(self) -> float:
        """The operations of finding a row's slot, and adding the row to its sums."""
        return 20 + 22.0 * self._derivatives
