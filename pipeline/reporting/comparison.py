"""Set the steps of a run side by side: their scores, and how much background each rejects."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from pipeline.reporting import summary
from pipeline.reporting.charts import Chart, short
from pipeline.reporting.text_table import TextTable, cell
from pipeline.scoring import metrics
from pipeline.scoring.two_classes import positive_label, positive_last
from pipeline.store import best_step

_EFFICIENCIES = (0.3, 0.5, 0.9)
# A rejection that rests on fewer rows than this is uncertain by more than a third.
_FEWEST_PASSING = 10


def tables(steps: Mapping[str, xr.Dataset]) -> Iterator[TextTable | str]:
    """Yield a table with a column for each step that has a model, if several do."""
    if len(steps) < 2:
        return
    figures = [summary.figures(step) for step in steps.values()]
    rows = [
        [metric.title, *(cell(own, metric) for own in figures)]
        for metric in metrics.shown_in(metrics.View.REPORT)
    ]
    for efficiency in _EFFICIENCIES:
        cells = (_rejection_at(efficiency, step) for step in steps.values())
        rows.append([f"Background rejection at {efficiency:.0%} efficiency", *cells])
    losses, taken = best_step.rivals(steps), best_step.chosen(steps)
    held_back = (f"{losses[name]:.4f}" if name in losses else "" for name in steps)
    rows.append(["Log loss on held-back training rows", *held_back])
    rows.append(["Seconds", *(f"{own['seconds']:,.1f}" for own in figures)])
    filled = [row for row in rows if any(row[1:])]
    yield TextTable(["", *steps], filled, bold_column=1 + list(steps).index(taken))
    why = "did best on the held-back rows" if len(losses) > 1 else "comes first"
    replays = any(step.attrs["method"] != "fit" for step in steps.values())
    scored = " A replay is scored on every row before it learns it, and a fit on its test rows."
    yield f"Without --step, predict takes {taken!r}, which {why}.{scored * replays}"


def charts(steps: Mapping[str, xr.Dataset]) -> Iterator[Chart]:
    """Yield the chart of rejection against efficiency, if several steps rank two classes."""
    ranked = {name: step for name, step in steps.items() if "false_positive_curve" in step}
    if len(ranked) > 1:
        signal = short(positive_label(next(iter(ranked.values()))))
        caption = (
            f"The signal is the class {signal}. Rejection is 1 over the share of the others that "
            f"pass. A curve ends where fewer than {_FEWEST_PASSING} of them do."
        )
        yield Chart("Background rejection", caption, partial(_draw, ranked))


def _rejection(step: xr.Dataset) -> xr.DataArray:
    passing, negatives = step["false_positive_curve"], positive_last(step)[0].sum()
    return 1 / passing.where(passing * negatives > _FEWEST_PASSING - 0.5)


def _rejection_at(efficiency: float, step: xr.Dataset) -> str:
    if "false_positive_curve" not in step:
        return ""
    found = float(_rejection(step).sel(recall=efficiency, method="nearest"))
    return "too few rows" if np.isnan(found) else f"{found:,.{2 if found < 100 else 0}f}"


def _draw(steps: Mapping[str, xr.Dataset], axes: Axes) -> None:
    for place, (name, step) in enumerate(steps.items()):
        dashes = ("-", "--", "-.", ":")[place % 4]  # since good models' curves nearly coincide
        axes.plot(step["recall"], _rejection(step), dashes, lw=1.3, label=short(name))
    chance = np.linspace(0.01, 1, 100)
    axes.plot(chance, 1 / chance, c="grey", lw=0.8, label="chance")
    axes.legend(fontsize="small")
    axes.set(xlabel="signal efficiency", ylabel="background rejection", yscale="log", xlim=(0, 1))
