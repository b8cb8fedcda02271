"""Choose grids on a sample of rows: each step tries a few on the residual, and keeps the best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.objectives.objective import Objective
from pipeline.terms.grids.algebra import climbing, proposals, steps, trying
from pipeline.terms.grids.algebra.bins import Binning, NumberBins, positions
from pipeline.terms.grids.algebra.climbing import Candidates
from pipeline.terms.grids.algebra.damping import PENALTIES, Damping
from pipeline.terms.grids.algebra.grid import INPUT, MOST_SLOTS, STRIDE
from pipeline.terms.grids.algebra.loops import compiled
from pipeline.terms.grids.algebra.proposals import BINS, RECENT_WINNERS, Proposer
from pipeline.terms.grids.algebra.steps import BinnedRows, CellTable, Plan, Workspace
from pipeline.terms.grids.algebra.trying import Bench, DeviceBench

# A row of a penalty counts for at least this times the noise, as one of two even classes does. Its
# own curvature is tiny if a class is rare, and cells would then follow single rows.
_LEAST_ROW = np.float32(0.25)
_TABLE_VALUES = 2**21
# Among more inputs than the first, so many are drawn as often as all the others together.
MANY_INPUTS, _FAVOURITES, _FIRST_PARTS = 32, 16, 8
_INPUTS_AT_ONCE = 1024
_f32 = np.float32


@dataclass(frozen=True)
class Search:
    """This says how a screening looks for grids."""

    inputs: HostArray  # as `proposals` describes them
    pilot_rows: int
    table_rows: int  # that will take the steps, and that fine grids are meant for
    candidates: int  # in a step
    rate: float


def described(inputs: Sequence[Binning], signs: Mapping[int, int]) -> HostArray:
    """Describe the inputs for `proposals`. `signs` are those of the monotone columns."""
    return np.array(
        [
            (
                each.count,
                isinstance(each, NumberBins),
                each.has_gaps,
                signs.get(positions(each)[0], 0),
            )
            for each in inputs
        ]
    )


def screen(
    rows: BinnedRows,
    objective: Objective,
    search: Search,
    winners: HostArray,
    count: int,
    seed: int,
) -> tuple[Plan, CellTable]:
    """Choose so many grids after the `winners`, and give their cells' sums on the pilot."""
    rng, width, whole = np.random.default_rng(seed), objective.width, rows.derivatives(objective)
    means = to_host(whole.T @ namespace(whole).ones(len(whole), _f32)) / _f32(len(rows))
    curvatures = np.maximum(means[width : 2 * width], _f32(1e-20))
    least = _LEAST_ROW * means[2 * width] / curvatures.sum()
    pilot, first = _pilot(rows, whole, search.pilot_rows, rng), min(len(winners), RECENT_WINNERS)
    bits = min(most_slots(width).bit_length() - 1, max(search.table_rows, 8).bit_length() + 1)
    grids = np.zeros((first + count, proposals.MOST_CUTS, 5), np.uint32)
    grids[:first], chosen, parts = winners[len(winners) - first :], np.zeros(count, steps.STEP), []
    # A candidate is scored by the sum of a cell's curvatures, and each score steps by its own.
    penalties = np.outer(np.maximum([curvatures.sum(), curvatures.max()], least), PENALTIES)
    signs = search.inputs[:, proposals.SIGN].copy()
    damping = Damping(_f32(search.rate), steps.step_limit(objective), 1, signs)
    pool, state = np.arange(len(search.inputs)), rng.integers(2**63, size=1, dtype=np.uint64)
    benched: Callable[..., Any]
    if on_gpu(whole):
        benched, choose, batch = (
            DeviceBench,
            climbing.choose,
            Candidates.of(search.candidates, bits),
        )
    else:
        space, spare = Workspace.of(len(pilot), width, 2**bits), np.empty((3, 2**bits), _f32)
        benched, choose = partial(Bench, space=space, spare=spare), climbing.choose_compiled
        batch = Candidates.of(1, bits)
    for start in range(0, count, steps.STEPS_AT_ONCE):
        bench: Any = benched(
            pilot.bins, pilot.derivatives(objective), pilot.scores, damping, penalties
        )
        if not start and len(pool) > MANY_INPUTS:
            pool = np.r_[pool, np.resize(_favourites(bench, search.inputs, bits), len(pool))]
        stop = min(count, start + steps.STEPS_AT_ONCE)
        source = Proposer(search.inputs, pool, grids[: first + stop], state)
        choose(bench, batch, source, chosen[:stop], start, search.candidates, curvatures.sum())
        parts.append(bench.emptied())
    return Plan(grids[first:], chosen, search.rate, signs), CellTable.joined(parts)


def most_slots(outputs: int) -> int:
    """With many outputs a grid has fewer slots, so that its table of sums stays small."""
    slots: int = min(MOST_SLOTS, 2 ** (_TABLE_VALUES // (2 * outputs + 2)).bit_length() // 2)
    return slots


def _pilot(rows: BinnedRows, derivatives: Array, size: int, rng: np.random.Generator) -> BinnedRows:
    """Draw about so many rows, each with a chance that follows its error and its uncertainty.

    Their weights undo those chances, and keep the ratio of Σg² to Σh, so a penalty means the same.
    """
    if size >= len(rows):
        return replace(rows, scores=rows.scores.copy())
    xp, width = namespace(rows.y), rows.scores.shape[1]
    squares = derivatives[:, 2 * width].copy()
    curvature = derivatives[:, width : 2 * width] @ xp.ones(width, _f32)
    chances = xp.sqrt(squares + curvature * (squares.sum() / (curvature.sum() or 1))) + _f32(1e-20)
    for _ in range(3):
        chances = xp.minimum(1, chances * (size / chances.sum()))
    drawn = xp.flatnonzero(_lots(xp, len(rows), rng) < chances)
    pilot, weight = rows.taken(drawn), 1 / chances[drawn]
    spread = (weight**2 * squares[drawn]).sum()
    return replace(pilot, weight=pilot.weight * weight * (squares.sum() / spread if spread else 1))


def _lots(xp: Any, count: int, rng: np.random.Generator) -> Array:
    """Draw numbers in [0, 1) by hashing their places, which gives the same on any device."""
    lots = xp.arange(count, dtype=np.uint32)
    lots += rng.integers(2**32, dtype=np.uint32)
    for factor in rng.integers(2**32, size=2, dtype=np.uint32) | 1:
        lots ^= lots >> 16
        lots *= factor
    return (lots >> 8).astype(_f32) * _f32(2**-24)


def _favourites(bench: Bench, inputs: HostArray, bits: int) -> HostArray:
    """Find the inputs that score best by themselves."""
    grids, trials, _, _ = Candidates.of(len(inputs), bits)
    trials["slots"] = 1 + (parts := min(_FIRST_PARTS, 2**bits - 1))
    _cut_each(grids, inputs, parts)
    for first in range(0, len(inputs), _INPUTS_AT_ONCE):
        some = slice(first, first + _INPUTS_AT_ONCE)
        trying.score(bench, grids[some], trials[some])
    return np.asarray(trials["gain"].argsort(kind="stable")[-_FAVOURITES:])


@compiled
def _cut_each(grids: HostArray, inputs: HostArray, parts: int) -> None:
    for i in range(len(inputs)):
        grids[i, 0, INPUT], grids[i, 0, STRIDE] = i, 1
        proposals.cut_evenly(grids[i, 0], inputs[i, BINS], parts)
