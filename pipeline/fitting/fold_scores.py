"""Turn the scores of a fit's folds into each metric's mean and spread."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.data import words
from pipeline.data.splitting import time_order
from pipeline.data.splitting.folds import Folds
from pipeline.scoring import metrics


@dataclass(frozen=True)
class FoldScores:
    """How each fold's model did on the rows that the fold tests."""

    folds: Folds
    evaluations: Sequence[metrics.Evaluation]
    rows: Sequence[tuple[int, int]]  # that each trains on and tests
    subtracted: bool  # whether its model came from the whole fit's summary

    def figures(self) -> dict[str, float]:
        """Give each metric's mean and standard deviation, over the folds in which it is defined."""
        figures: dict[str, float] = {}
        for name, values in self._by_metric().items():
            defined = [value for value in values if not math.isnan(value)] or [math.nan]
            found = float(np.mean(defined)), float(np.std(defined))
            figures |= dict(zip(metrics.cross_validated(name), found, strict=True))
        return figures

    def variables(self) -> xr.Dataset:
        """Lay out each fold's own figures for the store."""
        trains, tests = map(list, zip(*self.rows, strict=True))
        arrays = self._by_metric() | {"train_rows": trains, "test_rows": tests}
        return xr.Dataset(
            {f"fold_{name}": ("fold", values) for name, values in arrays.items()},
            {"fold": 1 + np.arange(self.folds.count)},
            {
                "fold_split": self.folds.kind,
                "fold_fits": "subtracted" if self.subtracted else "own",
            },
        )

    def notes(self) -> Iterator[str]:
        raw = self.folds.raw
        if self.folds.kind == "random" and raw.split.kind != "random":
            yield from time_order.notes(raw.given or raw.problem, "random folds")
        if classes := raw.problem.classes:
            tested = np.array([each.score.main.confusion.any(axis=1) for each in self.evaluations])
            if absent := [repr(classes[i]) for i in np.flatnonzero(~tested.all(axis=0))]:
                yield f"Too rare to be tested in every fold: the class {words.listed(absent)}."
        gaps = {name: np.isnan(values).sum() for name, values in self._by_metric().items()}
        if partial := [f"cv_{name}" for name, count in gaps.items() if 0 < count < len(self.rows)]:
            yield f"Undefined in some folds, so taken over the others: {words.listed(partial)}."

    def _by_metric(self) -> dict[str, list[float]]:
        task = metrics.Task.of(self.folds.raw.problem.class_count)
        each = [metrics.of_fit(task, evaluation) for evaluation in self.evaluations]
        return {name: [figures[name] for figures in each] for name in each[0]}
