"""Whole jobs get signals. benchmarks/kills.py kills a hundred."""

import json
import os
import re
import signal
import subprocess
import sys
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np
import pytest
from distributed import Client

from benchmarks.kills import Job, agree
from tests.faults.processes import living, running, saved, until


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    settings = "neurons=600", "rank=100", "--save-every", "0", "--workers", "2"
    job = Job.on_files(tmp_path_factory.mktemp("job"), 150_000, *settings)
    return job, job.run()


@pytest.fixture
def job(calm):
    calm[0].forget()
    return calm[0]


@pytest.mark.slow
def test_sigkill_at_seeded_moments_changes_no_bit(job, calm):
    moments = np.sort(np.random.default_rng(0).uniform(0.35, 0.9, 3)) * calm[1].seconds
    assert agree(calm[1], *[job.run(moment.__le__) for moment in moments], job.run())
    assert not job.progress.exists()


@pytest.mark.slow
def test_after_sigkill_only_unsaved_rows_are_read_again(job, calm):
    first = job.run(lambda _: saved(job.progress, "compressive", "project") > 0)
    second = job.run()
    assert (first.seen, agree(calm[1], second)) == (None, True)
    assert "exact: kept" in second.log
    assert "ingest" not in second.log
    counts = re.findall(
        r"compressive: project: ([\d,]+) (?:of \S+ rows were saved|rows in)", second.log
    )
    assert "project: 135,000 rows in" not in second.log
    assert sum(int(count.replace(",", "")) for count in counts) == 135_000


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["sigterm", "ctrl-c"])
def test_a_stop_saves_progress_and_leaves_no_process(job, stop):
    late = ["--save-every", "3600", "--set", "neurons=3000"]
    with running(
        [sys.executable, "-m", "pipeline.run", *job.arguments, *late],
        cwd=job.folder,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        dashboard = next(line for line in process.stderr if "Dashboard" in line).split()[-1]
        wait_for_blocks(dashboard, "exact-gram", 3)
        os.killpg(process.pid, stop)
        rest = process.stderr.read()
        assert process.wait() == 1
        until(lambda: not living(process.pid), 10)
    assert "was interrupted" in rest
    assert f"run the command with --out {job.out}" in rest
    assert "Traceback" not in rest
    assert saved(job.progress, "exact", "gram")
    assert not job.out.exists()


def wait_for_blocks(dashboard, name, count):
    """With more than there are workers, the first has been finished for a while."""
    with urlopen(urljoin(dashboard, "json/identity.json")) as answer:
        address = json.load(answer)["address"]
    finished = set()

    def enough():
        held = [key for key, workers in client.who_has().items() if workers]
        finished.update(key for key in held if key[0].rpartition("-")[0] == name)
        return len(finished) >= count

    with Client(address, set_as_default=False) as client:
        until(enough)
