"""solver="auto" hands a fit to the exact or the preconditioned solver, whichever costs less.

Both decompose a matrix of width × width. Where that is too slow or too large, a sketch is refined.
"""

from dataclasses import replace

from pipeline.settings import Fit, is_given
from pipeline.terms.dense.algebra.costs import EXPECTED_PASSES, Footprint, Rates, Shape
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.solvers import exact, preconditioned
from pipeline.terms.dense.solvers.solver import Solver

# From this width on, the matrices may be too slow; and from this one on, they are too large.
_SLOW_WIDTH, _LARGE_WIDTH = 4000, 8192
_RANK = 1000
# With fewer rows for each column, the exact leave-one-out error is worth its time.
_ROWS_FOR_A_COLUMN = 4
# Refining must afford the fewest passes, with which benchmarks/compression.py finds it as accurate.
# A layer that is too large gets more. None takes more than the most, or keeps more directions.
_FEWEST_PASSES, _PASSES_IF_LARGE, _MOST_PASSES, _MOST_DIRECTIONS = 30, 60, 200, 1200


def likely_memory(shape: Shape) -> Footprint:
    """Give the footprint of the solver that a problem of this shape is likely to get."""
    return (preconditioned.SOLVER if shape.favours_iterating(shape.rows) else exact.SOLVER).memory


def may_compress(step: Fit, width: int) -> bool:
    """Say whether a fit with solver="auto" may refine a sketch, whatever its rows."""
    return width >= _SLOW_WIDTH and step.loo_rows != "all"


def may_sketch(step: Fit) -> bool:
    """Say whether a fit with any solver may take a sketch."""
    if step.solver == "auto":
        return may_compress(step, step.neurons)
    return "sketch" in Solver.named(step.solver).reads


def compressed(step: Fit, shape: Shape) -> Fit | None:
    """Give the settings that refine a sketch, if a fit with solver="auto" is to do that."""
    if not may_compress(step, shape.width):
        return None
    rank = int(step.rank) if is_given(step.rank) and step.rank != "auto" else _RANK
    spare = shape.cheapest(int(step.loo_rows)) - shape.sketching(rank)
    afforded = int(spare / shape.refining(rank))
    most = min(_MOST_PASSES, max(2, _MOST_DIRECTIONS // (shape.outputs + 1)))
    suited = shape.rows >= _ROWS_FOR_A_COLUMN * shape.width and not shape.weighted
    if shape.width >= _LARGE_WIDTH:
        afforded = max(afforded, _PASSES_IF_LARGE)
    elif not (suited and min(afforded, most) >= _FEWEST_PASSES):
        return None
    refine = step.refine if is_given(step.refine) else min(most, afforded)
    excess = step.allowed_excess
    return replace(step, solver="compressive", rank=rank, refine=refine, convergence=excess)


def _settle(choices: Choices) -> Choices:
    shape, cost = choices.shape, choices.shape.exact(choices.loo_rows)
    size = f"for {shape.rows:,} rows and {shape.width:,} hidden columns"
    # A CPU's memory was planned by the usual rates, and may have no room for the Gram matrix.
    planned = shape if choices.blocks.raw.gpu else replace(shape, rates=Rates())
    if sketched := compressed(choices.step, planned) or compressed(choices.step, shape):
        fault = "slow" if shape.width < _LARGE_WIDTH else "large"
        return replace(choices, step=sketched).because(
            f"Chose the compressive solver: {size}, the Gram matrix is too {fault}. Up to "
            f"{sketched.refine} passes refine a sketch of rank {sketched.rank}."
        )
    share = shape.preconditioned() / cost
    if choices.step.loo_rows == "all":
        solver, why = "exact", "it alone gives the leave-one-out error of every row"
    elif shape.weighted:
        solver, why = "exact", "with weights, a sample of the rows may not stand for them all"
    elif not shape.has_sample():
        solver, why = "exact", f"{size}, a preconditioner would need most of the rows"
    elif shape.favours_iterating(choices.loo_rows):
        solver = "preconditioned"
        why = f"{size}, {EXPECTED_PASSES} passes should cost {share:.0%} of the exact solver"
    else:
        solver, why = "exact", f"{size}, iterating would cost {share:.0%} of it"
    passes = min(choices.passes, shape.passes_worth(choices.loo_rows))
    step = replace(choices.step, solver=solver, convergence=choices.step.allowed_excess)
    return replace(choices, step=step, passes=passes).because(f"Chose the {solver} solver: {why}.")


def _passes(step: Fit) -> list[str]:
    ways = (" and ".join(module.SOLVER.passes(step)) for module in (exact, preconditioned))
    sketching = ["sketch and refine (many times)"] * may_compress(step, step.neurons)
    return [f"either {', or '.join([*ways, *sketching])}"]


def _work(_step: Fit, shape: Shape, loo_rows: int) -> float:
    every_row = loo_rows >= shape.rows
    return shape.exact(loo_rows) if every_row else shape.cheapest(loo_rows) - shape.serial()


# Each size in a sweep makes its own choice, so nothing nests.
SOLVER = replace(
    exact.SOLVER,
    passes=_passes,
    work=_work,
    weighs_costs=True,
    settle=_settle,
    nests_by=lambda _: None,
)
