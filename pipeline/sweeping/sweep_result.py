"""Gather a sweep's results in one Dataset, whose dimensions are the settings and the repetition."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy
import xarray as xr

from pipeline.data import words
from pipeline.data.problem import Problem
from pipeline.errors import InputError
from pipeline.fitting.fit_result import FitResult
from pipeline.numerics.arrays import HostArray
from pipeline.replaying.replay_result import ReplayRun
from pipeline.settings import Replay, Sweep
from pipeline.stream.prequential import ScoreTally

# A sweep stores these figures under other names, since the settings so named may be its axes.
_RENAMED = {"rank": "fitted_rank", "penalty": "fitted_penalty"}
_OTHER_NAMES = (
    *("repetition", "seconds", "stage", "stage_seconds", "fits", "replays", "relevance", "column"),
    *("rows_seen", "interval", "figure", "bound", "quoted", "quoted_accuracy"),
)


def check_names(sweep: Sweep, problem: Problem) -> None:
    """Refuse an axis that would clash with a result, and a plot of what is not measured."""
    axes, (figures, along, curves) = list(sweep.grid), _names(sweep, problem)
    if taken := [name for name in axes if name in (*figures, *curves, *_OTHER_NAMES)]:
        raise InputError(f"The results already use the name {taken[0]!r}. Rename that axis.")
    for x, y in sweep.plots:
        if not (x == along and y in curves) and not (x in axes + figures and y in figures):
            raise InputError(
                f"Cannot plot {y!r} against {x!r}. Plot {' or '.join(curves[:3])} against {along}, "
                f"or one of these against another or an axis: {', '.join(figures)}."
            )
        if x != along and not axes:
            raise InputError("A line needs an axis to run along. Add one to the grid.")


def _names(sweep: Sweep, problem: Problem) -> tuple[list[str], str, list[str]]:
    """List the sweep's possible figures, its one further dimension, and the arrays along that."""
    if isinstance(sweep.step, Replay):
        tally = ScoreTally.empty(sweep.step, problem.class_count, 0)
        figures = [*ReplayRun.figure_names(tally), "replay_seconds", "diverged_at"]
        return figures, "rows_seen", list(tally.curves()[1])
    names = FitResult.figure_names(problem, any(cell.folds for cell in sweep.cells()))
    figures = [_RENAMED.get(name, name) for name in names]
    return [*figures, "train_seconds", "test_seconds"], "column", ["relevance"]


@dataclass(frozen=True)
class SweepCell:
    """This holds the results of one repetition at one point of a sweep's grid."""

    figures: Mapping[str, float]
    notes: Sequence[str]
    relevance: Mapping[str, float] = field(default_factory=dict)
    rows_seen: HostArray | None = None
    curves: Mapping[str, HostArray] = field(default_factory=dict)

    @classmethod
    def of_fit(cls, result: FitResult, train_seconds: float, test_seconds: float) -> "SweepCell":
        figures = {_RENAMED.get(name, name): value for name, value in result.figures().items()}
        figures |= {"train_seconds": train_seconds, "test_seconds": test_seconds}
        return cls(figures, list(result.notes()), result.relevance())

    @classmethod
    def of_replay(cls, run: ReplayRun) -> "SweepCell":
        figures = run.figures() | {"replay_seconds": run.seconds, "diverged_at": math.nan}
        if run.diverged_at:
            note = "The learner diverged and is not scored. diverged_at gives the row."
            return cls(dict.fromkeys(figures, math.nan) | {"diverged_at": run.diverged_at}, [note])
        rows_seen, curves = run.tally.curves()
        return cls(figures, list(run.notes()), rows_seen=rows_seen, curves=curves)


@dataclass(frozen=True)
class SweepResult:
    """This holds a sweep's settings, and its cells in the order of its grid."""

    step: Sweep
    cells: Sequence[SweepCell]

    def dataset(self) -> xr.Dataset:
        """Build the sweep's group in the store."""
        axes = {name: _coordinate(labels) for name, labels in self.step.axes().items()}
        shape = [len(labels) for labels in axes.values()]
        names, values = _stacked([cell.figures for cell in self.cells])
        figures = xr.DataArray(values.reshape(*shape, -1), axes | {"figure": words.labels(names)})
        dataset = figures.to_dataset("figure").assign(interval=_interval(figures))
        columns, values = _stacked([cell.relevance for cell in self.cells])
        if columns:
            coordinates = axes | {"column": words.labels(columns)}
            dataset["relevance"] = xr.DataArray(values.reshape(*shape, -1), coordinates)
        if whole := next((cell for cell in self.cells if cell.curves), None):
            coordinates = axes | {"rows_seen": np.asarray(whole.rows_seen)}
            for name, curve in whole.curves.items():
                values = np.array([cell.curves.get(name, curve * np.nan) for cell in self.cells])
                dataset[name] = xr.DataArray(values.reshape(*shape, -1), coordinates)
        notes = Counter(note for cell in self.cells for note in cell.notes).most_common(10)
        count, unit = len(self.cells), self.step.unit
        return dataset.assign({unit: count}).assign_attrs(
            method="sweep",
            axes=list(self.step.grid),
            notes=[f"In {some} of {count} {unit}: {note}" for note, some in notes],
        )


def quotations(step: Sweep, data: str) -> dict[str, xr.DataArray]:
    """Give the accuracies that others published for this data, if the sweep quotes any."""
    if not (quoted := step.quoted.get(data)):
        return {}
    labels = {"quoted": words.labels(list(map(str, quoted)))}
    return {"quoted_accuracy": xr.DataArray(list(quoted.values()), labels)}


def _interval(figures: xr.DataArray) -> xr.DataArray:
    """Compute Student's 95% interval for the mean over the repetitions."""
    mean, error = mean_and_error(figures)
    reach = scipy.special.stdtrit(max(figures.sizes["repetition"] - 1, 1), 0.975) * error
    bounds = xr.DataArray(words.labels(["low", "mean", "high"]), dims="bound")
    return xr.concat([mean - reach, mean, mean + reach], bounds).transpose(..., "bound")


def mean_and_error(values: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Compute the mean over the repetitions and its standard error, which is NaN for only one."""
    count, mean = values.sizes["repetition"], values.mean("repetition", skipna=False)
    squares = ((values - mean) ** 2).sum("repetition", skipna=False)
    return mean, (squares / (count * (count - 1) or math.nan)) ** 0.5


def _stacked(rows: Sequence[Mapping[str, float]]) -> tuple[list[str], HostArray]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    return names, np.array([[row.get(name, np.nan) for name in names] for row in rows], float)


def _coordinate(labels: Sequence[Any]) -> HostArray:
    """Make an axis's coordinate: numbers if all its labels are numbers, and otherwise text."""
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels)
    return words.labels([str(label) for label in labels])
