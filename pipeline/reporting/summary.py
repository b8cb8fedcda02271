"""Read a run's figures from its store, and print them as tables or as JSON."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import xarray as xr

from pipeline.reporting.text_table import TextTable, cell
from pipeline.scoring import metrics, two_classes
from pipeline.scoring.scores import defined
from pipeline.sweeping.sweep_result import mean_and_error
from pipeline.system import console

_LISTED = ("lead_share", "quoted_accuracy")


def figures(step: xr.Dataset) -> dict[str, Any]:
    """Collect a step's single numbers and, for a sweep, the means at each point of its grid."""
    single: dict[str, Any] = {n: defined(a.item()) for n, a in _sorted(step) if a.ndim == 0}
    single |= {name: step[name].to_series().to_dict() for name in _LISTED if name in step}
    single |= {"folds": step.sizes["fold"]} if "fold" in step.sizes else {}
    if points := two_classes.working_points(step):
        single |= {"positive": two_classes.positive_label(step), **points}
    return single | {"points": _points(step)} if step.attrs["method"] == "sweep" else single


def _points(sweep: xr.Dataset) -> list[dict[str, Any]]:
    axes = sweep.attrs["axes"]
    labels = itertools.product(*(sweep[name].values.tolist() for name in axes))
    points: list[dict[str, Any]] = [
        {"settings": dict(zip(axes, point, strict=True)), "mean": {}, "standard_error": {}}
        for point in labels
    ]
    for name, values in _sorted(sweep):
        if values.dims == (*axes, "repetition"):
            for key, array in zip(("mean", "standard_error"), mean_and_error(values), strict=True):
                for point, value in zip(points, array.values.ravel().tolist(), strict=True):
                    point[key][name] = defined(value)
    return points


def _sorted(step: xr.Dataset) -> list[tuple[str, xr.DataArray]]:
    """List a step's variables by name, since a store gives them back in any order."""
    return [(name, step[name]) for name in sorted(map(str, step))]


def print_json(summary: Mapping[str, Any]) -> None:
    print(json.dumps(summary, allow_nan=False))


def print_table(summary: Mapping[str, Any], with_working_points: bool = True) -> None:
    steps = summary["steps"]
    rows = [
        [metric.name, *(cell(step, metric) for step in steps.values())]
        for metric in metrics.shown_in(metrics.View.SUMMARY)
        if any(metric.name in step for step in steps.values())
    ]
    console.show(describe(summary["data"]), console.table(["", *steps], rows, "right"))
    for name, step in steps.items():
        if "points" in step:
            heading = f"{name}: means of the repetitions, ± standard error"
            console.show(heading, console.table(*sweep_cells(step["points"])))
        points = working_point_tables(step) if with_working_points else ()
        for table in (*fold_tables(step), *points):
            console.show(f"{name}: {table.heading}", console.table(table.headers, table.rows))
        if quoted := step.get("quoted_accuracy"):
            listed = ", ".join(f"{label} {value:.4f}" for label, value in quoted.items())
            console.show(f"Accuracy as published, not measured here: {listed}")
        if "figure" in step:
            console.show(f"Figure: {step['figure']}")
    console.show(f"Store: {summary['store']}")


def data_title(data: Mapping[str, Any]) -> str:
    """Name the data with any version, and say so if it is synthetic."""
    version = "" if data.get("version") is None else f" (version {data['version']})"
    return f"{data['name']}{version}{' (synthetic data)' * data['synthetic']}"


def describe(data: Mapping[str, Any]) -> str:
    """Say in one line what the data holds and what is predicted."""
    classes = f" into {data['classes']} classes" if data["classes"] else ""
    return (
        f"{data_title(data)}: {data['rows']:,} rows, {data['inputs']} inputs, "
        f"{data['task']} of {data['target']!r}{classes}"
    )


def sweep_cells(points: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """Make the headers and rows of a sweep's table, with a row for each point of its grid."""
    swept = metrics.shown_in(metrics.View.SWEEP)
    names = [m.name for m in swept] + [f"cv_{m.name}" for m in swept if m.baselines]
    shown = [name for name in names if any(p["mean"].get(name) is not None for p in points)]
    rows = []
    for point in points:
        cells = list(map(str, point["settings"].values()))
        for name in shown:
            mean, error = point["mean"][name], point["standard_error"][name]
            spread = "" if (error or 0) < 1e-12 or name.endswith("seconds") else f" ± {error:.2g}"
            cells.append("" if mean is None else f"{mean:.4g}{spread}")
        rows.append(cells)
    return [name.replace("_", " ") for name in (*points[0]["settings"], *shown)], rows


def fold_tables(figures: Mapping[str, Any]) -> Iterator[TextTable]:
    """Yield the table of cross-validation, if there was any."""
    rows = [
        [names[0], *(cell(figures, metric, name) for name in names)]
        for metric in metrics.shown_in(metrics.View.SUMMARY)
        if (names := metrics.cross_validated(metric.name))[0] in figures
    ]
    if rows:
        heading = f"Cross-validation in {figures['folds']} folds of the training rows"
        yield TextTable(["", "mean", "standard deviation"], rows, heading)


def working_point_tables(figures: Mapping[str, Any]) -> Iterator[TextTable]:
    """Yield each table of working points among these figures."""
    headers = ["false positives", "threshold", "efficiency", "precision", "false rows"]
    for name, how in (("weighted_working_points", ", by weight"), ("working_points", "")):
        if name in figures:
            heading = f"Working points for the probability of {figures['positive']!r}{how}"
            yield TextTable(headers, list(map(_working_point_cells, figures[name])), heading)
            return


def _working_point_cells(point: Mapping[str, Any]) -> list[str]:
    rate, threshold, precision = (
        point[n] for n in ("false_positive_rate", "threshold", "precision")
    )
    if threshold is None:
        return [f"{100 * rate:g}%", f"too few negatives: needs {1 / rate:,.0f}", "", "", ""]
    # Five significant digits of the distance from 0 or 1, where good models' thresholds crowd.
    digits = 4 - math.floor(math.log10(max(min(threshold, 1 - threshold), 1e-12)))
    shares = f"{point['efficiency']:.4f}", "undefined" if precision is None else f"{precision:.4f}"
    return [f"{100 * rate:g}%", f"{threshold:.{digits}f}", *shares, f"{point['false_rows']:,.0f}"]
