"""Gather what an evaluation's page says, as the report's text, tables and charts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from pipeline.reporting import band_charts, charts, contents, page
from pipeline.reporting import evaluation_tables as tables
from pipeline.reporting.charts import Chart
from pipeline.reporting.contents import Gallery, Notes, Part
from pipeline.reporting.evaluation_tables import Summary


def html(summary: Summary, arrays: Sequence[xr.Dataset]) -> str:
    """Render the page from the summary that --json prints, and each model's arrays."""
    overview = [Notes([*tables.requirement_lines(summary), *summary["notes"]])]
    models = zip(tables.model_names(summary), summary["models"], arrays, strict=True)
    sections = {name: list(_model(summary, model, own)) for name, model, own in models}
    if summary["differences"]:
        sections["Differences"] = list(tables.differences(summary))
    if summary["drift"]:
        sections["Drift"] = [Notes(tables.drift_lines(summary)), *_drift(summary["drift"])]
    return page.rendered(f"Evaluation on {tables.title(summary)}", overview, sections)


def _model(summary: Summary, model: Mapping[str, Any], arrays: xr.Dataset) -> Iterator[Part]:
    yield f"Step {model['step']!r} of {model['store']}."
    yield contents.metrics_table(arrays, model)
    yield from tables.of_model(summary, model)
    share = {name: value for name, value in model.items() if name == "weighted_positive_share"}
    yield Gallery([*band_charts.of_step(arrays), *charts.of_step(arrays.assign(share))])


def _drift(drift: Mapping[str, Mapping[str, Any]]) -> Iterator[Part]:
    names = sorted(drift, key=lambda name: -drift[name]["score"])[: charts.MOST_BARS][::-1]

    def draw(axes: Axes) -> None:
        colours = ["C3" if drift[name]["flagged"] else "C0" for name in names]
        charts.bars(axes, names, [drift[name]["score"] for name in names], color=colours)
        axes.axvline(1, c="k", ls="--", lw=0.8)
        axes.set(xlabel="score")

    if drift[names[-1]]["score"]:
        caption = "From the first model's training rows. Past the dashes a column is flagged."
        yield Gallery([Chart("Drift by column", caption, draw)])
