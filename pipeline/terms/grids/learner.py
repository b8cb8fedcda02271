"""Learn the grids in pieces: rounds of screening, more chains, and sweeps of a joint solve."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.needs import Need
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit
from pipeline.terms.grids import growth, rows
from pipeline.terms.grids.algebra import bins, screening, warming
from pipeline.terms.grids.algebra.bins import Binning
from pipeline.terms.grids.algebra.grid import INPUT, PARTS
from pipeline.terms.grids.algebra.screening import Search
from pipeline.terms.grids.chain import Chain, ChainPasses
from pipeline.terms.grids.growth import Generation
from pipeline.terms.grids.rows import Shards
from pipeline.terms.grids.sizes import TASK_WORK, GridSizes
from pipeline.terms.grids.trained import LAST_SWEEPS, TrainedGrids
from pipeline.terms.learner import Cost, FitContext, Learner, Piece, Rivals

# A chain that can afford n grids takes this share of each step, over √n.
_RATE, _LEAST_RATE, _MOST_RATE = 2.7, 0.1, 0.5
# The gain, over that of noise, below which a cell is left out. It rises as the room is used up.
_LEAST_GAIN, _CROWDED_GAIN = 0.01, 2.0
# What a second generation promises. Each later one promises less.
_AVERAGING = 0.015
# The joint solve's penalty, in rows, is this times the grids and the ratio of noise to signal.
_PENALTY, _MOST_NOISE, _LEAST_NOISE = 1.5, 3.0, 1e-3
# What its first sweep promises, where the noise is below `_QUIET` and elsewhere.
_QUIET, _SOLVING_QUIET, _SOLVING_NOISY = 0.3, 0.03, 0.002
_MOST_SWEEPS = 8


@dataclass
class GridLearner(Learner):
    """This grows generations of chains, and may then solve for all cells of each chain."""

    fit: FitContext
    sizes: GridSizes
    inputs: Sequence[Binning]
    runs: ChainPasses
    generations: list[Generation] = field(default_factory=list)
    # The chains after the sweeps that helped, and the fall in the log loss that each sweep gave.
    solved: Sequence[Chain] = ()
    falls: list[float] = field(default_factory=list)

    title = "grids"
    figures: ClassVar = {"kept_grids": 0, "kept_cells": 0}

    @classmethod
    def cost(cls, step: Fit, raw: Blocks) -> Cost | None:
        if not (sizes := GridSizes.of(step, raw)):
            return None
        passes = ["bins", "bin", "screen and steps (a few dozen times)"]
        work = (sizes.asked or 0) * sizes.screening(24)
        return Cost("grids", passes, work, Need(sizes.memory, "set grids=0"))

    @classmethod
    def warm_up(cls, steps: Sequence[Fit], gpu: bool) -> None:
        warming.warm_up(gpu)

    @classmethod
    def start(cls, fit: FitContext) -> Self | None:
        passes, raw, held = fit.passes, fit.raw, fit.held_back
        if not (sizes := GridSizes.of(fit.step, raw)):
            return None
        positions = list(dict.fromkeys(raw.features.column.tolist()))
        positions += raw.problem.repeating_identifiers() if fit.step.inputs is None else []
        inputs = held and rows.binnings(passes, raw, held.rule, positions, sizes.binning_rows)
        if not (held and inputs):
            if sizes.asked:
                raise InputError("Too few training rows differ to choose grids on. Set grids=0.")
            return None
        shards = Shards.read(passes, fit.targets, inputs, held.rule, sizes.shards)
        judges = passes.call("bin", rows.binned, fit.targets, inputs, held.rows).result()
        return cls(fit, sizes, inputs, ChainPasses(shards, judges))

    @property
    def is_asked_for(self) -> bool:
        return bool(self.sizes.asked)

    @property
    def gains(self) -> dict[int, float]:
        inputs, gains = self.inputs, dict[int, float]()
        by_input = np.zeros(len(inputs))
        for plan in (each.plan for chain in self._stepped for each in chain.rounds):
            used = plan.grids[:, :, PARTS] > 0
            each = np.repeat(plan.steps["gain"] / used.sum(axis=1), used.sum(axis=1))
            by_input += np.bincount(plan.grids[used][:, INPUT], each, len(inputs))
        for binning, gain in zip(inputs, by_input, strict=True):
            for position in (own := bins.positions(binning)):
                gains[position] = gains.get(position, 0) + gain / len(own)
        return gains

    def scores(self) -> HostArray | None:
        versions = [growth.average(chains) for chains in (self._stepped, self.solved) if chains]
        return np.mean(versions, axis=0) if versions else None

    def pieces(self, left: float, rivals: Rivals) -> Iterator[Piece]:
        if not self.generations:
            yield self._round(self._first_generation(left), math.inf, left)._replace(needed=True)
        elif asked := self.sizes.asked:
            if sum(chain.grids for chain in self.generations[0].chains) < asked:
                timed = self.fit.step.time_budget
                piece = self._round(self.generations[0], math.inf, left if timed else math.inf)
                yield piece._replace(needed=not timed)
            yield from self._sweep()
        elif self.falls:
            yield from self._sweep()
        else:
            sweeps = list(self._sweep())
            reserved = sum(3 * piece.work + piece.later for piece in sweeps)
            # No grid can follow the solve, so it comes first only when its room is running out.
            yield from self._more_grids(left - reserved)
            last = [*self._more_grids(left), *sweeps]
            yield from sorted(last, key=lambda piece: -piece.rate)

    def trained(self, alone: bool) -> Iterator[TrainedGrids]:
        given = self.inputs, self.runs, self._stepped, self.solved, self._penalty, self.gains
        return itertools.repeat(TrainedGrids(self.fit, *given), len(self.fit.steps))

    @property
    def _stepped(self) -> list[Chain]:
        """The chains of all generations. One that was cut short of an earlier one is left out."""
        kept: list[Generation] = []
        for each in self.generations:
            if not kept or self._reach(each) >= 0.7 * self._reach(kept[0]):
                kept.append(each)
        return [
            chain for each in kept for chain in (each.chains if self.sizes.asked else each.best)
        ]

    @staticmethod
    def _reach(generation: Generation) -> float:
        return generation.best[0].grids * generation.search.rate

    def _first_generation(self, left: float) -> Generation:
        sizes = self.sizes
        count = min(sizes.chains, sizes.asked or sizes.chains)
        affordable = (sizes.asked or min(left, 1e20) / self._grid_work(24)) / count
        candidates = 24 if sizes.asked or affordable > 120 else 16 if affordable > 40 else 12
        rate = min(max(_RATE / max(affordable, 1) ** 0.5, _LEAST_RATE), _MOST_RATE)
        rate = max(rate, min(1, 8 / affordable)) if sizes.asked else rate
        inputs = screening.described(self.inputs)
        return self._generation(
            Search(inputs, sizes.pilot_rows, sizes.rows, candidates, rate), count
        )

    def _generation(self, search: Search, count: int) -> Generation:
        return Generation(
            search, [self.runs.new()] * count, {0: self.fit.log_loss(self.runs.judges.scores)}
        )

    def _grid_work(self, candidates: int) -> float:
        return self.sizes.screening(candidates) + self.sizes.sweeping

    def _more_grids(self, left: float) -> Iterator[Piece]:
        """Offer a round of the latest generation, and then a new generation."""
        latest, first, number = self.generations[-1], self.generations[0], len(self.generations)
        if self._crowding >= 1:
            return
        rate, reach = latest.search.rate, self._reach(first)
        on_its_way = number > 1 and latest.grids * rate < reach
        fall = _AVERAGING / (number - 1) * rate / reach if on_its_way else latest.fall()
        yield self._round(latest, fall, left)
        if self._crowding * (number + 2) / number < 1 and not on_its_way:
            affordable = left / (len(first.chains) * self._grid_work(first.search.candidates))
            rate = max(first.search.rate / 2, 1.3 * reach / max(affordable, 1))
            if rate <= first.search.rate:
                new = self._generation(replace(first.search, rate=rate), len(first.chains))
                yield self._round(new, _AVERAGING / number * rate / reach, left)

    @property
    def _crowding(self) -> float:
        cells = sum(chain.cells for each in self.generations for chain in each.best)
        return cells / self.sizes.most_cells

    def _round(self, generation: Generation, fall: float, left: float) -> Piece:
        """Make the piece that adds a round, given the fall that each of its grids promises."""
        sizes, count, candidates = self.sizes, len(generation.chains), generation.search.candidates
        fixed = count * sizes.shards * TASK_WORK
        if len(generation.search.inputs) > screening.MANY_INPUTS:
            fixed += count * sizes.shards * sizes.screening(len(generation.search.inputs))
        affordable = (left - 2 * fixed) / (count * self._grid_work(candidates))
        grids = int(min(generation.next_round(sizes.shards), max(affordable, 4)))
        counts = [grids] * count
        if sizes.asked:
            due = sizes.asked - sum(chain.grids for chain in generation.chains)
            total = due if due < (grids + 1) * count else grids * count
            counts = [len(range(first, total, count)) for first in range(count)]
        work, later = (
            fixed + sum(counts) * w for w in (sizes.screening(candidates), sizes.sweeping)
        )
        return Piece(partial(self._grow, generation, counts), fall * grids, work, later, later)

    def _grow(self, generation: Generation, counts: Sequence[int]) -> None:
        if not generation.best:
            self.generations.append(generation)
        least = _LEAST_GAIN + _CROWDED_GAIN * self._crowding**2
        number = len(self.generations) * 2**20 + generation.grids
        rng = generator(self.fit.raw.split.seed, "grids", number)
        calls = [
            (chain, generation.search, grids, least, rng.integers(2**62))
            for chain, grids in zip(generation.chains, counts, strict=True)
        ]
        chains = self.runs.each(ChainPasses.grown, calls)
        generation.record(chains, self.fit.log_loss(growth.average(chains)))

    @property
    def _noise(self) -> float:
        """The loss that is left, over the loss that was removed."""
        left = math.exp(
            self.fit.log_loss(growth.average(self._stepped)) - self.generations[0].losses[0]
        )
        return min(max(left / max(1 - left, 1e-9), _LEAST_NOISE), _MOST_NOISE)

    @property
    def _penalty(self) -> float:
        judges, scores = self.runs.judges, growth.average(self._stepped)
        curvature = self.fit.targets.objective.slopes(judges.y, scores, judges.weight).curvature
        return _PENALTY * self._noise * max(float(curvature.mean(axis=0).max()), 1e-6)

    def _sweep(self) -> Iterator[Piece]:
        """Offer a sweep of the joint solve, if its cells have room: it leaves none out."""
        if len(self.falls) < _MOST_SWEEPS and self._crowding < 1 / 3:
            first = _SOLVING_QUIET if self._noise < _QUIET else _SOLVING_NOISY
            work = 1.2 * self.sizes.sweeping * sum(chain.grids for chain in self._stepped)
            later, fall = (0, self.falls[-1] / 2) if self.falls else (LAST_SWEEPS * work, first)
            yield Piece(self._solve, fall, work, later, later)

    def _solve(self) -> None:
        before, stepped = self.scores(), growth.average(self._stepped)
        assert before is not None
        penalty, chains = self._penalty, self.solved or self._stepped
        solved = self.runs.each(ChainPasses.solved, [(chain, penalty) for chain in chains])
        scores = growth.average(solved)
        self.falls.append(self.fit.log_loss(before) - self.fit.log_loss((scores + stepped) / 2))
        if self.falls[-1] > 0:
            self.solved = solved


LEARNER = GridLearner
