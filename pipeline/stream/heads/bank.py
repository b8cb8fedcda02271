"""With learner="auto", several heads share one layer, and the one that is best lately answers.

Each head gives an opinion on a row: a share for each class, or a value.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import aligned, padded_zeros, prefer_wide_vectors
from pipeline.settings import Replay
from pipeline.stream.growth import LayerChange
from pipeline.stream.heads import online_grids, recent
from pipeline.stream.heads.contest import FADING, HeadContest
from pipeline.stream.heads.online_grids import GridHead
from pipeline.stream.heads.online_ridge import RidgeHead
from pipeline.stream.heads.recent import RecentHeads
from pipeline.stream.row_loops import add_multiple, dot, goal, inlined, loop, softmax
from pipeline.stream.tile import SHORT_UNTIL, Tile

# The first head sees only the linear neurons: with few weights, it follows a drift soonest.
# Above 4, a softmax step can enlarge a difference in the weights, so rounding would grow.
_CLASS_RATES = (0.06, 0.06, 0.25, 1.0, 4.0)
_TARGET_RATES = (0.01, 0.01, 0.05, 0.25, 1.0)  # at 1, a step removes the row's whole error
GRADIENT = len(_CLASS_RATES)
# A class whose probability is this close to right is not worth a step.
SETTLED = 1e-4
# The ridge head costs width² a row, and the others only width.
WIDEST_RIDGE = 1100
# It forgets while its recent loss is this many times a gradient head's, or its own usual one.
TRAILING = 1.1
SHEDDING = 0.995
# While its loss is this many times a gradient head's, and the grid head is ahead of it too, it
# learns only one tile in so many.
HOPELESS, RESTING = 1.2, 8


@dataclass
class HeadBank:
    """A bank holds all the heads of the default learner, and the contest between them."""

    weights: HostArray  # gradient heads × outputs × columns of [H | 1 | 0]
    ridge: RidgeHead | None
    grids: GridHead | None
    recent: RecentHeads | None
    contest: HeadContest

    @classmethod
    def start(cls, step: Replay, inputs: int, width: int, outputs: int) -> "HeadBank":
        weights = padded_zeros(GRADIENT * outputs, width + 1, step.precision)
        widest = width - step.neurons + step.budget
        ridge = (
            RidgeHead.start(width + 1, outputs, step.precision) if widest <= WIDEST_RIDGE else None
        )
        memory = RecentHeads.start(inputs, outputs, step.precision) if step.recent_labels else None
        grids = GridHead.start(step, inputs, outputs) if online_grids.size(step, outputs) else None
        return cls.of(step, weights.reshape(GRADIENT, outputs, -1), ridge, grids, memory)

    @classmethod
    def of(
        cls,
        step: Replay,
        weights: HostArray,
        ridge: RidgeHead | None,
        grids: GridHead | None,
        memory: RecentHeads | None,
    ) -> "HeadBank":
        """Start a contest between these heads."""
        plain = GRADIENT + bool(ridge) + bool(grids)
        blends = [plain, plain + len(recent.NAMES)] if memory else [plain]
        return cls(
            weights, ridge, grids, memory, HeadContest.start(blends, weights.shape[1], step.lag)
        )

    @property
    def judge(self) -> HeadContest:
        """The part whose `pending` keeps the opinions until their labels arrive."""
        return self.contest

    def names(self) -> list[str]:
        """Name the heads and then the blends, in the order that the contest has them."""
        single = ["linear", *(f"gradient {rate:g}" for rate in self.rates[1:])]
        single += ["ridge"] * bool(self.ridge) + ["grids"] * bool(self.grids)
        if not self.recent:
            return [*single, "blend"]
        return [*single, *recent.NAMES, "blend", "blend with recent labels"]

    def lead_shares(self) -> HostArray:
        """Give the share of the rows that each head or blend has answered."""
        shares: HostArray = self.contest.led / max(self.contest.led.sum(), 1)
        return shares

    def recent_share(self) -> float:
        """Give the share of the answers that came from a head that sees recent labels."""
        shares, blends = self.lead_shares(), self.contest.blends
        return float(shares[blends[0] : blends[-1]].sum() + shares[blends[-1] + 1 :].sum())

    def advance(self, step: Replay, tile: Tile, guesses: HostArray, outputs: HostArray) -> None:
        """Predict and learn a tile's fresh rows, filling guesses (rows,) and outputs.

        `outputs` has shape (rows, outputs), and gets the probabilities of the classes.
        """
        self.contest.advance(tile, self._opinions(step, tile), guesses, outputs)
        if self.ridge and tile.fresh.stop == len(tile.labels) and not self._ridge_rests(tile):
            self.ridge.learn(tile, self._ridge_fading(self.ridge))

    def ask(self, step: Replay, tile: Tile, guesses: HostArray, outputs: HostArray) -> None:
        """Do as `advance` does for a tile that brings no labels, and change nothing."""
        self.contest.ask(tile, self._opinions(step, tile), guesses, outputs)

    def align(self) -> None:
        """Align the arrays in memory for vector instructions, which a copy may have undone."""
        self.weights = aligned(self.weights)
        if self.recent:
            self.recent.inputs = aligned(self.recent.inputs)

    def follow(self, change: LayerChange) -> None:
        """Carry the heads' weights over to a changed layer."""
        self.weights = change.carried(self.weights)
        if self.ridge:
            self.ridge.follow(change)

    def renew_grids(self, z: HostArray, random: np.random.Generator) -> None:
        """Renew the grids, given the latest rows, if they lead the heads that see no recent label.

        Their gains judge a row as its label arrives, and the contest as it was answered. Where the
        grids trail there, the gains favour cuts whose worth is gone by the next answer.
        """
        plain = self.contest.losses[: self.contest.blends[0]]
        if self.grids and plain.argmin() == len(plain) - 1:
            self.grids.renew(z, random)

    def best_weights(self) -> HostArray:
        """Give the weights (outputs, columns) of the best head that is only a last layer."""
        best = self.contest.losses[: GRADIENT + bool(self.ridge)].argmin()
        return self.ridge.weights if self.ridge and best == GRADIENT else self.weights[best]

    def objective(self, step: Replay) -> str:
        """Name the objective whose link turns the outputs of `best_weights` into probabilities."""
        return (
            "indicators" if self.ridge and self.best_weights() is self.ridge.weights else "softmax"
        )

    def _opinions(self, step: Replay, tile: Tile) -> HostArray:
        """Gather opinions (rows, heads, outputs). The heads that learn row by row also do that."""
        rows = tile.fresh.stop - tile.fresh.start
        opinions = np.zeros((rows, self.contest.blends[-1], self.weights.shape[1]))
        given = tile.asked[tile.fresh], tile.taught[tile.fresh], *tile.fresh_labels
        _descend(*given, step.lag > 0, tile.neurons, self.weights, np.array(self.rates), opinions)
        if self.ridge:
            self.ridge.ask(tile, opinions[:, GRADIENT])
        if self.grids:
            self.grids.advance(tile, step.lag > 0, opinions, self.contest.blends[0] - 1)
        if self.recent:
            self.recent.advance(tile, opinions, self.contest.blends[0])
        return opinions

    def _ridge_rests(self, tile: Tile) -> bool:
        """Say whether the ridge head, which costs the most, is to pass over this tile."""
        if (
            not self.grids
            or tile.first < SHORT_UNTIL
            or tile.first // len(tile.labels) % RESTING == 0
        ):
            return False
        *gradient, ridge, grids = self.contest.losses[: GRADIENT + 2]
        return bool(ridge > max(HOPELESS * min(gradient), grids))

    def _ridge_fading(self, ridge: RidgeHead) -> float | None:
        """Choose a faster fading for the ridge head while it does badly, or else None."""
        losses, rows = self.contest.losses, self.contest.faded_rows
        if ridge.rows > 2 * rows and losses[GRADIENT] > TRAILING * rows * ridge.usual_loss:
            return SHEDDING
        return FADING if losses[GRADIENT] > TRAILING * losses[:GRADIENT].min() else None

    @property
    def rates(self) -> tuple[float, ...]:
        return _CLASS_RATES if self.weights.shape[1] > 1 else _TARGET_RATES


@loop
def _descend(
    asked: HostArray,
    taught: HostArray,
    labels: HostArray,
    seen: HostArray,
    delayed: bool,
    neurons: int,
    weights: HostArray,
    rates: HostArray,
    opinions: HostArray,
) -> None:
    """Fill the gradient heads' opinions (rows, heads, outputs), and train them row by row.

    The step is w ← w + η e h / ‖h‖², where e is the error of a softmax or of a linear output.
    """
    prefer_wide_vectors()
    classify, scores = weights.shape[1] > 1, np.zeros(weights.shape[1])
    for i in range(len(asked)):
        for head in range(len(rates)):
            first = 0 if head else neurons
            h = taught[i, first:]
            if head < 2:
                squared_length = dot(h, h)
            _opine(weights[head], first, seen[i], asked[i, first:], scores)
            for k in range(seen[i]):
                opinions[i, head, k] = scores[k]
            if np.isnan(labels[i]):
                continue
            if delayed or seen[i + 1] > seen[i]:
                _opine(weights[head], first, seen[i + 1], h, scores)
            for k in range(seen[i + 1]):
                error = goal(labels[i], k, classify) - scores[k]
                if abs(error) > SETTLED * classify:
                    add_multiple(weights[head, k, first:], rates[head] * error / squared_length, h)


@inlined
def _opine(weights: HostArray, first: int, count: int, h: HostArray, scores: HostArray) -> None:
    for k in range(count):
        scores[k] = dot(weights[k, first:], h)
    if len(weights) > 1:
        softmax(scores, count)
