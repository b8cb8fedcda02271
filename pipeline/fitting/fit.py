"""A fit as passes over the blocks: survey, choose, train, calibrate, test, explain."""

import operator
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from pipeline.objectives.calibration import Calibration
from pipeline.scoring.metrics import Evaluation
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.data import unseen
from pipeline.data.blocks import Blocks, Examples
from pipeline.data.features import Features
from pipeline.data.folds import Folds
from pipeline.data.held_back import HeldBack
from pipeline.errors import InputError
from pipeline.fitting import testing as scoring
from pipeline.terms.dense import unlearned
from pipeline.fitting import conformal, cross_validation, ids
from pipeline.terms.dense.budget import Budget
from pipeline.terms.dense.choices import Choices, settle
from pipeline.fitting.explaining import effort
from pipeline.fitting.explaining.explanation import Explanation, explain, groups_of
from pipeline.fitting.explaining.probe import batch_rows
from pipeline.fitting.fit_result import FitResult, NewIdScores
from pipeline.fitting.fold_scores import FoldScores
from pipeline.fitting.gridding.sharing import Shared, fit_grids
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.train import train
from pipeline.terms.dense.training import Training
from pipeline.model import routed
from pipeline.model.model import Model
from pipeline.terms.dense.term import Dense, Preprocessing
from pipeline.terms.grids.term import Blend
from pipeline.model.intervals import Intervals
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
    held: unlearned.Unlearned | None = None
    fallback: "tuple[ids.Ids, Fitted] | None" = None  # for rows whose id it does not know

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
            name = "calibrated" if self.calibration else "linear"
            link = Link(name, self.calibration, blocks.class_weights)
        alone = Model((dense,), link, unseen.known_categories(features, inputs.mean))
        return self.blend.joined_to(alone) if self.blend else alone

    def served(self) -> Model:
        """Give the model with its fallback, as it predicts."""
        if not self.fallback:
            return self.model()
        found, fallback = self.fallback
        is_text = self.training.blocks.raw.columns[found.position].text
        models = self.model(), fallback.model()
        return routed.Routed(found.position, found.known, is_text, *models).model()

    def variables(self) -> xr.Dataset:
        """Lay out the model and its fallback, as a store has them."""
        model, columns = self.training.model(self.calibration), self.training.blocks.raw.columns
        if self.blend:
            model.update(self.blend.variables(columns))
        if not self.fallback:
            return model
        found, fallback = self.fallback
        beside = routed.variables(fallback.variables(), columns[found.position], found.known)
        return model.merge(beside, combine_attrs="no_conflicts")


def fits(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, swept: bool = False
) -> Iterator[FitResult]:
    """Train and test steps that nest, smallest first. They share the survey, layer and summary."""
    folds = cross_validation.dealt(passes, steps[-1], raw)
    trainer = untested if swept else with_fallbacks
    for step, fitted in zip(steps, trainer(passes, steps, raw, folds), strict=True):
        trained, choices, model = fitted.training, fitted.choices, fitted.variables()
        placed = passes.begin("test", scoring.placed, fitted.served(), raw.gpu)
        tested = scoring.score(passes, trained.blocks, placed, 0 if swept else batch_rows(raw))
        relevance, effects = _relevance(passes, trained, fitted.pilot, swept)
        explanation = _explanation(passes, fitted, placed, tested.sample, relevance)
        intervals, new_ids = None, None
        if not swept:
            intervals = _intervals(passes, fitted, relevance, placed, tested.sample)
        if fitted.fallback:
            with cross_validation.timed_as("fallback", passes.seconds):
                new_ids, beside = _on_new_ids(passes, *fitted.fallback)
            model.update(beside)
        yield FitResult(
            trained,
            model,
            raw.features,
            fitted.varying,
            tested.score,
            relevance,
            effects,
            fitted.served().link,
            choices.reasons,
            choices.layer_errors,
            -choices.budget.left() if choices.budget else 0,
            fitted.blend,
            explanation,
            intervals=intervals,
            folds=_fold_scores(passes, step, fitted, folds) if folds else None,
            new_ids=new_ids,
        )


def with_fallbacks(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, folds: Folds | None = None
) -> Iterator[Fitted]:
    """Train the steps and, if a column of ids carries the target, a fallback for each."""
    found = ids.carrying(passes, raw, raw.problem.inputs(steps[-1].inputs))
    if not found or (raw.features.column == found.position).all():
        yield from untested(passes, steps, raw, folds)
        return
    steps = [replace(s, time_budget=s.time_budget and s.time_budget / 2) for s in steps]
    with cross_validation.timed_as("fallback", passes.seconds):
        others = cross_validation.by_ids(passes, raw, found.position)
        try:
            fallbacks = list(untested(passes, steps, others))
        except InputError as error:
            name = raw.columns[found.position].name
            raise InputError(
                f"The ids in {name!r} carry the target, and a fit for new ones failed: {error} "
                f"Or else set groups={name}."
            ) from None
    for fitted, fallback in zip(untested(passes, steps, raw, folds), fallbacks, strict=True):
        yield replace(fitted, fallback=(found, fallback))


def _intervals(
    passes: Passes, fitted: Fitted, relevance: HostArray, placed: Handle, sample: HostArray
) -> Intervals | None:
    if fitted.training.blocks.raw.problem.classes:
        return None
    given = fitted.candidates, fitted.held, relevance, placed, sample
    return conformal.intervals(passes, fitted.training, *given)


def _on_new_ids(passes: Passes, found: ids.Ids, fallback: Fitted) -> tuple[NewIdScores, xr.Dataset]:
    """Score the fallback on ids that it has not seen, and lay out its intervals."""
    blocks = fallback.training.blocks
    placed = passes.begin("test", scoring.placed, fallback.model(), blocks.raw.gpu)
    tested = scoring.score(passes, blocks, placed, batch_rows(blocks.raw))
    relevance, _ = _relevance(passes, fallback.training, fallback.pilot, swept=True)
    intervals = _intervals(passes, fallback, relevance, placed, tested.sample)
    evaluation = Evaluation(tested.score, blocks.baseline, blocks.target_scale)
    beside = routed.prefixed(intervals.variables()) if intervals else xr.Dataset()
    return NewIdScores(blocks.raw.columns[found.position].name, evaluation), beside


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
        fitted = Fitted(trained, None, choices, tried, sample, varying)
        yield _completed(passes, asked, fitted, shared)


def _completed(passes: Passes, asked: Fit, fitted: Fitted, shared: Shared) -> Fitted:
    """Make the choices that need rows which the terms have not learned: calibration and blend."""
    trained, tried, grids, calibration = fitted.training, fitted.candidates, shared.grids, None
    blocks, solution, held = trained.blocks, trained.solution, grids.held() if grids else None
    if not held and HeldBack.like_the_test(blocks.raw).together:
        held = unlearned.gathered(passes, blocks)
    refits = held and held.held_back.together and shared.dense_counts
    if held and refits and (found := unlearned.refitted(passes, blocks, solution, tried, held)):
        solution, held = found
        trained = replace(trained, solution=solution, held_back=True)

    def winner() -> Handle:
        return passes.begin("calibrate", _winner, tried, solution.winner, solution.penalty)

    if blocks.raw.problem.classes and asked.calibrates:
        if held and held.dense:
            given = blocks, held.rows, held.dense
            calibration = passes.call("calibrate", _held_back_calibration, *given).result()
        rows = _CALIBRATION_ROWS // (1 if asked.probabilities else 4)
        calibration = calibration or _calibrate(passes, blocks, winner(), solution, rows)
    fitted = replace(fitted, training=trained, calibration=calibration, held=held)
    if not (grids and held):
        return fitted
    outputs = None
    if shared.dense_counts:
        outputs = held.dense or passes.call("blend", _dense_outputs, blocks, winner(), held.rows)
        outputs = passes.begin("blend", _blendable, blocks, calibration, outputs)
    blend, held = grids.blended(held, outputs)
    told = fitted.choices.because(grids.described(blend))
    return replace(fitted, blend=blend, held=held if blend or held.dense else None, choices=told)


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


def _dense_outputs(blocks: ScaledBlocks, winner: Candidate, table_rows: HostArray) -> HostArray:
    """Give training rows' leave-one-out outputs, standardised."""
    return to_host(winner.left_out_outputs(blocks.rows(blocks.raw.examples(table_rows))))


def _blendable(
    blocks: ScaledBlocks, calibration: Calibration | None, outputs: HostArray
) -> HostArray:
    """Leave standardised values as they are, and turn classes' outputs into log probabilities."""
    return calibration.log_probabilities(blocks.unscaled(outputs)) if calibration else outputs


def _held_back_calibration(
    blocks: ScaledBlocks, table_rows: HostArray, outputs: HostArray
) -> Calibration | None:
    """Calibrate with each class at its share of all training rows. None if one is not held back."""
    y, weight = blocks.raw.targets(table_rows), blocks.raw.problem.weights(table_rows)
    totals = weight @ y
    if (blocks.baseline[totals == 0] > 0).any():
        return None
    weight = weight * (y @ blocks.baseline) / (y @ totals)
    return _calibration(Examples(blocks.unscaled(outputs), y, weight))


def _calibration(sample: Examples) -> Calibration:
    return Calibration.fitted(sample.x, sample.y.argmax(axis=1), sample.weight)
