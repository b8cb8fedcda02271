"""A fit as passes over the blocks: survey, choose, train, calibrate, test, explain."""

import operator
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.batch.calibration import Calibration
from pipeline.batch.network import Network
from pipeline.batch.press import Candidate
from pipeline.batch.selection import Solution
from pipeline.data import unseen
from pipeline.data.blocks import Blocks, Examples
from pipeline.data.features import Features
from pipeline.data.folds import Folds
from pipeline.errors import InputError
from pipeline.fitting import conformal, cross_validation, scoring
from pipeline.fitting.budget import Budget
from pipeline.fitting.choices import Choices, settle
from pipeline.fitting.explaining import effort
from pipeline.fitting.explaining.explanation import Explanation, explain, groups_of
from pipeline.fitting.explaining.probe import batch_rows
from pipeline.fitting.fit_result import FitResult
from pipeline.fitting.fold_scores import FoldScores
from pipeline.fitting.gridding.sharing import Shared, fit_grids
from pipeline.fitting.passes import Handle, Passes
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.fitting.solvers.train import train
from pipeline.fitting.training import Training
from pipeline.model.additive import Model
from pipeline.model.dense import Dense, Preprocessing
from pipeline.model.gridded import Blend
from pipeline.model.links import Link
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.settings import Fit

_CALIBRATION_CELLS = 2**22
_CALIBRATION_ROWS = 2**16
# After a float64 preconditioner, a slighter fall in the error is not worth a second whole fit.
_STEEP = 0.02
_MOST_SHUFFLED = 512  # features


@dataclass(frozen=True)
class Fitted:
    """A fit that is trained, and not yet tested."""

    training: Training
    calibration: Calibration | None
    choices: Choices
    candidates: Handle
    pilot: Examples
    varying: Features  # those that are not constant on the training rows
    blend: Blend | None = None
    unlearned: conformal.Unlearned | None = None

    def model(self) -> Model:
        """Assemble the model, in the precision in which it was trained."""
        blocks, link = self.training.blocks, None
        inputs, features = blocks.inputs, blocks.raw.features
        reach = [blocks.reach] if blocks.warp else []
        statistics = np.stack([inputs.low, inputs.high, inputs.mean, inputs.scale, *reach])
        preprocessing = Preprocessing(features, statistics, blocks.warp, blocks.precision)
        network = self.training.solution.model
        dense = Dense(preprocessing, network, blocks.target_scale, blocks.targets.mean)
        if blocks.raw.problem.classes:
            link = Link("calibrated" if self.calibration else "linear", self.calibration)
        alone = Model((dense,), link, unseen.known_categories(features, inputs.mean))
        return self.blend.joined_to(alone) if self.blend else alone


def fits(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, swept: bool = False
) -> Iterator[FitResult]:
    """Train and test steps that nest, smallest first. They share the survey, layer and summary."""
    folds = cross_validation.dealt(passes, steps[-1], raw)
    for step, fitted in zip(steps, untested(passes, steps, raw, folds), strict=True):
        trained, calibration, choices = fitted.training, fitted.calibration, fitted.choices
        model = passes.begin("test", scoring.placed, fitted.model(), raw.gpu)
        tested = scoring.score(passes, trained.blocks, model, 0 if swept else batch_rows(raw))
        relevance, effects = _relevance(passes, trained, fitted.pilot, swept)
        explanation = _explanation(passes, fitted, model, tested.sample, relevance)
        intervals = None
        if not (swept or raw.problem.classes):
            given = fitted.candidates, fitted.unlearned, relevance, model, tested.sample
            intervals = conformal.intervals(passes, trained, *given)
        found = (
            tested.score,
            relevance,
            effects,
            calibration,
            choices.reasons,
            choices.layer_errors,
        )
        overrun = -choices.budget.left() if choices.budget else 0
        yield FitResult(
            trained,
            raw.features,
            fitted.varying,
            *found,
            overrun,
            fitted.blend,
            explanation,
            intervals=intervals,
            folds=_fold_scores(passes, step, fitted, folds) if folds else None,
        )


def untested(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, folds: Folds | None = None
) -> Iterator[Fitted]:
    started, asked, training = time.perf_counter(), steps[-1], raw.holding(test=False)
    survey = passes.reduce("survey", training, Blocks.survey, operator.add, raw).result()
    budget = Budget.measured(passes, asked, raw, started)
    asked = replace(asked, time_budget=None)  # the budget now stands for it
    shared = fit_grids(passes, Shared(asked, *ScaledBlocks.after(raw, survey, asked)), raw, budget)
    varying = raw.features[survey.inputs.varies]
    sample = shared.pilot
    choices = settle(
        passes, shared.step, shared.blocks, sample, budget if shared.dense_counts else None
    )
    choices = replace(choices, reasons=(*shared.reasons, *choices.reasons), budget=budget)
    if folds and not shared.grids and cross_validation.may_subtract(folds, asked, choices):
        choices = replace(choices, folds=folds)
    for tried, trained in train(passes, choices, sample, [step.settled() for step in steps[:-1]]):
        limited = trained.solution.limited_by_rounding
        if (limited(_STEEP) if trained.refined else limited()) and choices.may_refine():
            choices = choices.finer()
            tried, trained = next(train(passes, choices, sample))
        elif trained.refined:
            choices = choices.because(
                "Chose float64 for the preconditioner, as rounding kept the penalty too large."
            )
        trained = replace(trained, sample=survey.table_rows)
        blocks, solution, calibration = trained.blocks, trained.solution, None
        winner = partial(
            passes.begin, "calibrate", _winner, tried, solution.winner, solution.penalty
        )
        if raw.problem.classes and asked.calibrates:
            rows = _CALIBRATION_ROWS // (1 if asked.probabilities else 4)
            calibration = _calibrate(passes, blocks, winner(), solution, rows)
        fitted = Fitted(trained, calibration, choices, tried, sample, varying)
        if grids := shared.grids:
            dense = partial(passes.call, "blend", _dense_outputs, blocks, winner(), calibration)
            blend, unlearned = grids.blended(dense if shared.dense_counts else None)
            told = choices.because(grids.described(blend))
            fitted = replace(fitted, blend=blend, unlearned=unlearned, choices=told)
        yield fitted


def _fold_scores(passes: Passes, step: Fit, whole: Fitted, folds: Folds) -> FoldScores:
    def fit(raw: Blocks) -> tuple[ScaledBlocks, Model]:
        fitted = next(untested(passes, [step], raw))
        return fitted.training.blocks, fitted.model()

    if whole.training.fold_grams:
        return cross_validation.subtracted(passes, folds, whole.training, whole.model())
    return cross_validation.refitted(passes, folds, fit)


def _explanation(
    passes: Passes, fitted: Fitted, placed: Handle, sample: HostArray, relevance: HostArray
) -> Explanation | None:
    """Explain the model on a sample of test rows, if there are two to swap values between."""
    if len(sample) < 2:
        return None
    model, blocks = fitted.model(), fitted.training.blocks
    by_column = np.bincount(blocks.raw.features.column, relevance, sample.shape[1])
    width = fitted.training.solution.model.design.layer.width
    copies = effort.copies(sample, model.categories)
    predictions = effort.predictions(fitted.choices, width, fitted.blend, copies)
    groups = groups_of(model, fitted.blend, by_column)
    return explain(passes, blocks, placed, sample, groups, predictions)


def _relevance(
    passes: Passes, trained: Training, sample: Examples, swept: bool
) -> tuple[HostArray, HostArray | None]:
    """Measure each feature's Σ|βw|, and its effect when shuffled if that is wanted and cheap."""
    model, blocks, effects = trained.solution.model, trained.blocks, None
    shuffled_only = not model.design.layer.kind.weights_show_relevance
    if shuffled_only or not (swept or len(blocks.raw.features) > _MOST_SHUFFLED):
        effects = passes.call("relevance", _effects, model, blocks, sample).result()
    if shuffled_only and effects is not None:
        return effects, effects
    return model.relevance() * (blocks.warp.spread if blocks.warp else 1), effects


def _effects(model: Network, blocks: ScaledBlocks, sample: Examples) -> HostArray:
    return model.effects(blocks.rows(sample).x, blocks.raw.split.seed)


def _calibrate(
    passes: Passes, blocks: ScaledBlocks, winner: Handle, solution: Solution, rows: int
) -> Calibration:
    if not np.isfinite(solution.loo_error).all():
        raise InputError(
            "This model passes through every training row, so it has no leave-one-out outputs to "
            "calibrate on. Use fewer neurons, or solver=exact."
        )
    size = min(rows, _CALIBRATION_CELLS // blocks.raw.problem.outputs)
    training = blocks.raw.holding(test=False)
    sample = passes.reduce("calibrate", training, _left_out, operator.add, blocks, winner, size)
    calibration: Calibration = passes.call("calibrate", _calibration, sample).result()
    return calibration


def _winner(tried: list[Candidate], winner: int, penalty: HostArray) -> Candidate:
    return replace(tried[winner], penalties=penalty)


def _left_out(blocks: ScaledBlocks, winner: Candidate, size: int, block: range) -> Examples:
    """Give a sample of rows with their leave-one-out outputs as inputs, weighted as in the fit."""
    examples = blocks.sampled(block, size)
    rows = blocks.rows(examples)
    weight = examples.weight if rows.weight is None else rows.weight.astype("float64")
    return Examples(blocks.unscaled(winner.left_out_outputs(rows)), examples.y, weight).moved(
        to_host
    )


def _dense_outputs(
    blocks: ScaledBlocks, winner: Candidate, calibration: Calibration | None, table_rows: HostArray
) -> HostArray:
    """Give training rows' leave-one-out values, standardised, or else their log probabilities."""
    outputs = winner.left_out_outputs(blocks.rows(blocks.raw.examples(table_rows)))
    return to_host(
        calibration.log_probabilities(blocks.unscaled(outputs)) if calibration else outputs
    )


def _calibration(sample: Examples) -> Calibration:
    return Calibration.fitted(sample.x, sample.y.argmax(axis=1), sample.weight)
