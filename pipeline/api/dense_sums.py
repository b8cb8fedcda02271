"""The sums from which `partial_fit` goes on with a dense layer, once its rows are gone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.api import wild_batches
from pipeline.api.estimator_task import all_training, unweighted, weight_position
from pipeline.data.blocks import Blocks
from pipeline.data.features import Features
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.hidden.layer import Layer
from pipeline.model import groups
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.numerics.moments import Moments
from pipeline.objectives.indicators import Indicators
from pipeline.objectives.objective import Objective
from pipeline.objectives.squared import Squared
from pipeline.settings import Fit
from pipeline.settings.kinds import SOLVERS
from pipeline.store.model_groups import Groups
from pipeline.store.schema import ESTIMATOR, Plain, picked, taken
from pipeline.system.passes import Passes, fold
from pipeline.terms import choosing
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.trained import TrainedDense


@dataclass(frozen=True)
class DenseSums:
    """These are a fixed scaling and layer, and the sums over all rows so far."""

    blocks: ScaledBlocks
    solver: Exact
    gram: HostArray | None  # of all rows so far, if the solver made it
    # The range of the values that were not wild, by feature and output. None: that of `blocks`.
    sound: HostArray | None = None

    @classmethod
    def of(cls, passes: Passes, dense: TrainedDense, objective: Objective) -> "DenseSums":
        """Keep the sums of a layer that was trained for this objective, and none of its rows."""
        training, gram = dense.training, None
        if SOLVERS[training.step.solver].keeps_gram:
            gram = passes.call("solve", _gram, dense.candidates).result()
        problem, weights = training.blocks.raw.problem, getattr(objective, "class_weights", None)
        blocks = replace(training.blocks, objective=_least_squares(problem, weights))
        blocks = _on(blocks, Table(unweighted(problem.table)))
        return cls(blocks, Exact(training.solution.model.design), gram)

    def as_plain(self) -> Plain:
        """Give the entries of a pickle that `restored` reads."""
        blocks, design = self.blocks, self.solver.design
        return {
            "features": list(blocks.raw.features),
            "input_moments": taken(ESTIMATOR["moments"], blocks.inputs),
            "target_moments": taken(ESTIMATOR["moments"], blocks.targets),
            "precision": blocks.precision,
            "factors": blocks.factors,
            "class_weights": getattr(blocks.objective, "class_weights", None),
            "warp": blocks.warp and taken(ESTIMATOR["warp"], blocks.warp),
            "layer": taken(ESTIMATOR["layer"], design.layer),
            "shift": design.shift,
            "gram": self.gram,
            "sound": self.sound,
        }

    @classmethod
    def restored(cls, plain: Plain, problem: Problem) -> "DenseSums":
        features = Features.bound(plain["features"], problem.table.columns)
        blocks = ScaledBlocks(
            raw=Blocks(problem, features, all_training(problem.table)),
            objective=_least_squares(problem, plain.get("class_weights")),
            inputs=Moments(**picked(ESTIMATOR["moments"], plain["input_moments"])),
            targets=Moments(**picked(ESTIMATOR["moments"], plain["target_moments"])),
            precision=plain["precision"],
            factors=plain["factors"],
            warp=plain["warp"] and Warp(**picked(ESTIMATOR["warp"], plain["warp"])),
        )
        layer = Layer(**picked(ESTIMATOR["layer"], plain["layer"]))
        return cls(blocks, Exact(Design(layer, plain["shift"])), plain["gram"], plain["sound"])

    def including(self, table: Table, step: Fit) -> tuple["DenseSums | None", list[str]]:
        """Add a batch, unless no row of it counts, and say what was amiss in it.

        The scaling stays, but its bounds widen, which changes no earlier row.
        """
        inputs, targets = self.blocks.inputs, self.blocks.targets
        first = np.hstack([[inputs.low, inputs.high], [targets.low, targets.high]])
        sound, kept, notes = wild_batches.screened(
            _on(self.blocks, table).raw, targets, first if self.sound is None else self.sound, step
        )
        if not kept.any():
            return None, notes
        table = replace(table, held=np.asarray(table.held)[kept])
        x = self.blocks.raw.features.of(table.held)
        low, high = np.fmin(inputs.low, np.fmin.reduce(x)), np.fmax(inputs.high, np.fmax.reduce(x))
        blocks = replace(self.blocks, inputs=replace(inputs, low=low, high=high))
        if weight_position(table) is not None and blocks.factors is None:
            blocks = replace(blocks, factors=np.ones(1))
        batch = _on(blocks, table)
        gram = fold(list(batch.raw.holding(test=False)), self._summary, Exact.merge, batch)
        return DenseSums(blocks, self.solver, self.gram + gram, sound), notes

    def model(self, step: Fit) -> Groups:
        """Lay out the model of all rows so far. One negative target takes away its floor."""
        blocks, problem = self.blocks, self.blocks.raw.problem
        if not problem.classes:
            lows = blocks.targets.low if self.sound is None else self.sound[0, -problem.outputs :]
            blocks = replace(blocks, objective=Squared(problem.outputs, choosing.floor(step, lows)))
        return dense_alone(blocks, self.network(step))

    def network(self, step: Fit) -> Network:
        """Choose the penalty by generalised cross-validation, since earlier rows are gone."""
        spectrum = self.solver.finish(self.gram)
        penalties = selection.penalties(step, spectrum)
        tried = Candidate(self.solver.design, spectrum, penalties)
        errors = spectrum.cross_validated(penalties, spectrum)
        return selection.choose([tried], [errors], bool(self.blocks.raw.problem.classes)).model

    def _summary(self, blocks: ScaledBlocks, block: range) -> HostArray:
        summary: HostArray = self.solver.summarise(blocks.training(block))
        return summary


def dense_alone(blocks: ScaledBlocks, network: Network) -> Groups:
    """Lay out the model that has this network as its only term."""
    term, problem = blocks.term(network, np.ones(1), None), blocks.raw.problem
    model = Model({"dense": term}, blocks.objective, blocks.origin)
    return groups.written(model, problem.table.columns, problem.output_labels)


def _least_squares(problem: Problem, class_weights: HostArray | None) -> Objective:
    """Give the objective of a dense layer that goes on, and so has no rows to calibrate on."""
    return (
        Indicators(problem.outputs, class_weights) if problem.classes else Squared(problem.outputs)
    )


def _on(blocks: ScaledBlocks, table: Table) -> ScaledBlocks:
    weight = weight_position(table)
    problem = replace(blocks.raw.problem, table=table, rows=table.rows, weight=weight, wild=())
    raw = replace(blocks.raw, problem=problem, split=all_training(table), gpu=False, given=None)
    return replace(blocks, raw=raw)


def _gram(tried: Sequence[Candidate]) -> HostArray:
    """Rebuild the exact solver's summary from its decomposition. yᵀy has only its diagonal."""
    s = tried[0].spectrum
    basis, cross = to_host(s.basis), to_host(s.basis @ s.correlation)
    hidden = basis * to_host(s.eigenvalues) @ basis.T
    centred = np.block([[hidden, cross], [cross.T, np.diag(to_host(s.target_squares))]])
    mean = np.r_[to_host(s.hidden_mean), to_host(s.target_mean), 1]
    gram: HostArray = np.pad(centred, (0, 1)) + s.rows * np.outer(mean, mean)
    return gram
