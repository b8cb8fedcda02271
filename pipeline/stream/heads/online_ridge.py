"""This head solves ridge regression on the rows so far, and learns a tile at a time."""

from dataclasses import dataclass

import numpy as np
import scipy

from pipeline.numerics.arrays import HostArray
from pipeline.stream.growth import LayerChange, goals
from pipeline.stream.tile import Tile

RIDGE_FADING = 1 - 2**-17
# It is solved again once this share of its rows is new.
STALE = 1 / 16
# The penalty is this times the neurons' total variance, times the ratio of noise to signal.
RIDGE_PENALTY = 0.1
MOST_NOISE = 0.9
# Relative to the diagonal. It covers the rounding of float32 tiles.
LEAST_PENALTY = 1e-5


@dataclass
class RidgeHead:
    """The ridge head keeps faded sums over the columns of [H | 1], and its last solution."""

    gram: HostArray
    cross: HostArray  # outputs × columns, as are the weights
    weights: HostArray
    solved_outputs: int = 0
    squared_error: float = 0.0
    squared_goal: float = 0.0
    new_rows: int = 0

    @classmethod
    def start(cls, columns: int, outputs: int, precision: str) -> "RidgeHead":
        cross = np.zeros((outputs, columns))
        return cls(np.zeros((columns, columns)), cross, cross.astype(precision))

    @property
    def rows(self) -> float:
        return float(self.gram[-1, -1])

    @property
    def usual_loss(self) -> float:
        return self.squared_error / self.rows

    def ask(self, tile: Tile, opinions: HostArray) -> None:
        """Write the head's opinions (rows, outputs) on a tile's fresh rows."""
        opinions[:, : self.solved_outputs] = self._outputs(tile.asked)[tile.fresh]

    def learn(self, tile: Tile, fading: float | None) -> None:
        """Learn a whole tile. `fading`, a factor for each row, replaces the usual long memory."""
        labelled, count = ~np.isnan(tile.labels), tile.seen[-1]
        if not labelled.any():
            return
        h = tile.taught[labelled, : len(self.gram)]
        y = goals(tile.labels[labelled], count, classify=len(self.cross) > 1)
        errors = y.copy()
        errors[:, : self.solved_outputs] -= self._outputs(h)
        kept = (fading or RIDGE_FADING) ** len(h)
        self.gram *= kept
        self.gram += h.T @ h
        self.cross *= kept
        self.cross[:count] += y.T.astype(h.dtype) @ h
        self.squared_error = kept * self.squared_error + float((errors**2).sum())
        self.squared_goal = kept * self.squared_goal + float((y**2).sum())
        self.new_rows += len(h)
        if self.new_rows >= STALE * self.rows:
            self._solve(count)

    def follow(self, change: LayerChange) -> None:
        """Move to a changed layer, imputing the new neurons' history from the old ones'.

        For the rows that chose the layer, their true sums are used.
        """
        count, rows, recent = len(change.cross), self.rows, change.gram[-1, -1]
        older, newer = max(0, 1 - recent / rows), min(1, rows / recent)
        imputed = change.new_from_old
        cross = np.zeros((len(self.cross), len(change.gram)))
        cross[:count] = older * self.cross[:count] @ imputed + newer * change.cross
        self.gram = older * imputed.T @ self.gram @ imputed + newer * change.gram
        self.cross, self.weights = cross, np.zeros(cross.shape, self.weights.dtype)
        self._solve(count)

    def _outputs(self, h: HostArray) -> HostArray:
        outputs: HostArray = h[:, : len(self.gram)] @ self.weights[: self.solved_outputs].T
        return outputs

    def _solve(self, count: int) -> None:
        gram, cross = self.gram, self.cross[:count]
        rows, diagonal = self.rows, gram.diagonal()
        variance = max(diagonal.sum() - gram[-1] @ gram[-1] / rows, 0) / rows
        spread = self.squared_goal - (cross[:, -1] ** 2).sum() / rows
        noise = min(self.squared_error / spread, MOST_NOISE) if spread > 0 else MOST_NOISE
        penalty = RIDGE_PENALTY * variance * noise / (1 - noise) + LEAST_PENALTY * (diagonal + 1)
        penalty[-1] = 0
        system = gram.copy()
        np.fill_diagonal(system, diagonal + penalty)
        _, solution, failed = scipy.linalg.lapack.dposv(
            system.T, cross.T, lower=True, overwrite_a=True
        )
        self.new_rows = 0
        if not failed:  # else the last solution stays, and the other heads take over
            self.weights[:count], self.solved_outputs = solution.T, int(count)
