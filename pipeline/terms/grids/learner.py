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
from pipeline.terms.further_rows import noise_ratio
from pipeline.terms.grids import growth, rows
from pipeline.terms.grids.algebra import bins, screening, warming
from pipeline.terms.grids.algebra.bins import Binning
from pipeline.terms.grids.algebra.grid import INPUT, PARTS
from pipeline.terms.grids.algebra.screening import Search
from pipeline.terms.grids.chain import ChainPasses
from pipeline.terms.grids.growth import Generation
from pipeline.terms.grids.rows import Shards
from pipeline.terms.grids.sizes import TASK_WORK, GridSizes
from pipeline.terms.grids.trained import TrainedGrids
from pipeline.terms.learner import Cost, FitContext, Learner, Piece, Rivals

# A chain that can afford n grids takes this share of each step, over √n.
_RATE, _LEAST_RATE, _MOST_RATE = 2.7, 0.1, 0.5
# The gain, over that of noise, below which a cell is left out. It rises as the room is used up.
_LEAST_GAIN, _CROWDED_GAIN = 0.01, 2.0
# What a second generation promises. Each later one promises less.
_AVERAGING, _MOST_GENERATIONS = 0.015, 4
# The joint solve's penalty, in rows, is this times the grids and the ratio of noise to signal.
_PENALTY = 1.5
# What its first sweep promises, where the noise is below `_QUIET` and elsewhere.
_QUIET, _SOLVING_QUIET, _SOLVING_NOISY = 0.3, 0.03, 0.002
_MOST_SWEEPS, _SOLVED_SHARES = 8, (0.4, 0.7, 1.0)


@dataclass
class GridLearner(Learner):
    """This grows generations of chains, and may then solve for all cells of each chain."""

    fit: FitContext
    sizes: GridSizes
    inputs: Sequence[Binning]
    runs: ChainPasses
    generations: list[Generation] = field(default_factory=list)

    title = "grids"
    keeps_monotone = True
    figures: ClassVar = {"kept_grids": 0, "kept_cells": 0}

    @classmethod
    def cost(cls, step: Fit, raw: Blocks) -> Cost | None:
        if not (sizes := GridSizes.of(step, raw)):
            return None
        passes = ["bins", "bin", "screen and steps (a few dozen times)"]
        work = (sizes.asked or 0) * sizes.screening(24)
        return Cost("grids", passes, work, Need(sizes.memory, "set grids=0"), ["bin", "steps"])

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
        may_refit = raw.split.refit or fit.step.refit is not None
        inputs = held and rows.binnings(
            passes, raw, held.rule, positions, sizes.binning_rows, fit.signs, may_refit
        )
        inputs = inputs and rows.allowed(fit.targets, inputs)
        if not (held and inputs):
            if sizes.asked or fit.signs:
                cure = "Add rows, or leave out monotone" if fit.signs else "Set grids=0"
                raise InputError(f"Too few training rows differ to choose grids on. {cure}.")
            return None
        shards = Shards.read(passes, fit.targets, inputs, held.rule, sizes)
        judges = passes.call("bin", rows.binned, fit.targets, inputs, held.rows).result()
        return cls(fit, sizes, inputs, ChainPasses(shards, judges))

    @property
    def is_asked_for(self) -> bool:
        return bool(self.sizes.asked)

    @property
    def gains(self) -> dict[int, float]:
        inputs, gains = self.inputs, dict[int, float]()
        by_input = np.zeros(len(inputs))
        for plan in (each.plan for g in self._kept for chain in g.best for each in chain.rounds):
            used = plan.grids[:, :, PARTS] > 0
            each = np.repeat(plan.steps["gain"] / used.sum(axis=1), used.sum(axis=1))
            by_input += np.bincount(plan.grids[used][:, INPUT], each, len(inputs))
        for binning, gain in zip(inputs, by_input, strict=True):
            for position in (own := bins.positions(binning)):
                gains[position] = gains.get(position, 0) + gain / len(own)
        return gains

    def scores(self) -> HostArray | None:
        return growth.scores(self._kept) if self.generations else None

    def pieces(self, left: float, rivals: Rivals) -> Iterator[Piece]:
        """Offer the latest generation's rounds, then its sweeps, and then a new generation."""
        if not self.generations:
            yield self._round(self._first_generation(left), math.inf, left)._replace(needed=True)
            return
        latest, timed = self.generations[-1], self.fit.step.time_budget
        sweeps = list(self._sweep(latest))
        if self.sizes.asked:
            if sum(chain.grids for chain in latest.chains) < self.sizes.asked and not latest.falls:
                piece = self._round(latest, math.inf, left if timed else math.inf)
                yield piece._replace(needed=not timed)
            yield from sweeps
            return
        rounds = [] if latest.falls or self._crowding >= 1 else [self._next_round(latest, left)]
        # No round can follow the solve, so that may come first only when its room is running out.
        reserved = sum(3 * piece.work + piece.later for piece in sweeps)
        yield from (piece for piece in rounds if 2 * piece.work + reserved < left)
        yield from sorted([*rounds, *sweeps], key=lambda piece: -piece.rate)
        yield from self._next_generation(left)

    def trained(self, alone: bool) -> Iterator[TrainedGrids]:
        trained = TrainedGrids(self.fit, self.sizes, self.inputs, self.runs, self._kept, self.gains)
        return itertools.repeat(trained, len(self.fit.steps))

    @property
    def _kept(self) -> list[Generation]:
        """The generations, without those that were cut short of the first, or are far worse."""
        whole = [each for each in self.generations if each.reach >= 0.6 * self.generations[0].reach]
        return list(itertools.compress(whole, growth.weights(whole) > 0.01))

    def _first_generation(self, left: float) -> Generation:
        sizes = self.sizes
        count = min(sizes.chains, sizes.asked or sizes.chains)
        affordable = (sizes.asked or min(left, 1e20) / self._grid_work(24)) / count
        candidates = 24 if sizes.asked or affordable > 120 else 16 if affordable > 40 else 12
        rate = min(max(_RATE / max(affordable, 1) ** 0.5, _LEAST_RATE), _MOST_RATE)
        rate = max(rate, min(1, 8 / affordable)) if sizes.asked else rate
        inputs = screening.described(self.inputs, self.fit.signs)
        return self._generation(
            Search(inputs, sizes.pilot_rows, sizes.rows, candidates, rate), count
        )

    def _generation(self, search: Search, count: int) -> Generation:
        return Generation(
            search, [self.runs.new()] * count, {0: self.fit.log_loss(self.runs.judges.scores)}
        )

    def _grid_work(self, candidates: int) -> float:
        return self.sizes.screening(candidates) + self.sizes.sweeping

    def _next_round(self, latest: Generation, left: float) -> Piece:
        """A later generation promises what averaging does, until it is as far as the first."""
        due = self.generations[0].reach / latest.search.rate
        if len(self.generations) > 1 and latest.grids < due:
            return self._round(latest, _AVERAGING / (len(self.generations) - 1) / due, left, due)
        return self._round(latest, latest.fall(), left)

    def _next_generation(self, left: float) -> Iterator[Piece]:
        """Offer to begin again with shorter steps, if that can get as far as the first did."""
        first, number = self.generations[0], len(self.generations)
        shortest = first.search.rate / 2
        for times in 3, 2, 1:  # more candidates too, if the steps can still be as short
            candidates = times * first.search.candidates
            each = self._grid_work(candidates) + 5 * self.sizes.sweeping * bool(first.solved)
            affordable = max(left / len(first.chains) / each, 1)
            if (rate := max(shortest, 1.2 * first.reach / affordable)) == shortest:
                break
        room = number < _MOST_GENERATIONS and self._crowding * (number + 2) / number < 1
        if room and rate <= first.search.rate:
            search = replace(first.search, rate=rate, candidates=candidates)
            new = self._generation(search, len(first.chains))
            due = first.reach / rate
            yield self._round(new, _AVERAGING / number / due, left, due)

    @property
    def _crowding(self) -> float:
        cells = sum(chain.cells for each in self.generations for chain in each.best)
        return cells / self.sizes.most_cells

    def _round(self, generation: Generation, fall: float, left: float, due: float = 0) -> Piece:
        """Make the piece that adds a round, given the fall that each of its grids promises."""
        sizes, count, candidates = self.sizes, len(generation.chains), generation.search.candidates
        fixed = count * sizes.shards * TASK_WORK
        if len(generation.search.inputs) > screening.MANY_INPUTS:
            fixed += count * sizes.shards * sizes.screening(len(generation.search.inputs))
        affordable = (left - 2 * fixed) / (count * self._grid_work(candidates))
        grids = int(
            min(generation.next_round(sizes.shards, due - generation.grids), max(affordable, 4))
        )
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
        generation.record(chains, self.fit.log_loss(growth.average(chains)), self.is_asked_for)

    def _sweep(self, generation: Generation) -> Iterator[Piece]:
        """Offer a sweep of the joint solve, if its cells have room: it leaves none out."""
        first, falls = self.generations[0], generation.falls
        if len(falls) >= _MOST_SWEEPS or self._crowding > 1 / 2 or self.fit.signs:
            return
        grids = sum(chain.grids for chain in generation.best)
        work = 1.2 * self.sizes.sweeping * grids
        if falls:
            yield Piece(partial(self._solve, generation), falls[-1] / 2, work)
            return
        if generation is not first:
            promise = sum(fall for fall in first.falls if fall > 0)
        else:  # it also does what further steps would
            promise = _SOLVING_QUIET if _noise(first) < _QUIET else _SOLVING_NOISY
            promise += min(first.fall() * first.grids, _SOLVING_QUIET * 5) * (
                _noise(first) < _QUIET
            )
        yield Piece(partial(self._solve, generation), promise, work, work, work)

    def _solve(self, generation: Generation) -> None:
        judges, stepped = self.runs.judges, growth.average(generation.best)
        curvature = self.fit.targets.objective.slopes(judges.y, stepped, judges.weight).curvature
        penalty = _PENALTY * _noise(generation) * max(float(curvature.mean(axis=0).max()), 1e-6)
        calls = [(chain, penalty) for chain in generation.solved or generation.best]
        solved = self.runs.each(ChainPasses.solved, calls)
        change = growth.average(solved) - stepped
        loss, share = min((self.fit.log_loss(stepped + s * change), s) for s in _SOLVED_SHARES)
        generation.falls.append(self.fit.log_loss(generation.scores) - loss)
        if generation.falls[-1] > 0:
            generation.solved, generation.solved_share, generation.penalty = solved, share, penalty


def _noise(generation: Generation) -> float:
    """Divide the loss that a generation's steps leave by the loss that they remove."""
    return noise_ratio(math.exp(min(generation.losses.values()) - generation.losses[0]))


LEARNER = GridLearner
