"""Play a script through the product's runner, on a real scheduler with mock workers."""

import asyncio
import logging
import multiprocessing
import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from multiprocessing.queues import SimpleQueue
from typing import Any

from distributed import Client, Scheduler

from benchmarks.scale import mock_workers
from benchmarks.scale.mock_workers import Cost, Totals
from benchmarks.scale.recording import Earlier, Request, paid
from pipeline.cluster import forks, memory
from pipeline.cluster.link import Link
from pipeline.cluster.runner import Runner
from pipeline.system.passes import tree

_ADDING = Cost(0.001, 2**20, merges=True)  # two shards' sums, by cell


@dataclass(frozen=True)
class Outcome:
    """What a simulated step took. All times are in seconds."""

    graphs: int
    workers: Totals
    seconds: float  # from its start to its end
    by_pass: dict[str, float]  # the same, by name
    alone: float  # the costs of the tasks beside which nothing can run
    scheduler_seconds: float  # of the processor, as are the runner's
    scheduler_bytes: int
    runner_seconds: float


def play(script: Sequence[Request], workers: int) -> Outcome:
    with _cluster(workers) as client, closing(_CountingLink(client)) as link:
        runner, results = Runner(link, "step", gpu=False), dict[int, list[list[Any]]]()
        given = ((i, a) for i, request in enumerate(script) for call in request.calls for a in call)
        last_uses = {a.place: i for i, a in given if isinstance(a, Earlier)}
        before = client.run_on_scheduler(_usage)[0], time.process_time(), time.perf_counter()
        for place, request in enumerate(script):
            results[place] = _played(runner, request, results)
            results = {p: held for p, held in results.items() if last_uses.get(p, 0) > place}
        own, seconds = time.process_time() - before[1], time.perf_counter() - before[2]
        used, peak = client.run_on_scheduler(_usage)
        totals, *_ = link.everywhere(mock_workers.totals, workers=link.one_worker_a_host()).values()
    alone = sum(map(_alone, script))
    return Outcome(link.graphs, totals, seconds, runner.seconds, alone, used - before[0], peak, own)


class _CountingLink(Link):
    graphs = 0

    def submit(self, *arguments: Any, **options: Any) -> Any:
        self.graphs += 1
        return super().submit(*arguments, **options)


def _played(
    runner: Runner, request: Request, results: Mapping[int, list[list[Any]]]
) -> list[list[Any]]:
    """Give a request's results, by call and then by copy."""

    def add(*sums: Any) -> Any:
        return runner.begin(request.name, _ADDING, *sums)

    def given(argument: Any, copy: int) -> Any:
        if not isinstance(argument, Earlier):
            return argument
        copies = results[argument.place][argument.call]
        if request.by_shard:
            return copies[copy % len(copies)]
        return tree(copies, operator.itemgetter(0), add)

    count = request.copies
    calls = [[given(a, copy) for a in call] for call in request.calls for copy in range(count)]
    if request.method == "spread":
        made = runner.spread(request.name, paid, calls)
    elif request.method == "map" and request.by_shard:
        made = runner.map(request.name, calls[0][0], [shard for _, shard in calls])
    else:
        made = [getattr(runner, request.method)(request.name, *call) for call in calls]
    for handle in made if request.fetched else ():
        handle.result()
    return [made[first : first + count] for first in range(0, len(made), count)]


def _alone(request: Request) -> float:
    """Give the part of a request's time that more workers would not shorten."""
    match request.method, request.calls[0]:
        case "call" | "begin", [cost, *_]:
            return float(cost.seconds)
        case "spread", _:
            return float(max(call[-1].seconds for call in request.calls))
        case "map", [_, costs, *_] if not request.by_shard:
            return float(max((cost.seconds for cost in costs), default=0))
        case "chains", [partitions, _, cost, *_]:
            return float(len(partitions) * cost.seconds)
    return 0.0


@contextmanager
def _cluster(workers: int) -> Iterator[Client]:
    """Start the scheduler in a process of its own, and all the workers in another, on loopback."""
    processes: Any = multiprocessing.get_context(forks.start_server())

    def start(target: Callable[..., None], *arguments: Any) -> None:
        process = processes.Process(target=target, args=arguments, daemon=True)
        process.start()
        stack.callback(process.join)
        stack.callback(process.kill)

    with ExitStack() as stack:
        start(_schedule, addresses := processes.SimpleQueue())
        start(mock_workers.serve, address := addresses.get(), workers)
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(workers, timeout=120)
        yield client


def _schedule(addresses: "SimpleQueue[str]") -> None:
    async def serve() -> None:
        async with Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0") as own:
            addresses.put(own.address)
            await own.finished()

    logging.disable(logging.WARNING)
    asyncio.run(serve())


def _usage() -> tuple[float, int]:
    return time.process_time(), memory.peak() or 0
