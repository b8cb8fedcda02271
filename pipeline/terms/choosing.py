"""Make a fit's objective, and refuse the settings and the rows that do not suit it."""

from collections.abc import Mapping

import numpy as np

from pipeline.data.blocks import Blocks, Survey
from pipeline.data.judging.refusals import Domain
from pipeline.data.problem import Problem
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.objectives.log_link import LogLinked
from pipeline.objectives.objective import Objective, named
from pipeline.settings import Fit


def kind(step: Fit, problem: Problem) -> type[Objective]:
    """Find the kind of objective, and refuse an exposure or an offset that it has no place for."""
    name = step.objective(problem.class_count, problem.exposure is not None)
    if problem.exposure is not None and not issubclass(named(name), LogLinked):
        raise InputError(
            "An exposure needs a regression with a log link. Set loss=poisson, gamma or tweedie, "
            "or divide the target by the exposure and make that the weight."
        )
    if problem.offset is not None and problem.classes and name != "logistic":
        raise InputError(
            "An offset for classes is the positive one's log odds, so it needs two classes and "
            "probabilities=true. Set that, or task=regression, or leave out the offset."
        )
    return named(name)


def objective(step: Fit, raw: Blocks, survey: Survey) -> Objective:
    """Make the objective for the rows of this survey."""
    arrays = {
        "class_weight": _class_weights(step, raw, survey.class_weight / (survey.weight or 1)),
        "floor": floor(step, survey.targets.low),
        "quantile": step.levels,
        "tweedie_power": step.tweedie_power,
    }
    chosen = kind(step, raw.problem).stored(raw.problem.outputs, arrays)
    check_rows(raw, chosen)
    return chosen


def floor(step: Fit, lows: HostArray) -> HostArray | None:
    """Give `loss="auto"` a floor of 0 for each target whose least value is not below that."""
    return np.where(lows >= 0, 0, -np.inf) if step.loss == "auto" and (lows >= 0).any() else None


def domain(chosen: Objective, targets: tuple[int, ...], exposure: int | None) -> Domain:
    takes = f"loss={chosen.name} needs targets {chosen.takes}"
    return Domain(targets, exposure, chosen.refuses, takes)


def check_rows(raw: Blocks, chosen: Objective) -> None:
    """Refuse the first row for which the objective is not defined."""
    problem = raw.problem
    allowed = domain(chosen, problem.targets, problem.exposure)
    for start, rows in problem.table.chunks() if allowed.may_be_left(raw.columns) else ():
        allowed.check(rows, problem.weights(rows) > 0, raw.columns, raw.row_name, start)


def _class_weights(step: Fit, raw: Blocks, shares: HostArray) -> HostArray | None:
    """Give each class its weight. A balanced class that no row has is never preferred."""
    if isinstance(step.class_weights, Mapping):
        return np.array([step.class_weights.get(str(c), 1.0) for c in raw.problem.classes or ()])
    return 1 / np.where(shares > 0, shares, 1) if step.class_weights else None
