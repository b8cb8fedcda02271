"""What a fit found, and its group in the store."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.batch import mean_search
from pipeline.batch.calibration import Calibration
from pipeline.batch.scores import Score, ValueScore
from pipeline.data import words
from pipeline.data.features import Features, name_of
from pipeline.fitting import outliers
from pipeline.fitting.training import Training
from pipeline.model import datasets
from pipeline.numerics.arrays import HostArray

_ROC_POINTS = 1001
_CHOSEN = (
    *("solver", "precision", "neurons"),
    *("activation", "weights", "plasticity", "gamma", "scaling"),
)


@dataclass(frozen=True)
class FitResult:
    training: Training
    offered: Features  # with those that turned out constant
    score: Score
    feature_relevance: HostArray
    feature_effects: HostArray | None
    calibration: Calibration | None
    reasons: Sequence[str]
    layer_errors: Mapping[str, float]
    overrun: float  # seconds beyond the time budget, if above 0

    def dataset(self) -> xr.Dataset:
        split = self.training.blocks.raw.split
        arrays = dict(self._curves()) | dict(self._by_target())
        columns, relevance = zip(*self.relevance().items(), strict=True)
        arrays["relevance"] = xr.DataArray(list(relevance), {"column": datasets.labels(columns)})
        if self.feature_effects is not None:
            effects = self._by_column(self.feature_effects).values()
            arrays["effect"] = arrays["relevance"].copy(data=list(effects))
        dataset = self.training.model(self.calibration).assign({**self.figures(), **arrays})
        counts = {
            name: getattr(split, name) for name in ("train_rows", "test_rows", "unusable_rows")
        }
        return dataset.assign(counts).assign_attrs(
            method="fit",
            split=split.kind,
            leave_one_out=self.training.cross_validation,
            chosen={name: getattr(self.training.step, name) for name in _CHOSEN},
            reasons=list(self.reasons),
            constant_features=self._constant_features(),
            notes=list(self.notes()),
        )

    def figures(self) -> dict[str, float]:
        """The single numbers."""
        score, solution = self.score.main, self.training.solution
        if isinstance(score, ValueScore):
            standardised = float(np.mean(score.mse / self.training.blocks.target_scale**2))
            figures = {
                "rmse": math.sqrt(score.mse.mean()),
                "r2": float(score.r2.mean()),
                "standardised_rmse": math.sqrt(standardised),
                "standardised_mse": standardised,
                "mean_rmse": math.sqrt(score.mse_of(self.training.blocks.targets.mean).mean()),
            }
        else:
            figures = {"accuracy": score.accuracy, "balanced_accuracy": score.balanced_accuracy}
            figures["majority_accuracy"] = score.accuracy_of(self.training.blocks.targets.mean)
            if score.ranking:
                figures["auc"] = score.ranking.auc()
                figures["average_precision"] = score.ranking.average_precision()
        for name, (total, divisor) in self.score.ratios.items():
            figures[name] = total / divisor if divisor else math.nan
        figures["kept_neurons"] = len(solution.model.design.layer.bias)
        figures["rank"] = len(solution.singular_values)
        if len(solution.penalty) == 1:
            figures["penalty"] = float(solution.penalty[0])
        if self.training.means:
            figures["plasticity_mean"] = mean_search.MEANS[self.training.means.best]
        if missed := self.training.missed:
            figures |= {"missed": missed.estimate, "missed_bound": missed.bound}
        if excesses := self.training.excesses:
            figures["passes"] = len(excesses)
        return figures

    def relevance(self) -> dict[str, float]:
        return self._by_column(self.feature_relevance)

    def _by_column(self, values: HostArray) -> dict[str, float]:
        totals = dict.fromkeys(self.offered.sources, 0.0)
        sources = self.training.blocks.raw.features.sources
        for source, value in zip(sources, values, strict=True):
            totals[source] += value
        return totals

    def notes(self) -> Iterator[str]:
        if count := self.training.blocks.raw.split.unusable_rows:
            lacking = (
                "target" if self.training.blocks.raw.problem.weight is None else "target or weight"
            )
            yield f"Rows left out, as they have no {lacking}: {count:,}."
        if names := self._constant_features():
            yield f"Left out, as constant on the training rows: {words.listed(names)}."
        yield from self.training.notes()
        if isinstance(score := self.score.main, ValueScore):
            blocks, known = self.training.blocks, self.training.outliers.targets
            yield from outliers.in_test_targets(blocks.raw, blocks.targets, score.targets, known)
        problem, present = self.training.blocks.raw.problem, self.training.blocks.targets.varies
        if not present.all():
            absent = ", ".join(map(str, datasets.outputs(problem)[~present][:5]))
            fault = "No training row has the class" if problem.classes else "Constant in training:"
            yield f"{fault} {absent}."
        if self.overrun > 0:
            yield f"The fit took {self.overrun:.2g} s more than time_budget."

    def _constant_features(self) -> list[str]:
        kept = set(self.training.blocks.raw.features.names)
        used = set(self.training.blocks.raw.features.sources)
        # A date with no time of day lacks some waves, which is not worth a word.
        told = (f for f in self.offered if f[1] in ("value", "category") or f[0] not in used)
        return [name for name in map(name_of, told) if name not in kept]

    def _curves(self) -> Iterator[tuple[str, xr.DataArray]]:
        solution, score = self.training.solution, self.score.main
        yield "singular_value", xr.DataArray(solution.singular_values, dims="component")
        penalties = {"tried_penalty": solution.penalties}
        yield "loo_error", xr.DataArray(solution.loo_error.mean(axis=1), penalties)
        if self.training.step.solver in ("op", "trop"):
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
            for name, values in zip(
                ("sample_target", "sample_prediction"), score.sample, strict=True
            ):
                yield name, xr.DataArray(values, dims=("sample", "output"))
            return
        yield "confusion", datasets.confusion(score.confusion, self.training.blocks.raw.problem)
        if score.ranking and (roc := score.ranking.roc()):
            rates = np.linspace(0, 1, _ROC_POINTS)
            yield "roc", xr.DataArray(np.interp(rates, *roc), {"false_positive_rate": rates})
            yield (
                "precision_curve",
                xr.DataArray(score.ranking.precision_at(rates), {"recall": rates}),
            )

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
