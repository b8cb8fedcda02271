"""The tutorial's commands run in a shell, and give what its text says."""

import os
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pytest

from tests.manual import ROOT, blocks, figures, printed_by

PAGE = "docs/tutorial.md"


@pytest.fixture
def mirror(real_data):
    """Serve the real data on loopback, in place of the web."""
    handler = partial(SimpleHTTPRequestHandler, directory=real_data)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_the_tutorial_goes_from_a_fit_to_a_gated_job(mirror, tmp_path):
    download, *steps = blocks(PAGE, "sh")
    address = download.split()[-1]
    assert address in (ROOT / "data_catalog.yaml").read_text("utf-8")
    steps.insert(0, download.replace(address.rpartition("/")[0], mirror))
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PIPELINE_CACHE_DIR": str(tmp_path / "cache"),
        "no_proxy": "127.0.0.1",
    }
    _, _, fit, check, rivals, _, stopped = (printed_by(s, tmp_path, environment)[0] for s in steps)
    assert [round(figures(name, fit)[0]) for name in ("rmse", "mean_rmse")] == [2, 3]
    assert figures("I", check)[1] < min(figures(sex, check)[1] for sex in "FM")
    assert min(figures("rmse", rivals.partition(" minus ")[2])) > 0
    for shown, output in zip(blocks(PAGE, "text"), (check, stopped), strict=True):
        assert all(line in output for line in shown.splitlines())
    assert len(pd.read_csv(tmp_path / "ages.csv", usecols=["id", "prediction"])) == 377
    assert not (tmp_path / "wrong.csv").exists()
