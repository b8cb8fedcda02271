"""Run a fit that goes on from a stored one: learn its training rows, and test it on the others.

Unless the user names a split, all rows are test rows, which it then learns.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.fitting import going_on, surveying, testing
from pipeline.fitting.decision import Decision
from pipeline.fitting.explaining.explanation import Explanation, explain
from pipeline.fitting.explaining.probe import batch_rows
from pipeline.fitting.fit_result import FitResult
from pipeline.fitting.learned_rows import LearnedRows
from pipeline.fitting.trainer import TrainedModel
from pipeline.model import groups
from pipeline.model.evidence import Evidence
from pipeline.model.model import Model
from pipeline.numerics.moments import Moments
from pipeline.scoring.metrics import Evaluation
from pipeline.settings import Fit
from pipeline.store.model_groups import Groups
from pipeline.system.passes import Passes, timed_as
from pipeline.terms import later_categories, learner
from pipeline.terms.learner import FitContext, Report
from pipeline.terms.term import SECOND

_EXPLAINING = 0.03 * SECOND  # operations, that an explanation may take however few the rows
LOOKS = 20  # going on costs about as much as predicting each row so many times


@dataclass(frozen=True)
class EarlierFit:
    """This is the fit that goes on: its model, its step's group, and the rows that it learned."""

    model: Model
    step: xr.Dataset
    rows: int
    targets: Moments  # in case the model has kept no evidence


@dataclass(frozen=True, kw_only=True)
class ContinuedResult(FitResult):
    """This is the result of a fit that went on. No choice was made anew."""

    earlier: EarlierFit
    remarks: Sequence[str]
    with_gaps: Collection[str]  # the names of the inputs that earlier rows had gaps in

    def model_groups(self) -> Groups:
        columns = [replace(c, gaps=c.gaps or c.name in self.with_gaps) for c in self.raw.columns]
        return groups.written(self.model, columns, self.raw.problem.output_labels)

    def dataset(self) -> xr.Dataset:
        chosen = self.earlier.step.attrs.get("chosen", {})
        return super().dataset().assign(earlier_rows=self.earlier.rows).assign_attrs(chosen=chosen)

    def notes(self) -> Iterator[str]:
        yield from self.remarks
        if not self.raw.split.train_rows:
            yield "The scores are those of the earlier model, which had not learned these rows."
        if new := self._new_categories():
            yield f"New categories, each of which gains an effect of its own: {words.listed(new)}."
        yield from super().notes()

    def _new_categories(self) -> list[str]:
        old, new = (m.terms.get(later_categories.KIND) for m in (self.earlier.model, self.model))
        known = old.levels if old else {}
        return [
            f"{self.raw.columns[position].name}={name}"
            for position, names in (new.levels if new else {}).items()
            for name in sorted(names.keys() - known.get(position, {}).keys())
        ]

    def _constant_features(self) -> list[str]:
        return []


def fitted(
    passes: Passes,
    step: Fit,
    raw: Blocks,
    earlier: EarlierFit,
    remarks: Sequence[str],
    with_gaps: Collection[str],
) -> ContinuedResult:
    """Go on with the rows of `raw`, which has the columns of the earlier model."""
    split, model = raw.split, earlier.model.reading(raw.columns)
    learning = raw.all_training() if split.refit else raw
    survey = surveying.alone(passes, learning)
    with timed_as("continue", passes.seconds):
        stored = going_on.continued(passes, model, learning, earlier.targets, survey)
        if split.train_rows:  # the scores are those of a model that has not learned the test rows
            model = (
                going_on.continued(passes, model, raw, earlier.targets) if split.refit else stored
            )
    evidence = model.evidence or Evidence.guessed(earlier.targets)
    targets = going_on.scaled_targets(model, raw, evidence)
    fit = FitContext(passes, [step], targets, survey, None, math.inf, None)
    evaluation, explanation = _tested(fit, model, earlier) if split.test_rows else (None, None)
    trained = TrainedModel(model, fit, {}, {}, {}, [], np.zeros(1), None, None, _decision(fit))
    assert stored.evidence
    count = earlier.rows + learning.split.train_rows
    return ContinuedResult(
        trained,
        stored,
        LearnedRows(count, survey.table_rows, stored.evidence.baseline),
        evaluation,
        _reports(stored, earlier.step),
        explanation,
        held_back_loss=None,
        earlier=earlier,
        remarks=remarks,
        with_gaps=with_gaps,
    )


def _tested(
    fit: FitContext, model: Model, earlier: EarlierFit
) -> tuple[Evaluation, Explanation | None]:
    passes, raw, targets, explanation = fit.passes, fit.raw, fit.targets, None
    placed = passes.begin("test", testing.placed, model, raw.gpu)
    tested = testing.score(passes, targets, placed, batch_rows(raw))
    if len(tested.sample) > 1:
        known = earlier.step["importance"].to_series() if "importance" in earlier.step else {}
        relevance = np.nan_to_num([known.get(column.name, 0.0) for column in raw.columns])
        work = LOOKS * raw.split.rows * model.row_work
        explanation = explain(fit, model, placed, tested.sample, relevance, work, _EXPLAINING)
    return Evaluation(tested.score, targets.baseline, targets.target_scale), explanation


def _decision(fit: FitContext) -> Decision | None:
    """Give the threshold that the first fit settled."""
    weights = getattr(fit.targets.objective, "class_weights", None)
    if not fit.step.threshold or weights is None:
        return None
    return Decision(float(weights[1 - fit.raw.problem.positive] / weights.sum()))


def _reports(model: Model, earlier: xr.Dataset) -> dict[str, Report]:
    """Describe each term. A size that it does not give is as the earlier step had it."""
    kinds, reports = learner.kinds(), {}
    for name, term in model.terms.items():
        sizes = (n for n, absent in getattr(kinds.get(name), "figures", {}).items() if absent == 0)
        figures = {size: earlier[size].item() for size in sizes if size in earlier}
        reports[name] = Report(term.summary, {**figures, **term.figures})
    return reports
