"""Run a sweep of fits as one graph. A task makes one fit, or a family of fits that nest."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pipeline.cluster.step_runner import StepRunner
from pipeline.data.blocks import Blocks
from pipeline.data.problem import Problem
from pipeline.data.sources.catalog import Entry
from pipeline.fitting.fit import fits
from pipeline.settings import Fit, Sweep
from pipeline.sweeping.sweep_result import SweepCell, SweepResult
from pipeline.system.in_process import InProcess
from pipeline.terms.dense.solvers.solver import Solver

# A table up to this size is read once for a task, before the clock starts.
_HELD_CELLS = 2**22


def sweep(runner: StepRunner, step: Sweep, problem: Problem, entry: Entry | None) -> SweepResult:
    cells = list(step.cells())
    groups = families(cells, step.timed)
    tasks = [tuple(cells[index] for index in group) for group in groups]
    made = runner.each("fits", tasks, _family, problem, entry, runner.gpu)
    placed = {
        i: c for g, done in zip(groups, made, strict=True) for i, c in zip(g, done, strict=True)
    }
    return SweepResult(step, [placed[index] for index in range(len(cells))])


def families(cells: Sequence[Fit], timed: bool) -> list[list[int]]:
    """Group the positions of fits that can share a summary, from smallest to largest."""
    grouped = defaultdict(list)
    for index, cell in enumerate(cells):
        size = None if timed else _nesting_size(cell)
        key = repr(replace(cell, **{size: 1})) if size else index  # type: ignore[arg-type]
        grouped[key].append((getattr(cell, size) if size else 0, index))
    return [[index for _, index in sorted(family)] for family in grouped.values()]


def _nesting_size(fit: Fit) -> str | None:
    """Name the setting whose smaller values give the start of the same layer, or of the same Ω."""
    # A search makes its own choices for each size.
    return None if fit.searches else Solver.named(fit.solver).nests_by(fit)


def _family(
    problem: Problem, entry: Entry | None, gpu: bool, steps: Sequence[Fit]
) -> list[SweepCell]:
    blocks = replace(Blocks.of(steps[0], problem, entry), gpu=gpu)
    if (table := blocks.problem.table).rows * len(table.columns) <= _HELD_CELLS:
        blocks = replace(blocks, problem=replace(blocks.problem, table=table.holding(table.rows)))
    passes, cells = InProcess(), []
    for result in fits(passes, steps, blocks, swept=True):
        test_seconds = passes.seconds.pop("test")
        train_seconds = sum(passes.seconds.values()) if len(steps) == 1 else float("nan")
        cells.append(SweepCell.of_fit(result, train_seconds, test_seconds))
    return cells
