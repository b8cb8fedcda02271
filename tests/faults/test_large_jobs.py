"""What a job asks of the scheduler and the runner must not swamp them. Counts, never times."""

import operator
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.scale import __main__ as scale
from benchmarks.scale.recording import repeated
from pipeline import Data
from pipeline.cluster import runner, saving, tasks
from pipeline.cluster.link import Link
from pipeline.cluster.step_runner import Saving
from pipeline.data import resident
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.data.table import Segment
from pipeline.store import packing
from pipeline.store.progress import Span
from pipeline.system.passes import tree
from tests.cluster.test_sharing_out import SOURCE, blocks, bracketed, named


@pytest.fixture
def graphs(monkeypatch):
    """The number of tasks in each graph that is submitted."""
    sizes, submit = [], Link.submit
    monkeypatch.setattr(Link, "submit", lambda *a: sizes.append(len(a[1])) or submit(*a))
    return sizes


@pytest.fixture
def passes(client):
    with closing(Link(client)) as link:
        yield runner.Runner(link, "step", gpu=False)


def expected(count):
    return tree(list(blocks(count)), lambda branch: named(None, branch[0]), bracketed)


def test_many_workers_take_a_light_pass_in_branches_the_first_time(passes, graphs, monkeypatch):
    monkeypatch.setattr(passes, "lanes", lambda: 32)
    monkeypatch.setattr(runner, "_LONGEST_TASK_SECONDS", 60)
    assert passes.reduce("sum", blocks(1000), named, bracketed, SOURCE).result() == expected(1000)
    assert graphs[1] == 1 + 32 + 31  # after the trial: the input, the leaves and the merges
    passes._latest["sum", 1000] = 1e6  # as if the scheduler had lagged
    passes.reduce("sum", blocks(1000), named, bracketed, SOURCE)
    assert graphs[2:] == [graphs[1]]


def test_two_workers_take_a_long_light_pass_in_branches_the_first_time(passes, graphs, monkeypatch):
    monkeypatch.setattr(passes, "lanes", lambda: 2)
    monkeypatch.setattr(runner, "_LONGEST_TASK_SECONDS", 60)
    assert passes.reduce("sum", blocks(200), named, bracketed, SOURCE).result() == expected(200)
    assert graphs[1] == 2 + 1


def test_a_trial_that_does_not_end_leaves_a_task_for_each_block(passes, graphs, monkeypatch):
    monkeypatch.setattr(passes, "lanes", lambda: 16)
    monkeypatch.setattr(tasks.Future, "done", lambda _: False)
    assert passes.reduce("sum", blocks(40), named, bracketed, SOURCE).result() == expected(40)
    assert graphs[1] == 1 + 40 + 39


@pytest.mark.parametrize("lanes", [200, 256])
@pytest.mark.parametrize("block_seconds", [0.005, 0.1, 1, 100])
def test_branches_are_few_enough_for_the_scheduler_and_enough_for_the_workers(lanes, block_seconds):
    seconds = 14_000 * block_seconds / lanes
    most = runner._quick_branch_size(14_000, lanes, seconds)
    branches = tree(range(14_000), lambda _: 1, operator.add, most)
    assert lanes <= branches <= max(2 * lanes, 200 * seconds)
    assert most == 1 or most * block_seconds < 4


def test_a_resumed_pass_takes_branches_and_repeats_no_saved_block(passes, graphs, monkeypatch):
    saver = passes._saver("sum", [])
    saver.parts = {Span(0, 4, 8): packing.packed("saved")}
    monkeypatch.setattr(passes, "_saver", lambda *_: saver)
    monkeypatch.setattr(passes, "_foreseen", lambda *_: 0.01)
    found = passes.reduce("sum", blocks(64), named, bracketed, SOURCE).result()
    assert found == expected(64).replace("((4 5) (6 7))", "saved") != expected(64)
    assert graphs[0] == 1 + 4 + 4  # the copy, the leaves and the merges


def test_results_in_order_do_not_ask_for_the_workers_at_every_item(passes, monkeypatch):
    asked = []
    monkeypatch.setattr(passes, "lanes", lambda: asked.append(1) or 10)
    assert list(passes.ordered("negate", operator.neg, range(30))) == [-i for i in range(30)]
    assert len(asked) == 3


def test_a_begun_task_is_not_waited_for_and_its_error_reaches_its_user(passes):
    begun = passes.begin("divide", operator.truediv, 1, 0)
    with pytest.raises(ZeroDivisionError):
        passes.call("negate", operator.neg, begun)


def held(key, status):
    return SimpleNamespace(key=key, status=status)


def test_one_save_takes_only_the_largest_spans(monkeypatch):
    monkeypatch.setattr(tasks, "copies", lambda _, futures: {f.key: b"" for f in futures})
    spans = [Span(0, 10 * i, 10 * i + 1 + i % 5) for i in range(50)]
    saver = saving.PassSaver(None, Saving(every=0), "pass", [], most=10)
    saver.close({span: held(span, "finished") for span in spans})
    assert list(saver.parts) == spans[4::5]


def test_an_interrupted_pass_saves_all_its_finished_spans(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tasks, "copies", lambda _, futures: {f.key: b"" for f in futures})
    spans = [Span(0, 2 * i, 2 * i + 1) for i in range(50)]
    link = SimpleNamespace(wait=interrupt, hurry=lambda: None)
    saver = saving.PassSaver(link, Saving(every=1e9), "pass", [], most=10)
    with pytest.raises(KeyboardInterrupt):
        saver.follow({span: held(span, "finished") for span in spans}, {0: held(0, "pending")})
    assert list(saver.parts) == spans


def test_each_worker_of_many_hosts_has_several_spans_that_can_be_saved(passes, monkeypatch):
    def note(graph, *_):
        raise LookupError(min(span.stop - span.start for span in graph.marks))

    workers = {f"tls://127.0.0.{i // 16 + 2}:{i}": 1 for i in range(256)}
    monkeypatch.setattr(Link, "threads", lambda _: workers)
    monkeypatch.setattr(tasks.PassGraph, "submitted", note)
    monkeypatch.setattr(passes, "_foreseen", lambda *_: 0)
    with pytest.raises(LookupError, match=r"^4$"):  # of a worker's 16 blocks
        passes.reduce("sum", blocks(4096), named, bracketed, SOURCE)


def test_watching_a_long_chain_sorts_only_the_links_that_are_done(monkeypatch):
    sizes, inside = [], saving._inside
    monkeypatch.setattr(saving, "_inside", lambda *a: sizes.append(len(a[0])) or inside(*a))
    marks = {Span(0, 0, i): held(i, "finished" if i < 4 else "pending") for i in range(1, 1000)}
    last = marks[Span(0, 0, 999)]
    link = SimpleNamespace(wait=lambda future, _: setattr(future, "status", "finished"))
    assert saving.PassSaver(link, Saving(every=1e9), "pass", []).follow(marks, {"end": last})
    assert (sizes, min(marks)) == ([3], Span(0, 0, 3))


def test_a_costly_look_at_the_futures_puts_off_the_next(monkeypatch):
    monkeypatch.setattr(saving, "time", SimpleNamespace(thread_time=iter([0, 3]).__next__))
    future, waits = held(0, "pending"), []
    link = SimpleNamespace(wait=lambda f, s: waits.append(s) or setattr(f, "status", "finished"))
    assert saving.settled(link, [future])
    assert waits == [60]


def test_a_kept_block_is_found_without_hashing_the_whole_table(tmp_path, monkeypatch):
    small = Source.of(Data("susy-synthetic", rows=100), Places(tmp_path)).loaded().table
    table, hashed = repeated(small, 50_000), []
    monkeypatch.setattr(Segment, "__hash__", lambda segment: hashed.append(id(segment)) or 0)
    monkeypatch.setattr(resident, "library", lambda _: np)
    monkeypatch.setattr(resident.gpu, "free_bytes", lambda: 2**30)
    monkeypatch.setattr(resident, "_held", {})
    [first] = [resident.read(table, block) for block in resident.ahead(table, [range(250, 350)])]
    assert resident.read(table, range(250, 350)) is first
    assert np.array_equal(first, np.roll(small.read(range(100)), 50, axis=0))
    assert len(set(hashed)) == 2


def test_a_dense_fit_waits_for_few_graphs(tmp_path):
    table = Source.of(Data("susy-synthetic", rows=2000), Places(tmp_path)).loaded().table
    [script] = scale.scripts("exact", table, [2000], ["neurons=10"])
    waits = [request for request in script if request.method != "begin" or request.fetched]
    # Five of them hold rows back and calibrate, as the SUSY workflow asks.
    assert (len(script), len(waits)) == (20, 15)


@pytest.mark.slow
def test_the_simulation_runs_every_kind_of_step(capsys):
    sizes = "--rows 20000 --recorded-rows 2000 --workers 3 --set neurons=10 replay_neurons=10"
    scale.main(sizes.split())
    lines = [
        line.replace(",", "").split(" | ") for line in capsys.readouterr().out.splitlines()[4:]
    ]
    assert [cells[0] for cells in lines] == ["| exact", "| auto", "| replay"]
    tasks_run = [int(cells[3]) for cells in lines]
    assert tasks_run[1] > tasks_run[0] > 3 * 9  # three passes over five blocks
    assert tasks_run[2] == 1  # one partition
