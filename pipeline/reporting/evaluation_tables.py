"""Lay out an evaluation's summary as tables of text, for the terminal and for its page."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pipeline.evaluating import drift
from pipeline.reporting.summary import working_point_tables
from pipeline.reporting.text_table import TextTable, cell
from pipeline.scoring.metrics import METRICS, Metric, View
from pipeline.system import console

Summary = Mapping[str, Any]
_MEAN_MAE = Metric("mean_mae", "Mean absolute error of the mean", views=View.NONE, format=".5g")
# For each value of --by, a table that must fit a terminal has these.
_BRIEF = ("accuracy", "majority_accuracy", "auc", "log_loss", "rmse", "mae", "mean_rmse")


def show(summary: Summary) -> None:
    """Print the summary on standard output."""
    tables = [_metrics(summary), *differences(summary)]
    for name, model in zip(model_names(summary), summary["models"], strict=True):
        tables += [replace(t, heading=f"{name}: {t.heading}") for t in of_model(summary, model)]
    for table in tables:
        console.show(table.heading, console.table(table.headers, table.rows, "right"))
    console.show(*drift_lines(summary), *requirement_lines(summary))


def title(summary: Summary) -> str:
    synthetic = " (synthetic data)" * summary["synthetic"]
    return f"{summary['data']}{synthetic}: {summary['rows']:,} rows"


def model_names(summary: Summary) -> list[str]:
    """Name each model as briefly as tells it from the others."""
    paths = [(model["store"], model["step"]) for model in summary["models"]]
    short = [(store.rstrip("/").rpartition("/")[2], step) for store, step in paths]
    return [
        f"{store} ({step})" for store, step in (short if len({*short}) == len(paths) else paths)
    ]


def differences(summary: Summary) -> Iterator[TextTable]:
    first, *others = model_names(summary)
    for name, found in zip(others, summary["differences"], strict=True):
        rows = [[m.name, *_difference(found[m.name])] for m in METRICS if m.name in found]
        headers = ["", "difference", "paired 95% interval", "beyond chance"]
        yield TextTable(headers, rows, f"{name} minus {first}")


def of_model(summary: Summary, model: Mapping[str, Any]) -> Iterator[TextTable]:
    """Yield a model's working points, and its figures for each value of --by."""
    yield from working_point_tables(model)
    if "by" in model:
        shown = [m for m in METRICS if m.name in model and m.name in _BRIEF]
        rows = [
            [_value(part["value"]), f"{part['rows']:,}", *(cell(part, m) for m in shown)]
            for part in model["by"]
        ]
        headers = [summary["by"], "rows", *(metric.name for metric in shown)]
        yield TextTable(headers, rows, f"For each value of {summary['by']!r}")


def drift_lines(summary: Summary) -> list[str]:
    compared = len(summary["drift"])
    calm = [f"No drift from the training rows in any of {compared:,} columns."] * bool(compared)
    return list(drift.notes(summary["drift"])) or calm


def requirement_lines(summary: Summary) -> Iterator[str]:
    for tested in summary["requirements"]:
        value = "undefined" if tested["value"] is None else f"{tested['value']:,.8g}"
        owner = f" for {tested['store']} ({tested['step']})" if "store" in tested else ""
        yield f"{'Met' if tested['met'] else 'Not met'}: {tested['requirement']}, at {value}{owner}"


def _metrics(summary: Summary) -> TextTable:
    models = summary["models"]
    shown = [m for m in (*METRICS, _MEAN_MAE) if any(m.name in model for model in models)]
    rows = [[metric.name, *(cell(model, metric) for model in models)] for metric in shown]
    return TextTable(["", *model_names(summary)], rows, title(summary))


def _difference(found: Mapping[str, float | None]) -> list[str]:
    middle, low, high = (found[name] for name in ("difference", "low", "high"))
    if middle is None or low is None or high is None:
        return ["undefined" if middle is None else f"{middle:+.4g}", "undefined", ""]
    return [f"{middle:+.4g}", f"{low:+.4g} to {high:+.4g}", "no" if low <= 0 <= high else "yes"]


def _value(value: object) -> str:
    return "(missing)" if value is None else str(value)
