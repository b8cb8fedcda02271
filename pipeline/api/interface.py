"""Run a workflow, and use a stored model, from Python."""

import html
from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd
import xarray as xr
from distributed import Client

from pipeline.api.pickles import RecordHolder
from pipeline.cli import command, output
from pipeline.cluster.workers import Workers
from pipeline.data import words
from pipeline.data.parsing import frames
from pipeline.data.sources.places import Places
from pipeline.errors import InputError
from pipeline.evaluating import in_memory
from pipeline.jobs.attempt import Attempt
from pipeline.model.explainer import Explainer
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.reporting import summary
from pipeline.reporting.text_table import cell
from pipeline.scoring import metrics
from pipeline.settings import Workflow
from pipeline.store import models, zarr_tree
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
    """Run a workflow as the command does, on your own cluster. Returns what --json prints."""
    places = Places.named(cache_dir or command.usual_cache(), data_dir, offline, catalog)
    # A Dask frame is computed by the current client.
    with client.as_current(), Workers(client, places.cache) as workers:
        return Attempt(workflow, places, workers, storage.place(out), overwrite).run()


class StoredModel(RecordHolder):
    """This is the model of a step in a result store, by default the one that `predict` takes.

    It takes a frame or one row's dictionary, whose columns it matches by name, or a matrix with
    the training table's columns in order, with or without the target.
    """

    __module__ = "pipeline"  # where pickles look for it
    _tree: xr.DataTree | None = None  # the whole store, which a pickle leaves behind
    _step = ""

    def __init__(self, store: _Path, step: str | None = None) -> None:
        self._tree = zarr_tree.read(place := storage.place(store), "it")
        self._step, self._record = models.found_in(self._tree, place, step)
        self._predictor = Predictor.of(self._record)

    def __repr__(self) -> str:
        facts = (f"  {name}: {printable(value)}" for name, value in self._facts().items())
        return "\n".join(["StoredModel", *facts])

    def _repr_html_(self) -> str:
        tag = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (tag("th", n) + tag("td", html.escape(v)) for n, v in self._facts().items())
        return f"<b>StoredModel</b><table><tr>{'</tr><tr>'.join(rows)}</tr></table>"

    def _facts(self) -> dict[str, str]:
        task = "regression" if self.classes is None else "classification"
        facts = {
            "task": f"{task} of {words.listed(list(map(repr, self._record.targets)))}",
            "inputs": words.listed(self.inputs, 12),
            "terms": ", ".join(self._predictor.model.terms),
        }
        if self._tree is None:
            return facts
        data, figures = (
            self._tree.attrs["data"],
            summary.figures(self._tree[self._step].to_dataset()),
        )
        shown = (
            metric for metric in metrics.shown_in(metrics.View.SUMMARY) if metric.name in figures
        )
        facts["data"] = f"{summary.data_title(data)} ({data['rows']:,} rows)"
        return facts | {metric.name: cell(figures, metric) for metric in shown}

    def report(self, path: _Path, *, overwrite: bool = False) -> None:
        """Write the HTML page about the store, as the command `report` does."""
        if self._tree is None:
            raise InputError("A pickled model keeps no scores. Open its store, and report that.")
        output.write_report(self._tree, storage.place(path), overwrite)

    def export(self, path: _Path, *, last_layer: bool = False, overwrite: bool = False) -> None:
        """Write the model as one ONNX file, as the command `export` does."""
        output.write_onnx(self._record, storage.place(path), last_layer, overwrite)

    @property
    def inputs(self) -> Sequence[str]:
        """The names of the columns that the model needs."""
        return self._predictor.inputs

    @property
    def classes(self) -> HostArray | None:
        return self._predictor.labels if self._predictor.model.classifier else None

    def predict(self, table: Any) -> HostArray:
        return _flattened(Predictor.predictions(*self._predictor.read(table, stacklevel=2)))

    def predict_interval(self, table: Any, level: float = 0.9) -> tuple[HostArray, HostArray]:
        """Give the lower and upper ends of intervals that hold this share of the true values."""
        predictor, block = self._predictor.read(table, stacklevel=2)
        lower, upper = predictor.bounds(block, predictor.linked(block), level)
        return _flattened(lower), _flattened(upper)

    def explain(self, table: Any) -> pd.DataFrame:
        """Give a base and each column's contribution, which sum to the output before the link."""
        predictor, block = self._predictor.read(table, stacklevel=2)
        return Explainer(predictor).frame(Explainer(predictor).cells(block), table)

    def evaluate(self, table: Any, by: str | int | None = None) -> dict[str, Any]:
        """Score the model on a table that has its target, and measure the inputs' drift.

        Returns the metrics by name, `rows`, `drift` and `notes`. Given a column `by`, it also
        returns under that key the metrics for each of the column's values.
        """
        return in_memory.evaluated(self._record, self._predictor, frames.as_pandas(table), by)

    def predict_proba(self, table: Any) -> HostArray:
        """Give each row's probabilities, with a column for each of `classes`."""
        if self.classes is None:
            raise InputError("This model is a regression, and has no probabilities. Use predict.")
        return Predictor.linked(*self._predictor.read(table, stacklevel=2))


def _flattened(values: HostArray) -> HostArray:
    return values[:, 0] if values.shape[1:] == (1,) else values
