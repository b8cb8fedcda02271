"""Run a fit with lags, and a second one without them for the rows that will have no history."""

from dataclasses import replace

from pipeline.data.blocks import Blocks
from pipeline.data.history.lagging import History
from pipeline.fitting.fit import fits
from pipeline.fitting.fit_result import FitResult
from pipeline.settings import Fit
from pipeline.system.passes import Passes, timed_as

_PLAIN_SHARE = 0.3  # of a time budget


def without_lags(step: Fit) -> Fit:
    """Give the step whose model predicts the rows that have no history."""
    budget = step.time_budget and _PLAIN_SHARE * step.time_budget
    return replace(step, lags=None, horizon="auto", folds=None, time_budget=budget)


def fitted(passes: Passes, step: Fit, raw: Blocks, plain: Blocks) -> FitResult:
    """Fit the step on the `raw` rows, and again on the `plain` ones, which lack their lags."""
    assert raw.given
    with timed_as("without lags", passes.seconds):
        other = next(fits(passes, [without_lags(step)], plain))
    budget = step.time_budget and (1 - _PLAIN_SHARE) * step.time_budget
    result = next(fits(passes, [replace(step, time_budget=budget)], raw))
    model = result.model.with_history(History.after(raw.given), other.model)
    return replace(result, model=model, without_lags=other.evaluation)
