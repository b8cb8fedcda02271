"""These passes make a randomised SVD of the hidden matrix, from all of its rows or a sample."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace

from pipeline.numerics.arrays import Array, to_host
from pipeline.settings import Fit
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra import missed, sketches
from pipeline.terms.dense.algebra.compressive import (
    Compressive,
    FactoredSketch,
    HouseholderSketcher,
)
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.missed import MissedPart
from pipeline.terms.dense.algebra.ridge import Spectrum
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import LeastSquares, Training
from pipeline.terms.dense.solvers.summarise import Read, all_rows

SETTINGS = ("rank", "sketch", "tolerance", "oversampling", "power_iterations")
_FIRST_RANK = 128
# For a rank, this gives the function that reads a block's rows, and the share that it takes.
Sampling = Callable[[int], tuple[Read, float]]


def sketched(problem: LeastSquares, sampling: Sampling) -> tuple[MissedPart | None, Handle, Handle]:
    """Give what an automatic rank misses, the `Compressive`, and its `FactoredSketch`."""
    step = problem.choices.step
    if step.rank == "auto":
        return _sketch_until_enough(problem, sampling)
    return None, *_sketch(problem, step, sampling(int(step.rank))[0])


def spectrum(
    found: MissedPart | None,
    step: Fit,
    sketcher: Compressive,
    summary: FactoredSketch,
    with_dual: bool = False,
) -> Spectrum:
    """Decompose a sketch, and keep the step's rank or the one that was `found`."""
    # A rank that was found keeps the whole sketch as its oversampling, as it was measured so.
    rank, oversampling = (found.rank, 2**31) if found else (int(step.rank), step.oversampling)
    sketcher, summary = sketcher.only(summary, rank + oversampling)
    return sketcher.finish(summary, with_dual).leading(rank)


def pass_names(step: Fit) -> list[str]:
    probing = ["probe (both again until the rank is enough)"] * (step.rank == "auto")
    return ["sketch", *["power"] * step.power_iterations, *probing]


def notes(training: Training) -> Iterator[str]:
    step, found, rank = training.step, training.missed, len(training.solution.singular_values)
    if found and found.estimate > step.tolerance:
        yield (
            f"Rank {rank} misses {found.estimate:.2g} of the hidden matrix, more than "
            f"the tolerance {step.tolerance:g}. Raise it, or use solver=exact."
        )
    if not found and rank < int(step.rank):
        yield f"The hidden matrix allows rank {rank}, not {step.rank}."


def _sketch_until_enough(
    problem: LeastSquares, sampling: Sampling
) -> tuple[MissedPart, Handle, Handle]:
    """Double the rank until the sketch misses at most `tolerance` of all rows of H."""
    passes, step, blocks = problem.passes, problem.choices.step, problem.choices.blocks
    rank, training = _FIRST_RANK, blocks.raw.holding(test=False)
    most = min(step.neurons + len(blocks.raw.features), blocks.raw.split.train_rows)
    while True:
        read, share = sampling(rank)
        sketcher, summary = _sketch(problem, replace(step, rank=rank), read)
        whole = passes.call("decompose", _scaled_up, sketcher, summary, share)
        shared = blocks, problem.design, whole
        probed = passes.reduce("probe", training, _probe, operator.add, *shared)
        found = passes.call("probe", _least_rank, whole, probed, step.tolerance).result()
        if found.estimate <= step.tolerance or rank >= min(most, missed.MOST_RANK):
            return found, sketcher, summary
        rank *= 2


def _sketch(problem: LeastSquares, step: Fit, read: Read) -> tuple[Handle, Handle]:
    sketcher = problem.passes.call("layer", _sketcher, step, problem.design, problem.pilot)
    sketcher, summary = _factored(problem, "sketch", sketcher, read)
    for _ in range(step.power_iterations):
        sketcher = problem.passes.call("power", _iterated, sketcher, summary, problem.pilot)
        sketcher, summary = _factored(problem, "power", sketcher, read)
    return sketcher, summary


def _factored(
    problem: LeastSquares, name: str, sketcher: Handle, read: Read
) -> tuple[Handle, Handle]:
    """Factor a pass's sums. If rows unlike the pilot's spoil them, mix Ω by them and try again."""
    passes = problem.passes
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


def _scaled_up(sketcher: Compressive, summary: FactoredSketch, share: float) -> Spectrum:
    return sketcher.finish(summary).repeated(1 / share)
