"""The pass that scores models on labelled rows: on all, and on each part of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.table import cut
from pipeline.evaluating import paired
from pipeline.evaluating.labelled import LabelledRows, ScoredRows
from pipeline.evaluating.slices import Slices
from pipeline.numerics.arrays import Array, HostArray, add_each
from pipeline.objectives.objective import Objective
from pipeline.scoring.judging import judged
from pipeline.scoring.scores import Score, ValueScore, mean_ratio
from pipeline.scoring.two_classes import Margins
from pipeline.system.passes import Passes

_BLOCK_CELLS = 2**22
# A small table is still cut this finely, to give every worker something, unless blocks get short.
_BLOCKS, _SHORT_BLOCK = 16, 4096
_SAMPLED_RESIDUALS = 2000
# Past so many rows, the parts' histograms of margins together get the bins of one with _BITS
# significant bits, so that their memory stops growing.
_MANY_ROWS = 2**19
_BITS, _FEWEST_BITS = 14, 8

# The score of each part of the rows, or None if it has no row.
Parts = Sequence[Score | None]


@dataclass(frozen=True)
class PartScores:
    """These are one model's scores on each part of the rows. Those of two sets of rows add up."""

    whole: Parts  # of which there is one
    slices: Parts
    lots: Parts  # for a paired interval

    def __add__(self, other: "PartScores") -> "PartScores":
        pairs = (self.whole, other.whole), (self.slices, other.slices), (self.lots, other.lots)
        return PartScores(*([paired.added(*both) for both in zip(*p, strict=True)] for p in pairs))


@dataclass(frozen=True)
class ScorePass:
    """This pass scores every model on the rows that all of them can use."""

    models: Sequence[LabelledRows]
    means: Sequence[HostArray | None]  # of each model's training targets
    slices: Slices | None
    gpu: bool

    def run(self, passes: Passes) -> list[PartScores]:
        table = self.models[0].rows.table
        cells = sum(model.predictor.row_cells for model in self.models)
        share = max(_SHORT_BLOCK, -(-table.rows // _BLOCKS))
        size = max(1, min(table.chunk_rows, share, _BLOCK_CELLS // cells))
        size = 2 ** size.bit_length() // 2  # so that no block straddles two chunks of the cache
        bare = replace(self, models=[replace(m, rows=m.rows.bare()) for m in self.models])
        sizes = {block: len(block) for block in cut(range(table.rows), size)}
        return list(passes.reduce("score", sizes, ScorePass.scored, add_each, bare).result())

    def ahead(self, blocks: Sequence[range]) -> Iterator[range]:
        return iter(blocks)

    def scored(self, block: range) -> list[PartScores]:
        read = [model.read(block, self.gpu) for model in self.models]
        usable = np.logical_and.reduce([answers.usable for answers, _ in read])
        rows, first = read[0][1], self.models[0]
        numbers = np.arange(block.start, block.stop)
        slices = self.slices.places(rows) if self.slices else numbers
        groups = first.wanted.groups
        lots = paired.lots(numbers, None if groups is None else rows[:, groups])
        divisions = (
            (np.zeros(len(block), int), 1),
            (slices, len(self.slices.values) if self.slices else 0),
            (lots, paired.LOTS * (len(self.models) > 1)),
        )
        members = [_members(np.where(usable, part, -1), count) for part, count in divisions]
        return [
            PartScores(*(self._parts(number, answers, each) for each in members))
            for number, (answers, _) in enumerate(read)
        ]

    def _parts(self, model: int, answers: ScoredRows, members: Sequence[HostArray]) -> Parts:
        margins, rows = self.models[model].margins, self.models[model].rows.table.rows
        if margins and rows > _MANY_ROWS and len(members) > 1:
            bits = max(_FEWEST_BITS, _BITS - len(members).bit_length())
            margins = _RoundedMargins(margins.objective, margins.positive, margins.prior, bits)
        objective = self.models[model].predictor.model.objective
        every = -(-rows // _SAMPLED_RESIDUALS) if len(members) == 1 else None
        return [
            _score(objective, answers[own], margins, self.means[model], every) if len(own) else None
            for own in members
        ]


@dataclass(frozen=True)
class _RoundedMargins(Margins):
    """These margins are rounded, so that their histograms have fewer bins."""

    bits: int  # that are significant

    def of(self, scores: Array) -> Array:
        fractions, exponents = np.frexp(super().of(scores))
        return np.ldexp(np.rint(np.ldexp(fractions, self.bits)), exponents - self.bits)


def _members(parts: HostArray, count: int) -> list[HostArray]:
    """List the rows of each of so many parts. A row of the part -1 is in none."""
    if not count:
        return []
    order = np.argsort(parts.astype(np.int16), kind="stable")
    return np.split(order, np.searchsorted(parts[order], np.arange(count)))[1:]


def _score(
    objective: Objective,
    answers: ScoredRows,
    margins: Margins | None,
    mean: HostArray | None,
    every: int | None,
) -> Score:
    """Score some rows. A regression keeps one in `every` to plot, if that is given."""
    score = judged(
        objective,
        answers.scores,
        answers.offsets,
        answers.y,
        answers.weights,
        margins,
        every or len(answers.y),
        plotted=bool(every),
    )
    if not isinstance(main := score.main, ValueScore):
        return score
    errors = {
        name: mean_ratio(abs(answer - answers.y).mean(axis=1), answers.weights)
        for name, answer in (("mae", objective.linked(answers.scores)), ("mean_mae", mean))
        if answer is not None
    }
    main = main if every else replace(main, sample=main.sample[:, :0])
    return replace(score, main=main, ratios={**score.ratios, **errors})
