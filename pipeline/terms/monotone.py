"""Bind a fit's monotone constraints to the columns of its table."""

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.errors import InputError
from pipeline.settings import Fit


def signs(step: Fit, raw: Blocks) -> dict[int, int]:
    """Give each constrained column's position, with the way that the scores go as it rises."""
    problem, found = raw.problem, {}
    if step.monotone and (problem.class_count or 0) > 2:
        raise InputError(
            f"monotone needs a quantity or two classes, and the target has {problem.class_count} "
            "classes. Leave it out, or set task=regression."
        )
    for name, sign in (step.monotone or {}).items():
        position = words.position(problem.table.names, name, "monotone")
        if (column := problem.table.columns[position]).text:
            raise InputError(
                f"monotone names {column.name!r}, whose categories have no order. Leave it out, or "
                f"write them as numbers and add --read numbers={column.name}."
            )
        if position not in problem.inputs(step.inputs):
            raise InputError(f"monotone names {column.name!r}, which is no input. Leave it out.")
        # The one score of two classes is the second's odds.
        found[position] = -sign if problem.classes and not problem.positive else sign
    return found
