"""Render a report or an evaluation as one HTML page, charts and all. All text is escaped."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import matplotlib
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from pipeline.reporting.charts import Chart
from pipeline.reporting.contents import Gallery, Part, RunReport

# The reports of every release start with these lines.
_START = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="random-feature-pipeline">
"""
# Text stays text in the charts, so the browser's fonts draw any script. Names are not formulas.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9}


def is_report(content: bytes) -> bool:
    """Tell whether a file is one of these pages, which a new one may replace."""
    return content.replace(b"\r", b"").startswith(_START.encode())


def html(tree: xr.DataTree) -> str:
    """Render the report of a run from its store."""
    report = RunReport.of(tree)
    return rendered(report.title, report.overview, report.steps, report)


def rendered(
    title: str,
    overview: Sequence[Part],
    sections: Mapping[str, Sequence[Part]],
    report: RunReport | None = None,
) -> str:
    """Render a page. That of a `report` ends with the run's provenance and settings."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pipeline.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["drawn"] = _charts
    template = environment.get_template("report.html")
    return template.render(title=title, overview=overview, sections=sections, report=report)


def _charts(gallery: Gallery) -> list[tuple[Chart, str]]:
    """Draw a gallery's charts, and pair each with its image."""
    return [(chart, _svg_in_base64(chart)) for chart in gallery.charts]


def _svg_in_base64(chart: Chart) -> str:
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
            axis.set_major_locator(LogLocator(numticks=6))  # more would overlap
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
