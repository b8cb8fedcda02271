"""Gather what the report says about a stored run, as plain text, tables and charts."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import xarray as xr

from pipeline.reporting import band_charts, charts, column_charts, comparison, figure, summary
from pipeline.reporting.charts import Chart
from pipeline.reporting.text_table import TextTable
from pipeline.scoring import metrics, two_classes
from pipeline.store import models


@dataclass(frozen=True)
class Notes:
    """These sentences are shown as a list."""

    kind: ClassVar[str] = "notes"
    notes: Sequence[str]


@dataclass(frozen=True)
class Gallery:
    """These charts are shown side by side."""

    kind: ClassVar[str] = "gallery"
    charts: Sequence[Chart]


# The template shows a section's parts in order, and leaves out the empty ones. Text is a paragraph.
Part = str | TextTable | Notes | Gallery


@dataclass(frozen=True)
class RunReport:
    """This is everything that the page about a run shows."""

    title: str
    overview: Sequence[Part]
    steps: Mapping[str, Sequence[Part]]  # a section for each step, by its name
    provenance: TextTable
    columns: TextTable
    settings: str

    @classmethod
    def of(cls, tree: xr.DataTree) -> "RunReport":
        root, settings = tree.attrs, tree.attrs["settings"]["steps"]
        steps = {name: tree.children[name].to_dataset() for name in settings}
        with_models = models.with_models(tree)
        keys = ("name", "kind", "use", "missing")
        columns = [[column[key] for key in keys] for column in root["columns"] if column["name"]]
        return cls(
            title=summary.data_title(root["data"]),
            overview=[
                summary.describe(root["data"]),
                Notes(root["notes"]),
                *comparison.tables(with_models),
                Gallery([*comparison.charts(with_models), *_frontier_of_fits(steps)]),
            ],
            steps={name: list(_section(step, settings[name])) for name, step in steps.items()},
            provenance=_provenance(root),
            columns=TextTable(keys, columns),
            settings=json.dumps(root["settings"], indent=2, ensure_ascii=False),
        )


def _section(step: xr.Dataset, settings: Mapping[str, Any]) -> Iterator[Part]:
    return _sweep(step, settings) if step.attrs["method"] == "sweep" else _fit_or_replay(step)


def _fit_or_replay(step: xr.Dataset) -> Iterator[Part]:
    figures = summary.figures(step)
    yield _introduction(step, figures)
    yield metrics_table(step, figures)
    yield from summary.fold_tables(figures)
    yield from summary.working_point_tables(figures)
    yield Gallery(list(column_charts.of_fit(step)))
    yield Notes([*step.attrs["notes"], *step.attrs.get("reasons", ())])
    yield Gallery([*band_charts.of_step(step), *charts.of_step(step)])


def _introduction(step: xr.Dataset, figures: Mapping[str, Any]) -> str:
    if step.attrs.get("split") == "new rows":
        what = (
            f"A fit of {' and '.join(step.attrs['made_of'])} on {figures['earlier_rows']:,} "
            f"earlier rows, scored on {figures['test_rows']:,} new ones, which it then learned"
        )
    elif step.attrs["method"] == "fit":
        after = f", after {step.attrs['tested_after']}" if "tested_after" in step.attrs else ""
        scored = f"scored on {figures['test_rows']:,} others (split: {step.attrs['split']}{after})"
        trained = figures.get("earlier_rows", 0) + figures["train_rows"]
        what = (
            f"A fit of {' and '.join(step.attrs['made_of'])} on {trained:,} rows, "
            f"{scored if figures['test_rows'] else 'with none left to score it on'}"
        ) + ", which the stored model then learned too" * step.attrs["refit"]
    else:
        scored = f"scored on {figures['scored_rows']:,} rows"
        what = f"A replay by the learner {step.attrs['learner']}, {scored}"
    peak = step.attrs["peak_memory"]
    used = f", and at most {peak / 2**20:,.0f} MiB on a worker" if peak else ""
    return (
        f"{what}. It took {figures['seconds']:,.1f} s{used}." if figures["seconds"] else f"{what}."
    )


def metrics_table(step: xr.Dataset, figures: Mapping[str, Any]) -> TextTable:
    """Set each metric among the figures beside its baselines."""
    rows = [
        [metric.title, _number(figures[metric.name]), "; ".join(_baselines(metric, step, figures))]
        for metric in metrics.shown_in(metrics.View.REPORT)
        if metric.name in figures
    ]
    return TextTable(["Metric", "Model", "Baseline"], rows, bold_column=1)


def _baselines(
    metric: metrics.Metric, step: xr.Dataset, figures: Mapping[str, Any]
) -> Iterator[str]:
    """Put into words each of a metric's baselines that is known for this step."""
    for words, baseline in metric.baselines.items():
        if isinstance(baseline, str):
            if baseline in figures:
                yield f"{_number(figures[baseline])} for {words}"
        elif not callable(baseline):
            yield f"{_number(baseline)} for {words}"
        elif baseline is metrics.positive_share and "weighted_positive_share" in figures:
            yield f"{_number(figures['weighted_positive_share'])} for {words}"
        elif "confusion" in step and step["confusion"].any():
            yield f"{_number(baseline(two_classes.positive_last(step)))} for {words}"


def _sweep(step: xr.Dataset, settings: Mapping[str, Any]) -> Iterator[Part]:
    points = summary.figures(step)["points"]
    yield f"A sweep: means of {step.sizes['repetition']} repetitions, ± standard error."
    yield Notes(step.attrs["notes"])
    drawn = [
        Chart(f"{y} against {x}".replace("_", " "), "", partial(figure.panel, step, x, y))
        for x, y in settings["plots"]
    ]
    timed = {", ".join(map(str, p["settings"].values())): p["mean"] for p in points}
    seconds = "replay_seconds" if "replay_seconds" in step else "train_seconds"
    yield Gallery([*drawn, *_frontier(timed, seconds, "Of the grid's points, on one core.")])
    yield TextTable(*summary.sweep_cells(points))


def _frontier_of_fits(steps: Mapping[str, xr.Dataset]) -> Iterator[Chart]:
    fits = {n: summary.figures(step) for n, step in steps.items() if step.attrs["method"] == "fit"}
    return _frontier(fits, "seconds", "Of this run's fits, each on its own test rows.")


def _frontier(
    named: Mapping[str, Mapping[str, Any]], seconds: str, caption: str
) -> Iterator[Chart]:
    """Chart the error against the time, if at least two of these results have both."""
    metric = "rmse" if any("rmse" in figures for figures in named.values()) else "accuracy"
    points = {
        name: (figures[seconds], figures[metric] if metric == "rmse" else 1 - figures[metric])
        for name, figures in named.items()
        if None not in (figures.get(seconds), figures.get(metric))
    }
    if len(points) > 1:
        yield charts.frontier(points, "RMSE" if metric == "rmse" else "error rate", caption)


def _provenance(root: Mapping[Any, Any]) -> TextTable:
    data = root["data"]
    machines = {", ".join(f"{k}: {v}" for k, v in machine.items()) for machine in root["hardware"]}
    facts = {
        "Finished": root["created"],
        "Data": root["settings"]["data"]["source"],
        "Fingerprint": data["fingerprint"],
        "Credit": data["credit"],
        "Seeds": "; ".join(f"{n}: {', '.join(map(str, s))}" for n, s in root["seeds"].items()),
        "Workers": f"{len(root['hardware'])} ({'; '.join(sorted(machines))})",
        "Versions": ", ".join(f"{name} {version}" for name, version in root["versions"].items()),
    }
    return TextTable([], [[name, value] for name, value in facts.items() if value])


def _number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
