"""The solvers take blocks that are standardised and weighted, by the training rows alone."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from pipeline.data.blocks import Blocks, Examples, Survey
from pipeline.numerics.arrays import HostArray, library, namespace
from pipeline.numerics.moments import Moments, standardised
from pipeline.objectives.calibration import Calibration
from pipeline.settings import Fit
from pipeline.terms.dense.algebra.design import Rows
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.terms.dense.input_scaling import InputScaling
from pipeline.terms.dense.response import WorkingResponse
from pipeline.terms.dense.term import Dense
from pipeline.terms.learner import FitContext
from pipeline.terms.targets import ScaledTargets

# So many training ranges out, a value is a fault and says nothing of which way the truth lies.
_REACH = 100
_ByFeature = TypeVar("_ByFeature", Moments, Warp)


@dataclass(frozen=True, kw_only=True)
class ScaledBlocks(ScaledTargets):
    """These blocks pose a least-squares problem, without the features that are constant.

    Its targets are those of a squared error, or the classes' indicators. For any other objective,
    and on top of offsets, they are a working response.
    """

    inputs: Moments
    precision: str
    warp: Warp | None = None

    @classmethod
    def of(
        cls, targets: ScaledTargets, survey: Survey, step: Fit
    ) -> tuple["ScaledBlocks", Examples]:
        """Make the scaled blocks from a survey, and give the pilot with the same features."""
        kept = survey.inputs.varies & targets.allowed
        shared: dict[str, Any] = vars(targets) | {"raw": targets.raw.keeping(kept)}
        inputs, precision = survey.inputs[kept], step.settled().precision
        # The papers' layers clip at the exact range. Any other gives away no row's value.
        inputs = inputs.blurred() if step.searches or step.scaling == "robust" else inputs
        blocks = cls(**shared, inputs=inputs, precision=precision)
        if targets.offsets or not (targets.objective.is_quadratic or targets.raw.problem.classes):
            return blocks.responding(
                WorkingResponse.around(targets, None, survey.table_rows), survey
            )
        return blocks, replace(survey.pilot, x=survey.pilot.x[:, kept])

    def with_test_rows(self, fit: FitContext) -> tuple["ScaledBlocks", Examples]:
        """Take in the test rows, and give the pilot. Only features new in them get new scales."""
        raw, before = fit.raw.all_training(), fit.survey.inputs.varies
        inputs = fit.survey.inputs
        if not before.all():
            given = raw.holding(test=False), _moments, operator.add, raw
            inputs = fit.passes.reduce("survey", *given).result()
        kept = before | inputs.varies
        raw = replace(raw.keeping(kept), response=self.raw.response)
        blocks, pilot = replace(self, raw=raw), raw.examples(fit.survey.table_rows)
        if (old := before[kept]).all():
            return blocks, pilot
        blocks = replace(blocks, inputs=_merged(old, self.inputs, inputs[kept].blurred()))
        if warp := self.warp:
            fresh = Warp.none(len(old)) if warp.bend is None else blocks.robust(pilot)
            blocks = replace(blocks, warp=_merged(old, warp, fresh))
        return blocks, pilot

    def responding(
        self, response: WorkingResponse, survey: Survey
    ) -> tuple["ScaledBlocks", Examples]:
        """Give the blocks and the pilot whose targets are this working response."""
        raw = replace(self.raw, response=response)
        return replace(self, raw=raw), raw.examples(survey.table_rows)

    def moved_to(self, targets: ScaledTargets, survey: Survey) -> tuple["ScaledBlocks", Examples]:
        """Give the blocks and the pilot of the same features, on other offsets or other rows."""
        response = self.raw.response
        assert isinstance(response, WorkingResponse)
        shared: dict[str, Any] = vars(targets) | {"raw": replace(self.raw, split=targets.raw.split)}
        return replace(self, **shared).responding(replace(response, targets=targets), survey)

    @property
    def calibrates(self) -> bool:
        """Whether the network's outputs become scores only by a calibration."""
        return bool(self.raw.problem.classes) and not (
            self.objective.is_quadratic or self.raw.response
        )

    @property
    def centre(self) -> HostArray:
        """What the network's outputs are measured from, unless they are a working response."""
        return self.targets.mean

    @property
    def scaling(self) -> InputScaling:
        """A warped fit takes an input that lies far beyond its bounds for a gap."""
        reach = [_REACH * (self.inputs.high - self.inputs.low)] if self.warp else []
        statistics = np.stack([*self.inputs.statistics, *reach])
        return InputScaling(self.raw.features, statistics, self.warp, self.precision)

    def term(self, network: Network, share: HostArray, calibration: Calibration | None) -> Dense:
        """Make the term that gives this share of a network's scores."""
        scaling = self.scaling
        if calibration:
            return Dense(scaling, network, self.unit, self.centre, calibration, share)
        added = self.start * self.unit if self.raw.response else self.centre - self.origin
        return Dense(scaling, network, share * self.unit, share * added)

    def robust(self, pilot: Examples) -> Warp:
        span = (self.inputs.high - self.inputs.low) / self.inputs.scale
        return Warp.robust(standardised(pilot.x, self.inputs.statistics), span)

    def rows(self, examples: Examples) -> Rows:
        """Scale and weight the examples, and put them on the blocks' device."""
        examples = examples.moved(library(self.raw.gpu).asarray)
        x = self.scaling.scaled(examples.x)
        if self.raw.response:
            return Rows(
                x, examples.y.astype(self.precision), examples.weight.astype(self.precision)
            )
        xp = namespace(x)
        y = ((examples.y - xp.asarray(self.centre)) / xp.asarray(self.unit)).astype(self.precision)
        if self.factors is None:
            return Rows(x, y)
        return Rows(x, y, self.weighted(examples.y, examples.weight).astype(self.precision))

    def ahead(self, blocks: Sequence[range]) -> Iterator[range]:
        return self.raw.ahead(blocks)

    def training(self, block: range) -> Rows:
        return self.rows(self.raw.read(block, test=False).weighing())

    def sampled(self, block: range, size: int, purpose: str = "leave-one-out") -> Examples:
        """Draw this block's part of a sample of `size` training rows."""
        sample = self.raw.split.sample(block, size, purpose)
        return self.raw.read(block, test=False, sample=sample).weighing()


def _merged(old: HostArray, own: _ByFeature, fresh: _ByFeature) -> _ByFeature:
    """Put the arrays of `own` into those of `fresh`, at the features that are `old`."""
    arrays: dict[str, Any] = {n: a.copy() for n, a in vars(fresh).items() if np.ndim(a)}
    for name, array in arrays.items():
        array[..., old] = getattr(own, name)
    return replace(own, **arrays)


def _moments(raw: Blocks, block: range) -> Moments:
    rows = raw.table_rows(block, test=False)
    return raw.features.moments(rows[raw.problem.weights(rows) > 0])
