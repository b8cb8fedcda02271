"""Workers that speak Dask's protocol to a real scheduler, and wait where a real one would work.

All are in one process, so a value goes from one to another without being copied. They wait for as
long as it would take on the wire.
"""

import asyncio
import logging
import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast
from unittest import mock

import numpy as np
from distributed.batched import BatchedSend
from distributed.comm.core import Comm, CommClosedError, connect, listen
from distributed.core import error_message, rpc
from distributed.protocol.serialize import to_serialize
from distributed.versions import get_versions
from distributed.worker import _worker_cvar, run

BYTES_A_SECOND = 1.25e9  # into each worker, and out of it
_WORKERS_A_HOST = 16  # each host is a loopback address
_METRICS = {
    "bandwidth": {"total": BYTES_A_SECOND, "workers": {}, "types": {}},
    "digests_total_since_heartbeat": {},
    "spilled_bytes": {"memory": 0, "disk": 0},
    "memory": 0,
    "cpu": 0,
}


class Blank(np.ndarray[Any, Any]):
    """A blank stands for a task's result. It has its size, and takes no memory until it is sent."""

    @classmethod
    def of(cls, size: int) -> "Blank":
        return np.broadcast_to(np.uint8(0), size).view(cls)

    ahead = staticmethod(iter)  # as the source of a pass


@dataclass(frozen=True)
class Cost:
    """A cost stands for a task's function. As a merge, its result grows up to `size`."""

    seconds: float
    size: int
    merges: bool = False

    def __call__(self, *arguments: Any) -> Blank:
        TOTALS.seconds += self.seconds
        return Blank.of(min(self.size, sum(map(len, arguments))) if self.merges else self.size)


@dataclass
class Totals:
    tasks: int = 0
    seconds: float = 0.0  # of the tasks' costs
    moved: int = 0  # bytes between workers


TOTALS = Totals()  # of all the workers in this process


@dataclass
class MockWorker:
    """It has one thread, and takes the most urgent of the tasks whose inputs it has fetched."""

    peers: dict[str, "MockWorker"]
    data: dict[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._given: dict[Any, dict[str, Any]] = {}  # the tasks that have not begun
        self._ready: asyncio.PriorityQueue[tuple[Any, int, Any, Any]] = asyncio.PriorityQueue()
        self._fetching: dict[Any, asyncio.Task[Any]] = {}
        self._sends_until = self._receives_until = 0.0
        self._events: list[dict[str, Any]] = []
        self._stream = BatchedSend(interval="2ms")

    async def serve(self, scheduler: str, host: int, versions: dict[str, Any]) -> None:
        listener = await listen(f"tcp://127.0.0.{host}:0", self._answer)
        self.address = listener.contact_address
        self.peers[self.address] = self
        comm = await connect(scheduler)
        names = dict.fromkeys(["address", "name", "server_id", "stimulus_id"], self.address)
        await comm.write(
            {"op": "register-worker", "reply": False, "status": "running", "now": time.time()}
            | {"nthreads": 1, "memory_limit": 0, "metrics": _METRICS, "versions": versions}
            | {"resources": {}, "services": {}, "extra": {}, "local_directory": "", "nanny": None}
            | names
        )
        await comm.read()
        self._stream.start(comm)
        async with asyncio.TaskGroup() as self._group:
            self._group.create_task(self._beat(scheduler))
            self._group.create_task(self._work())
            while True:
                for message in await comm.read():
                    self._obey(message)

    def log_event(self, topic: str, message: Any) -> None:
        self._events.append({"op": "log-event", "topic": topic, "msg": message})

    def _obey(self, order: dict[str, Any]) -> None:
        match order["op"]:
            case "compute-task":
                self._given[order["key"]] = order
                self._group.create_task(self._prepare(order))
            case "steal-request":
                state = "ready" if self._given.pop(order["key"], None) else "executing"
                self._tell("steal-response", order["stimulus_id"], key=order["key"], state=state)
            case "free-keys":
                for key in order["keys"]:
                    self.data.pop(key, None)
                    self._given.pop(key, None)
            case "remove-replicas":
                for key in self.data.keys() & order["keys"]:
                    del self.data[key]
                    self._tell("release-worker-data", order["stimulus_id"], key=key)

    async def _prepare(self, order: dict[str, Any]) -> None:
        for key, holders in order["who_has"].items():
            if key not in self.data and key not in self._fetching:
                fetch = self._fetch(key, holders, order["nbytes"][key])
                self._fetching[key] = self._group.create_task(fetch)
        inputs = {key: self.data.get(key) for key in order["who_has"]}
        for key, fetching in [(k, self._fetching[k]) for k in inputs if k in self._fetching]:
            inputs[key] = await fetching
        self._ready.put_nowait((order["priority"], order["run_id"], order, inputs))

    async def _fetch(self, key: Any, holders: Sequence[str], size: int) -> Any:
        """Take a value from the least busy of its holders, or else from whoever has it now."""
        named = [self.peers[address] for address in holders if key in self.peers[address].data]
        found = named or [peer for peer in self.peers.values() if key in peer.data]
        if not found:  # the task that wanted it has been cancelled
            del self._fetching[key]
            return None
        holder, now = min(found, key=lambda peer: peer._sends_until), time.time()
        value, seconds = holder.data[key], size / BYTES_A_SECOND
        holder._sends_until = max(now, holder._sends_until) + seconds
        self._receives_until = max(now, self._receives_until) + seconds
        TOTALS.moved += size
        await asyncio.sleep(max(holder._sends_until, self._receives_until) - now)
        self.data[key] = value
        del self._fetching[key]
        self._tell("add-keys", "fetched", keys=[key])
        return value

    async def _work(self) -> None:
        _worker_cvar.set(cast(Any, self))  # for get_worker
        while True:
            *_, order, inputs = await self._ready.get()
            key: Any = order["key"]
            if self._given.get(key, {}) is not order:  # it was stolen or cancelled
                continue
            del self._given[key]
            start, before, result = time.time(), TOTALS.seconds, order["run_spec"](inputs)
            await asyncio.sleep(cost := TOTALS.seconds - before)
            self.data[key] = result
            TOTALS.tasks += 1
            self._stream.send(*self._events)
            self._events.clear()
            self._tell(
                "task-finished",
                "finished",
                key=key,
                run_id=order["run_id"],
                nbytes=result.size if isinstance(result, Blank) else len(pickle.dumps(result)),
                type=pickle.dumps(bytes),
                typename="bytes",
                metadata={},
                thread=0,
                startstops=[{"action": "compute", "start": start, "stop": start + cost}],
                status="OK",
            )

    async def _beat(self, address: str) -> None:
        async with rpc(address) as scheduler:
            while True:
                answer = await scheduler.heartbeat_worker(
                    address=self.address, now=time.time(), metrics=_METRICS
                )
                await asyncio.sleep(answer["heartbeat-interval"])

    async def _answer(self, comm: Comm) -> None:
        """Answer the two calls that a job makes of a worker: for its data, or to run a function."""
        with suppress(CommClosedError):
            while call := await comm.read():
                if call["op"] == "get_data":
                    data = {key: to_serialize(self.data[key]) for key in call["keys"]}
                    await comm.write({"status": "OK", "data": data})
                    await comm.read()
                elif call["op"] == "run":
                    given = call["function"], call["args"], call["kwargs"]
                    await comm.write(await run(self, comm, *given))
                else:
                    await comm.write(error_message(NotImplementedError(call["op"])))

    def _tell(self, op: str, stimulus: str, **fields: Any) -> None:
        self._stream.send({"op": op, "stimulus_id": stimulus, **fields})


def serve(scheduler: str, count: int) -> None:
    """Run so many workers until the process is ended."""

    async def together() -> None:
        peers: dict[str, MockWorker] = {}
        hosts, versions = [1 + i // _WORKERS_A_HOST for i in range(count)], get_versions()
        await asyncio.gather(*(MockWorker(peers).serve(scheduler, h, versions) for h in hosts))

    logging.disable(logging.INFO)
    with mock.patch("time.perf_counter", _clock):
        asyncio.run(together())


def _clock() -> float:
    """A task that times itself must see its cost."""
    return time.monotonic() + TOTALS.seconds


def totals() -> Totals:
    return TOTALS
