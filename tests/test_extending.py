"""An objective, a term, a solver and a neuron each take one file and one line of a table."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xarray as xr

import pipeline
from pipeline.system.files import bundled
from tests import reference

pytestmark = pytest.mark.slow
# For each file of tests/extensions: its folder, and its table and entry in settings/kinds.py.
PLACES = {
    "counts": ("objectives", "OBJECTIVES", "True"),
    "ripple": ("terms", "TERMS", 'TermEntry("ripple", "ripple")'),
    "pcr": ("terms/dense/solvers", "SOLVERS", 'SolverEntry("pcr")'),
    "fold": ("hidden/neurons", "NEURONS", 'NeuronEntry("fold")'),
}
COMMANDS = """
from pipeline import Data, Fit, Workflow, export, predict, report, run_workflow
from pipeline.cluster.launch import Cluster

if __name__ == "__main__":
    with Cluster("cpu", workers=1, dashboard="0").connected() as client:
        workflow = Workflow(Data("table0.csv", task="regression"), {{"fit": Fit({settings})}})
        run_workflow(workflow, client, "r.zarr", cache_dir="cache", offline=True)
        flags = "r.zarr --data table0.csv --out p.csv --offline --cache-dir cache --scheduler"
        assert predict.main([*flags.split(), client.scheduler.address]) == 0
    assert report.main(["r.zarr", "--out", "r.html"]) == 0
    export.main(["r.zarr", "--out", "r.onnx"])
"""


@pytest.fixture
def extended(csv, tmp_path):
    """Add to a copy of the package, run every command, and give the step and its predictions."""

    def extended(names, settings, x, y):
        package = shutil.copytree(Path(pipeline.__file__).parent, tmp_path / "pipeline")
        shutil.copy(bundled("data_catalog.yaml"), package)
        for name in names:
            (folder, table, entry), kinds = PLACES[name], package / "settings/kinds.py"
            shutil.copy(Path(__file__).parent / f"extensions/{name}.py", package / folder)
            line = f'{table} = {{\n    "{name}": {entry},'
            kinds.write_text(kinds.read_text("utf-8").replace(f"{table} = {{", line), "utf-8")
        csv(x, y)
        (tmp_path / "commands.py").write_text(COMMANDS.format(settings=settings))
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run([sys.executable, "commands.py"], cwd=tmp_path, env=environment, check=True)
        fit = xr.open_datatree(tmp_path / "r.zarr", engine="zarr")["fit"].load()
        return fit, pd.read_csv(tmp_path / "p.csv")["prediction"].to_numpy()

    return extended


def exported(folder, x):
    session = onnxruntime.InferenceSession(folder / "r.onnx")
    return session.run(None, {i.name: x[:, [int(i.name[1:])]] for i in session.get_inputs()})[0]


def test_a_toy_objective_fits_stores_predicts_reports_and_exports(extended, tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (3000, 2))
    rate = np.exp(1 + x[:, 0] + (x[:, 1] > 0))
    y = random.poisson(rate)
    settings = 'loss="counts", neurons=20, weights="gaussian", grids=60, test_rows=500'
    fit, predicted = extended(["counts"], settings, x, y)
    assert (fit["model"].objective, fit["model"].terms) == ("counts", ["dense", "grids"])
    assert np.mean(abs(predicted / rate - 1)) < 0.15
    losses = (predicted - y * np.log(predicted))[-500:]
    assert float(fit["count_loss"]) == pytest.approx(losses.mean(), 1e-4)
    assert float(fit["interval_coverage"]) == pytest.approx(0.9, abs=0.06)
    assert "Mean loss of the counts" in (tmp_path / "r.html").read_text("utf-8")
    np.testing.assert_allclose(exported(tmp_path, x), predicted, 1e-6)


def test_a_toy_term_fits_stores_predicts_reports_and_exports(extended, tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    y = 5 + x[:, 1] + 3 * np.sin(300 * x[:, 0])
    fit, predicted = extended(["ripple"], 'neurons=20, solver="exact", test_rows=500', x, y)
    assert fit["model/ripple/height"].item() == pytest.approx(3, abs=0.2)
    assert float(fit["rmse"]) == pytest.approx(np.mean((predicted - y)[-500:] ** 2) ** 0.5, 1e-3)
    assert fit["rmse"] < 0.25 * y.std()
    # A shuffle adds twice the variance of the wave, which is 3² / 2.
    assert float(fit["importance"].sel(column="x0")) == pytest.approx(9, abs=1.5)
    assert "A fit of a ripple and" in (tmp_path / "r.html").read_text("utf-8")
    np.testing.assert_allclose(exported(tmp_path, x), predicted, 1e-6)


def test_a_toy_solver_and_neuron_fit_store_predict_and_report(extended, tmp_path, monkeypatch):
    x, y = reference.table(500)
    settings = 'neurons=30, activation="fold", solver="pcr", rank=12, test_rows=100'
    fit, predicted = extended(["pcr", "fold"], settings, x, y)
    monkeypatch.setattr(reference, "neurons", lambda z, w, b, *_: abs(z @ w + b))
    h = reference.hidden(fit, x)
    h -= h[:400].mean(axis=0)
    scores = h @ np.linalg.svd(h[:400], full_matrices=False)[2][:12].T
    expected = scores @ np.linalg.lstsq(scores[:400], y[:400])[0] + y[:400].mean()
    np.testing.assert_allclose(predicted, expected, 1e-4)
    assert float(fit["rmse"]) == pytest.approx(np.mean((expected - y)[400:] ** 2) ** 0.5, 1e-4)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert all(words in page for words in ("fold neurons", "pcr", "Kept 12 components."))
