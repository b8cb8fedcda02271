"""Define what a finished term is given, to learn further rows once its earlier ones are gone.

A term changes its weights to lower the loss of the further rows, plus a quadratic that stands for
the earlier ones. Targets and scores are in the units in which a fit learns them.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from pipeline.data.column import Column
from pipeline.numerics.arrays import HostArray
from pipeline.objectives.objective import Objective, Slopes
from pipeline.system.passes import BlockSource, Passes

NAME = "continue"  # of the passes
_LONGEST_STEP, _NEWTON_STEPS = 2, 8
_SAMPLED_ROWS, _SAMPLED_VALUES = 2**16, 2**22
_MOST_NOISE, _LEAST_NOISE = 3.0, 1e-3


@dataclass(frozen=True)
class ScoredBlock:
    """These are rows of weight above 0, with the scores that they have before a term learns."""

    objective: Objective
    rows: HostArray  # rows × the table's columns
    y: HostArray
    weight: HostArray
    scores: HostArray

    def __add__(self, other: Self) -> Self:
        _, *pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(self.objective, *map(np.concatenate, pairs))

    def __getitem__(self, chosen: HostArray) -> Self:
        _, *arrays = vars(self).values()
        return type(self)(self.objective, *(each[chosen] for each in arrays))

    def slopes(self, change: HostArray | float = 0.0) -> Slopes:
        """Differentiate the weighted loss, with curvatures at which no Newton step goes far."""
        descent, curvature = self.objective.slopes(self.y, self.scores + change, self.weight)
        least = 0 if self.objective.is_quadratic else abs(descent) / _LONGEST_STEP
        return Slopes(descent, np.maximum(curvature, least))

    def shifts(self, groups: HostArray, penalties: HostArray) -> HostArray:
        """Find the constant that each group's scores should gain, under a ridge penalty.

        `groups` numbers each row's. `penalties` and the result are groups × scores.
        """
        found = np.zeros(penalties.shape)
        for _ in range(1 if self.objective.is_quadratic else _NEWTON_STEPS):
            descent, curvature = (
                by_group(groups, own, len(found)) for own in self.slopes(found[groups])
            )
            found += (descent - penalties * found) / (curvature + penalties)
        return found

    def dispersion(self, groups: HostArray) -> HostArray:
        """Give each score's Σg² / Σh, once every group has its own constant. It is the noise."""
        numbers, groups = np.unique(groups, return_inverse=True)
        descent, curvature = self.slopes()
        descents, curvatures = (by_group(groups, own, len(numbers)) for own in (descent, curvature))
        left = descent - curvature * (descents / (curvatures + 1e-300))[groups]
        freedom = max(len(groups) - len(numbers), 1) / len(groups)
        return np.asarray((left**2).sum(axis=0) / (freedom * curvature.sum(axis=0) + 1e-300))


class FurtherSource(BlockSource, Protocol):
    """A source reads the further rows and scores them by the whole model, on any worker."""

    def read(self, block: range, sampled: int | None = None) -> ScoredBlock:
        """Read a block, or only its part of a sample of so many rows, which weighs as all do."""


@dataclass(frozen=True)
class FurtherRows:
    """This holds the passes over the further rows, and what the earlier ones amount to."""

    passes: Passes
    source: FurtherSource
    blocks: Mapping[range, int]  # each with its number of rows
    columns: Sequence[Column]
    unit: HostArray  # what multiplies a learned score, to give one of the model
    earlier: float  # the weight of the earlier rows. In the first fit, a row's averaged 1
    faded: float  # what their weights were multiplied by, as time has passed. Else 1
    curvature: HostArray  # of each score, for a usual row of weight 1
    noise: float  # the loss that the first fit left, over that which it removed

    def summed(self, summarise: Callable[..., Any], *shared: Any) -> Any:
        """Add up summarise(*shared, block) over every `ScoredBlock`."""
        given = self.blocks, _summarised, operator.add, self.source, summarise
        return self.passes.reduce(NAME, *given, *shared).result()

    @cached_property
    def sample(self) -> ScoredBlock:
        """As many rows as one task can work on, which for a small table are all."""
        size = min(_SAMPLED_ROWS, _SAMPLED_VALUES // (len(self.columns) + len(self.curvature)))
        found = self.passes.reduce(NAME, self.blocks, _sampled, operator.add, self.source, size)
        sample: ScoredBlock = found.result()
        return sample


def noise_ratio(left: float) -> float:
    """Divide the share of a loss that is `left` by the share that was removed, within bounds."""
    return min(max(left / max(1 - left, 1e-9), _LEAST_NOISE), _MOST_NOISE)


def by_group(groups: HostArray, values: HostArray, count: int) -> HostArray:
    """Sum rows × columns as groups × columns."""
    return np.column_stack([np.bincount(groups, own, count) for own in values.T])


def _summarised(source: FurtherSource, summarise: Callable[..., Any], *given: Any) -> Any:
    *shared, block = given
    return summarise(*shared, source.read(block))


def _sampled(source: FurtherSource, size: int, block: range) -> ScoredBlock:
    return source.read(block, size)
