"""The compressive solver does ridge regression on a randomised low-rank sketch of the layer."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pipeline.numerics.arrays import Array, to_host
from pipeline.settings import Fit
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra import missed, selection, sketches
from pipeline.terms.dense.algebra.compressive import (
    Compressive,
    FactoredSketch,
    HouseholderSketcher,
)
from pipeline.terms.dense.algebra.costs import Footprint
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.missed import MissedPart
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.ridge import Spectrum
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers import refining
from pipeline.terms.dense.solvers.solver import LeastSquares, Solved, Solver, Training
from pipeline.terms.dense.solvers.summarise import all_rows, best_candidates, press_in_words

_FIRST_RANK = 128


def _solve(problem: LeastSquares) -> Solved:
    step, found = problem.choices.step, None
    if step.rank == "auto":
        sketcher, summary, found = _sketch_until_enough(problem)
    else:
        sketcher, summary = _sketch(problem, step)
    if step.refine:
        sketch = problem.passes.call("decompose", _spectrum, found, step, sketcher, summary)
        solved = refining.solve(problem, sketch)
    else:
        solved = best_candidates(problem, partial(_candidates, found), sketcher, summary)
    del sketcher, summary  # so that the workers can free them
    for tried, training in solved:
        yield tried, replace(training, missed=found)


def _sketch_until_enough(problem: LeastSquares) -> tuple[Handle, Handle, MissedPart]:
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
    sketcher, summary = _factored(problem, "sketch", sketcher)
    for _ in range(step.power_iterations):
        sketcher = problem.passes.call("power", _iterated, sketcher, summary, problem.pilot)
        sketcher, summary = _factored(problem, "power", sketcher)
    return sketcher, summary


def _factored(problem: LeastSquares, name: str, sketcher: Handle) -> tuple[Handle, Handle]:
    """Factor a pass's sums. If rows unlike the pilot's spoil them, mix Ω by them and try again."""
    passes, read = problem.passes, refining.sketched_rows(problem.choices)
    for _ in range(2):
        sums = all_rows(problem, name, sketcher, Compressive.merge, read)
        factored = passes.call("decompose", Compressive.factored, sketcher, sums)
        if passes.begin("decompose", bool, factored).result():
            return sketcher, factored
        sketcher = passes.call("layer", Compressive.remixed, sketcher, sums)
    reflected = passes.call("layer", HouseholderSketcher, sketcher)
    return sketcher, all_rows(problem, name, reflected, HouseholderSketcher.merge, read)


def _sketcher(step: Fit, design: Design, pilot: Rows) -> Compressive:
    columns = int(step.rank) + step.oversampling
    omega = sketches.draw(step.sketch, design.layer.width, columns, step.seed)
    return Compressive.conditioned_on(design, omega, pilot.x)


def _iterated(sketcher: Compressive, summary: FactoredSketch, pilot: Rows) -> Compressive:
    return sketcher.iterated(summary, pilot.x)


def _probe(blocks: ScaledBlocks, design: Design, spectrum: Spectrum, block: range) -> Array:
    return missed.probe(design, spectrum, blocks.raw.split.seed, blocks.training(block))


def _least_rank(spectrum: Spectrum, probed: Array, tolerance: float) -> MissedPart:
    return missed.least_rank(spectrum, to_host(probed), tolerance)


def _spectrum(
    found: MissedPart | None, step: Fit, sketcher: Compressive, summary: FactoredSketch
) -> Spectrum:
    # A rank that was found keeps the whole sketch as its oversampling, as it was measured so.
    rank, oversampling = (found.rank, 2**31) if found else (int(step.rank), step.oversampling)
    sketcher, summary = sketcher.only(summary, rank + oversampling)
    return sketcher.finish(summary, with_dual=not step.refine).leading(rank)


def _candidates(
    found: MissedPart | None, step: Fit, sketcher: Compressive, summary: FactoredSketch
) -> list[Candidate]:
    return [selection.penalised(step, sketcher.design, _spectrum(found, step, sketcher, summary))]


def _passes(step: Fit) -> list[str]:
    probing = ["probe (both again until the rank is enough)"] * (step.rank == "auto")
    last = f"refine (up to {step.refine} times)" if step.refine else "leave-one-out"
    return ["sketch", *["power"] * step.power_iterations, *probing, last]


def _validation(training: Training) -> str:
    if training.step.refine:
        return "randomised generalised cross-validation on all training rows"
    return press_in_words(training, kind="approximate")


def _nests_by(step: Fit) -> str | None:
    """A narrower Ω is the start of a wider one, unless it is sparse or as wide as the layer."""
    narrow = isinstance(step.rank, int) and step.rank + step.oversampling < step.neurons
    return "rank" if narrow and step.sketch != "sparse" and not step.refine else None


def _notes(training: Training) -> Iterator[str]:
    step, found, rank = training.step, training.missed, len(training.solution.singular_values)
    if found and found.estimate > step.tolerance:
        yield (
            f"Rank {rank} misses {found.estimate:.2g} of the hidden matrix, more than "
            f"the tolerance {step.tolerance:g}. Raise it, or use solver=exact."
        )
    if not found and rank < int(step.rank):
        yield f"The hidden matrix allows rank {rank}, not {step.rank}."
    if step.refine:
        yield from refining.notes(training)


SOLVER = Solver(
    solve=_solve,
    passes=_passes,
    validation=_validation,
    memory=Footprint(squares=0, sketches=10, solutions=6),
    memory_cure="set a lower rank",
    reads=("rank", "sketch", "tolerance", "oversampling", "power_iterations", "refine"),
    nests_by=_nests_by,
    notes=_notes,
)
