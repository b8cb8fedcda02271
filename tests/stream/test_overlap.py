"""Which rows of a table a replay has learned."""

import numpy as np
import pytest

from pipeline import InputError
from pipeline.stream import ledger, overlap
from pipeline.stream.ledger import RowHashes, RowLedger


def stream(rows, values=None):
    rng = np.random.default_rng(0)
    return 1.0 * rng.integers(values, size=(rows, 3)) if values else rng.normal(size=(rows, 3))


def marks(rows):
    return RowHashes.of(rows[:, :-1], rows[:, -1])


def found(learned, table):
    return overlap.found(RowLedger.after(0).including(marks(learned)), marks(table))


@pytest.mark.parametrize("values", [None, 2, 10])
@pytest.mark.parametrize(("start", "stop"), [(0, 700), (580, 700), (600, 900), (100, 200)])
def test_a_window_is_placed_in_the_stream(values, start, stop):
    rows = stream(900, values)
    assert found(rows[:600], rows[start:stop]).places.tolist() == [*range(start, min(stop, 600))]


@pytest.mark.parametrize("values", [None, 3])
def test_changed_and_removed_rows_are_remarked_on(values):
    rows = stream(700, values)
    table = np.delete(rows, [50, 51, 400], axis=0)
    table[200, 0] = table[300, 2] = 77
    shared = found(rows[:600], table)
    assert len(shared) == 597
    assert shared.places[[49, 200, 300, 596]].tolist() == [49, -1, -1, 599]
    assert "3 learned rows are no longer" in shared.notes[0]


def test_duplicates_among_new_rows_are_no_overlap():
    rows = stream(900)
    rows[610::20] = rows[5:20]
    rows[700:705] = rows[595:600]
    assert not len(found(rows[:600], rows[600:]))
    few = stream(3000, 2)
    assert not any(len(found(few[:cut], few[cut:])) for cut in range(600, 630))


def test_an_overlap_that_cannot_be_told_is_refused():
    rows, periodic = stream(700), np.tile(stream(7), (100, 1))
    for learned, table in [
        (rows[:600], rows[::-1]),
        (rows[100:600], rows),
        (rows[:600], np.delete(rows, 599, axis=0)),
        (periodic[:600], periodic[500:]),
    ]:
        with pytest.raises(InputError, match="cannot be told which rows are new"):
            found(learned, table)


def test_a_long_stream_has_a_small_ledger_that_knows_every_missing_label():
    rows = stream(400_000)
    learned = rows[:399_000].copy()
    learned[1000::5000, -1] = np.nan
    record = RowLedger.after(0).including(marks(learned[:99])).including(marks(learned[99:]))
    assert len(record.kept) <= 1.5 * ledger.NEWEST
    places = overlap.found(record, marks(rows[777:])).places
    late = places[record.awaits(places)]
    assert late.tolist() == [*range(1000, 399_000, 5000)]
    assert not record.labelled(late, marks(rows[late]).labels).awaits(places).any()
