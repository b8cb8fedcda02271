"""Make a solved dense layer into a term, by way of the rows that it has not learned."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.blocks import Examples
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.objectives.calibration import Calibration
from pipeline.objectives.objective import scores_of
from pipeline.system.passes import Handle
from pipeline.terms.dense import fold_terms, held_back_outputs, reporting
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import Training
from pipeline.terms.dense.solvers.train import train
from pipeline.terms.dense.term import Dense
from pipeline.terms.learner import FitContext, Report, Trained
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import Term

_CALIBRATION_CELLS, _CALIBRATION_ROWS = 2**22, 2**16
_FEW_ROWS = 256  # to leave out, where that chooses nothing


@dataclass(frozen=True)
class TrainedDense(Trained):
    """This is a dense layer with its output weights, and the evidence for them."""

    fit: FitContext
    choices: Choices
    training: Training
    candidates: Handle  # to the models that were compared
    pilot: Examples
    # To the held-back rows' outputs, if the layer was fitted again without those rows.
    refitted: Handle | None = None
    calibration: Calibration | None = None

    def completed(self) -> "TrainedDense":
        """Let held-back rows choose the penalty if rows belong together, and then calibrate."""
        passes, held, done = self.fit.passes, self.fit.held_back, self
        blocks, solution = self.training.blocks, self.training.solution
        if held and self.fit.rows_go_together:
            solution, outputs = held_back_outputs.refitted(
                passes, blocks, solution, self.candidates, held
            )
            training = replace(self.training, solution=solution, held_back=True)
            done = replace(self, training=training, refitted=outputs)
        return replace(done, calibration=done._calibration()) if blocks.calibrates else done

    def offers(self) -> HostArray | None:
        passes, held, outputs = self.fit.passes, self.fit.held_back, self.refitted
        blocks, solution = self.training.blocks, self.training.solution
        if not (held and np.isfinite(solution.loo_error).all()):
            return None
        given = blocks, solution, self.candidates, held.rows
        outputs = outputs or passes.call("hold back", held_back_outputs.left_out, *given)
        return offered(self.fit, blocks, self.calibration, outputs.result())[None]

    def with_test_rows(self) -> "TrainedDense":
        """Solve the layer again. Its neurons stay the same, unless there are new features."""
        blocks, pilot = self.choices.blocks.with_test_rows(self.fit)
        step = self.training.step  # no solver need give up a second time
        choices = replace(self.choices, step=step, blocks=blocks, folds=None)
        tried, training = next(train(self.fit.passes, choices, pilot))
        again = replace(self, training=training, candidates=tried, pilot=pilot)
        return again.completed() if self.refitted else again

    def moved_to(self, targets: ScaledTargets) -> "TrainedDense":
        passes, (blocks, pilot) = (
            self.fit.passes,
            self.choices.blocks.moved_to(targets, self.fit.survey),
        )
        step = replace(self.training.step, loo_rows=_FEW_ROWS)
        choices = replace(self.choices, step=step, blocks=blocks, folds=None)
        tried, training = next(train(passes, choices, pilot))
        given = tried, training.solution, self.training.solution
        solution = passes.call("hold back", _as_chosen, *given).result()
        return replace(self, training=replace(training, solution=solution), candidates=tried)

    def term(self, shares: HostArray) -> Dense:
        return self.training.blocks.term(self.training.solution.model, shares[0], self.calibration)

    def report(self, term: Term | None, share: float, brief: bool) -> Report:
        return reporting.report(self.fit, self.choices, self.training, self.pilot, share, brief)

    def doubts(self) -> Sequence[str]:
        return list(self.choices.wild.notes(self.training.blocks.raw))

    def fold_terms(self, term: Term) -> Handle | None:
        if not self.training.fold_grams:
            return None
        return fold_terms.subtracted(self.fit.passes, self.training, term)

    def _calibration(self) -> Calibration:
        passes, blocks, solution = self.fit.passes, self.training.blocks, self.training.solution
        if self.fit.held_back and self.refitted:
            given = blocks, self.fit.held_back.rows, self.refitted
            found: Calibration | None = passes.call("calibrate", _on_held_back, *given).result()
            if found:
                return found
        if not np.isfinite(solution.loo_error).all():
            raise InputError(
                "This model passes through every training row, so it has no leave-one-out outputs "
                "to calibrate on. Use fewer neurons, or solver=exact."
            )
        size = calibration_rows(blocks.raw.problem.outputs, bool(self.fit.step.probabilities))
        winner = passes.begin("calibrate", _winner, self.candidates, solution)
        training = blocks.raw.holding(test=False)
        sample = passes.reduce("calibrate", training, _left_out, operator.add, blocks, winner, size)
        calibration: Calibration = passes.call("calibrate", _fitted, sample).result()
        return calibration


def calibration_rows(classes: int, asked_for: bool = True) -> int:
    """Size the calibration's sample. It is smaller if the probabilities serve only a blend."""
    return min(_CALIBRATION_ROWS // (1 if asked_for else 4), _CALIBRATION_CELLS // classes)


def offered(
    fit: FitContext, blocks: ScaledBlocks, calibration: Calibration | None, outputs: HostArray
) -> HostArray:
    """Turn the network's outputs for the held-back rows into scores."""
    if blocks.raw.response:
        return np.asarray(outputs + fit.starts)
    if calibration:
        logits = calibration.log_probabilities(outputs + blocks.centre)
        return np.asarray(scores_of(logits, blocks.objective.width))
    return np.asarray(outputs + blocks.centre - blocks.origin)


def _winner(tried: list[Candidate], solution: Solution) -> Candidate:
    return replace(tried[solution.winner], penalties=solution.penalty)


def _as_chosen(tried: list[Candidate], solution: Solution, earlier: Solution) -> Solution:
    """Solve again at the penalties that an earlier solution's errors chose."""
    winner = tried[solution.winner]
    winner = replace(winner, penalties=earlier.penalties.clip(winner.spectrum.floor))
    return selection.choose([winner], [earlier.loo_error], pooled=False)


def _left_out(blocks: ScaledBlocks, winner: Candidate, size: int, block: range) -> Examples:
    """Give a sample of rows with their leave-one-out outputs as inputs."""
    examples = blocks.sampled(block, size)
    outputs = to_host(winner.left_out_outputs(blocks.rows(examples)))
    return replace(examples.moved(to_host), x=outputs + blocks.centre)


def _on_held_back(
    blocks: ScaledBlocks, table_rows: HostArray, outputs: HostArray
) -> Calibration | None:
    """Calibrate with each class at its share of all training rows. None if one is not held back."""
    y, weight = blocks.raw.targets(table_rows), blocks.raw.problem.weights(table_rows)
    totals = weight @ y
    if (blocks.baseline[totals == 0] > 0).any():
        return None
    weight = weight * (y @ blocks.baseline) / (y @ totals)
    return _fitted(Examples(outputs + blocks.centre, y, weight))


def _fitted(sample: Examples) -> Calibration:
    return Calibration.fitted(sample.x, sample.y.argmax(axis=1), sample.weight)
