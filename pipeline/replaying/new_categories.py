"""Answer for a category that a continued learner has no input for as the average known one does.

The learner gets such a row with the mean of its column's features. No known category lies there,
so its own answer is arbitrary until it has learned some rows like it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.data import unseen
from pipeline.data.features import MOST_CATEGORIES
from pipeline.numerics.arrays import HostArray
from pipeline.replaying.replay_result import ReplayRun, ReplaySetup
from pipeline.stream.stream_learner import Due, RowAnswers, StreamLearner
from pipeline.stream.tile import LONGEST
from pipeline.stream.timed import TimedLearner

# The learner answers for itself once so many of the last LONGEST labels came with such rows.
_ENOUGH_LABELS = 4


@dataclass(frozen=True)
class _TextColumn:
    """These are the positions of one text column's features."""

    categories: HostArray
    missing: HostArray  # none or one
    knows_gaps: bool

    def is_new(self, x: HostArray) -> HostArray:
        """Tell which rows of unscaled features have a new category, or one of the first gaps."""
        known = (x[:, self.categories] > 1 - 1e-4).any(axis=1)
        gaps = (x[:, self.missing] > 0.5).any(axis=1)
        return np.asarray(~known & ~(gaps & self.knows_gaps))

    def was_new(self, run: ReplayRun, z: HostArray) -> HostArray:
        """Tell the same of rows that the learner has scaled."""
        scaling = run.state.scaling
        if run.setup.step.scaling != "running":
            return self.is_new(scaling.offset + scaling.scale * z[:, : len(scaling.offset)])
        gaps = (z[:, self.missing] > 0).any(axis=1)
        return np.asarray((z[:, self.categories] == 0).all(axis=1) | gaps & (not self.knows_gaps))


def unfamiliar_rows(run: ReplayRun, x: HostArray, y: HostArray) -> list[int]:
    """List the rows of a batch with a new category of which too few labels have arrived."""
    if not (columns := [c for c in _text_columns(run.setup) if c.is_new(x).any()]):
        return []
    assert isinstance(run.learner, StreamLearner)
    if isinstance(run.learner, TimedLearner):  # its past is not laid out by rows
        return [int(row) for row in np.flatnonzero(np.any([c.is_new(x) for c in columns], axis=0))]
    feed = run.learner.feed(run.state, x, y)
    arrived = len(run.state.past) - run.setup.step.lag + np.arange(len(x))
    found = np.zeros(len(x), bool)
    for column in columns:
        counts = np.append(0, np.cumsum(column.was_new(run, feed.z) & ~np.isnan(feed.labels)))
        found |= column.is_new(x) & (counts[arrived] - counts[arrived - LONGEST] < _ENOUGH_LABELS)
    return [int(row) for row in np.flatnonzero(found)]


def learned(run: ReplayRun, row: HostArray, y: HostArray, due: Due) -> RowAnswers:
    """Learn a row (1, features), but answer with the average over the known categories."""
    learner, average = run.learner, run.setup.average
    assert isinstance(learner, StreamLearner)
    assert average is not None
    means = np.where(np.isnan(average), run.state.scaling.offset, average)
    columns = [column for column in _text_columns(run.setup) if column.is_new(row)[0]]
    shares = [np.maximum(means[column.categories], 1e-12) for column in columns]
    known = [
        unseen.KnownCategories(place, column.categories, share / share.sum(), False)
        for place, (column, share) in enumerate(zip(columns, shares, strict=True))
    ]

    def outputs(chosen: HostArray) -> HostArray:
        x = _with_categories(row, columns, chosen)
        answers = learner.ask(run.state, x, None if due is None else due.repeat(len(x)))
        if answers.probabilities is None:
            return answers.predictions[:, None]
        return np.column_stack([answers.predictions, answers.probabilities])

    mean = np.asarray(unseen.averaged(outputs, np.full((1, len(columns)), np.nan), known))
    learner.advance(run.state, row, y, due)
    if not learner.classes:
        return RowAnswers(mean[:, 0], None)
    return RowAnswers(
        np.where(np.isnan(mean[:, 0]), np.nan, mean[:, 1:].argmax(axis=1)), mean[:, 1:]
    )


def _with_categories(
    row: HostArray, columns: Sequence[_TextColumn], chosen: HostArray
) -> HostArray:
    """Copy a row once for each choice (copies, columns) of the features that are to be 1."""
    x = row.repeat(len(chosen), axis=0)
    for column, features in zip(columns, chosen.T, strict=True):
        x[:, column.categories] = features[:, None] == column.categories
        x[:, column.missing] = 0
    return x


def _text_columns(setup: ReplaySetup) -> list[_TextColumn]:
    """List the columns in which a category can be new, which only a continued replay has."""
    if setup.average is None:
        return []
    features, found = setup.features, []
    for name in dict.fromkeys(features.sources[features.parts == "category"]):
        categories, missing = (
            np.flatnonzero((features.sources == name) & (features.parts == part))
            for part in ("category", "missing")
        )
        if len(categories) < MOST_CATEGORIES:  # else the learner has met rows without any
            found.append(_TextColumn(categories, missing, name not in setup.first_gaps))
    return found
