"""The command line, as docs/reference/commands.md promises it."""

import json
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import psutil
import pytest
import xarray as xr

from pipeline.store import best_step, models
from pipeline.system import console
from tests import reference

WORKFLOWS = Path(__file__).parents[2] / "workflows"


@pytest.fixture
def command(commands):
    return lambda workflow, *arguments: commands("run", WORKFLOWS / workflow, *arguments)


@pytest.mark.slow
def test_susy_runs_in_a_process_of_its_own_and_prints_one_object(tmp_path):
    arguments = "--data susy-synthetic --set rows=5e3 neurons=50 --set rank=20 --cache-dir c --json"
    arguments += " --cluster auto"
    done = subprocess.run(
        [sys.executable, "-m", "pipeline.run", WORKFLOWS / "susy.py", *arguments.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    summary = json.loads(done.stdout)
    assert summary["data"].items() >= {"rows": 5000, "inputs": 18, "synthetic": True}.items()
    assert list(summary["steps"]) == ["exact", "compressive", "replay", "auto"]
    assert summary["steps"]["exact"]["test_rows"] == 500
    assert "Dashboard: http://127.0.0.1:" in done.stderr
    assert "(synthetic data)" in done.stderr
    assert "Warning" not in done.stderr

    assert Path(summary["store"]).parent == tmp_path / "results"
    tree = xr.open_datatree(summary["store"], engine="zarr")
    assert (tree.attrs["format_version"], tree.attrs["complete"]) == (3, True)
    assert tree.attrs["settings"]["steps"]["compressive"]["rank"] == 20
    assert float(tree["compressive/auc"]) == summary["steps"]["compressive"]["auc"]
    losses = {name: own.get("held_back_log_loss") for name, own in summary["steps"].items()}
    assert best_step.rivals(models.with_models(tree)) == {n: v for n, v in losses.items() if v}
    assert [name for name, loss in losses.items() if not loss] == ["replay"]
    assert dict(tree["replay/model/dense/weights"].sizes) == {"feature": 8, "neuron": 600}


@pytest.mark.slow
def test_susy_on_the_real_sample_reaches_its_goals(real_data, command):
    _, out, _ = command("susy.py", "--data", "susy-sample", "--data-dir", real_data, "--json")
    steps = json.loads(out)["steps"]
    assert steps["exact"]["test_rows"] == 10_000
    assert steps["exact"]["auc"] >= 0.865
    assert steps["compressive"]["auc"] >= 0.865
    assert steps["replay"]["accuracy"] >= 0.75


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.py", "no workflow file"),
        ("fit.py", "no data of its own"),
        ("fit.py --data nowhere.csv", "neither a file nor a catalog name"),
        ("fit.py --data susie", "susy-synthetic"),
        ("fit.py --data *.parquet", "neither a file nor a catalog name"),
        ("fit.py --data nosuch://bucket/t.csv", "Cannot open nosuch://bucket/t.csv"),
        ("fit.py --data ragged.csv --read decimals=,", "The keys: format, encoding"),
        ("fit.py --data even.csv --read ignore=z", "--read ignore names 'z'"),
        ("fit.py --data toy --catalog ragged.csv", "Cannot read the catalog"),
        ("susy.py", "SUSY.csv.gz, or name its folder with --data-dir"),
        ("susy.py --data susy-sample", "--data susy-synthetic"),
        ("susy.py --set neuron=5", "--set takes: rows, neurons, rank"),
        ("fit.py --set neuron=5", "neurons, activation"),
        ("replay.py --set rank=5", "partition_rows"),
        ("susy.py --set neurons", "Write KEY=VALUE"),
        ("susy.py --set neurons=many", "a whole number"),
        ("susy.py --set rows=many", "a whole number"),
        ("susy.py --data susy-synthetic --set rows=1e15", "Lower rows"),
        ("fit.py --set solver=best", "one of: "),
        ("fit.py --data ragged.csv", "line 3 has 3 fields where 2 are expected"),
        ("fit.py --data ragged.csv --out ragged.csv --overwrite", "never replaced"),
        ("susy.py --cluster big.yaml", "Cannot read the cluster file"),
        ("susy.py --workers 0", "1 or more"),
        ("susy.py --memory-limit lots", "such as 4GiB"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(command, tmp_path, arguments, message):
    (tmp_path / "ragged.csv").write_text("1,2\n3,4\n5,6,7\n")
    (tmp_path / "even.csv").write_text("1,2\n3,4\n5,6\n")
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert len(err.splitlines()) == 1
    assert message in err
    assert sorted(p.name for p in tmp_path.rglob("*") if p.is_file()) == ["even.csv", "ragged.csv"]


def test_a_finished_store_is_replaced_only_when_asked_and_only_by_a_whole_one(command, csv):
    arguments = ["replay.py", "--data", csv(*reference.table(300)), "--out", "out.zarr", "--set"]

    def neurons():
        return xr.open_datatree("out.zarr", engine="zarr")["replay/model/dense"].sizes["neuron"]

    status, table, _ = command(*arguments, "neurons=5")
    assert status == 0
    assert "no_change_rmse" in table
    status, _, err = command(*arguments, "neurons=6")
    assert (status, neurons()) == (2, 5)
    assert "--overwrite" in err
    status, _, err = command(*arguments, "learner=poster", "rate=9", "--overwrite")
    assert (status, neurons()) == (1, 5)
    assert "diverged" in err
    assert (command(*arguments, "neurons=7", "--overwrite")[0], neurons()) == (0, 7)
    assert not list(Path().glob(".unfinished*"))


def test_an_undefined_figure_is_null_in_json(command, csv):
    x, y = reference.table(100, classes=2)
    y[-5:] = 1
    _, out, _ = command(
        "fit.py", "--data", csv(x, y), "--set", "test_rows=5", "neurons=5", "--json"
    )
    assert json.loads(out)["steps"]["fit"]["auc"] is None


def test_a_dry_run_prints_the_plan_and_stores_nothing(command, csv):
    status, out, err = command("fit.py", "--data", csv(*reference.table(100)), "--dry-run")
    assert (status, out) == (0, "")
    assert "80 training rows, tested on a random 20" in err
    assert "fit: passes: survey, " in err
    assert not Path("results").exists()


def test_a_dry_run_foretells_the_passes_and_the_cache(command, csv):
    arguments = "--data", csv(*reference.table(999)), "--set", "solver=halko", "--json"
    told = json.loads(command("fit.py", *arguments, "--dry-run")[1])
    assert told["cache_bytes"] == pytest.approx(next(Path().rglob("c.0.0")).stat().st_size, abs=16)
    passes = re.findall(
        r"fit: (\S+): [\d,]+ rows in", command("fit.py", *arguments, "--verbose")[2]
    )
    assert told["steps"]["fit"]["passes"] == passes


@pytest.mark.slow
def test_a_fit_says_little_unless_it_is_verbose(command, csv, monkeypatch):
    monkeypatch.setattr(console, "LOG_SECONDS", 1e9)
    given = "fit.py", "--data", csv(*reference.table(400, classes=2)), "--set", "effort=quick"
    plain, verbose = ("".join(command(*given, *more)[1:]) for more in ([], ["--verbose"]))
    for words in "fit: Chose ", "fit: survey: 320 rows in", "Working points":
        assert (words in plain, words in verbose) == (False, True)


def test_a_log_has_times_rates_and_the_time_left(command, monkeypatch):
    monkeypatch.setattr(console, "LOG_SECONDS", 0)
    settings = "rows=30000", "neurons=5", "partition_rows=1000"
    err = command("replay.py", "--data", "sea", "--set", *settings)[2]
    assert all(datetime.fromisoformat(line.split()[0]).tzinfo for line in err.splitlines())
    assert re.search(r"prequential: [\d,]+ of 30,000 rows, [\d,]+ rows/s, \d:\d\d:\d\d left", err)


def test_a_job_that_cannot_fit_is_refused_before_ingest(command):
    status, _, err = command("susy.py", "--data", "susy-synthetic", "--set", "neurons=200000")
    assert (status, "Lower neurons, use solver=compressive" in err) == (2, True)
    assert not Path("cache/tables").exists()


def test_a_fault_in_a_workflow_names_its_line(command, tmp_path):
    (tmp_path / "mine.py").write_text("print('hello')\ndef workflow():\n    return Fti()\n")
    status, out, err = command(tmp_path / "mine.py")
    assert (status, out) == (2, "")
    assert "mine.py, line 3: NameError" in err


@pytest.mark.usefixtures("client")
def test_a_local_cluster_listens_on_loopback_only():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for process in processes for s in process.net_connections("tcp")]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
