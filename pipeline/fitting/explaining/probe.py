"""Predict a sample of test rows again, with some of their columns changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray, library, to_host

# The positions of the columns that change together: one, or those that spell out a category.
Group = tuple[int, ...]
# A group, and its new values: rows × its columns, or one row for all.
Change = tuple[Group, HostArray]

_MOST_ROWS, _MOST_INPUTS, _MOST_OUTPUTS = 4096, 2**22, 2**18


def batch_rows(raw: Blocks) -> int:
    """Give the most rows to predict at once, which also bounds the sample."""
    width = len(raw.columns) + len(raw.features)
    return min(_MOST_ROWS, _MOST_INPUTS // width, _MOST_OUTPUTS // raw.problem.outputs)


@dataclass(frozen=True)
class Probe:
    """A model on its device, with a sample of the table's rows in random order."""

    raw: Blocks
    model: Model
    rows: HostArray  # rows × the table's columns
    mean: HostArray  # of each target in training
    scale: HostArray

    def scores(self, changes: Sequence[Change]) -> HostArray:
        """Predict the rows after each change in turn, as scores of changes × rows × width."""
        xp, parts = library(self.raw.gpu), []
        together = max(1, batch_rows(self.raw) // len(self.rows))
        for first in range(0, len(changes), together):
            some = changes[first : first + together]
            copies = np.repeat(self.rows[None], len(some), axis=0)
            for copy, (group, values) in zip(copies, some, strict=True):
                copy[:, list(group)] = values
            parts.append(to_host(self.model.scores(xp.asarray(np.concatenate(copies)))))
        return np.concatenate(parts).reshape(len(changes), len(self.rows), -1)

    def predictions(self, changes: Sequence[Change]) -> HostArray:
        """Link those scores, which gives the values or the probabilities."""
        scores = self.scores(changes)
        linked = self.model.objective.linked(scores.reshape(-1, scores.shape[2]))
        return np.asarray(linked.reshape(*scores.shape[:2], -1))

    @property
    def shares(self) -> HostArray:
        """The rows' sample weights, scaled to sum to 1."""
        weights = self.raw.problem.weights(self.rows)
        return np.asarray(weights / weights.sum())
