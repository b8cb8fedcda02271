"""Every worker gets its share of a pass, however few its tasks are or many its inputs."""

import operator
import os
import time
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.cluster import runner
from pipeline.cluster.link import Link, WorkersDied
from pipeline.cluster.saving import PassSaver
from pipeline.cluster.tasks import PassGraph
from pipeline.system.passes import tree

SOURCE = SimpleNamespace(ahead=iter)


@pytest.fixture
def passes(client):
    client.wait_for_workers(2, 60)
    yield runner.Runner(link := Link(client), "step", gpu=False)
    link.close()


def where(*_):
    time.sleep(0.02)
    return [os.getpid()]


def blocks(count):
    return {range(i, i + 1): 1 for i in range(count)}


@pytest.mark.parametrize("count", [2, 4, 9])
def test_both_workers_take_part(passes, count):
    held = [passes.call("input", np.ones, 100_000) for _ in range(5)]
    summed = passes.reduce("sum", blocks(count), where, operator.add, SOURCE, *held).result()
    mapped = passes.map("map", where, range(count), *held)
    each = passes.each("each", [[1]] * count, where, *held)
    chains = [ends[0] for ends in passes.chains("chain", [range(1)], [0] * count, where, *held)]
    for found in summed, *(np.ravel(listed) for listed in (mapped, each, chains)):
        assert len(Counter(found)) == 2


def named(_, block):
    return str(block.start)


def bracketed(left, right):
    return f"({left} {right})"


def test_a_quick_pass_is_repeated_in_fewer_tasks_and_the_same_tree(passes, monkeypatch):
    monkeypatch.setattr(runner, "_LONGEST_TASK_SECONDS", 60)
    sizes, submit = [], Link.submit
    monkeypatch.setattr(Link, "submit", lambda *a: sizes.append(len(a[1])) or submit(*a))
    found = {passes.reduce("sum", blocks(11), named, bracketed, SOURCE).result() for _ in "12"}
    assert found == {tree(list(blocks(11)), lambda branch: named(None, branch[0]), bracketed)}
    assert sizes == [1 + 11 + 10, 2 + 1]  # an input that many share, the leaves and the merges


def test_only_a_small_input_of_few_tasks_travels_inside_them(passes, monkeypatch):
    sizes, submit = [], Link.submit
    monkeypatch.setattr(Link, "submit", lambda *a: sizes.append(len(a[1])) or submit(*a))
    for count, length in (4, 10), (9, 10), (4, 100_000):
        assert passes.map("take", operator.getitem, range(count), np.arange(length)) == [
            *range(count)
        ]
    assert passes.map("call", operator.call, [lambda: 7]) == [7]
    assert sizes == [4, 1 + 9, 1 + 4, 1 + 1]


@pytest.mark.parametrize(
    ("count", "lanes", "seconds", "size"),
    [(14, 2, 0.5, 7), (14, 2, 5, 1), (700, 2, 20, 17), (700, 2, 2000, 1), (3, 8, 0.1, 1)],
)
def test_a_branch_takes_a_second_at_most(count, lanes, seconds, size):
    assert runner._quick_branch_size(count, lanes, seconds) == size


HOSTS = {"tls://127.0.0.3:1": 1, "tls://127.0.0.2:1": 2, "tls://127.0.0.3:2": 1}


@pytest.mark.parametrize("count", [256, 2048])
def test_on_several_hosts_a_worker_is_offered_one_stretch_in_few_tasks(passes, monkeypatch, count):
    offered, submitted = [], PassGraph.submitted
    monkeypatch.setattr(passes, "_foreseen", lambda *_: 0)  # as if each block were slow
    monkeypatch.setattr(Link, "threads", lambda _: HOSTS)
    monkeypatch.setattr(
        PassGraph, "submitted", lambda g, *a: offered.extend(g.places.items()) or submitted(g, *a)
    )
    found = passes.reduce("sum", blocks(count), named, bracketed, SOURCE).result()
    assert found == tree(list(blocks(count)), lambda branch: named(None, branch[0]), bracketed)
    leaves = [worker for (name, _), worker in offered if "merge" not in name]
    assert leaves == [worker for worker in sorted(HOSTS) for _ in range(8 * HOSTS[worker])]


@pytest.mark.parametrize("deaths", [1, 2])
def test_on_several_hosts_dying_workers_are_excused_once(passes, monkeypatch, deaths):
    left, follow = [WorkersDied("They kept dying.")] * deaths, PassSaver.follow

    def dying(*arguments):
        if left:
            raise left.pop()
        return follow(*arguments)

    monkeypatch.setattr(Link, "threads", lambda _: HOSTS)
    monkeypatch.setattr(PassSaver, "follow", dying)
    with pytest.raises(WorkersDied) if deaths > 1 else nullcontext():
        assert passes.reduce("sum", blocks(2), named, bracketed, SOURCE).result() == "(0 1)"
