"""solver="auto" hands a fit to the exact or the preconditioned solver, whichever costs less."""

from dataclasses import replace

from pipeline.batch.costs import EXPECTED_PASSES, Footprint, Shape
from pipeline.fitting.choices import Choices
from pipeline.fitting.solvers import exact, preconditioned
from pipeline.settings import Fit


def likely_memory(shape: Shape) -> Footprint:
    """Give the footprint of the solver that a problem of this shape is likely to get."""
    return (preconditioned.SOLVER if shape.favours_iterating(shape.rows) else exact.SOLVER).memory


def _settle(choices: Choices) -> Choices:
    shape, cost = choices.shape, choices.shape.exact(choices.loo_rows)
    size = f"for {shape.rows:,} rows and {shape.width:,} hidden columns"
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
    # Giving up once iterating has cost as much as the way out bounds the loss at a factor of two.
    passes = (
        choices.passes if choices.budget else min(choices.passes, int(cost / shape.iteration()))
    )
    step = replace(choices.step, solver=solver, convergence=choices.step.allowed_excess)
    return replace(choices, step=step, passes=passes).because(f"Chose the {solver} solver: {why}.")


def _passes(step: Fit) -> list[str]:
    ways = (" and ".join(module.SOLVER.passes(step)) for module in (exact, preconditioned))
    return [f"either {', or '.join(ways)}"]


# Each size in a sweep makes its own choice, so nothing nests.
SOLVER = replace(exact.SOLVER, passes=_passes, settle=_settle, nests_by=lambda _: None)
