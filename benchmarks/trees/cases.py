"""A case is a table with its test rows, and the peers that meet our default fit on it."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from sklearn.datasets import load_digits

from pipeline import Data, Fit
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source

LIGHTGBM, STRONGER, CATBOOST = PEERS = "lightgbm", "stronger", "catboost"
PARTS = "tables", "others", "covertype", "susy", "rows"
OTHERS = "abalone", "delta-elevators", "digits"
COVERTYPE, SUSY, MORE_SUSY = "covertype", "synthetic SUSY", "synthetic SUSY × 10"
# Here our fit must be as quick as the stronger LightGBM, with a time budget if need be.
TIMED = "flights"
_FEWEST_ROWS = 1000


@dataclass(frozen=True)
class Case:
    name: str
    data: Data
    step: Fit  # the default, but for its test rows
    peers: tuple[str, ...]


@dataclass(frozen=True)
class Cases:
    """This makes the cases of each part, with the share `scale` of their rows."""

    tables: dict[str, Path]
    scale: float
    places: Places
    scratch: Path

    def of(self, part: str, names: list[str] | None) -> list[Case]:
        """List a part's cases. `names` narrows the parts that have several tables."""
        match part:
            case "tables":
                return [self._table(name) for name in self.tables if name in (names or self.tables)]
            case "others":
                return [self._other(name) for name in OTHERS if name in (names or OTHERS)]
            case "covertype":
                return [self._random_fifth(COVERTYPE, Data("covertype"), (LIGHTGBM,))]
            case "susy":
                return [self._susy(SUSY, 1, (LIGHTGBM, STRONGER))]
            case _:
                return [self._susy(SUSY, 1, ()), self._susy(MORE_SUSY, 10, ())]

    def _rows(self, full: int) -> int:
        return min(full, max(_FEWEST_ROWS, round(full * self.scale)))

    def _table(self, name: str) -> Case:
        file = pq.ParquetFile(self.tables[name])
        target = file.schema_arrow.empty_table().to_pandas().iloc[:, -1]
        task = "regression" if pd.api.types.is_numeric_dtype(target) else "classification"
        rows = self._rows(file.metadata.num_rows)
        data = Data(self.tables[name], target=target.name, task=task, rows=rows)
        return Case(name, data, Fit(test_rows=rows - rows * 4 // 5), PEERS)

    def _other(self, name: str) -> Case:
        data = Data(name)
        if name == "digits":
            load_digits(as_frame=True).frame.to_parquet(file := self.scratch / "digits.parquet")
            data = Data(file, target="target", task="classification")
        return self._random_fifth(name, data, (LIGHTGBM, STRONGER))

    def _random_fifth(self, name: str, data: Data, peers: tuple[str, ...]) -> Case:
        rows = self._rows(Source.of(data, self.places).loaded().table.rows)
        return Case(name, replace(data, rows=rows), Fit(test_fraction=0.2), peers)

    def _susy(self, name: str, millions: int, peers: tuple[str, ...]) -> Case:
        rows = millions * self._rows(1_000_000)
        return Case(name, Data("susy-synthetic", rows=rows), Fit(test_rows=rows // 10), peers)
