"""A learner that was stored without a ledger still knows its last rows."""

import numpy as np
import pytest

from pipeline import InputError, Replay
from pipeline.data.column import Column
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.replaying.replay_result import ReplayRun, ReplaySetup
from pipeline.store.migrations.first_ledger import LastRows
from pipeline.stream.ledger import RowHashes
from tests import reference


@pytest.fixture(params=[None, (0, 1, 2)])
def first_ledger(request):
    """Learn 600 of 900 rows, and give what makes the ledger from a table of any of those 900."""
    classes, step = request.param, Replay(neurons=4)
    x, y = reference.table(900, classes=classes and len(classes))
    y, columns = y.astype(float), tuple(Column(f"c{i}") for i in range(x.shape[1] + 1))

    def problem(rows):
        table = Table(columns, held=np.column_stack([x, y])[rows])
        return Problem(table, len(rows), (x.shape[1],), None, classes)

    features = problem(np.arange(600)).features()
    run = ReplayRun.start(ReplaySetup(step, features, 0), classes, False, x[0], x[0])
    tally = run.tally.including(y[:600], run.learner.advance(run.state, x[:600], y[:600]), 0.9)

    def made(rows):
        last = LastRows(step, run.state, tally, features, {}, problem(rows))
        return last.first_ledger(RowHashes.of(x[rows], y[rows]), {"table_rows": 600})

    return made


@pytest.mark.parametrize("start", [0, 500, 597])
def test_the_learned_rows_at_a_tables_start_enter_the_ledger(first_ledger, start):
    ledger, rows = first_ledger(np.arange(start, 900))
    assert (rows, ledger.rows) == (600 - start, 600)
    assert ledger.kept.tolist() == list(range(start, 600))


@pytest.mark.parametrize("rows", [np.r_[600:900], np.r_[1, 2, 599]])
def test_other_rows_do_not(first_ledger, rows):
    ledger, count = first_ledger(rows)
    assert (count, ledger.rows, len(ledger.kept)) == (None, 600, 0)


@pytest.mark.parametrize(
    ("rows", "reason"), [(np.r_[400:550], "but not all"), (np.r_[300:600, 300:600], "than once")]
)
def test_a_table_that_leaves_it_in_doubt_is_refused(first_ledger, rows, reason):
    with pytest.raises(InputError, match=reason):
        first_ledger(rows)
