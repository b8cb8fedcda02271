import numpy as np
import pytest
import xarray as xr

from pipeline import Data, Fit, Replay, Sweep, Workflow, run_workflow
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.fitting import forecast_baselines
from pipeline.reporting import page, summary
from pipeline.scoring import metrics
from pipeline.scoring.metrics import Metric, Task, View
from pipeline.stream.prequential import ScoreTally
from pipeline.system.in_process import InProcess
from tests import shop
from tests.steps import plain_fit


@pytest.fixture
def toy(client):
    """Add one entry to the table, here and on the workers."""
    entry = Metric(
        "mistakes",
        "Rows <wrong>",
        Task.CLASSIFICATION,
        lambda fit: float(fit.score.main.confusion.sum() - fit.score.main.confusion.trace()),
        {"never right": lambda confusion: confusion.sum()},
        format="08.1f",
    )

    def install(table):
        metrics.METRICS = table

    shipped = metrics.METRICS
    install((*shipped, entry))
    client.run(install, metrics.METRICS)
    yield
    install(shipped)
    client.run(install, shipped)


@pytest.mark.slow
def test_one_entry_reaches_the_store_the_summary_a_sweep_and_the_report(
    toy, client, tmp_path, capsys
):
    small, table, out = plain_fit(neurons=10), tmp_path / "t.csv", tmp_path / "m.zarr"
    sweep = Sweep(small, {"neurons": [5, 20]}, plots=[("neurons", "mistakes")])
    shop.graded().to_csv(table, index=False)
    workflow = Workflow(Data(str(table)), {"a": small, "b": sweep})
    result = run_workflow(workflow, client, out, cache_dir=tmp_path / "cache")

    tree = xr.open_datatree(out, engine="zarr").load()
    fit, swept = tree["a"], tree["b"]
    rows = int(fit["test_rows"])
    mistakes = round(rows * (1 - float(fit["accuracy"])))
    assert fit["mistakes"] == result["steps"]["a"]["mistakes"] == mistakes > 0
    np.testing.assert_allclose(swept["mistakes"], rows * (1 - swept["accuracy"]))

    summary.print_table(result)
    assert f"{mistakes:08.1f}" in capsys.readouterr().out
    assert "mistakes" in summary.sweep_cells(result["steps"]["b"]["points"])[0]

    html = page.html(tree)
    row = f"<td>Rows &lt;wrong&gt;</td><td><b>{mistakes}</b></td><td>{rows} for never right</td>"
    assert row in html
    assert "<th>mistakes</th>" in html
    assert 'alt="mistakes against neurons"' in html


def test_a_task_has_only_its_own_metrics(toy, run, tmp_path):
    shop.orders().to_csv(table := tmp_path / "t.csv", index=False)
    small = plain_fit(neurons=10)
    assert "mistakes" not in run(str(table), a=small)["a"]
    with pytest.raises(InputError, match="Cannot plot 'mistakes'"):
        run(str(table), a=Sweep(small, {"neurons": [5]}, plots=[("neurons", "mistakes")]))


def test_names_are_distinct_and_every_named_baseline_is_computed():
    names = [metric.name for metric in metrics.METRICS]
    assert len(set(names)) == len(names)
    computed = {name for task in Task for name in metrics.names_for_fits(task)}
    computed |= {
        name for classes in (None, 2) for name in ScoreTally.empty(Replay(), classes, 0).metrics()
    }
    step, days = Fit(neurons=0, test_rows=10), np.arange(60.0)
    table = Table((Column("day", "date"), Column("y")), held=np.c_[86_400 * days, days % 7])
    raw = Blocks.of(step, Problem(table, 60, (1,), None, None, time=0), None)
    computed |= set(forecast_baselines.scored(InProcess(), raw).figures)
    named = {b for m in metrics.METRICS for b in m.baselines.values() if isinstance(b, str)}
    assert named <= computed


def test_a_baseline_is_printed_under_its_metric():
    names = [metric.name for metric in metrics.shown_in(View.SUMMARY)]
    baselines = ["mean_rmse", "recent_mean_rmse", "last_cycle_rmse", "no_change_rmse"]
    assert names[names.index("rmse") + 1 :][:4] == baselines
