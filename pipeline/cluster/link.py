"""Call a cluster, and fail with a message where Dask would wait for ever."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from dask.utils import key_split
from distributed import Client, Future, KilledWorker, performance_report
from distributed.client import ClosedClientError
from distributed.comm.addressing import get_address_host
from distributed.comm.core import CommClosedError

from pipeline.cluster.heartbeats import HeartbeatMonitor
from pipeline.errors import JobError
from pipeline.system import console, storage
from pipeline.system.storage import Place

PATIENCE = 60.0  # seconds
_PROBE_SECONDS = 0.5
_LAST_SECONDS = 20
_BROKEN = (ClosedClientError, CommClosedError, futures.CancelledError)


class WorkersDied(JobError):
    """Dask gave up on a task, since too many workers died while they had it."""


class Link:
    """A link wraps a Dask client, so that no call to the cluster can hang.

    It waits `patience` seconds for a silent scheduler, or for a cluster to get a worker back.
    `watch` is called meanwhile, and raises if the cluster's manager knows that waiting is of no
    use.
    """

    def __init__(
        self, client: Client, patience: float = PATIENCE, watch: Callable[[], None] = lambda: None
    ) -> None:
        self.client, self.patience, self._watch = client, patience, watch
        self._address = client.scheduler.address if client.scheduler else "its address"
        self._probe: futures.Future[Any] | None = None
        self._probed, self._deadline = 0.0, math.inf
        self._empty_since: float | None = None
        self._monitor = HeartbeatMonitor(client)
        self._look: futures.Future[Any] | None = None

    def close(self) -> None:
        """Stop watching the cluster. The client stays open."""
        if self._look:
            self._look.cancel()

    def hurry(self) -> None:
        """Set a deadline for all further calls, so that a frozen worker cannot delay the end."""
        self._deadline = min(self._deadline, time.monotonic() + _LAST_SECONDS)

    def threads(self) -> dict[str, int]:
        """Give each worker's number of threads, by address. Wait until there is a worker."""
        while not (threads := self.ask(self.client.nthreads)):
            self._check()
            time.sleep(_PROBE_SECONDS)
        return dict(threads)

    def one_worker_a_host(self) -> list[str]:
        return list({get_address_host(address): address for address in self.threads()}.values())

    def gains(self, workers: int, seconds: float) -> bool:
        """Wait up to `seconds` for so many workers, and tell whether they came."""
        deadline = time.monotonic() + seconds
        while len(self.ask(self.client.nthreads)) < workers:
            if time.monotonic() >= deadline:
                return False
            self._watch()
            time.sleep(0.1)
        return True

    @contextmanager
    def listening(self, topic: str, hear: Callable[[Any], None]) -> Iterator[None]:
        """Pass each event that workers log under `topic` to `hear`."""
        with self._explained():
            self.client.subscribe_topic(topic, lambda event: hear(event[1]))
        try:
            yield
        finally:
            with suppress(*_BROKEN):
                self.client.unsubscribe_topic(topic)

    @contextmanager
    def reporting(self, path: Place) -> Iterator[None]:
        """Write Dask's performance report on the enclosed work to `path`, if it succeeds."""

        async def with_this_client(call: Callable[[], Awaitable[Any]]) -> None:
            with self.client.as_current():
                await call()

        with storage.draft_of(path) as draft:
            report = performance_report(str(draft))
            self.ask(partial(with_this_client, report.__aenter__))
            yield
            self.ask(partial(with_this_client, lambda: report.__aexit__(None, None, None, code="")))
            storage.publish(draft, path)
        console.say(f"Performance report: {path}")

    def submit(self, tasks: dict[Any, Any], keys: Sequence[Any]) -> list[Future[Any]]:
        with self._explained():
            return list(self.client.get(tasks, list(keys), sync=False))

    def gather(self, wanted: Sequence[Future[Any]]) -> list[Any]:
        return list(self.ask(lambda: self.client.gather(list(wanted)))) if wanted else []

    def wait(self, future: Future[Any], seconds: float) -> None:
        """Wait until the future has ended, or for `seconds` at most."""

        async def waited() -> None:
            state: Any = future._state  # Dask's `wait` would ask the default client, not this one
            with suppress(TimeoutError):
                await state.wait(seconds)

        self._check()
        self.ask(waited)

    def everywhere(
        self, function: Callable[..., Any], *arguments: Any, workers: list[str] | None = None
    ) -> dict[str, Any]:
        """Call a function on each worker, outside its queue of tasks.

        The answers are keyed by address. A worker that is lost meanwhile is left out.
        """
        run = partial(self.client.run, function, *arguments, workers=workers, on_error="return")
        answers = {w: a for w, a in self.ask(run).items() if not isinstance(a, OSError)}
        if error := next((a for a in answers.values() if isinstance(a, Exception)), None):
            raise error
        return answers

    def ask(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """Run a call on the client's event loop, and watch the cluster until it returns.

        On that loop, the client's methods return at once with something to await.
        """
        with self._explained():
            work = self._started(call)
            try:
                while not futures.wait([work], _PROBE_SECONDS).done:
                    self._check()
                return work.result()
            finally:
                work.cancel()

    def _started(self, call: Callable[[], Awaitable[Any]]) -> futures.Future[Any]:
        async def awaited() -> Any:
            return await call()

        if self.client.status != "running":
            raise self._lost("closed the connection")
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(awaited(), loop.asyncio_loop)

    def _check(self) -> None:
        """Raise a JobError if the scheduler or all workers have been gone for too long."""
        self._watch()
        now = time.monotonic()
        if now > self._deadline:
            raise JobError(f"The cluster at {self._address} did not answer as the job ended.")
        if self.client.status != "running":
            raise self._lost("closed the connection")
        self._drop_frozen()
        if self._probe is None:
            if now - self._probed >= _PROBE_SECONDS:
                self._probe, self._probed = self._started(self._can_work), now
        elif self._probe.done():
            probe, self._probe = self._probe, None
            with self._explained():
                self._empty_since = None if probe.result() else self._empty_since or now
            if self._empty_since and now - self._empty_since > self.patience:
                raise JobError(
                    f"The cluster at {self._address} has had no worker for {self.patience:g} s, or "
                    "only ones that paused for lack of memory. Look in their logs and start them "
                    "again, or raise --wait."
                )
        elif now - self._probed > self.patience:
            raise self._lost(f"has not answered for {self.patience:g} s")

    def _drop_frozen(self) -> None:
        if self._look and not self._look.done():
            return
        # A look that fails is left to the next, or to the checks of the scheduler.
        if self._look and not (self._look.cancelled() or self._look.exception()):
            for worker in self._look.result():
                console.say(f"The worker {worker} is frozen, and was dropped. Its work is redone.")
        self._look = self._started(self._monitor.look)

    async def _can_work(self) -> bool:
        """Tell whether any worker is running, or is paused but still finishing its task."""
        scheduler: Any = self.client.scheduler
        if await scheduler.ncores_running():
            return True
        workers = (await scheduler.identity(n_workers=-1))["workers"].values()
        return any(each["metrics"].get("task_counts", {}).get("executing") for each in workers)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise WorkersDied(
                f"Workers kept dying in the task {key_split(error.task)}, most likely for lack of "
                "memory. Lower neurons, or give fewer --workers a larger --memory-limit."
            ) from None
        except Exception as error:
            if isinstance(error, _BROKEN) or self.client.status != "running":
                raise self._lost("closed the connection, or cancelled this job's work") from None
            raise

    def _lost(self, how: str) -> JobError:
        return JobError(f"Lost the scheduler at {self._address}: it {how}. Check that it is up.")
