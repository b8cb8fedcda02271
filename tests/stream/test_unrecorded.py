"""A learner without a ledger still knows its last rows."""

import pytest

from pipeline import Replay
from pipeline.stream import unrecorded
from pipeline.stream.learner import Learner
from tests import reference


@pytest.mark.parametrize("classes", [None, 3])
def test_the_last_rows_are_recognised_and_others_are_not(classes):
    x, y = reference.table(900, classes=classes)
    step, y = Replay(neurons=4), y.astype(float)
    learner = Learner(step, classes)
    state, _ = learner.advance(learner.start(x[0], x[0]), x[:600], y[:600])
    assert unrecorded.may_be_last(step, state, x).nonzero()[0].tolist() == [599]
    for start in (0, 500, 597):
        assert unrecorded.ends_with_last_rows(step, state, x[start:600], y[start:600])
    assert not unrecorded.ends_with_last_rows(step, state, x[[1, 2, 599]], y[[1, 2, 599]])
    assert unrecorded.shares_labels(state, y[400:550])
    assert not unrecorded.shares_labels(state, y[600:])
