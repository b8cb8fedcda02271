"""A case is a table in memory, whose last fifth is for testing."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from pipeline import Data
from pipeline.data.problem import Problem
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source

COVERTYPE, SYNTHETIC = "covertype", "susy-synthetic"
MILLION, FEWEST_ROWS = 1_000_000, 1000


@dataclass(frozen=True)
class Case:
    """Inputs that are not numbers are pandas' categories. Classes are numbered from 0."""

    x: pd.DataFrame
    y: pd.Series
    classes: int  # 0 for values

    @classmethod
    def of_file(cls, file: Path) -> Self:
        x = pd.read_parquet(file)
        y = x.pop(x.columns[-1])
        for name in x.select_dtypes(exclude="number"):
            x[name] = x[name].fillna("missing").astype("category")
        return cls(x, y, 0) if pd.api.types.is_numeric_dtype(y) else cls.of_classes(x, y)

    @classmethod
    def of_catalog(cls, data: Data, places: Places, shuffled: bool = True) -> Self:
        """Load a data set of numbers and classes."""
        source = Source.of(data, places)
        problem = Problem.posed(source.loaded().table, source.with_defaults(data))
        x = pd.DataFrame(problem.table.read(range(problem.rows)), columns=problem.table.names)
        x = x.sample(frac=1, random_state=0) if shuffled else x
        return cls.of_classes(x, x.pop(problem.target_names[0]))

    @classmethod
    def of_classes(cls, x: pd.DataFrame, y: pd.Series) -> Self:
        codes, classes = pd.factorize(y, sort=True)
        return cls(x, pd.Series(codes), len(classes))

    def part(self, rows: slice) -> Self:
        return replace(self, x=self.x.iloc[rows], y=self.y.iloc[rows])

    def sides(self, scale: float) -> tuple[Self, Self]:
        """Split this share of the rows into those for training and those for testing."""
        rows = min(len(self.y), max(FEWEST_ROWS, round(scale * len(self.y))))
        return self.part(slice(rows * 4 // 5)), self.part(slice(rows * 4 // 5, rows))

    def error(self, model: Any) -> float:
        """Give 1 - AUC for two classes, 1 - accuracy for more, or RMSE over the deviation."""
        if self.classes == 2:
            return 1 - float(roc_auc_score(self.y, np.asarray(model.predict_proba(self.x))[:, 1]))
        if self.classes:
            return 1 - float(accuracy_score(self.y, model.predict(self.x)))
        return float(np.sqrt(1 - r2_score(self.y, model.predict(self.x))))
