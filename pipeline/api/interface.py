"""Run a workflow, and use a stored model, from Python."""

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from distributed import Client

from pipeline.cli import command
from pipeline.cluster.workers import Workers
from pipeline.data.parsing import frames
from pipeline.data.sources.source import Places
from pipeline.errors import InputError
from pipeline.jobs.attempt import Attempt
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Reading, Workflow
from pipeline.system import storage
from pipeline.system.redaction import printable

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
    """As the command does, on a cluster that stays open. Returns what --json would print."""
    places = Places.named(cache_dir or command.usual_cache(), data_dir, offline, catalog)
    with Workers(client, places.cache) as workers:
        return Attempt(workflow, places, workers, storage.place(out), overwrite).run()


class StoredModel:
    """A step's model, or that of the first step with one.

    It takes a pandas or Arrow table, whose columns it matches by name, or a matrix with the
    training table's columns in order, with or without the target.
    """

    def __init__(self, store: _Path, step: str | None = None) -> None:
        self._predictor = Predictor.stored(storage.place(store), step)[1]

    @property
    def inputs(self) -> Sequence[str]:
        """The columns that it needs."""
        return self._predictor.inputs

    @property
    def classes(self) -> HostArray | None:
        return self._predictor.labels if self._predictor.link else None

    def predict(self, table: Any) -> HostArray:
        predictions = self._predictor.predictions(self._scores(table))
        return predictions[:, 0] if predictions.shape[1:] == (1,) else predictions

    def predict_proba(self, table: Any) -> HostArray:
        """A column for each of `classes`."""
        if self.classes is None:
            raise InputError("This model is a regression, and has no probabilities. Use predict.")
        return self._predictor.probabilities(self._scores(table))

    def _scores(self, table: Any) -> HostArray:
        predictor = self._predictor
        read = frames.table(table, Reading(missing=predictor.missing), predictor.expected)
        for note in predictor.unseen(read):
            warnings.warn(printable(note), stacklevel=3)
        return predictor.scores(np.asarray(read.held))
