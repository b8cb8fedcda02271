"""The passes that reduce the hidden matrix of all training rows to one small summary."""

import operator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from pipeline.batch import missed, sketches
from pipeline.batch.compressive import Compressive, Sketched
from pipeline.batch.design import Design, Rows
from pipeline.batch.exact import Exact
from pipeline.batch.missed import Missed
from pipeline.batch.pinv import PseudoInverse
from pipeline.batch.ridge import Spectrum
from pipeline.batch.selection import Solver
from pipeline.fitting.passes import Handle, Passes
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, to_host
from pipeline.settings import Fit

_FIRST_RANK = 128
MOST_AUTOMATIC_RANK = 4096


def summarise(
    passes: Passes, step: Fit, blocks: ScaledBlocks, design: Handle, pilot: Handle
) -> tuple[Handle, Handle, Missed | None]:
    """The solver, its summary, and for rank="auto" the rank that it found."""
    if step.solver != "compressive":
        name, kind = ("qr", PseudoInverse) if step.solver == "pinv" else ("gram", Exact)
        solver = passes.call("layer", kind, design)
        return solver, _pass(passes, name, step, kind.merge, blocks, solver), None
    if step.rank != "auto":
        return *_sketch(passes, step, blocks, design, pilot), None
    rank = _FIRST_RANK
    most = min(step.neurons + len(blocks.raw.features), blocks.raw.split.train_rows)
    while True:
        solver, summary = _sketch(passes, replace(step, rank=rank), blocks, design, pilot)
        spectrum = passes.call("decompose", Compressive.finish, solver, summary)
        training = blocks.raw.holding(test=False)
        probed = passes.reduce("probe", training, _probe, operator.add, blocks, design, spectrum)
        found = passes.call("probe", _least_rank, spectrum, probed, step.tolerance).result()
        if found.estimate <= step.tolerance or rank >= min(most, MOST_AUTOMATIC_RANK):
            return solver, summary, found
        rank *= 2


def sample_gram(
    passes: Passes, blocks: ScaledBlocks, design: Handle, rows: int
) -> tuple[Handle, Handle]:
    """The exact solver, and its summary of so many of the training rows."""
    solver, training = passes.call("layer", Exact, design), blocks.raw.holding(test=False)
    return solver, passes.reduce("sample", training, _sampled, Exact.merge, blocks, solver, rows)


def _sampled(blocks: ScaledBlocks, solver: Exact, size: int, block: range) -> Array:
    return solver.summarise(blocks.rows(blocks.sampled(block, size, "sample")))


def _sketch(
    passes: Passes, step: Fit, blocks: ScaledBlocks, design: Handle, pilot: Handle
) -> tuple[Handle, Handle]:
    solver = passes.call("layer", _compressive, step, design, pilot)
    summary = _pass(passes, "sketch", step, Compressive.merge, blocks, solver)
    for _ in range(step.power_iterations):
        solver = passes.call("power", _iterated, solver, summary, pilot)
        summary = _pass(passes, "power", step, Compressive.merge, blocks, solver)
    return solver, summary


def _pass(
    passes: Passes, name: str, step: Fit, merge: Any, blocks: ScaledBlocks, solver: Handle
) -> Handle:
    training, tf32 = blocks.raw.holding(test=False), step.tf32 and blocks.raw.gpu
    return passes.reduce(name, training, _summary, merge, blocks, solver, tf32)


def _summary(blocks: ScaledBlocks, solver: Solver, tf32: bool, block: range) -> Any:
    with gpu.tf32() if tf32 else nullcontext():
        return solver.summarise(blocks.training(block))


def _compressive(step: Fit, design: Design, pilot: Rows) -> Compressive:
    columns = int(step.rank) + step.oversampling
    omega = sketches.draw(step.sketch, design.layer.width, columns, step.seed)
    return Compressive.conditioned_on(design, omega, pilot.x)


def _iterated(solver: Compressive, summary: Sketched, pilot: Rows) -> Compressive:
    return solver.iterated(summary, pilot.x)


def _probe(blocks: ScaledBlocks, design: Design, spectrum: Spectrum, block: range) -> Array:
    return missed.probe(design, spectrum, blocks.raw.split.seed, blocks.training(block))


def _least_rank(spectrum: Spectrum, probed: Array, tolerance: float) -> Missed:
    return missed.least_rank(spectrum, to_host(probed), tolerance)
