"""Run a workflow, and use a stored model, from Python."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd
from distributed import Client

from pipeline.api.pickles import RecordHolder
from pipeline.cli import command
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.errors import InputError
from pipeline.evaluating import in_memory
from pipeline.jobs.attempt import Attempt
from pipeline.model.explainer import Explainer
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Workflow
from pipeline.store import models
from pipeline.system import storage

_Path = str | PathLike[str]


def run_workflow(
    workflow: Workflow,
    client: Client,
    out: _Path,
    *,
    overwrite: bool = False,
    cache_dir: _Path | None = None,
    data_dir: _Path | None = None,
    catalog: _Path | None = None,
    offline: bool = False,
) -> dict[str, Any]:
    """Run a workflow as the command does, on your own cluster. Returns what --json prints."""
    places = Places.named(cache_dir or command.usual_cache(), data_dir, offline, catalog)
    with Workers(client, places.cache) as workers:
        return Attempt(workflow, places, workers, storage.place(out), overwrite).run()


class StoredModel(RecordHolder):
    """This is the model of a step in a result store, or of the first step that has one.

    It takes a pandas or Arrow table, whose columns it matches by name, or a matrix with the
    training table's columns in order, with or without the target.
    """

    __module__ = "pipeline"  # where pickles look for it

    def __init__(self, store: _Path, step: str | None = None) -> None:
        _, self._record = models.read(storage.place(store), step)
        self._predictor = Predictor.of(self._record)

    @property
    def inputs(self) -> Sequence[str]:
        """The names of the columns that the model needs."""
        return self._predictor.inputs

    @property
    def classes(self) -> HostArray | None:
        return self._predictor.labels if self._predictor.model.classifier else None

    def predict(self, table: Any) -> HostArray:
        return _flattened(self._predictor.predictions(self._predictor.read(table, stacklevel=2)))

    def predict_interval(self, table: Any, level: float = 0.9) -> tuple[HostArray, HostArray]:
        """Give the lower and upper ends of intervals that hold this share of the true values."""
        block = self._predictor.read(table, stacklevel=2)
        lower, upper = self._predictor.bounds(block, self._predictor.linked(block), level)
        return _flattened(lower), _flattened(upper)

    def explain(self, table: Any) -> pd.DataFrame:
        """Give a base and each column's contribution, which sum to the output before the link."""
        explainer = Explainer(self._predictor)
        return explainer.frame(explainer.values(self._predictor.read(table, stacklevel=2)), table)

    def evaluate(self, table: Any, by: str | int | None = None) -> dict[str, Any]:
        """Score the model on a table that has its target, and measure the inputs' drift.

        Returns the metrics by name, `rows`, `drift` and `notes`. Given a column `by`, it also
        returns under that key the metrics for each of the column's values.
        """
        return in_memory.evaluated(self._record, self._predictor, table, by)

    def predict_proba(self, table: Any) -> HostArray:
        """Give each row's probabilities, with a column for each of `classes`."""
        if self.classes is None:
            raise InputError("This model is a regression, and has no probabilities. Use predict.")
        return self._predictor.linked(self._predictor.read(table, stacklevel=2))


def _flattened(values: HostArray) -> HostArray:
    return values[:, 0] if values.shape[1:] == (1,) else values
