"""Draw a sweep's figure: a panel for each of its plots, with means and standard errors."""

import io
import itertools
from collections.abc import Iterator, Sequence

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pipeline.numerics.arrays import HostArray
from pipeline.sweeping.sweep_result import mean_and_error

_MARKERS = "osD^vPX"


def png(sweep: xr.Dataset, plots: Sequence[tuple[str, str]], title: str) -> bytes:
    """Draw an image with a panel for each (x, y) in `plots`."""
    across = min(len(plots), 2)
    down = -(-len(plots) // across)
    with matplotlib.rc_context({"text.parse_math": False}):  # names are users' text
        figure = Figure(figsize=(max(5.5 * across, 8), 4 * down), layout="constrained")
        for place, (x, y) in enumerate(plots, 1):
            panel(sweep, x, y, figure.add_subplot(down, across, place))
        count = sweep.sizes["repetition"]
        figure.suptitle(f"{title}: mean and standard error of {count} repetitions")
        figure.savefig(image := io.BytesIO(), format="png", dpi=90)
    return image.getvalue()


def panel(sweep: xr.Dataset, x: str, y: str, axes: Axes) -> None:
    """Plot the sweep's variable y against x: as bars, as curves over time, or as lines."""
    if y in sweep and x in sweep.variables:
        {"column": _bars, "rows_seen": _curves}.get(x, _lines)(axes, sweep, x, y)
    else:
        axes.set_title(f"This sweep does not measure {y} against {x}")
    if axes.get_legend_handles_labels()[1]:
        axes.legend(fontsize="small")
    axes.grid(alpha=0.3)


def _lines(axes: Axes, sweep: xr.Dataset, x: str, y: str) -> None:
    """Draw lines that run along x or, if x is a result, along the grid's last axis."""
    along = x if x in sweep.dims else sweep.attrs["axes"][-1]
    for (label, line), marker in zip(_series(sweep, along), itertools.cycle(_MARKERS)):
        places = line[x] if x == along else mean_and_error(line[x])[0]
        mean, error = mean_and_error(line[y])
        axes.errorbar(places.values, mean, error.fillna(0), marker=marker, ms=4, label=label)
    axes.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))


def _curves(axes: Axes, sweep: xr.Dataset, x: str, y: str) -> None:
    """Draw replays over time, with the no-change baseline and any published accuracies."""
    baselines: list[xr.DataArray] = []
    for label, line in _series(sweep, None):
        mean, error = mean_and_error(line[y])
        (drawn,) = axes.plot(line[x], mean, lw=1.2, label=label)
        axes.fill_between(line[x], mean - error, mean + error, color=drawn.get_color(), alpha=0.3)
        if f"no_change_{y}" in line and mean.notnull().any():
            baseline = line[f"no_change_{y}"].mean("repetition")
            if not any(np.allclose(baseline[-1], other[-1]) for other in baselines):
                baselines.append(baseline)
    for order, baseline in enumerate(baselines):
        axes.plot(sweep[x], baseline, "k--", lw=0.8, label=None if order else "no change")
    if y == "cumulative_accuracy" and "quoted" in sweep.dims:
        quoted = sweep["quoted_accuracy"].to_series().items()
        for (label, value), marker in zip(quoted, itertools.cycle(_MARKERS)):
            axes.plot(sweep[x][-1], value, marker, c="grey", ms=5, label=f"{label} (quoted)")
    # The first rows swing from end to end, and would flatten the rest.
    later = [v for line in axes.lines for v in _without_start(line.get_ydata())]
    if np.isfinite(later).any() and (span := np.nanmax(later) - np.nanmin(later)):
        axes.set_ylim(np.nanmin(later) - span / 20, np.nanmax(later) + span / 20)
    axes.set(xlabel="rows seen", ylabel=y.replace("_", " "))


def _bars(axes: Axes, sweep: xr.Dataset, x: str, y: str) -> None:
    """Draw each column's share of y, since the size of the weights differs between models."""
    series, places = list(_series(sweep, None)), np.arange(sweep.sizes[x])
    width = 0.8 / len(series)
    for order, (label, bars) in enumerate(series):
        mean, error = mean_and_error(bars[y] / bars[y].sum(x))
        offset = (order + 0.5) * width - 0.4
        axes.bar(places + offset, mean.fillna(0), width, yerr=error.fillna(0), label=label)
    axes.set_xticks(places, sweep[x].values, rotation=90)
    axes.set(ylabel=f"share of {y}")


def _without_start(values: ArrayLike) -> HostArray:
    return np.ravel(values)[np.size(values) // 20 :]


def _series(sweep: xr.Dataset, along: str | None) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield a label and a slice of the sweep for each point of the axes other than `along`."""
    names = [name for name in sweep.attrs["axes"] if name != along]
    for point in itertools.product(*(sweep[name].values.tolist() for name in names)):
        chosen = dict(zip(names, point, strict=True))
        words = (v if isinstance(v, str) else f"{name} {v}" for name, v in chosen.items())
        yield ", ".join(words), sweep.sel(chosen)
