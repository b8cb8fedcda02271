"""Turn a trained and tested fit into its figures, its notes and its groups in the store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import xarray as xr

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.features import name_of
from pipeline.data.problem import Problem
from pipeline.data.splitting import time_order
from pipeline.fitting import conformal, testing
from pipeline.fitting.explaining.explanation import Explanation
from pipeline.fitting.fold_scores import FoldScores
from pipeline.fitting.forecast_baselines import BaselineErrors
from pipeline.fitting.learned_rows import LearnedRows
from pipeline.fitting.trainer import TrainedModel
from pipeline.model import groups, residuals
from pipeline.model.model import Model
from pipeline.scoring import bands, metrics, two_classes
from pipeline.store import best_step
from pipeline.store.model_groups import Groups
from pipeline.terms import learner
from pipeline.terms.learner import Report


@dataclass(frozen=True)
class FitResult:
    """A fit's model, with its scores on the test rows and the reasons for its choices."""

    trained: TrainedModel
    model: (
        Model  # as it is stored: with its intervals, and with `refit` not the one that was tested
    )
    learned: LearnedRows
    evaluation: metrics.Evaluation | None  # if it has test rows
    reports: Mapping[str, Report]  # of each kind of term that was trained
    explanation: Explanation | None
    held_back_loss: xr.DataArray | None  # as `best_step` lays it out
    folds: FoldScores | None = None
    on_new_ids: metrics.Evaluation | None = None  # of the model's fallback
    without_lags: metrics.Evaluation | None = None  # of its model for rows with no history
    baselines: BaselineErrors | None = None  # of a regression with a time
    overrun: float = 0.0  # seconds beyond the time budget, if above 0

    @property
    def raw(self) -> Blocks:
        return self.trained.fit.raw

    def model_groups(self) -> Groups:
        return groups.written(self.model, self.raw.columns, self.raw.problem.output_labels)

    def dataset(self) -> xr.Dataset:
        """Build the fit's own group in the store."""
        split, problem, reports = self.raw.split, self.raw.problem, self.reports.values()
        texts = (problem.table.names[position] for position in self.raw.texts)
        listed = list(dict.fromkeys([*self.raw.features.sources, *texts]))
        dataset = xr.Dataset(
            coords={"output": problem.output_labels, "column": words.labels(listed)}
        )
        parts = [report.variables for report in reports]
        parts += [self.folds.variables()] if self.folds else []
        parts += [self.explanation.variables(self.raw.columns, listed)] if self.explanation else []
        for part in parts:
            if "column" in part.dims:
                dataset = dataset.reindex(column=part["column"], fill_value=0.0)
            dataset = dataset.assign(part.data_vars).assign_attrs(part.attrs)
        counts = {n: getattr(split, n) for n in ("train_rows", "test_rows", "unusable_rows")}
        counts["learned_rows"] = self.learned.count
        if self.held_back_loss is not None:
            dataset[best_step.LOSS] = self.held_back_loss
        if self.model.intervals and self.evaluation:
            dataset["interval_coverage"] = self.model.intervals.coverage
        if problem.time is not None:
            dataset.attrs["time"] = problem.table.names[problem.time]
        if self.baselines and self.baselines.cycle:
            dataset.attrs["cycle"] = self.baselines.cycle
        return dataset.assign(self.figures() | counts | dict(self._curves())).assign_attrs(
            problem.named_positive | ({"tested_after": split.after} if split.after else {}),
            method="fit",
            split=split.kind,
            split_rule=split.rule,
            refit=split.refit,
            made_of=[
                report.summary
                for name, report in self.reports.items()
                if name in self.model.terms and report.summary
            ],
            chosen={"grids": 0}
            | {name: v for report in reports for name, v in report.chosen.items()},
            reasons=[*(why for report in reports for why in report.reasons), *self.trained.reasons],
            constant_features=self._constant_features(),
            notes=list(self.notes()),
        )

    def figures(self) -> dict[str, float]:
        """Compute the fit's single numbers: its metrics, then those that describe its training."""
        task = metrics.Task.of(self.raw.problem.class_count)
        figures = metrics.of_fit(task, self.evaluation) if self.evaluation else {}
        if self.folds:
            figures |= self.folds.figures()
        if self.baselines:
            figures |= self.baselines.figures
        if self.on_new_ids:
            figures |= metrics.on_new_ids(task, self.on_new_ids)
        if decision := self.trained.decision:
            figures["decision_threshold"] = decision.threshold
        described = _term_figures() | {
            n: v for r in self.reports.values() for n, v in r.figures.items()
        }
        return figures | {name: value for name, value in described.items() if value is not None}

    @staticmethod
    def figure_names(problem: Problem, folds: bool = False) -> list[str]:
        """List the single numbers that a fit of this problem may have."""
        names = metrics.names_for_fits(metrics.Task.of(problem.class_count))
        names += [each for name in names for each in metrics.cross_validated(name) if folds]
        return [*names, *["decision_threshold"] * (problem.class_count == 2), *_term_figures()]

    def relevance(self) -> dict[str, float]:
        """Give the stored `relevance` of each column, if a term reports any."""
        found = (report.variables.get("relevance") for report in self.reports.values())
        return next((dict(each.to_series()) for each in found if each is not None), {})

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each thing about this fit that the user should know."""
        problem, present = self.raw.problem, self.trained.fit.targets.targets.varies
        yield from self._split_notes()
        if self.model.fallback and self.on_new_ids:
            name = self.raw.columns[self.model.fallback.position].name
            yield (
                f"The ids in {name!r} carry the target, and most test rows share theirs with "
                "training rows. For new ids, expect the scores named unseen: those of a second "
                f"model, which predicts such rows. To fit only that, set groups={name}."
            )
        yield from self._lag_notes()
        yield from self.folds.notes() if self.folds else ()
        if names := self._constant_features():
            yield f"Left out, as constant on the training rows: {words.listed(names)}."
        idle = (self.raw.columns[p] for p in self.raw.texts if p not in self.model.positions)
        if names := [column.name for column in idle if column.is_prose]:
            yield f"Left out, as held-back rows show no gain from words: {words.listed(names)}."
        yield from self.trained.doubts()
        yield from (note for report in self.reports.values() for note in report.notes)
        yield from conformal.notes(self.model.intervals, self.raw.split.test_rows)
        if not present.all():
            absent = ", ".join(map(str, problem.output_labels[~present][:5]))
            fault = "No training row has the class" if problem.classes else "Constant in training:"
            yield f"{fault} {absent}."
        if self.overrun > 0:
            yield f"The fit took {self.overrun:.2g} s more than time_budget."

    def _lag_notes(self) -> Iterator[str]:
        if not ((lags := self.raw.problem.lags) and self.without_lags):
            return
        rmse = metrics.of_fit(metrics.Task.of(None), self.without_lags)["rmse"]
        yield (
            f"The scores are those of predictions {lags.horizon} ahead of the known targets. Rows "
            f"further ahead get a second model without lags, whose RMSE is {rmse:.4g}."
        )

    def _split_notes(self) -> Iterator[str]:
        raw = self.raw
        split, problem = raw.split, raw.given or raw.problem
        if problem.time_is_auto and problem.time is not None:
            yield (
                f"The rows follow {problem.table.names[problem.time]!r}, so the fit takes it as "
                "the time, and judges by later rows. For a random split, set time=none."
            )
        if split.unusable_rows:
            target = "sound target" if problem.wild else "target"
            needed = {target: 0, "weight": problem.weight, "time": problem.time, **problem.given}
            lacking = " or ".join(name for name, column in needed.items() if column is not None)
            yield f"Rows left out, as they have no {lacking}: {split.unusable_rows:,}."
        if problem.weight is not None and self.evaluation:
            name, idle = (
                problem.table.names[problem.weight],
                split.test_rows - self.evaluation.score.main.rows,
            )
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
            yield from time_order.notes(problem, "a random split")

    def _constant_features(self) -> list[str]:
        varying = self.raw.features[self.trained.fit.survey.inputs.varies]
        kept, used = set(varying.names), set(varying.sources)
        if self.raw.split.refit:
            for position, levels in self.model.levels.items():
                kept |= {name_of((self.raw.columns[position].name, "category", x)) for x in levels}
        # A date with no time of day lacks some waves, which is not worth a word.
        told = (f for f in self.raw.features if f[1] in ("value", "category") or f[0] not in used)
        return [name for name in map(name_of, told) if name not in kept]

    def _curves(self) -> Iterator[tuple[str, xr.DataArray]]:
        if not self.evaluation:
            return
        yield from bands.arrays(self.evaluation.score.tallies, self.raw.problem.outputs).items()
        score = self.evaluation.score.main
        if margins := testing.margins_of(self.trained.fit.targets):
            yield (
                "confusion",
                two_classes.confusion(score.confusion, self.raw.problem.output_labels),
            )
            yield from two_classes.arrays(score, margins)
            return
        yield from residuals.arrays(score.sample).items()
        if len(score.mse) > 1:
            yield "target_rmse", xr.DataArray(score.mse**0.5, dims="output")
            yield "target_r2", xr.DataArray(score.r2, dims="output")


def _term_figures() -> dict[str, float | None]:
    """List the figures of every kind of term, with the values that its absence gives them."""
    return {name: v for kind in learner.kinds().values() for name, v in kind.figures.items()}
