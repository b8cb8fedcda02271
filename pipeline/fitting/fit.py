"""Run a fit step: train its model, and then test it, explain it and give it intervals."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from pipeline.data.blocks import Blocks
from pipeline.fitting import conformal, cross_validation, folding, forecast_baselines, ids, testing
from pipeline.fitting.explaining.explanation import explain
from pipeline.fitting.explaining.probe import batch_rows
from pipeline.fitting.fit_result import FitResult
from pipeline.fitting.learned_rows import LearnedRows
from pipeline.fitting.trainer import TrainedModel, train
from pipeline.numerics.arrays import HostArray
from pipeline.scoring.metrics import Evaluation
from pipeline.settings import Fit
from pipeline.store import best_step
from pipeline.system.passes import Passes, timed_as
from pipeline.terms.learner import Report
from pipeline.terms.trend.history import KIND as TREND


def fits(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, swept: bool = False
) -> Iterator[FitResult]:
    """Train and test steps that nest, smallest first. A sweep wants only their figures."""
    folds = folding.dealt(passes, steps[-1], raw)
    for step, trained in zip(steps, train(passes, steps, raw, folds, not swept), strict=True):
        result = _tested(trained, swept, explained=not swept)
        if trained.fallback and (fallback := trained.model.fallback):
            with timed_as("fallback", passes.seconds):
                other = _tested(trained.fallback, swept, explained=False)
                if raw.split.refit:
                    found = ids.counted(passes, raw.all_training(), fallback.position)
                    fallback = replace(fallback, known=found.known, names=found.names)
            model = replace(result.model, fallback=replace(fallback, model=other.model))
            result = replace(result, model=model, on_new_ids=other.evaluation)
        if not swept:
            result = replace(result, baselines=forecast_baselines.scored(passes, raw))
        result = replace(result, overrun=time.perf_counter() - trained.fit.deadline)
        yield replace(
            result, folds=cross_validation.scored(step, trained, folds) if folds else None
        )


def _tested(trained: TrainedModel, swept: bool, explained: bool) -> FitResult:
    fit, model, intervals, explanation = trained.fit, trained.model, None, None
    passes, raw, targets = fit.passes, fit.raw, fit.targets
    placed = passes.begin("test", testing.placed, model, raw.gpu)
    stored, tested, evaluation, sample = model, None, None, fit.survey.table_rows[:0]
    if raw.split.test_rows:
        tested = testing.score(passes, targets, placed, 0 if swept else batch_rows(raw))
        evaluation = Evaluation(tested.score, targets.baseline, targets.target_scale)
        sample = tested.sample
    evidence = None if swept else _held_back_score(trained)
    if raw.split.refit and not swept:
        with timed_as("refit", passes.seconds):
            stored = trained.with_test_rows()
    shares = {name: float(own.sum(axis=0).mean()) for name, own in trained.shares.items()}
    reports = {
        name: each.report(stored.terms.get(name), shares.get(name, 0.0), not explained)
        for name, each in trained.learners.items()
    }
    if trained.history:
        reports, shares = {TREND: trained.history.report()} | reports, {TREND: 1.0} | shares
    relevance = _relevance(reports, shares, len(raw.columns))
    if explained and len(sample) > 1:  # it swaps values between rows
        work = sum(report.work for report in reports.values())
        explanation = explain(fit, model, placed, sample, relevance, work)
    if not (swept or raw.problem.classes or raw.problem.levels):
        intervals = conformal.intervals(trained, relevance, placed, sample)
    stored, learned = replace(stored, intervals=intervals), LearnedRows.of(fit, tested)
    return FitResult(trained, stored, learned, evaluation, reports, explanation, evidence)


def _held_back_score(trained: TrainedModel) -> xr.DataArray | None:
    """Score calibrated probabilities on the held-back rows, by which a store's steps compete."""
    held, classifier = trained.fit.held_back, trained.model.classifier
    if held and classifier and classifier.is_calibrated and (loss := trained.held_back_loss()):
        return best_step.evidence(loss, held.rows.result())
    return None


def _relevance(
    reports: Mapping[str, Report], shares: Mapping[str, float], columns: int
) -> HostArray:
    """Guess how much each of the table's columns matters, from what the terms say."""
    total = np.zeros(columns)
    for name, share in shares.items():
        own = np.array([reports[name].relevance.get(position, 0) for position in range(columns)])
        total += share * own / (own.sum() or 1)
    return total
