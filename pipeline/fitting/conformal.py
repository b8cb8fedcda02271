"""Give a regression its intervals, from its errors on the held-back rows before it learned them."""

from collections.abc import Iterator

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.features import Features
from pipeline.data.splitting.lottery import row_keys
from pipeline.fitting.trainer import TrainedModel
from pipeline.model.intervals import CHECKED_LEVEL, Intervals
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray, library, to_host
from pipeline.system.passes import Handle

_MOST_FEATURES = 64
_DOUBTED_SHORTFALL = 0.03


def intervals(
    trained: TrainedModel, relevance: HostArray, model: Handle, tested: HostArray
) -> Intervals | None:
    """Calibrate the intervals, and check them. None if too few rows have an honest prediction.

    `relevance` is that of each column. `model` is on its device, and `tested` are some test rows.
    """
    fit, inputs = trained.fit, trained.fit.survey.inputs
    if not (fit.held_back and (predictions := trained.held_back_predictions())):
        return None
    features = fit.raw.features
    promise = relevance[features.column] * np.where(features.parts == "value", 1, inputs.scale)
    read = np.flatnonzero(inputs.varies & np.isin(features.column, trained.model.positions))
    chosen = features[np.sort(read[np.argsort(-promise[read], kind="stable")[:_MOST_FEATURES]])]
    given = fit.raw, chosen, fit.held_back.rows, predictions, model, tested
    found: Intervals = fit.passes.call("intervals", _calibrated, *given).result()
    return found


def notes(found: Intervals | None, test_rows: int) -> Iterator[str]:
    """Warn of a coverage that falls short by more than chance would explain."""
    if found:
        variance = CHECKED_LEVEL * (1 - CHECKED_LEVEL) * (1 / test_rows + 1 / len(found.scores))
        if found.coverage < CHECKED_LEVEL - max(_DOUBTED_SHORTFALL, 3 * variance**0.5):
            yield (
                f"The {CHECKED_LEVEL:.0%} intervals hold only {found.coverage:.0%} of the test "
                "rows, whose errors are larger than those of the held-back training rows."
            )


def _calibrated(
    raw: Blocks,
    features: Features,
    rows: HostArray,
    predictions: HostArray,
    model: Model,
    tested: HostArray,
) -> Intervals:
    groups = row_keys(rows, raw.problem.grouping) if raw.problem.grouping else None
    found = Intervals.fitted(features, rows, predictions, raw.targets(rows), groups)
    if not len(tested):
        return found
    predictions = to_host(model.predictions(library(raw.gpu).asarray(tested)))
    return found.checked(tested, predictions, raw.targets(tested))
