"""Draw the importance of a fit's columns, and the shapes of the main ones' effects."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes

from pipeline.reporting.charts import MOST_BARS, Chart, bars, short
from pipeline.scoring.two_classes import positive_of

_MOST_LINES = 4
_SETTINGS = {
    "number": "set to each value",
    "category": "set to each of its commonest categories",
    "date": "moved to each date",
    "weekday": "moved to each day of the week",
    "hour": "moved to each hour of the day",
}
# Matplotlib draws dates of the years 1 to 9999. These seconds leave room for its margins.
_DRAWN_DATES = -4e10, 2e11


def of_fit(step: xr.Dataset) -> Iterator[Chart]:
    """Yield the chart of importance and then one for each curve, if the fit has stored them."""
    if "importance" not in step:
        return
    table = step[["importance", "importance_error", "importance_group"]].to_dataframe()
    table = table.dropna().drop_duplicates("importance_group")
    top = table.nlargest(MOST_BARS, "importance")[::-1]
    loss, rows = step.attrs["importance_loss"], int(step["importance_rows"])

    def draw(axes: Axes) -> None:
        bars(axes, top["importance_group"], top["importance"], xerr=top["importance_error"])
        axes.axvline(0, c="k", lw=0.8)
        axes.set(xlabel=f"rise in the {loss}")

    caption = f"The rise in the loss on {rows:,} test rows when a column is shuffled, "
    caption += "± its standard error." + f" The top {MOST_BARS}." * (len(table) > MOST_BARS)
    yield Chart("Importance", caption, draw)
    for place in range(step.sizes.get("curve", 0)):
        curve = step.isel(curve=place)
        caption = f"The mean over test rows, {_SETTINGS[curve['dependence_kind'].item()]}."
        if step.sizes["output"] > _MOST_LINES:
            caption += f" The {_MOST_LINES} outputs that move most."
        yield Chart(f"Effect of {curve['curve'].item()}", caption, partial(_curve, curve))


def _curve(curve: xr.Dataset, axes: Axes) -> None:
    used = curve["dependence_at"].notnull().values
    at, means, labels = (curve[f"dependence{n}"].values[used] for n in ("_at", "", "_label"))
    kind, quantity = curve["dependence_kind"].item(), curve.attrs["dependence_of"]
    names = list(map(short, curve["output"].values))
    shown = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_LINES])
    if quantity == "probability" and len(names) == 2:
        shown = np.array([positive_of(curve)])
    if kind == "date" and _DRAWN_DATES[0] < at[0] and at[-1] < _DRAWN_DATES[1]:
        at = (1000 * at).astype("datetime64[ms]")
        axes.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    lines = axes.plot(at, means[:, shown], "o" if kind == "category" else ".-")
    if kind in ("category", "weekday"):
        ticked = list(map(short, labels))
        axes.set_xticks(at, ticked, rotation=90 * (sum(map(len, ticked)) > 40), size=8)
    if len(shown) > 1:
        axes.legend(lines, [names[output] for output in shown], fontsize="small")
    axes.set_xlabel(short(curve["curve"].item()) + ": hour" * (kind == "hour"))
    axes.set_ylabel(quantity if len(shown) > 1 else f"{quantity} of {names[shown[0]]}")
