"""The guide that goes from a Polars frame to a gated job runs, and does what it says."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest

from tests.exporting.test_export import assert_alike
from tests.manual import blocks, printed_by

PAGE = "docs/guides/notebook.md"


@pytest.mark.slow
def test_a_polars_frame_becomes_a_store_a_report_an_onnx_file_and_a_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(PAGE, "python"):
        exec(block, names)
    model, later = names["model"], names["later"]
    assert model.predict(names["driver"]) == pytest.approx([12], rel=0.25)
    assert "Importance" in (tmp_path / "claims.html").read_text("utf-8")
    assert_alike(onnxruntime.InferenceSession("claims.onnx"), names["stored"], later.to_pandas())

    [job] = blocks(PAGE, "sh")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PIPELINE_CACHE_DIR": str(tmp_path / "cache"),
    }
    printed_by(job, tmp_path, environment)
    predicted = pl.read_parquet(out := tmp_path / "tonight.parquet")["prediction"]
    np.testing.assert_allclose(predicted, model.predict(later.drop("claims")), 1e-6)

    out.unlink()
    later.with_columns(pl.col("claims").reverse()).write_delta("policies", mode="overwrite")
    assert subprocess.run(["sh", "-c", job], env=environment, capture_output=True).returncode == 3
    assert not out.exists()
