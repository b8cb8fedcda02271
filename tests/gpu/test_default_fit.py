"""The default fit makes no pass over rows on a GPU worker's host, and gives the CPU's model."""

from contextlib import contextmanager
from importlib import import_module

import numpy as np
import pytest

from pipeline import Data, Fit
from pipeline.data import blocks
from pipeline.data.table import Table
from pipeline.fitting import allowance
from pipeline.terms.dense import growing
from pipeline.terms.grids import sizes
from tests.gpu import card

# Two blocks, each of which has more than `LONG` training rows and test rows. No sample has.
ROWS, LONG = 2**16, 10_000
# These sum rows by cell or by score. Their sizes are bounded, but may be above `LONG`.
HISTOGRAMS = {"DeviceRows.cell_sums", "_cell_weights", "Ranking.of"}
DATA = Data("susy-synthetic", rows=ROWS)


@pytest.fixture
def long_blocks(monkeypatch):
    """Give a small table the shards of a large one, and samples that are shorter than a block."""
    monkeypatch.setattr(blocks, "_BLOCKS", 2)
    monkeypatch.setattr(sizes, "_LONE_ROWS", 0)
    monkeypatch.setattr(sizes, "_SAMPLE_VALUES", 2**17)


@contextmanager
def no_rows_on_the_host(client):
    """Rows can reach the host from the table, or from the card. Both ways are watched."""
    usual = Table.read

    def read(table, rows):
        import_module("cupy.card").read += len(rows)
        return usual(table, rows)

    with (
        card.setting(client, "longest", {}),
        card.setting(client, "read", 0),
        card.patched(client, "pipeline.data.table", "Table.read", read),
    ):
        yield
        longest = client.run(lambda: import_module("cupy.card").longest).values()
        fetchers = {name for own in longest for name, length in own.items() if length > LONG}
        assert not fetchers - HISTOGRAMS, "rows came down"
        assert 0 < card.counter(client, "read") <= len(longest) * ROWS, "rows were read again"


@pytest.mark.slow
def test_the_default_fit_stays_on_the_device_and_agrees_with_the_cpu(
    run, simulated, long_blocks, monkeypatch
):
    # The stand-in is slow, so the same kinds of work are done for fewer grids and neurons.
    monkeypatch.setitem(allowance._EFFORTS, "normal", (0.25, 0, 0))
    monkeypatch.setattr(growing, "_SIZES", (32,))
    step = Fit(test_fraction=0.4, refit=True)
    with no_rows_on_the_host(simulated):
        found = run(DATA, on=simulated, fit=step)["fit"]
    expected = run(DATA, fit=step)["fit"]
    assert {"screen", "steps", "glance"} <= set(found["stage"].values)
    np.testing.assert_array_equal(found["model/grids/cuts"], expected["model/grids/cuts"])
    for metric in "auc", "log_loss":
        assert float(found[metric]) == pytest.approx(float(expected[metric]), rel=1e-3)


@pytest.mark.slow
def test_a_screening_on_the_host_is_caught(run, simulated, long_blocks):
    def on_the_host(rows, *_):
        rows.on(np)
        return rows

    planted = card.patched(
        simulated, "pipeline.terms.grids.algebra.screening", "_pilot", on_the_host
    )
    with planted, pytest.raises(AssertionError, match="came down"), no_rows_on_the_host(simulated):
        run(DATA, on=simulated, fit=Fit(neurons=2, weights="gaussian", grids=1, test_fraction=0.4))


@pytest.mark.slow
def test_shards_wait_on_the_host_if_the_card_is_full(run, simulated, monkeypatch):
    monkeypatch.setattr(sizes, "_LONE_ROWS", 0)
    data, step = Data("susy-synthetic", rows=6000), Fit(grids=4, monotone={1: 1})
    found, traffic = [], []
    for taken in 0, 3 * 2**30:
        with card.setting(simulated, "taken", taken):
            before = card.counter(simulated, "uploaded")
            found.append(run(data, on=simulated, fit=step)["fit/model/grids/beta"])
            traffic.append(card.counter(simulated, "uploaded") - before)
    np.testing.assert_array_equal(*found)
    assert traffic[1] - traffic[0] > 4 * 5000 * 18 * 2  # the bins, in each of four passes
