"""Turn a trained and tested fit into its figures, its notes and its group in the store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.terms.dense.algebra import mean_search
from pipeline.scoring import metrics
from pipeline.scoring.scores import Score, ValueScore
from pipeline.data import timeline, words
from pipeline.data.features import Features, name_of
from pipeline.data.problem import Problem
from pipeline.fitting import testing as scoring
from pipeline.fitting import conformal
from pipeline.fitting.explaining.explanation import Explanation
from pipeline.fitting.fold_scores import FoldScores
from pipeline.terms.dense.training import Training
from pipeline.scoring import two_classes
from pipeline.model import datasets, residuals
from pipeline.terms.grids.term import Blend
from pipeline.model.intervals import Intervals
from pipeline.model.links import Link
from pipeline.numerics.arrays import HostArray

_CHOSEN = (
    *("solver", "precision", "neurons"),
    *("activation", "weights", "plasticity", "gamma", "scaling"),
)
# The single numbers that describe the training. Each function gives None for a fit without one.
_TRAINING_FIGURES: dict[str, Callable[[Training], float | None]] = {
    "kept_neurons": lambda fit: len(fit.solution.model.design.layer.bias),
    "rank": lambda fit: len(fit.solution.singular_values),
    "penalty": lambda fit: fit.solution.penalty.item() if len(fit.solution.penalty) == 1 else None,
    "plasticity_mean": lambda fit: mean_search.MEANS[fit.means.best] if fit.means else None,
    "missed": lambda fit: fit.missed.estimate if fit.missed else None,
    "missed_bound": lambda fit: fit.missed.bound if fit.missed else None,
    "passes": lambda fit: len(fit.excesses) or None,
}
# Those that describe its terms.
_TERM_FIGURES: dict[str, Callable[[Blend | None], float]] = {
    "kept_grids": lambda blend: blend.gridded.cells.grids if blend else 0,
    "kept_cells": lambda blend: len(blend.gridded.cells) if blend else 0,
    "dense_share": lambda blend: float(blend.dense_share.mean()) if blend else 1.0,
}


@dataclass(frozen=True)
class NewIdScores:
    """How a fit's fallback did on the rows of ids that it had not seen."""

    column: str
    evaluation: metrics.Evaluation


@dataclass(frozen=True)
class FitResult:
    """A fit's model, with its scores on the test rows and the reasons for its choices."""

    training: Training
    model: xr.Dataset  # its variables in the store
    offered: Features  # all the features, even those left out as constant
    varying: Features
    score: Score
    feature_relevance: HostArray
    feature_effects: HostArray | None
    link: Link | None
    reasons: Sequence[str]
    layer_errors: Mapping[str, float]
    overrun: float  # seconds beyond the time budget, if above 0
    blend: Blend | None = None
    explanation: Explanation | None = None
    folds: FoldScores | None = None
    intervals: Intervals | None = None
    new_ids: NewIdScores | None = None

    def dataset(self) -> xr.Dataset:
        """Build the fit's group in the store."""
        split = self.training.blocks.raw.split
        arrays = dict(self._curves()) | dict(self._by_target())
        columns, relevance = zip(*self.relevance().items(), strict=True)
        arrays["relevance"] = xr.DataArray(list(relevance), {"column": datasets.labels(columns)})
        if self.feature_effects is not None:
            effects = self._by_column(self.feature_effects).values()
            arrays["effect"] = arrays["relevance"].copy(data=list(effects))
        dataset = self.model.assign({**self.figures(), **arrays})
        if self.intervals:
            dataset.update(self.intervals.variables())
        if self.explanation:
            explained = self.explanation.variables(self.training.blocks.raw.columns, columns)
            dataset = dataset.reindex(column=explained["column"], fill_value=0.0)
            dataset = dataset.assign(explained.data_vars).assign_attrs(explained.attrs)
        if self.folds:
            by_fold = self.folds.variables()
            dataset = dataset.assign(by_fold.data_vars).assign_attrs(by_fold.attrs)
        chosen = {name: getattr(self.training.step, name) for name in _CHOSEN}
        counts = {
            name: getattr(split, name) for name in ("train_rows", "test_rows", "unusable_rows")
        }
        return dataset.assign(counts).assign_attrs(
            self.training.blocks.raw.problem.named_positive
            | ({"tested_after": split.after} if split.after else {}),
            method="fit",
            split=split.kind,
            split_rule=split.rule,
            leave_one_out=self.training.cross_validation,
            chosen=chosen | {"grids": int(dataset["kept_grids"])},
            reasons=list(self.reasons),
            constant_features=self._constant_features(),
            notes=list(self.notes()),
        )

    def figures(self) -> dict[str, float]:
        """Compute the fit's single numbers: its metrics, then those that describe its training."""
        blocks = self.training.blocks
        task = metrics.Task.of(blocks.raw.problem.class_count)
        evaluation = metrics.Evaluation(self.score, blocks.baseline, blocks.target_scale)
        described = {name: figure(self.training) for name, figure in _TRAINING_FIGURES.items()}
        described |= {name: figure(self.blend) for name, figure in _TERM_FIGURES.items()}
        figures = metrics.of_fit(task, evaluation) | (self.folds.figures() if self.folds else {})
        if self.new_ids:
            figures |= metrics.on_new_ids(task, self.new_ids.evaluation)
        return figures | {name: value for name, value in described.items() if value is not None}

    @staticmethod
    def figure_names(problem: Problem, folds: bool = False) -> list[str]:
        """List the single numbers that a fit of this problem may have."""
        names = metrics.names_for_fits(metrics.Task.of(problem.class_count))
        names += [each for name in names for each in metrics.cross_validated(name) if folds]
        return [*names, *_TRAINING_FIGURES, *_TERM_FIGURES]

    def relevance(self) -> dict[str, float]:
        """Sum the relevance of the features that come from each column of the table."""
        return self._by_column(self.feature_relevance)

    def _by_column(self, values: HostArray) -> dict[str, float]:
        totals = dict.fromkeys(self.offered.sources, 0.0)
        sources = self.training.blocks.raw.features.sources
        for source, value in zip(sources, values, strict=True):
            totals[source] += value
        return totals

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each thing about this fit that the user should know."""
        yield from self._split_notes()
        if self.new_ids:
            yield (
                f"The ids in {self.new_ids.column!r} carry the target, and most test rows share "
                "theirs with training rows. For new ids, expect the scores named unseen: those of "
                "a second model, which predicts such rows. To fit only that, set "
                f"groups={self.new_ids.column}."
            )
        yield from self.folds.notes() if self.folds else ()
        if names := self._constant_features():
            yield f"Left out, as constant on the training rows: {words.listed(names)}."
        columns, gridded = self.training.blocks.raw.columns, self.blend and self.blend.gridded
        if gridded and (names := [columns[p].name for p in gridded.codes if columns[p].identifier]):
            yield f"The grids do use {words.listed(names)}, as many rows share each value."
        yield from self.training.notes(not self.blend or bool(self.blend.dense_share.any()))
        if isinstance(self.score.main, ValueScore):
            yield from conformal.notes(self.intervals, self.training.blocks.raw.split.test_rows)
        problem, present = self.training.blocks.raw.problem, self.training.blocks.targets.varies
        if not present.all():
            absent = ", ".join(map(str, datasets.outputs(problem)[~present][:5]))
            fault = "No training row has the class" if problem.classes else "Constant in training:"
            yield f"{fault} {absent}."
        if self.overrun > 0:
            yield f"The fit took {self.overrun:.2g} s more than time_budget."

    def _split_notes(self) -> Iterator[str]:
        raw = self.training.blocks.raw
        split, problem = raw.split, raw.given or raw.problem
        if split.unusable_rows:
            target = "sound target" if problem.wild else "target"
            needed = {target: 0, "weight": problem.weight, "time": problem.time}
            lacking = " or ".join(name for name, column in needed.items() if column is not None)
            yield f"Rows left out, as they have no {lacking}: {split.unusable_rows:,}."
        if problem.weight is not None:
            name, idle = problem.table.names[problem.weight], split.test_rows - self.score.main.rows
            unscored = f" Test rows of weight 0 do not count: {idle:,}." * bool(idle)
            yield f"Every score is weighted by {name!r}.{unscored}"
        if split.by_values:
            yield "Some rows repeat others, so equal rows stay on one side of the split."
        if split.copies_stay:
            yield (
                "The scores are those of rows that the model learned: the test rows repeat nearly "
                "every training row. Test on other rows."
            )
        elif split.copies_of_tests:
            yield f"Training rows left out, as a test row repeats them: {split.copies_of_tests:,}."
        if split.rows_aside:
            yield (
                "Rows left out, as they are early in a test group or late in a training group: "
                f"{split.rows_aside:,}."
            )
        if split.early_share:
            yield (
                f"The scores are not those of a forecast, as {100 * split.early_share:.3g}% of "
                "test_data's rows are no later than the last training row."
            )
        if split.kind == "random":
            yield from timeline.order_notes(problem, "a random split")

    def _constant_features(self) -> list[str]:
        kept, used = set(self.varying.names), set(self.varying.sources)
        # A date with no time of day lacks some waves, which is not worth a word.
        told = (f for f in self.offered if f[1] in ("value", "category") or f[0] not in used)
        return [name for name in map(name_of, told) if name not in kept]

    def _curves(self) -> Iterator[tuple[str, xr.DataArray]]:
        solution, score = self.training.solution, self.score.main
        yield "singular_value", xr.DataArray(solution.singular_values, dims="component")
        penalties = {"tried_penalty": solution.penalties}
        yield "loo_error", xr.DataArray(solution.loo_error.mean(axis=1), penalties)
        if len(solution.widths) > 1:
            counts = {"tried_count": solution.widths}
            yield "count_loo_error", xr.DataArray(solution.width_errors, counts)
        if self.training.means:
            means = {"tried_mean": mean_search.MEANS}
            yield "mean_loo_error", xr.DataArray(self.training.means.errors, means)
        if self.layer_errors:
            layers = {"tried_layer": datasets.labels(list(self.layer_errors))}
            yield "layer_loo_error", xr.DataArray(list(self.layer_errors.values()), layers)
        if excesses := self.training.excesses:
            yield "excess", xr.DataArray(list(excesses), {"pass": 1 + np.arange(len(excesses))})
        if isinstance(score, ValueScore):
            yield from residuals.arrays(score.sample).items()
            return
        yield "confusion", datasets.confusion(score.confusion, self.training.blocks.raw.problem)
        assert self.link
        yield from two_classes.arrays(score, scoring.margins_of(self.link, self.training.blocks))

    def _by_target(self) -> Iterator[tuple[str, xr.DataArray]]:
        solution, score = self.training.solution, self.score.main
        if len(solution.penalty) > 1:
            yield "target_rmse", xr.DataArray(score.mse**0.5, dims="output")
            yield "target_r2", xr.DataArray(score.r2, dims="output")
            yield "target_penalty", xr.DataArray(solution.penalty, dims="output")
            yield (
                "target_loo_error",
                xr.DataArray(solution.loo_error, dims=("tried_penalty", "output")),
            )
