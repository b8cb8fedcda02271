"""Draw the report's charts of a fit or a replay from its group in the store."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from numpy.typing import ArrayLike

from pipeline.scoring.metrics import positive_share
from pipeline.scoring.two_classes import positive_label, positive_last, positive_of

MOST_BARS = 20
_MOST_CLASSES = 30
_NUMBERED_CLASSES = 12
_MOST_TARGETS = 6
_LONGEST_LABEL = 28


@dataclass(frozen=True)
class Chart:
    """A chart is one picture in the report, with the function that draws it on Matplotlib axes."""

    title: str
    caption: str
    draw: Callable[[Axes], None]


def of_step(step: xr.Dataset) -> Iterator[Chart]:
    """Yield each chart for which the step has stored the data, in the report's order."""
    if "roc" in step:
        positive = positive_label(step)
        yield Chart("ROC", f"For the class {positive}. The dashes are chance.", partial(_roc, step))
        yield Chart("Precision and recall", "The dashes are chance.", partial(_precision, step))
    if "positive_histogram" in step:
        caption = "Each class's rows, by the probability that the model gave them."
        yield Chart("Scores of each class", caption, partial(_histograms, step))
    if "sample_target" in step:
        for target in step["output"].values[:_MOST_TARGETS]:
            caption = "Each point is the mean of a few test rows that lie close together here."
            draw = partial(_residuals, step.sel(output=target))
            yield Chart(f"Residuals of {target}", caption, draw)
    if "rows_seen" in step.dims and step.sizes["rows_seen"]:
        metric = "accuracy" if "window_accuracy" in step else "rmse"
        title = "Accuracy over time" if metric == "accuracy" else "Error over time"
        caption = "Each row is predicted before it is learned. Dotted lines mark drifts."
        yield Chart(title, caption, partial(_over_time, step, metric))
    if "confusion" in step:
        cut = f" Of the {_MOST_CLASSES} commonest classes." * (step.sizes["true"] > _MOST_CLASSES)
        caption = f"Rows, shaded by their share of the true class.{cut}"
        yield Chart("Confusion matrix", caption, partial(_confusion, step["confusion"]))
    if "lead_share" in step:
        caption = "The share of the answers that each of the learner's heads gave."
        yield Chart("Leading heads", caption, partial(_shares, step["lead_share"]))
    if float(step.get("dense_share", 1)):
        yield from _of_dense_layer(step)


def _of_dense_layer(step: xr.Dataset) -> Iterator[Chart]:
    alone = " For the dense layer alone." * bool(step.get("kept_grids", 0))
    if "relevance" in step and "importance" not in step:  # which is that of the whole model
        name = "effect" if "effect" in step else "relevance"
        caption = {
            "effect": "How much the outputs change when an input is shuffled.",
            "relevance": "The size of the weights on each input.",
        }[name] + f" The top {MOST_BARS}." * (step.sizes["column"] > MOST_BARS)
        yield Chart("Variable relevance", caption + alone, partial(_shares, step[name]))
    if "loo_error" in step and np.isfinite(step["loo_error"]).sum() > 1:
        caption = f"By {step.attrs['leave_one_out']}. The dashes mark the choice."
        yield Chart("Penalty curve", caption + alone, partial(_penalty, step))
    if "singular_value" in step and (step["singular_value"] > 0).any():
        caption = "Of the hidden matrix. The faster they fall, the better it compresses."
        yield Chart("Singular values", caption + alone, partial(_singular, step["singular_value"]))


def frontier(points: Mapping[str, tuple[float, float]], error: str, caption: str) -> Chart:
    """Chart the least error reached in a given time. `points` has (seconds, error) by label."""

    def draw(axes: Axes) -> None:
        ordered = sorted(points.items(), key=lambda item: item[1])
        seconds, errors = np.array([point for _, point in ordered]).T
        least = np.minimum.accumulate(errors)
        axes.step(seconds, least, where="post", c="grey", lw=1)
        axes.plot(seconds, errors, "o", ms=4)
        for (label, point), best in zip(ordered, least, strict=True):
            if point[1] == best or len(points) <= _NUMBERED_CLASSES:
                axes.annotate(short(label), point, (4, 4), textcoords="offset points", size=7)
        axes.margins(0.15)
        axes.set(xlabel="seconds", ylabel=error)

    return Chart("Error against time", caption, draw)


def _roc(step: xr.Dataset, axes: Axes) -> None:
    rates = [0, *step["false_positive_rate"].values]
    axes.plot(rates, [0, *step.get("weighted_roc", step["roc"]).values])
    axes.plot([0, 1], [0, 1], "k--", lw=0.8)
    axes.set(xlabel="false positive rate", ylabel="true positive rate")


def _precision(step: xr.Dataset, axes: Axes) -> None:
    axes.plot(step["recall"], step.get("weighted_precision_curve", step["precision_curve"]))
    chance = step.get("weighted_positive_share", positive_share(positive_last(step)))
    axes.axhline(float(chance), c="k", ls="--", lw=0.8)
    if "positive_recall" in step:
        axes.plot(step["positive_recall"], step["positive_precision"], "o", label="the decision")
        axes.legend(fontsize="small")
    axes.set(xlabel="recall", ylabel="precision", ylim=(0, 1.02))


def _histograms(step: xr.Dataset, axes: Axes) -> None:
    edges, positive = np.linspace(0, 1, step.sizes["probability_bin"] + 1), positive_of(step)
    sides = ("negative", 1 - positive, "C0"), ("positive", positive, "C3")
    for side, output, colour in sides:
        shares, label = step[f"{side}_histogram"], f"class {short(step['output'].values[output])}"
        axes.stairs(shares, edges, fill=True, color=colour, alpha=0.15)
        axes.stairs(shares, edges, color=colour, lw=1.2, label=label)
    axes.legend(fontsize="small", loc="upper center", ncols=2)
    axes.set(xlabel=f"probability of class {short(positive_label(step))}", xlim=(0, 1))
    axes.set(ylabel="share of the class", yscale="log", ymargin=0.2)


def _residuals(step: xr.Dataset, axes: Axes) -> None:
    predicted = step["sample_prediction"]
    axes.plot(predicted, step["sample_target"] - predicted, ".", ms=3, alpha=0.5)
    axes.axhline(0, c="k", ls="--", lw=0.8)
    axes.set(xlabel="prediction", ylabel="target − prediction")


def _over_time(step: xr.Dataset, metric: str, axes: Axes) -> None:
    lines = {
        f"window_{metric}": ("recent rows", "C0-", 0.7),
        f"cumulative_{metric}": ("all rows so far", "C1-", 1.6),
        f"no_change_cumulative_{metric}": ("repeating the last label", "k--", 0.8),
    }
    dated = "time_seen" in step.coords and step["time_seen"].notnull().all()
    seen, drifts = ("time_seen", "drift_time") if dated else ("rows_seen", "drift_row")
    for name, (label, style, width) in lines.items():
        axes.plot(step[seen], step[name], style, lw=width, label=label)
    for start in step[drifts].values:
        axes.axvline(start, c="grey", ls=":", lw=0.6, zorder=0)
    axes.legend(fontsize="small")
    axes.set(xlabel=step.attrs["time"] if dated else "rows seen", ylabel=metric)
    if step[seen].dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))


def _confusion(confusion: xr.DataArray, axes: Axes) -> None:
    shown = np.sort(np.argsort(-confusion.values.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    counts, names = confusion.values[np.ix_(shown, shown)], confusion["true"].values[shown]
    shares = counts / np.maximum(confusion.values[shown].sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    labels, size = list(map(short, names)), 9 if len(shown) <= _NUMBERED_CLASSES else 6
    digits = 9 if len(shown) <= 5 else 7
    turned = 90 * (sum(map(len, labels)) > 40)
    axes.set_xticks(range(len(shown)), labels, rotation=turned, size=size)
    axes.set_yticks(range(len(shown)), labels, size=size)
    for (row, column), count in np.ndenumerate(counts) if len(shown) <= _NUMBERED_CLASSES else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{count:,.0f}", ha="center", va="center", c=colour, size=digits)
    axes.grid(False)
    axes.set(xlabel="predicted", ylabel="true")


def _shares(values: xr.DataArray, axes: Axes) -> None:
    largest = (values.to_series() / (float(values.sum()) or 1)).nlargest(MOST_BARS)[::-1]
    bars(axes, largest.index, largest)
    axes.set(xlabel="share")


def _penalty(step: xr.Dataset, axes: Axes) -> None:
    errors = step["loo_error"]
    axes.semilogx(step["tried_penalty"], errors.where(errors <= 2 * errors[-1]))
    for penalty in np.ravel(step["penalty" if "penalty" in step else "target_penalty"]):
        axes.axvline(penalty, c="k", ls="--", lw=0.8)
    axes.set(xlabel="penalty", ylabel="leave-one-out error")


def _singular(values: xr.DataArray, axes: Axes) -> None:
    axes.semilogy(1 + np.arange(len(values)), values.where(values > 0))
    axes.set(xlabel="component", ylabel="singular value")


def bars(axes: Axes, labels: Collection[object], lengths: ArrayLike, **style: Any) -> None:
    """Draw a horizontal bar for each label, from the bottom up."""
    axes.barh(range(len(labels)), lengths, **style)
    axes.set_yticks(range(len(labels)), list(map(short, labels)), size=8)


def short(label: object) -> str:
    text = "".join(filter(str.isprintable, str(label)))
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
