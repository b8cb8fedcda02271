"""The compressive solver does ridge regression on a randomised low-rank sketch of the layer."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pipeline.batch import missed, selection, sketches
from pipeline.batch.compressive import Compressive, Sketched
from pipeline.batch.costs import Footprint
from pipeline.batch.design import Design, Rows
from pipeline.batch.missed import Missed
from pipeline.batch.press import Candidate
from pipeline.batch.ridge import Spectrum
from pipeline.fitting.passes import Handle
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.fitting.solvers.solver import LeastSquares, Solved, Solver
from pipeline.fitting.solvers.summarise import all_rows, best_candidates, press_in_words
from pipeline.fitting.training import Training
from pipeline.numerics.arrays import Array, to_host
from pipeline.settings import Fit

_FIRST_RANK = 128


def _solve(problem: LeastSquares) -> Solved:
    step, found = problem.choices.step, None
    if step.rank == "auto":
        sketcher, summary, found = _sketch_until_enough(problem)
    else:
        sketcher, summary = _sketch(problem, step)
    for tried, training in best_candidates(problem, partial(_candidates, found), sketcher, summary):
        yield tried, replace(training, missed=found)


def _sketch_until_enough(problem: LeastSquares) -> tuple[Handle, Handle, Missed]:
    """Double the rank until the sketch misses at most `tolerance` of the hidden matrix."""
    passes, step, blocks = problem.passes, problem.choices.step, problem.choices.blocks
    rank, training = _FIRST_RANK, blocks.raw.holding(test=False)
    most = min(step.neurons + len(blocks.raw.features), blocks.raw.split.train_rows)
    while True:
        sketcher, summary = _sketch(problem, replace(step, rank=rank))
        spectrum = passes.call("decompose", Compressive.finish, sketcher, summary)
        shared = blocks, problem.design, spectrum
        probed = passes.reduce("probe", training, _probe, operator.add, *shared)
        found = passes.call("probe", _least_rank, spectrum, probed, step.tolerance).result()
        if found.estimate <= step.tolerance or rank >= min(most, missed.MOST_RANK):
            return sketcher, summary, found
        rank *= 2


def _sketch(problem: LeastSquares, step: Fit) -> tuple[Handle, Handle]:
    sketcher = problem.passes.call("layer", _sketcher, step, problem.design, problem.pilot)
    summary = all_rows(problem, "sketch", sketcher, Compressive.merge)
    for _ in range(step.power_iterations):
        sketcher = problem.passes.call("power", _iterated, sketcher, summary, problem.pilot)
        summary = all_rows(problem, "power", sketcher, Compressive.merge)
    return sketcher, summary


def _sketcher(step: Fit, design: Design, pilot: Rows) -> Compressive:
    columns = int(step.rank) + step.oversampling
    omega = sketches.draw(step.sketch, design.layer.width, columns, step.seed)
    return Compressive.conditioned_on(design, omega, pilot.x)


def _iterated(sketcher: Compressive, summary: Sketched, pilot: Rows) -> Compressive:
    return sketcher.iterated(summary, pilot.x)


def _probe(blocks: ScaledBlocks, design: Design, spectrum: Spectrum, block: range) -> Array:
    return missed.probe(design, spectrum, blocks.raw.split.seed, blocks.training(block))


def _least_rank(spectrum: Spectrum, probed: Array, tolerance: float) -> Missed:
    return missed.least_rank(spectrum, to_host(probed), tolerance)


def _candidates(
    found: Missed | None, step: Fit, sketcher: Compressive, summary: Sketched
) -> list[Candidate]:
    # A rank that was found keeps the whole sketch as its oversampling, as it was measured so.
    rank, oversampling = (found.rank, 2**31) if found else (int(step.rank), step.oversampling)
    sketcher, summary = sketcher.only(summary, rank + oversampling)
    return [selection.penalised(step, sketcher.design, sketcher.finish(summary).leading(rank))]


def _passes(step: Fit) -> list[str]:
    probing = ["probe (both again until the rank is enough)"] * (step.rank == "auto")
    return ["sketch", *["power"] * step.power_iterations, *probing, "leave-one-out"]


def _nests_by(step: Fit) -> str | None:
    """A narrower Ω is the start of a wider one, unless it is sparse or as wide as the layer."""
    narrow = isinstance(step.rank, int) and step.rank + step.oversampling < step.neurons
    return "rank" if narrow and step.sketch != "sparse" else None


def _notes(training: Training) -> Iterator[str]:
    step, found, rank = training.step, training.missed, len(training.solution.singular_values)
    if found and found.estimate > step.tolerance:
        yield (
            f"Rank {rank} misses {found.estimate:.2g} of the hidden matrix, more than "
            f"the tolerance {step.tolerance:g}. Raise it, or use solver=exact."
        )
    if not found and rank < int(step.rank):
        yield f"The hidden matrix allows rank {rank}, not {step.rank}."


SOLVER = Solver(
    solve=_solve,
    passes=_passes,
    validation=partial(press_in_words, kind="approximate"),
    memory=Footprint(squares=0, sketches=10, solutions=6),
    memory_cure="set a lower rank",
    reads=("rank", "sketch", "tolerance", "oversampling", "power_iterations"),
    nests_by=_nests_by,
    notes=_notes,
)
