"""Draw calibration and lift, from the test rows' bands of rising prediction."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from pipeline.reporting.charts import Chart, short
from pipeline.scoring.two_classes import positive_of

_MOST_TARGETS = 3


def of_step(step: xr.Dataset) -> Iterator[Chart]:
    """Yield both charts, if the step has bands: once for all classes, or for each target."""
    if "band_share" not in step:
        return
    bands = step[["band_share", "band_prediction", "band_target"]]
    if "confusion" not in step:
        for output in range(min(step.sizes["output"], _MOST_TARGETS)):
            name = step["output"].values[output]
            yield from _both(
                bands.isel(output=[output]), f" of {name}", " Per unit of any exposure.", "mean"
            )
        return
    if step.sizes["output"] == 2:
        bands = bands.isel(output=[positive_of(step)])
        which = f" For the class {short(bands['output'].item())}."
    else:
        bands = bands.dropna("output", how="all")
        some = bands.sizes["output"] < step.sizes["output"]
        which = f" The first {bands.sizes['output']} classes." * some
    yield from _both(bands, "", which, "share")


def _both(bands: xr.Dataset, of: str, which: str, quantity: str) -> Iterator[Chart]:
    caption = "Of rows with like predictions. The dashes are the ideal."
    yield Chart(f"Calibration{of}", caption + which, partial(_calibration, bands, quantity))
    # A ratio of means says nothing where they may differ in sign.
    relative = not (bands["band_target"] < 0).any()
    caption = f"The {quantity} among the rows that rank highest"
    caption += ", over that of all rows." if relative else ". The dashes are that of all rows."
    yield Chart(f"Lift{of}", caption + which, partial(_lift, bands, quantity, relative))


def _calibration(bands: xr.Dataset, quantity: str, axes: Axes) -> None:
    predicted = bands["band_prediction"].values
    axes.plot(predicted, bands["band_target"].values, ".-", lw=1)
    _legend(bands, axes)
    ends = np.nanmin(predicted), np.nanmax(predicted)
    axes.plot(ends, ends, "k--", lw=0.8)
    axes.set(xlabel=f"predicted {quantity}", ylabel=f"observed {quantity}")


def _lift(bands: xr.Dataset, quantity: str, relative: bool, axes: Axes) -> None:
    shares, targets = (bands[f"band_{name}"].values[::-1] for name in ("share", "target"))
    taken = np.where(np.isnan(shares), np.nan, np.nancumsum(shares, axis=0))
    means = np.nancumsum(shares * targets, axis=0) / taken
    if relative:
        means /= np.where(means[-1] > 0, means[-1], np.nan)
    axes.plot(taken, means, ".-", lw=1)
    _legend(bands, axes)
    axes.axhline(1 if relative else means[-1, 0], c="k", ls="--", lw=0.8)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="highest predictions", ylabel="lift" if relative else quantity, xlim=(0, 1.02))


def _legend(bands: xr.Dataset, axes: Axes) -> None:
    if len(names := list(map(short, bands["output"].values))) > 1:
        axes.legend(list(axes.lines), names, fontsize="small", ncols=1 + (len(names) > 5))
