"""The README's commands run in a fresh copy of the project, and give what its text says."""

import os
import re
import shutil
import sys

import pandas as pd
import pytest

from pipeline import StoredModel
from tests import shop
from tests.manual import ROOT, blocks, figures, printed_by

pytestmark = pytest.mark.slow

INSTALLED, OWN_TABLE = blocks("README.md", "sh")
INLINE = re.findall(r"(?<!`)`([^`\n]+)`", (ROOT / "README.md").read_text("utf-8"))
HOUSES = "longitude latitude age rooms bedrooms people households income target"


def lend_compiled_loops(package):
    """Spare a copy of the package the compiler, which .ci/installed runs on every Python."""
    for file in (ROOT / "pipeline").rglob("*.nb[ci]"):
        (copy := package / file.relative_to(ROOT / "pipeline")).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(file, copy)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("readme") / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "results"))
    lend_compiled_loops(clone / "pipeline")
    return clone


@pytest.fixture(scope="module")
def shell(clone):
    """Run commands in the copy, in an environment that starts with nothing but pip."""
    ours = ("PYTHONPATH", "VIRTUAL_ENV", "UV_PYTHON", "PYTEST_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {
        "PATH": os.pathsep.join([str(clone / ".venv/bin"), os.environ["PATH"]]),
        "PIPELINE_CACHE_DIR": str(clone.parent / "cache"),
        "PYTEST_ADDOPTS": "tests/terms/dense/test_ties.py",  # all the tests are running already
    }
    install_uv = next(command for command in INLINE if command.startswith("pip "))
    printed_by(f"'{sys.executable}' -m venv .venv; {install_uv}", clone, environment)
    return lambda commands: printed_by(commands, clone, environment)


@pytest.fixture(scope="module")
def first_output(shell):
    return shell(INSTALLED)


def test_the_first_commands_end_with_scores_a_store_and_passed_tests(first_output):
    out, log = first_output
    assert "http://127.0.0.1:" in log
    assert min(figures("accuracy", out)) > 0.7
    assert StoredModel(re.search(r"^Store: (.+)", out, re.MULTILINE)[1])
    assert re.search(r"\d+ passed", out)


@pytest.mark.usefixtures("first_output")
def test_the_fit_of_house_prices_prints_what_is_shown(shell, clone, real_data):
    command, described, *_ = (shown := blocks("README.md", "text")[0]).splitlines()
    rows = (real_data / "cal.housing.arff").read_text().partition("@data")[2].strip()
    (clone / "houses.csv").write_text(f"{HOUSES.replace(' ', ',')}\n{rows}\n")
    out, _ = shell(f"{command.removeprefix('$ ')}; rm -r model.zarr")
    assert described in out
    assert figures("r2", out) == pytest.approx(figures("r2", shown), abs=0.015)


@pytest.mark.usefixtures("first_output")
def test_a_table_becomes_a_model_a_report_predictions_and_a_check(shell, clone):
    install, fit, *others = OWN_TABLE.splitlines()
    shell(install)
    lend_compiled_loops(next(clone.glob(".venv/lib/*/site-packages/pipeline")))
    (folder := clone.parent / "elsewhere").mkdir()
    for seed, name in enumerate(("sales", "new", "later")):
        table = shop.orders(1000, seed).rename(columns={"order": "id"})
        table.to_csv(folder / f"{name}.csv", index=False)
    budget = next(option for option in INLINE if option.startswith("--set "))
    variants = (f"{fit} --overwrite {budget}", f"{fit.replace(' fit ', ' replay ')} --overwrite")
    out, _ = shell("\n".join([f"cd '{folder}'", fit, *others, *variants]))
    assert "Met: r2" in out
    assert "Residuals of price" in (folder / "report.html").read_text("utf-8")
    assert len(pd.read_csv(folder / "predictions.csv", usecols=["id", "prediction"])) == 1000
