"""Give a regression its intervals, from its errors on the held-back rows before it learned them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.blocks import Blocks, Survey
from pipeline.data.features import Features
from pipeline.data.splitting.lottery import row_keys
from pipeline.fitting.target_limits import limits
from pipeline.fitting.trainer import TrainedModel
from pipeline.model.aging import Aging
from pipeline.model.intervals import CHECKED_LEVEL, ErrorScale, Intervals, ranked
from pipeline.model.model import Model
from pipeline.model.novelty import Novelty
from pipeline.numerics.arrays import HostArray, library, to_host
from pipeline.numerics.moments import Moments
from pipeline.numerics.seeds import generator
from pipeline.system.passes import Handle

_MOST_FEATURES = 64
_ENOUGH_ROWS = 2**11  # held-back rows, beside which random test rows would add little
_DOUBTED_SHORTFALL = 0.03
# Within one stretch of rows, these parts of the time only say which rows are neighbours.
_SLOW_PARTS = ("value", "year sin", "year cos")


@dataclass(frozen=True)
class _Unlearned:
    """These rows of the table were predicted by a model that had not learned them."""

    rows: HostArray
    predictions: HostArray

    def in_order(self, time: int) -> "_Unlearned":
        """Sort the rows by their time, and leave out those that have none."""
        order = self.rows[:, time].argsort(kind="stable")[: np.isfinite(self.rows[:, time]).sum()]
        return _Unlearned(self.rows[order], self.predictions[order])


def intervals(
    trained: TrainedModel, relevance: HostArray, model: Handle, tested: HostArray
) -> Intervals | None:
    """Calibrate the intervals, and check them. None if too few rows have an honest prediction.

    `relevance` is that of each column. `model` is on its device, and `tested` are some test rows.
    """
    fit, inputs = trained.fit, trained.fit.survey.inputs
    if not (fit.held_back and (predictions := trained.held_back_predictions())):
        return None
    features, positions = fit.raw.features, trained.model.positions
    promise = relevance[features.column] * np.where(features.parts == "value", 1, inputs.scale)
    promise[(features.column == fit.raw.problem.time) & np.isin(features.parts, _SLOW_PARTS)] = -1
    read = np.flatnonzero(inputs.varies & np.isin(features.column, positions) & (promise >= 0))
    best = read[np.argsort(-promise[read], kind="stable")[:_MOST_FEATURES]]
    chosen = features[np.sort(best) if len(best) else np.arange(len(features))[:1]]
    others = (position for position in positions if position != fit.raw.problem.time)
    watched = sorted(others, key=lambda position: -relevance[position])[:_MOST_FEATURES]
    given = fit.raw, fit.survey, chosen, watched, fit.held_back.rows, predictions, model, tested
    found: Intervals = fit.passes.call("intervals", _checked, *given).result()
    return found


def notes(found: Intervals | None, test_rows: int) -> Iterator[str]:
    """Warn of a coverage that falls short by more than chance would explain."""
    if found and test_rows:
        variance = CHECKED_LEVEL * (1 - CHECKED_LEVEL) * (1 / test_rows + 1 / len(found.scores))
        if found.coverage < CHECKED_LEVEL - max(_DOUBTED_SHORTFALL, 3 * variance**0.5):
            yield (
                f"The {CHECKED_LEVEL:.0%} intervals hold only {found.coverage:.0%} of the test "
                "rows, whose errors are larger than those of the held-back training rows."
            )


def _checked(
    raw: Blocks,
    survey: Survey,
    features: Features,
    watched: Sequence[int],
    rows: HostArray,
    predictions: HostArray,
    model: Model,
    tested: HostArray,
) -> Intervals:
    """Make the intervals, and measure their coverage on the test rows.

    If the model then learns those rows, so do its intervals. With a time that matters most, as
    they are the latest rows, and a second stretch shows how much errors differ between stretches.
    """

    def predict(block: HostArray) -> HostArray:
        return to_host(model.predictions(library(raw.gpu).asarray(block)))

    held_back, novelty = _Unlearned(rows, predictions), None
    if watched:
        ranges = _ranges(raw, survey, watched, tested)
        shuffled = rows[generator(raw.split.seed, "novelty").permutation(len(rows))]
        novelty = Novelty.measured(predict, shuffled, ranges, raw.columns)
    found = replace(_calibrated(raw, survey, features, [held_back]), novelty=novelty)
    if not len(tested):
        return found
    test, y = _Unlearned(tested, predict(tested)), raw.targets(tested)
    ends = found.bounds(tested, test.predictions, CHECKED_LEVEL, model.codes)
    coverage = float(np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])))
    if raw.split.refit:
        survey = replace(survey, targets=survey.targets + Moments.of(y))
        if raw.split.timeline or len(rows) < _ENOUGH_ROWS:
            found = _calibrated(raw, survey, features, [held_back, test])
        found = replace(found, limits=_limits(raw, survey))
    return replace(found, novelty=novelty, coverage=coverage)


def _calibrated(
    raw: Blocks, survey: Survey, features: Features, stretches: Sequence[_Unlearned]
) -> Intervals:
    timeline, grouping = raw.split.timeline, raw.problem.grouping
    if timeline:
        stretches = [own for s in stretches if len((own := s.in_order(timeline.column)).rows)]
    rows = np.concatenate([each.rows for each in stretches])
    predictions = np.concatenate([each.predictions for each in stretches])
    groups = row_keys(rows, grouping) if grouping else None
    scale, scores = ErrorScale.fitted(features, rows, predictions, raw.targets(rows), groups)
    aging = None
    if timeline:
        times = [each.rows[:, timeline.column] for each in stretches]
        ahead = [own - timeline.before(own[0]) for own in times]
        if any(own.any() for own in ahead):
            position = timeline.column if timeline.column in raw.features.column else None
            last = max(timeline.times[-1], times[-1][-1])
            aging, scores = Aging.fitted(position, float(last), scores, ahead)
    return Intervals(scale, ranked(scores), _limits(raw, survey), aging=aging)


def _limits(raw: Blocks, survey: Survey) -> HostArray:
    rows, time = survey.table_rows, raw.problem.time
    ordered = rows if time is None else rows[rows[:, time].argsort(kind="stable")]
    return limits(survey.targets, raw.targets(ordered), time is not None)


def _ranges(
    raw: Blocks, survey: Survey, positions: Sequence[int], tested: HostArray
) -> dict[int, tuple[float, float]]:
    """Give the least and the greatest value that the stored model learns. Text has NaN."""
    inputs, features = survey.inputs, raw.features
    if raw.split.refit and len(tested):
        inputs += features.moments(tested)
    numbers = np.flatnonzero(features.parts == "value")
    known = {int(features.column[i]): (inputs.low[i], inputs.high[i]) for i in numbers}
    return {position: known.get(position, (np.nan, np.nan)) for position in positions}
