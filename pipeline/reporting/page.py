"""The report: one HTML page, with its charts inside it. Every text passes through `_tag`."""

import base64
import io
import json
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any

import matplotlib
import xarray as xr
from matplotlib.figure import Figure

from pipeline.reporting import charts, figure, summary
from pipeline.reporting.charts import Chart
from pipeline.system import storage
from pipeline.system.storage import Place

_START = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="random-feature-pipeline">
"""
_HEAD = """<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem;
  color: #1c2430; background: #fff; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccd3dc }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid #e6eaef;
  vertical-align: top; overflow-wrap: break-word }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr));
  gap: 1.5rem }
figure { margin: 0 } img { width: 100% }
figcaption { color: #556070; font-size: .9em; height: 5em }
figcaption b { display: block; color: #1c2430; font-size: 1.1em } summary { cursor: pointer }
</style>
"""
# Text stays text in the charts, so the browser's fonts draw any script. Names are not formulas.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9}
_LAST, _COMMONEST = "repeating the last label", "always the commonest class"
# For each metric, its name and the stored figures that a model must beat.
_METRICS: dict[str, tuple[str, dict[str, str]]] = {
    "accuracy": ("Accuracy", {"majority_accuracy": _COMMONEST, "no_change_accuracy": _LAST}),
    "balanced_accuracy": ("Balanced accuracy", {"chance_recall": "chance"}),
    "auc": ("Area under the ROC curve", {"half": "chance"}),
    "average_precision": ("Area under the precision-recall curve", {"positives": "chance"}),
    "kappa": ("κ", {"zero": "chance"}),
    "kappa_temporal": ("κ-temporal", {"zero": _LAST}),
    "log_loss": ("Log loss (lower is better)", {}),
    "rmse": ("RMSE (lower is better)", {"mean_rmse": "always the mean", "no_change_rmse": _LAST}),
    "mae": ("Mean absolute error", {"mean_mae": "always the mean", "no_change_mae": _LAST}),
    "r2": ("R²", {"zero": "the mean of the scored rows"}),
    "new_accuracy": ("Accuracy on this run's rows", {}),
    "new_rmse": ("RMSE on this run's rows", {}),
}


class _Html(str):
    """Markup that is not to be escaped again."""


def is_report(path: Place) -> bool:
    return (storage.read(path, range(200)) or b"").replace(b"\r", b"").startswith(_START.encode())


def html(tree: xr.DataTree) -> str:
    data, settings = tree.attrs["data"], tree.attrs["settings"]["steps"]
    steps = {name: tree.children[name].to_dataset() for name in settings}
    title = data["name"] + " (synthetic data)" * data["synthetic"]
    body = [_tag("title", title), _tag("h1", title), _tag("p", summary.describe(data))]
    body += [_list(tree.attrs["notes"]), _charts(_frontier_of_fits(steps))]
    for name, step in steps.items():
        part = _sweep(step, settings[name]) if step.attrs["method"] == "sweep" else _step(step)
        body += [_tag("h2", name), *part]
    return _START + _HEAD + "\n".join([*body, *_provenance(tree.attrs)]) + "\n"


def _step(step: xr.Dataset) -> Iterator[_Html]:
    figures = summary.figures(step)
    if step.attrs["method"] == "fit":
        chosen = step.attrs["chosen"]
        what = (
            f"A fit of {figures['kept_neurons']:,} {chosen['activation']} neurons by the "
            f"{chosen['solver']} solver on {figures['train_rows']:,} rows, scored on "
            f"{figures['test_rows']:,} others (split: {step.attrs['split']})"
        )
    else:
        scored = f"scored on {figures['scored_rows']:,} rows"
        what = f"A replay by the learner {step.attrs['learner']}, {scored}"
    peak = step.attrs["peak_memory"]
    used = f", and at most {peak / 2**20:,.0f} MiB on a worker" if peak else ""
    yield _tag("p", f"{what}. It took {figures['seconds']:,.1f} s{used}.")
    baselines = figures | {"zero": 0, "half": 0.5}
    if "confusion" in step and (present := int((step["confusion"].values.sum(axis=1) > 0).sum())):
        baselines["chance_recall"] = 1 / present
        baselines["positives"] = charts.positive_share(step)
    rows = []
    for metric, (label, rivals) in _METRICS.items():
        if metric in figures:
            beside = (
                f"{_number(baselines[n])} for {w}" for n, w in rivals.items() if n in baselines
            )
            rows.append([label, _tag("b", _number(figures[metric])), "; ".join(beside)])
    yield _table(["Metric", "Model", "Baseline"], rows)
    yield _list([*step.attrs["notes"], *step.attrs.get("reasons", ())])
    yield _charts(charts.of_step(step))


def _sweep(step: xr.Dataset, settings: Mapping[str, Any]) -> Iterator[_Html]:
    points = summary.figures(step)["points"]
    yield _tag("p", f"A sweep: means of {step.sizes['repetition']} repetitions, ± standard error.")
    yield _list(step.attrs["notes"])
    drawn = [
        Chart(f"{y} against {x}".replace("_", " "), "", partial(figure.panel, step, x, y))
        for x, y in settings["plots"]
    ]
    timed = {", ".join(map(str, p["settings"].values())): p["mean"] for p in points}
    seconds = "replay_seconds" if "replay_seconds" in step else "train_seconds"
    yield _charts([*drawn, *_frontier(timed, seconds, "Of the grid's points, on one core.")])
    yield _table(*summary.sweep_cells(points))


def _frontier_of_fits(steps: Mapping[str, xr.Dataset]) -> Iterator[Chart]:
    fits = {n: summary.figures(step) for n, step in steps.items() if step.attrs["method"] == "fit"}
    return _frontier(fits, "seconds", "Of this run's fits, each on its own test rows.")


def _frontier(
    named: Mapping[str, Mapping[str, Any]], seconds: str, caption: str
) -> Iterator[Chart]:
    metric = "rmse" if any("rmse" in figures for figures in named.values()) else "accuracy"
    points = {
        name: (figures[seconds], figures[metric] if metric == "rmse" else 1 - figures[metric])
        for name, figures in named.items()
        if None not in (figures.get(seconds), figures.get(metric))
    }
    if len(points) > 1:
        yield charts.frontier(points, "RMSE" if metric == "rmse" else "error rate", caption)


def _provenance(root: Mapping[Any, Any]) -> Iterator[_Html]:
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
    yield _tag("h2", "Provenance")
    yield _table([], [[name, value] for name, value in facts.items() if value])
    keys = ("name", "kind", "use", "missing")
    columns = _table(keys, ([c[key] for key in keys] for c in root["columns"] if c["name"]))
    yield _tag("details", _tag("summary", "How each column was read"), columns)
    settings = json.dumps(root["settings"], indent=2, ensure_ascii=False)
    yield _tag("details", _tag("summary", "Every setting"), _tag("pre", settings))


def _charts(listed: Iterable[Chart]) -> _Html:
    figures = (
        _tag("figure", _tag("figcaption", _tag("b", chart.title), chart.caption), _image(chart))
        for chart in listed
    )
    return _tag("section", *figures)


def _image(chart: Chart) -> _Html:
    svg = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        canvas = Figure(figsize=(4.6, 3.4), layout="constrained")
        axes = canvas.add_subplot()
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
        chart.draw(axes)
        for axis in (a for a in (axes.xaxis, axes.yaxis) if a.get_scale() == "log"):
            axis.set_major_formatter("{x:g}")  # the usual labels are formulas
            axis.set_minor_formatter("")
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    encoded = base64.b64encode(svg.getvalue()).decode()
    return _Html(f'<img alt="{escape(chart.title)}" src="data:image/svg+xml;base64,{encoded}">')


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> _Html:
    head = _tag("tr", *(_tag("th", header) for header in headers))
    return _tag("table", head, *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))


def _list(items: Iterable[str]) -> _Html:
    return _tag("ul", *(_tag("li", item) for item in items))


def _tag(name: str, *children: object) -> _Html:
    inner = "".join(child if isinstance(child, _Html) else escape(str(child)) for child in children)
    return _Html(f"<{name}>{inner}</{name}>" * bool(children))


def _number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
