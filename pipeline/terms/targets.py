"""Every term learns the same targets, which are scaled and weighted by the training rows alone."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pipeline.data.blocks import Blocks, Survey
from pipeline.data.splitting.held_back import HeldBack
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.numerics.moments import Moments
from pipeline.objectives.objective import Objective
from pipeline.settings import Fit
from pipeline.system.passes import Handle, Passes
from pipeline.terms import choosing, offset
from pipeline.terms.recency import Recency
from pipeline.terms.term import Term


@dataclass(frozen=True, kw_only=True)
class ScaledTargets:
    """This holds a table's blocks, with the objective and the scale of their targets.

    Terms learn scores in the objective's `units`, on top of any offsets. A learner's scores for
    some rows always include their `starts`, and the model adds the offsets whole.
    """

    raw: Blocks
    objective: Objective
    targets: Moments
    # What multiplies a sample weight: a factor for each class, or one for all. None: no weights.
    factors: HostArray | None = None
    weighted_mean: HostArray | None = None  # of the targets, if the rows have weights
    offsets: Mapping[str, Term] = field(default_factory=dict)  # by kind, in the model's own units
    constant: HostArray | None = None  # the `start`, if it was found with a sample of rows
    recency: Recency | None = None
    barred: HostArray | None = None  # marks the features that no learner may use

    @staticmethod
    def surveyed(raw: Blocks, survey: Survey, step: Fit) -> "ScaledTargets":
        """Choose the objective, and refuse training rows that leave nothing to learn."""
        problem, shares = raw.problem, survey.class_weight / (survey.weight or 1)
        if len(survey.pilot.x) < 2:
            raise InputError("Nearly every training row has weight 0. Remove those rows.")
        if not (survey.inputs.varies.any() or raw.texts):
            raise InputError("Every input is constant on the training rows. Check the columns.")
        if not survey.targets.varies.any():
            raise InputError(
                f"The target {problem.target_names[0]!r} is the same in every training row. If "
                "the file is sorted by it, split at random with test_fraction."
            )
        weighted = problem.weight is not None
        targets = ScaledTargets(
            raw=raw,
            objective=choosing.objective(step, raw, survey),
            targets=survey.targets,
            # Weights that average 1 keep the meaning of a penalty.
            factors=np.array([survey.inputs.rows / survey.weight]) if weighted else None,
            weighted_mean=shares if weighted else None,
        )
        given = offset.Offset.of(problem)
        return targets.on_top_of({offset.KIND: given} if given else {}, survey.table_rows)

    def on_top_of(self, offsets: Mapping[str, Term], sample: HostArray) -> Self:
        """Add fixed terms, and find the best constant beside them on a sample of training rows."""
        added = replace(self, offsets={**self.offsets, **offsets})
        y, weight = self.goals(sample)
        objective = self.objective.suited_to(y - (scores := added.offset(sample)))
        constant = objective.start_on(self._scaled(self.baseline), y, scores, weight)
        return replace(added, objective=objective, constant=constant)

    @property
    def allowed(self) -> HostArray:
        """A mark for each feature that a learner may use."""
        return np.ones(len(self.raw.features), bool) if self.barred is None else ~self.barred

    @property
    def baseline(self) -> HostArray:
        """The best constant answer: each target's weighted mean, or each class's share."""
        return self.targets.mean if self.weighted_mean is None else self.weighted_mean

    @property
    def target_scale(self) -> HostArray:
        """The targets' spread. Classes have none, so that every row's error weighs alike."""
        return self.targets.scale if self.raw.problem.classes is None else np.ones(1)

    @property
    def unit(self) -> HostArray:
        """What a learned score is multiplied by, to give a score of the model."""
        return self.objective.units(self.targets.mean, self.target_scale)[1]

    @property
    def origin(self) -> HostArray:
        """What is then added to it."""
        return self.objective.units(self.targets.mean, self.target_scale)[0]

    @property
    def start(self) -> HostArray:
        """The best learned scores that ignore the inputs, in float32."""
        plain = self.objective.start(self._scaled(self.baseline))
        return np.asarray(plain if self.constant is None else self.constant, np.float32)

    def offset(self, table_rows: Array) -> Array:
        """Give the sum of the offsets as learned scores: rows × width."""
        xp = namespace(table_rows)
        placed = (term.on(xp) if on_gpu(table_rows) else term for term in self.offsets.values())
        zeros = xp.zeros((len(table_rows), self.objective.width))
        return sum((term.scores(table_rows) / xp.asarray(self.unit) for term in placed), zeros)

    def starts(self, table_rows: Array) -> Array:
        """Give the rows' learned scores before any term has learned: rows × width."""
        return self.offset(table_rows) + namespace(table_rows).asarray(self.start)

    def goals(self, table_rows: Array) -> tuple[Array, Array]:
        """Give the rows' targets as they are learned, and their weights."""
        xp, y = namespace(table_rows), self.raw.targets(table_rows)
        weight = self.weighted(y, self.raw.problem.weights(table_rows))
        weight = weight * self.recency(table_rows) if self.recency else weight
        # A row of weight 0 may hold anything, even a value that the loss is not defined for.
        y = xp.where(weight[:, None] > 0, y, xp.asarray(self.targets.mean))
        return self._scaled(y), weight

    def _scaled(self, y: Array) -> Array:
        return self.objective.scaled(y, *map(namespace(y).asarray, (self.origin, self.unit)))

    def sample_without(self, held_back: HeldBack, size: int, purpose: str, block: range) -> Array:
        """Draw a block's part of a sample of `size` training rows, less those held back."""
        raw = self.raw
        rows, sample = raw.table_rows(block, test=False), raw.split.sample(block, size, purpose)
        places = namespace(rows).asarray(sample)
        return rows[places[~held_back.of(raw, block, rows)[0][places]]]

    def host_sample(self, held_back: HeldBack, size: int, purpose: str, block: range) -> HostArray:
        """Bring those rows of `sample_without` to the host whose weight is above 0."""
        rows = to_host(self.sample_without(held_back, size, purpose, block))
        return np.asarray(rows[self.raw.problem.weights(rows) > 0])

    def host_samples(self, passes: Passes, held_back: HeldBack, size: int, purpose: str) -> Handle:
        """List every block's `host_sample`, in a pass that is named for its purpose."""
        given = _listed, operator.add, self.raw, self, held_back, size, purpose
        return passes.reduce(purpose, self.raw.holding(test=False), *given)

    def weighted(self, y: Array, sample_weight: Array) -> Array:
        """Scale the sample weights of rows with these targets."""
        if self.factors is None:
            return sample_weight
        factors = namespace(y).asarray(self.factors)
        return sample_weight * (factors if len(factors) == 1 else y @ factors)


def _listed(_: Blocks, targets: ScaledTargets, *arguments: Any) -> list[HostArray]:
    return [targets.host_sample(*arguments)]
