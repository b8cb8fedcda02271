"""What a comparison works with: its sizes and folders, and a record of whom it has measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from benchmarks.peers import ours
from benchmarks.peers.inputs import Split
from benchmarks.peers.measure import Measurement, measured
from pipeline import Data, Fit, Replay
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.data.table import Table
from pipeline.system import console

_FEWEST_ROWS = 2000


@dataclass(frozen=True)
class Bench:
    scale: float
    places: Places
    scratch: Path
    measurements: dict[str, Measurement] = field(default_factory=dict)

    @property
    def store(self) -> Path:
        """That of our latest step, from which peers take the hidden layer."""
        return self.scratch / "ours.zarr"

    def rows(self, full: int) -> int:
        return max(_FEWEST_ROWS, round(full * self.scale))

    def neurons(self, full: int) -> int:
        """A trial has fewer of them too, since no lack of rows shortens a decomposition."""
        return round(full * math.cbrt(min(1, self.scale)))

    def table(self, data: Data) -> Table:
        return Source.of(data, self.places).loaded().table

    def split(self, rows: int) -> Split:
        """That of `fit`."""
        cut = rows - rows // 10
        return Split(self.table(_susy(rows)), range(cut), range(cut, rows))

    def measure(
        self, name: str, contender: Callable[[], Measurement], runs: int = 1
    ) -> Measurement:
        """The run with the median time."""
        taken = sorted((measured(contender) for _ in range(runs)), key=lambda m: m.seconds)
        self.measurements[name] = median = taken[runs // 2]
        console.say(f"Measured {name}: {median.seconds:.2f} s")
        return median

    def step(
        self, name: str, data: Data, step: Fit | Replay, workers: int | None = 2
    ) -> Measurement:
        self.table(data)  # here, so that ingest adds nothing to the contender's memory
        return self.measure(name, partial(ours.run, data, step, self.places, self.store, workers))

    def fit(self, name: str, rows: int, step: Fit, workers: int | None = 2) -> Measurement:
        """Regress synthetic SUSY's 0/1 target, and test on the last tenth of the rows."""
        return self.step(name, _susy(rows), replace(step, test_rows=rows // 10), workers)


def _susy(rows: int) -> Data:
    return Data("susy-synthetic", task="regression", rows=rows)
