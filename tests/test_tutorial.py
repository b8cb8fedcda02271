"""The tutorial's commands run in a shell, and give what its text says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.manual import ROOT


def blocks(language):
    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def figures(label, printed):
    """Read the numbers of the first table row that starts with this label."""
    row = re.search(rf"^ {label} .*", printed, re.MULTILINE)[0].replace(",", "")
    return [float(number) for number in re.findall(r"(?<= )[-+]?[\d.]+", row)]


@pytest.mark.slow
def test_the_tutorial_goes_from_a_fit_to_a_gated_job(real_data, tmp_path):
    download, *steps = blocks("sh")
    assert download.split()[-1] in (ROOT / "data_catalog.yaml").read_text("utf-8")
    shutil.copy(real_data / "abalone.data", tmp_path)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PIPELINE_CACHE_DIR": str(tmp_path / "cache")}
    printed = []
    for step in steps:
        done = subprocess.run(
            ["sh", "-ec", step], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        printed.append(done.stdout)
    _, fit, check, rivals, _, stopped = printed
    assert [round(figures(name, fit)[0]) for name in ("rmse", "mean_rmse")] == [2, 3]
    assert figures("I", check)[1] < min(figures(sex, check)[1] for sex in "FM")
    assert min(figures("rmse", rivals.partition(" minus ")[2])) > 0
    for shown, output in zip(blocks("text"), (check, stopped), strict=True):
        assert all(line in output for line in shown.splitlines())
    assert len(pd.read_csv(tmp_path / "ages.csv", usecols=["id", "prediction"])) == 377
    assert not (tmp_path / "wrong.csv").exists()
