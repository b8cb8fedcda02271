"""The table of metrics, which the store, the printed summary, the sweeps and the report all read.

To give fits a new metric, add one entry to `METRICS`. A replay's metrics have entries here too,
but are computed as the rows go by, in `stream.prequential`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Any

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.objectives.objective import ClassObjective, named
from pipeline.scoring.scores import ClassScore, Score
from pipeline.settings.kinds import OBJECTIVES


class Task(Flag):
    """A kind of supervised problem, or several joined by `|`."""

    REGRESSION = auto()
    BINARY = auto()
    MULTICLASS = auto()
    CLASSIFICATION = BINARY | MULTICLASS
    ANY = REGRESSION | CLASSIFICATION

    @classmethod
    def of(cls, classes: int | None) -> "Task":
        return cls.REGRESSION if not classes else cls.BINARY if classes == 2 else cls.MULTICLASS


class View(Flag):
    """A table that shows metrics. The store and --json hold all of them, shown or not."""

    NONE = 0
    SUMMARY = auto()  # printed at the end of a run, with a column for each step
    SWEEP = auto()  # printed and in the report, with a row for each point of a grid
    REPORT = auto()  # of one fit or replay, beside the baselines
    ALL = SUMMARY | SWEEP | REPORT


@dataclass(frozen=True)
class Evaluation:
    """A fit's scores on its test rows, with what the training rows tell of the targets."""

    score: Score
    training_mean: HostArray  # of each target, or the share of each class
    training_scale: HostArray  # of each target


# What a trivial model scores: another metric's name, a constant, or a function of the confusion
# matrix (true × predicted). Of two classes, the positive one is second in that.
Baseline = str | float | Callable[[HostArray], float]


@dataclass(frozen=True)
class Metric:
    """One number that judges a step: how it is computed, stored and shown."""

    name: str  # in the store and in --json
    title: str  # in the report
    tasks: Task = Task.ANY  # whose fits may have it
    # Gives None for a fit that lacks the metric, and NaN where it is undefined.
    of_fit: Callable[[Evaluation], float | None] | None = None
    baselines: Mapping[str, Baseline] = field(default_factory=dict)  # by the words for each
    views: View = View.ALL
    format: str = ".4f"  # in the printed summary


def of_fit(task: Task, evaluation: Evaluation) -> dict[str, float]:
    """Compute every metric that a fit has, by name."""
    values = {m.name: m.of_fit(evaluation) for m in METRICS if m.of_fit and task in m.tasks}
    return {name: value for name, value in values.items() if value is not None}


def on_new_ids(task: Task, evaluation: Evaluation) -> dict[str, float]:
    """Compute the metrics that a fit also gives for ids that it has not seen, by their names."""
    figures = of_fit(task, evaluation)
    return {f"unseen_{name}": figures[name] for name in _ON_NEW_IDS if name in figures}


def names_for_fits(task: Task) -> list[str]:
    """List the metrics that a fit of this task may have."""
    return [metric.name for metric in METRICS if metric.of_fit and task in metric.tasks]


def cross_validated(name: str) -> tuple[str, str]:
    """Name a metric's mean over the folds, and its standard deviation."""
    return f"cv_{name}", f"cv_{name}_std"


def shown_in(view: View) -> list[Metric]:
    """List the metrics that a table shows, each followed by those that are its baselines."""
    shown = {metric.name: metric for metric in METRICS if view in metric.views}
    names = (name for metric in METRICS for name in (metric.name, *metric.baselines.values()))
    return [shown[name] for name in dict.fromkeys(names) if name in shown]


def positive_share(confusion: HostArray) -> float:
    """Compute the share of the rows in the second class, which is the precision of guessing."""
    return float(confusion[1].sum() / confusion.sum())


def _chance_recall(confusion: HostArray) -> float:
    return 1 / int((confusion.sum(axis=1) > 0).sum())


def _standardised_mse(fit: Evaluation) -> float:
    return float(np.mean(fit.score.main.mse / fit.training_scale**2))


def _ratio(name: str, title: str, views: View = View.ALL, **others: Any) -> Metric:
    """Make the entry for one of `Score.ratios`, which a fit has or lacks by its settings."""

    def quotient(fit: Evaluation) -> float | None:
        if name not in fit.score.ratios:
            return None
        total, divisor = fit.score.ratios[name]
        return float(total / divisor) if divisor else math.nan

    return Metric(name, title, of_fit=quotient, views=views, **others)


def _at_threshold(figure: str) -> Metric:
    """Make the entry for a figure of the positive class that only a moved decision gets."""
    title = f"{figure.capitalize()} of the positive class"
    return replace(_ratio(f"positive_{figure}", title, View.ALL), tasks=Task.BINARY)


def _with_weights(name: str, tasks: Task, figure: Callable[[Any], float]) -> Metric:
    """Make the entry for a figure of `Score.main` that only rows with weights get."""

    def if_weighted(fit: Evaluation) -> float | None:
        return figure(fit.score.main) if fit.score.has_weights else None

    title = f"{name.replace('_', ' ').capitalize()}, with the rows' weights"
    return Metric(f"weighted_{name}", title, tasks, if_weighted, views=View.NONE)


def _positive_weight(score: ClassScore) -> float:
    assert score.ranking
    return float(score.ranking.counts[:, 1].sum() / score.ranking.counts.sum())


def _objectives_own(classes: bool) -> dict[str, str]:
    """Give the titles of the metrics that the objectives for classes have, or those for values."""
    kinds = (kind for kind in map(named, OBJECTIVES) if issubclass(kind, ClassObjective) == classes)
    return {name: title for kind in kinds for name, title in kind.metric_titles.items()}


_ON_NEW_IDS = {
    "accuracy": "Accuracy",
    "auc": "Area under the ROC curve",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "r2": "R²",
}
_LAST, _MEAN = "repeating the last label", "always the mean"
_RECENT, _CYCLE = "the recent mean", "the same time one cycle ago"
_ALONE = "the best rule on earlier labels alone"
_PRINTED, _UNSWEPT = View.SUMMARY | View.SWEEP, View.SUMMARY | View.REPORT

# A sweep stores its metrics in this order, along the dimension `figure`.
METRICS: tuple[Metric, ...] = (
    Metric("seconds", "Seconds in all", views=View.SUMMARY, format=".2f"),
    # Classification
    Metric(
        "accuracy",
        "Accuracy",
        Task.CLASSIFICATION,
        lambda fit: fit.score.main.accuracy,
        {
            "always the commonest class": "majority_accuracy",
            _LAST: "no_change_accuracy",
            _ALONE: "labels_alone_accuracy",
        },
    ),
    Metric(
        "balanced_accuracy",
        "Balanced accuracy",
        Task.CLASSIFICATION,
        lambda fit: fit.score.main.balanced_accuracy,
        {"chance": _chance_recall},
        View.REPORT,
    ),
    Metric(
        "majority_accuracy",
        "Accuracy of always the commonest class",
        Task.CLASSIFICATION,
        lambda fit: fit.score.main.accuracy_of(fit.training_mean),
        views=_PRINTED,
    ),
    Metric("decision_threshold", "Threshold on the positive class's probability", views=_UNSWEPT),
    _at_threshold("precision"),
    _at_threshold("recall"),
    Metric("no_change_accuracy", f"Accuracy of {_LAST}", views=_PRINTED),
    Metric("labels_alone_accuracy", f"Accuracy of {_ALONE}", views=_PRINTED),
    Metric(
        "auc",
        "Area under the ROC curve",
        Task.BINARY,
        lambda fit: fit.score.main.ranking.auc(),
        {"chance": 0.5},
    ),
    Metric(
        "average_precision",
        "Area under the precision-recall curve",
        Task.BINARY,
        lambda fit: fit.score.main.ranking.average_precision(),
        {"chance": positive_share},
        _UNSWEPT,
    ),
    _with_weights("auc", Task.BINARY, lambda score: score.ranking.auc()),
    _with_weights(
        "average_precision", Task.BINARY, lambda score: score.ranking.average_precision()
    ),
    _with_weights("positive_share", Task.BINARY, _positive_weight),
    Metric("kappa", "κ", baselines={"chance": 0.0}, views=_UNSWEPT),
    Metric("kappa_temporal", "κ-temporal", baselines={_LAST: 0.0}, views=_UNSWEPT),
    *(_ratio(name, title, _UNSWEPT) for name, title in _objectives_own(classes=True).items()),
    _with_weights("accuracy", Task.CLASSIFICATION, lambda score: score.accuracy),
    Metric("frozen_accuracy", "Accuracy if no more labels arrive", views=_UNSWEPT),
    Metric("new_accuracy", "Accuracy on this run's rows", views=_UNSWEPT),
    # Regression
    Metric(
        "deviance_explained",
        "Share of the deviance explained",
        Task.REGRESSION,
        lambda fit: fit.score.rates and fit.score.rates.deviance_explained(),
        {"one rate for all scored rows": 0.0},
    ),
    Metric(
        "gini",
        "Gini coefficient of the predicted rates",
        Task.REGRESSION,
        lambda fit: fit.score.rates and fit.score.rates.gini(),
        {"chance": 0.0},
    ),
    *(
        _ratio(name, title, tasks=Task.REGRESSION, format=".5g")
        for name, title in _objectives_own(classes=False).items()
    ),
    Metric(
        "rmse",
        "RMSE (lower is better)",
        Task.REGRESSION,
        lambda fit: math.sqrt(fit.score.main.mse.mean()),
        {
            _MEAN: "mean_rmse",
            _RECENT: "recent_mean_rmse",
            _CYCLE: "last_cycle_rmse",
            _LAST: "no_change_rmse",
            _ALONE: "labels_alone_rmse",
        },
        format=".5g",
    ),
    _ratio(
        "mae",
        "Mean absolute error",
        tasks=Task.REGRESSION,
        baselines={_MEAN: "mean_mae", _LAST: "no_change_mae"},
        views=_UNSWEPT,
        format=".5g",
    ),
    Metric(
        "r2",
        "R²",
        Task.REGRESSION,
        lambda fit: float(fit.score.main.r2.mean()),
        {"the mean of the scored rows": 0.0},
        _UNSWEPT,
    ),
    Metric(
        "standardised_rmse",
        "RMSE of the standardised targets",
        Task.REGRESSION,
        lambda fit: math.sqrt(_standardised_mse(fit)),
        views=View.SWEEP,
    ),
    Metric(
        "standardised_mse",
        "Mean squared error of the standardised targets",
        Task.REGRESSION,
        _standardised_mse,
        views=View.NONE,
    ),
    Metric(
        "mean_rmse",
        f"RMSE of {_MEAN}",
        Task.REGRESSION,
        lambda fit: math.sqrt(fit.score.main.mse_of(fit.training_mean).mean()),
        views=_PRINTED,
        format=".5g",
    ),
    Metric("recent_mean_rmse", f"RMSE of {_RECENT}", views=View.SUMMARY, format=".5g"),
    Metric("last_cycle_rmse", f"RMSE of {_CYCLE}", views=View.SUMMARY, format=".5g"),
    Metric("no_change_rmse", f"RMSE of {_LAST}", views=_PRINTED, format=".5g"),
    Metric("labels_alone_rmse", f"RMSE of {_ALONE}", views=_PRINTED, format=".5g"),
    _with_weights("mse", Task.REGRESSION, lambda score: float(score.mse.mean())),
    Metric("frozen_rmse", "RMSE if no more labels arrive", views=_UNSWEPT, format=".5g"),
    Metric("new_rmse", "RMSE on this run's rows", views=_UNSWEPT, format=".5g"),
    *(
        Metric(f"unseen_{name}", f"{title} for ids that are new", views=_UNSWEPT, format=".5g")
        for name, title in _ON_NEW_IDS.items()
    ),
    # How the step went
    Metric("led_by_recent_labels", "Share of answers led by recent labels", views=View.SUMMARY),
    Metric("drifts", "Drifts found", views=View.SUMMARY, format=","),
    Metric("train_seconds", "Seconds to train", views=View.SWEEP),
    Metric("test_seconds", "Seconds to test", views=View.SWEEP),
    Metric("replay_seconds", "Seconds to replay", views=View.SWEEP),
    Metric("diverged_at", "Row at which the learner diverged", views=View.SWEEP),
)
