"""Run tasks in this process: one after another, or on threads, as BLAS and Numba free the GIL.

The tasks and their tree are those of a cluster, so the results are too. Nothing is saved within a
step.
"""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from pipeline.system import console, machine
from pipeline.system.machine import ONE_BLAS_THREAD
from pipeline.system.passes import BlockSource, Handle, Ready, timed, tree, values

# More would only wait for the GIL.
_MOST_THREADS = 8


def threads() -> int:
    return min(machine.cores(), _MOST_THREADS)


@contextmanager
def thread_pool() -> Iterator[futures.Executor]:
    """Give threads whose tasks have one BLAS thread each, as they would on a worker."""
    with _ONE_BLAS_THREAD, futures.ThreadPoolExecutor(threads()) as executor:
        yield executor


class _OneBlasThread:
    """This limits the whole process's BLAS from the first entry until the last exit."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._undo.enter_context(_limited(_thread_pools(len(sys.modules))))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_ONE_BLAS_THREAD = _OneBlasThread()


@lru_cache(1)
def _thread_pools(_modules: int) -> ThreadpoolController:
    """Find the loaded libraries. That takes as long as a small fit, so only after an import."""
    return ThreadpoolController()


@contextmanager
def _limited(libraries: ThreadpoolController) -> Iterator[None]:
    before = {name: os.environ[name] for name in ONE_BLAS_THREAD if name in os.environ}
    os.environ.update(ONE_BLAS_THREAD)  # for a BLAS that is loaded later, as SciPy's may be
    try:
        with libraries.limit(limits=1):
            yield
    finally:
        for name in ONE_BLAS_THREAD:
            del os.environ[name]
        os.environ.update(before)


class InProcess:
    """This carries out a step's passes in this process. `StepRunner` has the contract.

    With a `pool`, tasks run side by side. With a `step`, progress is shown under that name.
    """

    gpu = False

    def __init__(self, pool: futures.Executor | None = None, step: str | None = None) -> None:
        self._pool, self._step = pool, step
        self.seconds: dict[str, float] = {}

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Handle:
        with timed(self.seconds, name):
            return Ready(function(*values(arguments)))

    begin = call

    def map(
        self, name: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any
    ) -> list[Any]:
        with timed(self.seconds, name):
            return list(self._in_order(function, values(items), shared, len(items)))

    def spread(
        self, name: str, function: Callable[..., Any], calls: Sequence[Sequence[Any]]
    ) -> list[Handle]:
        return [*map(Ready, self.map(name, lambda each: function(*values(each)), calls))]

    def reduce(
        self,
        name: str,
        blocks: Mapping[range, int],
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        source: BlockSource | Handle,
        *shared: Any,
    ) -> Handle:
        def leaf(branch: Sequence[range]) -> Any:
            made = next(summaries)
            advance(blocks[branch[0]])
            return made

        given = values([source, *shared])
        ready = given[0].ahead(list(blocks))
        with (
            self._pass(name, sum(blocks.values()), "rows") as advance,
            closing(self._in_order(summarise, ready, given, self.lanes())) as summaries,
        ):
            return Ready(tree(list(blocks), leaf, merge))

    def chains(
        self,
        name: str,
        partitions: Sequence[range],
        starts: Sequence[Any],
        advance: Callable[..., Any],
        *shared: Any,
        keep: Callable[[Any], Any] | None = None,
        finish: Callable[[Any], Any] | None = None,
    ) -> list[list[Any]]:
        def link(rows: range, state: Any) -> Any:
            return advance(*values(shared), state, rows)

        states, kept = values(starts), []
        with self._pass(name, len(starts) * sum(map(len, partitions)), "rows") as report:
            for rows in partitions:
                states = list(self._in_order(link, states, [rows], len(starts)))
                kept += [[keep(state) for state in states]] if keep else []
                report(len(starts) * len(rows))
            ends = self._in_order(finish, states, (), len(starts)) if finish else states
            return [list(lane) for lane in zip(ends, *kept, strict=True)]

    def each(
        self, name: str, groups: Sequence[Sequence[Any]], function: Callable[..., Any], *shared: Any
    ) -> list[Any]:
        results = []
        with (
            self._pass(name, sum(map(len, groups)), name) as advance,
            closing(self._in_order(function, groups, shared, len(groups))) as made,
        ):
            for group, result in zip(groups, made, strict=True):
                results.append(result)
                advance(len(group))
        return results

    def ordered(
        self, name: str, function: Callable[..., Any], items: Iterable[Any], *shared: Any
    ) -> Iterator[Any]:
        return self._in_order(function, items, shared, 2 * self.lanes())

    def lanes(self) -> int:
        return threads() if self._pool else 1

    def worker_memory(self) -> float:
        return machine.memory() / machine.cores() if self._pool else math.inf

    @contextmanager
    def _pass(self, name: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        shown = self._step and console.progress(f"{self._step}: {name}", total, unit)
        with timed(self.seconds, name), shown or nullcontext(lambda _: None) as advance:
            yield advance

    def _in_order(
        self, function: Callable[..., Any], items: Iterable[Any], shared: Sequence[Any], ahead: int
    ) -> Generator[Any, None, None]:
        """Yield function(*shared, item) for each item, and begin so many others `ahead` of it."""
        task = partial(function, *values(shared))
        if not self._pool:
            yield from map(task, items)
            return
        waiting: deque[futures.Future[Any]] = deque()
        try:
            for item in items:
                waiting.append(self._pool.submit(task, item))
                if len(waiting) > ahead:
                    yield _first(waiting)
            while waiting:
                yield _first(waiting)
        finally:
            # A task that has begun may be writing where the caller is about to clear up.
            futures.wait([future for future in waiting if not future.cancel()])


def _first(waiting: deque[futures.Future[Any]]) -> Any:
    waiting[0].result()  # while it is still listed, in case of an interrupt
    return waiting.popleft().result()
