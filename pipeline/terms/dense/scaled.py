"""The solvers take blocks that are standardised and weighted, by the training rows alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.terms.dense.algebra.design import Rows
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.data.blocks import Blocks, Examples, Survey
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, library, namespace
from pipeline.numerics.moments import Moments
from pipeline.settings import Fit

# So many training ranges out, a value is a fault and says nothing of which way the truth lies.
_REACH = 100


@dataclass(frozen=True)
class ScaledBlocks:
    """These blocks are standardised, and lack the features that are constant in training."""

    raw: Blocks
    inputs: Moments
    targets: Moments
    precision: str
    # What multiplies a sample weight: a factor for each class, or one for all. None: no weights.
    factors: HostArray | None
    warp: Warp | None = None
    class_weights: HostArray | None = None  # for deciding on a class. No solver sees them
    weighted_mean: HostArray | None = None  # of the targets, if the rows have weights

    @classmethod
    def after(cls, raw: Blocks, survey: Survey, step: Fit) -> tuple["ScaledBlocks", Examples]:
        """Make the scaled blocks from a survey, and give the pilot with the same features."""
        kept, problem = survey.inputs.varies, raw.problem
        if len(survey.pilot.x) < 2:
            raise InputError("Nearly every training row has weight 0. Remove those rows.")
        if not kept.any():
            raise InputError("Every input is constant on the training rows. Check the columns.")
        if not survey.targets.varies.any():
            raise InputError(
                f"The target {problem.target_names[0]!r} is the same in every training row. If "
                "the file is sorted by it, split at random with test_fraction."
            )
        blocks = cls(
            raw.keeping(kept),
            survey.inputs[kept].blurred(),
            survey.targets,
            step.settled().precision,
            None,
            class_weights=_class_weights(step, raw, survey),
        )
        if problem.weight is not None:
            # Weights that average 1 keep the meaning of a penalty.
            factors = np.array([survey.inputs.rows / survey.weight])
            mean = survey.class_weight / survey.weight
            blocks = replace(blocks, factors=factors, weighted_mean=mean)
        return blocks, replace(survey.pilot, x=survey.pilot.x[:, kept])

    @property
    def baseline(self) -> HostArray:
        """The best constant answer: each target's weighted mean, or each class's share."""
        return self.targets.mean if self.weighted_mean is None else self.weighted_mean

    @property
    def target_scale(self) -> HostArray:
        """Classes are only centred, so that the fit weighs every row's error alike."""
        return self.targets.scale if self.raw.problem.classes is None else np.ones(1)

    @property
    def reach(self) -> HostArray:
        """An input may lie this far beyond its bounds before a warped fit takes it for a gap."""
        return np.asarray(_REACH * (self.inputs.high - self.inputs.low))

    def scaled(self, x: Array) -> Array:
        if self.warp:
            z = self.warp(self.inputs.standardise(x, self.reach))
        else:
            z = self.inputs.standardise(x)
        return z.astype(self.precision, copy=False)

    def robust(self, pilot: Examples) -> Warp:
        span = (self.inputs.high - self.inputs.low) / self.inputs.scale
        return Warp.robust(self.inputs.standardise(pilot.x), span)

    def unscaled(self, outputs: Array) -> Array:
        xp = namespace(outputs)
        return outputs * xp.asarray(self.target_scale) + xp.asarray(self.targets.mean)

    def rows(self, examples: Examples) -> Rows:
        """Scale and weight the examples, and put them on the blocks' device."""
        xp = library(self.raw.gpu)
        examples = examples.moved(xp.asarray)
        x, centred = self.scaled(examples.x), examples.y - xp.asarray(self.targets.mean)
        y = (centred / xp.asarray(self.target_scale)).astype(self.precision)
        if self.factors is None:
            return Rows(x, y)
        return Rows(x, y, self._weight(examples.y, examples.weight).astype(self.precision))

    def goals(self, table_rows: Array) -> tuple[Array, Array]:
        """Give the rows' targets, standardised unless they are classes, and their weights."""
        xp, y = namespace(table_rows), self.raw.targets(table_rows)
        weight = self._weight(y, self.raw.problem.weights(table_rows))
        if self.raw.problem.classes is None:
            y = xp.where(weight[:, None] > 0, y - xp.asarray(self.targets.mean), 0)
            y = y / xp.asarray(self.target_scale)
        return y, weight

    def _weight(self, y: Array, sample_weight: Array) -> Array:
        if self.factors is None:
            return sample_weight
        factors = namespace(y).asarray(self.factors)
        return sample_weight * (factors if len(factors) == 1 else y @ factors)

    def ahead(self, blocks: Sequence[range]) -> Iterator[range]:
        return self.raw.ahead(blocks)

    def training(self, block: range) -> Rows:
        return self.rows(self.raw.read(block, test=False).weighing())

    def sampled(self, block: range, size: int, purpose: str = "leave-one-out") -> Examples:
        """Draw this block's part of a sample of `size` training rows."""
        sample = self.raw.split.sample(block, size, purpose)
        return self.raw.read(block, test=False, sample=sample).weighing()


def _class_weights(step: Fit, raw: Blocks, survey: Survey) -> HostArray | None:
    """Give each class its weight. A balanced class that no row has is never preferred."""
    if isinstance(step.class_weights, Mapping):
        return np.array([step.class_weights.get(str(c), 1.0) for c in raw.problem.classes or ()])
    shares = survey.class_weight / survey.weight
    return 1 / np.where(shares > 0, shares, 1) if step.class_weights else None
