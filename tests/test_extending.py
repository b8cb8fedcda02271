"""A new solver, and a new kind of neuron, each take one file and one line of a table."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pipeline
from pipeline.system.files import bundled
from tests import reference

SOLVER = '''"""Principal component regression keeps the `rank` leading directions of the layer."""

from functools import partial

from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.terms.dense.solvers.summarise import in_one_pass, press_in_words


def _candidates(step, exact, gram):
    return [selection.unpenalised(exact.design, exact.finish(gram).leading(step.rank))]


SOLVER = Solver(
    solve=partial(in_one_pass, "gram", Exact, _candidates),
    passes=lambda _: ["gram", "leave-one-out"],
    validation=press_in_words,
    reads=("rank",),
    notes=lambda training: [f"Kept {training.step.rank} components."],
)
'''
NEURON = '''"""A fold neuron gives the size of its drive."""

import numpy as np

from pipeline.hidden.neurons.neuron import Neuron, elementwise

NEURON = Neuron(activate=elementwise(np.abs), cuda="fabs(drive)")
'''
COMMANDS = """
from pipeline import Data, Fit, Workflow, predict, report, run_workflow
from pipeline.cluster.launch import Cluster

if __name__ == "__main__":
    step = Fit(neurons=30, activation="fold", solver="pcr", rank=12, test_rows=100)
    with Cluster("cpu", workers=1, dashboard="0").connected() as client:
        workflow = Workflow(Data("table0.csv"), {"fit": step})
        run_workflow(workflow, client, "r.zarr", cache_dir="cache", offline=True)
        flags = "r.zarr --data table0.csv --out p.csv --offline --cache-dir cache --scheduler"
        assert predict.main([*flags.split(), client.scheduler.address]) == 0
    assert report.main(["r.zarr", "--out", "r.html"]) == 0
"""


def add_line(file, after, line):
    file.write_text(file.read_text("utf-8").replace(after, f"{after}\n    {line},"), "utf-8")


@pytest.mark.slow
def test_a_toy_solver_and_neuron_fit_store_predict_and_report(csv, tmp_path, monkeypatch):
    package = shutil.copytree(Path(pipeline.__file__).parent, tmp_path / "pipeline")
    shutil.copy(bundled("data_catalog.yaml"), package)
    (package / "fitting/solvers/pcr.py").write_text(SOLVER)
    add_line(package / "settings/kinds.py", "SOLVERS = {", '"pcr": SolverEntry("pcr")')
    (package / "hidden/neurons/fold.py").write_text(NEURON)
    add_line(package / "settings/kinds.py", "NEURONS = {", '"fold": NeuronEntry("fold")')
    x, y = reference.table(500)
    csv(x, y)
    (tmp_path / "commands.py").write_text(COMMANDS)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "commands.py"], cwd=tmp_path, env=environment, check=True)

    fit = xr.open_datatree(tmp_path / "r.zarr", engine="zarr")["fit"].load()
    monkeypatch.setattr(reference, "neurons", lambda z, w, b, *_: abs(z @ w + b))
    h = reference.hidden(fit, x)
    h -= h[:400].mean(axis=0)
    scores = h @ np.linalg.svd(h[:400], full_matrices=False)[2][:12].T
    expected = scores @ np.linalg.lstsq(scores[:400], y[:400])[0] + y[:400].mean()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv").iloc[:, -1], expected, 1e-4)
    assert float(fit["rmse"]) == pytest.approx(np.mean((expected - y)[400:] ** 2) ** 0.5, 1e-4)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert all(words in page for words in ("fold neurons", "pcr", "Kept 12 components."))
