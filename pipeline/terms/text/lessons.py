"""Give the sums over some rows that solving the text term needs, from memory or by passes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.splitting.held_back import HeldBack
from pipeline.data.text import hashing
from pipeline.data.text.hashing import HashedTexts
from pipeline.data.text.lexicon import Lexicon
from pipeline.numerics.arrays import HostArray, add_each
from pipeline.system.passes import Passes
from pipeline.terms.further_rows import ScoredBlock
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.text.design import DesignMatrix, TextDesign
from pipeline.terms.text.vocabulary import BucketCounts

HELD_BYTES = 2**22  # the most text that one task learns from memory


class Lesson(ABC):
    """A lesson is rows to learn. Each method gives a list of sums over them."""

    @abstractmethod
    def counts(self, positions: Sequence[int]) -> Sequence[BucketCounts]:
        """Count the buckets of these columns."""

    @abstractmethod
    def sloped(self, design: TextDesign, weights: HostArray) -> Sequence[Any]:
        """Give the weighted loss and its gradient."""

    @abstractmethod
    def curved(self, design: TextDesign, weights: HostArray) -> Sequence[HostArray]:
        """Give the diagonal of the loss's Hessian."""


@dataclass(frozen=True, eq=False)
class HeldLesson(Lesson):
    """These rows are in memory, and keep the features that were last made of them."""

    block: ScoredBlock  # by all but the term that learns
    lexicons: Mapping[int, Lexicon]  # of the columns whose words may be learned
    hashed: dict[int, HashedTexts] = field(default_factory=dict)  # those that were needed so far
    _matrices: dict[TextDesign, DesignMatrix] = field(default_factory=dict)

    @classmethod
    def of(cls, targets: ScaledTargets, rows: HostArray) -> "HeldLesson":
        lexicons = {position: targets.raw.columns[position].texts for position in targets.raw.texts}
        block = ScoredBlock(targets.objective, rows, *targets.goals(rows), targets.starts(rows))
        return cls(block, lexicons)

    def counts(self, positions: Sequence[int]) -> Sequence[BucketCounts]:
        return [BucketCounts.of(each) for each in self._texts(positions).values()]

    def sloped(self, design: TextDesign, weights: HostArray) -> Sequence[Any]:
        block, scores = self.block, self.scores(design, weights)
        descent = block.objective.slopes(block.y, scores, block.weight).descent
        return [float(self.losses(scores).sum()), self.matrix(design).summed(-descent)]

    def curved(self, design: TextDesign, weights: HostArray) -> Sequence[HostArray]:
        block, scores = self.block, self.scores(design, weights)
        curvature = block.objective.slopes(block.y, scores, block.weight).curvature
        return [self.matrix(design).squared().summed(curvature)]

    def scores(self, design: TextDesign, weights: HostArray) -> HostArray:
        """Give the rows' learned scores, with their offsets."""
        return np.asarray(self.block.scores + self.matrix(design) @ weights)

    def losses(self, scores: HostArray) -> HostArray:
        """Give each row's weighted loss."""
        return np.asarray(self.block.weight * self.block.objective.loss(self.block.y, scores))

    def matrix(self, design: TextDesign) -> DesignMatrix:
        if design not in self._matrices:
            self._matrices.clear()
            hashed = self._texts([*design.vocabularies])
            self._matrices[design] = design.matrix(self.block.rows, hashed)
        return self._matrices[design]

    def _texts(self, positions: Sequence[int]) -> Mapping[int, HashedTexts]:
        for position in set(positions) - set(self.hashed):
            codes = self.block.rows[:, position]
            self.hashed[position] = HashedTexts.of(self.lexicons[position], codes)
        return {position: self.hashed[position] for position in positions}


class SummedLesson(Lesson):
    """These rows are hashed again in each pass, a batch at a time."""

    @abstractmethod
    def summed(self, name: str, method: Callable[..., Any], *arguments: Any) -> Sequence[Any]:
        """Add up a method of `HeldLesson` over all batches, in a pass of this name."""

    def counts(self, positions: Sequence[int]) -> Sequence[BucketCounts]:
        return self.summed("count words", HeldLesson.counts, positions)

    def sloped(self, design: TextDesign, weights: HostArray) -> Sequence[Any]:
        return self.summed("text", HeldLesson.sloped, design, weights)

    def curved(self, design: TextDesign, weights: HostArray) -> Sequence[HostArray]:
        return self.summed("text", HeldLesson.curved, design, weights)


@dataclass(frozen=True)
class StreamedLesson(SummedLesson):
    """These are a table's training rows, less those held back."""

    passes: Passes
    targets: ScaledTargets
    without: HeldBack

    def sample(self, size: int) -> HostArray:
        """Draw about so many of the rows, or all."""
        parts = self.targets.host_samples(self.passes, self.without, size, "text")
        return np.concatenate(parts.result())

    def summed(self, name: str, method: Callable[..., Any], *arguments: Any) -> Sequence[Any]:
        raw = self.targets.raw
        given = partial(_of_block, method), add_each, raw, self.targets, self.without, arguments
        found: Sequence[Any] = self.passes.reduce(name, raw.holding(test=False), *given).result()
        return found


def _of_block(
    method: Callable[..., Any],
    raw: Blocks,
    targets: ScaledTargets,
    without: HeldBack,
    arguments: Sequence[Any],
    block: range,
) -> Any:
    rows = targets.host_sample(without, raw.split.train_rows, "text", block)
    batches = hashing.batches(rows, [raw.columns[position].texts for position in raw.texts])
    return reduce(add_each, (method(HeldLesson.of(targets, some), *arguments) for some in batches))
