"""A worker's process is stopped with SIGSTOP, or only holds the GIL, while it runs a task."""

import asyncio
import os
import signal
import time
from functools import partial

import pytest

from pipeline.cluster import heartbeats
from pipeline.cluster.launch import Cluster
from pipeline.cluster.runner import Runner

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def link():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heartbeats, "LOOK_SECONDS", 0.3)
        patch.setattr(heartbeats, "SILENT_SECONDS", 1.5)
        with Cluster("cpu", workers=2, dashboard="0").linked() as link:
            yield link


def freezing_once(mark, item):
    if item == 0 and not mark.exists():
        mark.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return item


def busy(mark):
    """Hold the GIL for four seconds, in one call that gives no other thread a turn."""
    with mark.open("a") as starts:
        starts.write("x")
    return any(map((time.monotonic() + 4).__lt__, iter(time.monotonic, None)))


async def never_answering(_):
    await asyncio.sleep(30)


def test_a_busy_worker_stays(link, tmp_path):
    workers = link.threads()
    assert Runner(link, "step", gpu=False).call("busy", busy, tmp_path / "starts").result()
    assert ((tmp_path / "starts").read_text(), link.threads()) == ("x", workers)


def test_a_frozen_worker_is_replaced(link, tmp_path):
    task = partial(freezing_once, tmp_path / "pid")
    assert Runner(link, "step", gpu=False).map("work", task, range(6)) == list(range(6))
    assert link.gains(2, 60)
    assert int((tmp_path / "pid").read_text()) not in link.everywhere(os.getpid).values()


def test_a_worker_whose_nanny_is_silent_too_is_dropped(link, tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeats, "_killed_if_still", never_answering)
    task = partial(freezing_once, tmp_path / "pid")
    try:
        assert Runner(link, "step", gpu=False).map("work", task, range(6)) == list(range(6))
        assert len(link.threads()) == 1
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGCONT)
