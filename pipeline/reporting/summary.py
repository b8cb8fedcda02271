"""A run's figures for standard output, taken from what was stored."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from pipeline.sweeping.sweep_result import mean_and_error
from pipeline.system import console

_SHOWN = {
    "seconds": "{:.2f}",
    "accuracy": "{:.4f}",
    "auc": "{:.4f}",
    "average_precision": "{:.4f}",
    "no_change_accuracy": "{:.4f}",
    "majority_accuracy": "{:.4f}",
    "new_accuracy": "{:.4f}",
    "kappa": "{:.4f}",
    "kappa_temporal": "{:.4f}",
    "rmse": "{:.5g}",
    "no_change_rmse": "{:.5g}",
    "mean_rmse": "{:.5g}",
    "new_rmse": "{:.5g}",
    "mae": "{:.5g}",
    "r2": "{:.4f}",
    "log_loss": "{:.4f}",
    "led_by_recent_labels": "{:.4f}",
    "drifts": "{:,}",
}
_SWEPT = (
    *("accuracy", "auc", "no_change_accuracy", "majority_accuracy"),
    *("rmse", "standardised_rmse", "no_change_rmse", "mean_rmse"),
    *("train_seconds", "test_seconds", "replay_seconds", "diverged_at"),
)
_LISTED = ("lead_share", "quoted_accuracy")


def figures(step: xr.Dataset) -> dict[str, Any]:
    """Every single number of a step, and for a sweep the means at each point of its grid."""
    single: dict[str, Any] = {n: _number(a.item()) for n, a in _sorted(step) if a.ndim == 0}
    single |= {name: step[name].to_series().to_dict() for name in _LISTED if name in step}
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
                    point[key][name] = _number(value)
    return points


def _sorted(step: xr.Dataset) -> list[tuple[str, xr.DataArray]]:
    """A store gives its variables back in any order."""
    return [(name, step[name]) for name in sorted(map(str, step))]


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None


def print_json(summary: Mapping[str, Any]) -> None:
    print(json.dumps(summary, allow_nan=False))


def print_table(summary: Mapping[str, Any]) -> None:
    steps = summary["steps"]
    rows = [
        [metric, *(_cell(step, metric, style) for step in steps.values())]
        for metric, style in _SHOWN.items()
        if any(metric in step for step in steps.values())
    ]
    console.show(describe(summary["data"]), console.table(["", *steps], rows, "right"))
    for name, step in steps.items():
        if "points" in step:
            heading = f"{name}: means of the repetitions, ± standard error"
            console.show(heading, console.table(*sweep_cells(step["points"])))
        if quoted := step.get("quoted_accuracy"):
            listed = ", ".join(f"{label} {value:.4f}" for label, value in quoted.items())
            console.show(f"Accuracy as published, not measured here: {listed}")
        if "figure" in step:
            console.show(f"Figure: {step['figure']}")
    console.show(f"Store: {summary['store']}")


def describe(data: Mapping[str, Any]) -> str:
    kind = " (synthetic data)" if data["synthetic"] else ""
    classes = f" into {data['classes']} classes" if data["classes"] else ""
    return (
        f"{data['name']}{kind}: {data['rows']:,} rows, {data['inputs']} inputs, "
        f"{data['task']} of {data['target']!r}{classes}"
    )


def sweep_cells(points: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """A table's headers and rows."""
    shown = [name for name in _SWEPT if any(p["mean"].get(name) is not None for p in points)]
    rows = []
    for point in points:
        cells = list(map(str, point["settings"].values()))
        for name in shown:
            mean, error = point["mean"][name], point["standard_error"][name]
            spread = "" if (error or 0) < 1e-12 or name.endswith("seconds") else f" ± {error:.2g}"
            cells.append("" if mean is None else f"{mean:.4g}{spread}")
        rows.append(cells)
    return [name.replace("_", " ") for name in (*points[0]["settings"], *shown)], rows


def _cell(step: Mapping[str, float | None], metric: str, style: str) -> str:
    if metric not in step:
        return ""
    return "undefined" if step[metric] is None else style.format(step[metric])
