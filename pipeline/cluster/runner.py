"""Build and run a step's Dask graphs: one call, a tree, chains, or tasks side by side."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from dask.task_spec import TaskRef
from distributed import Future
from distributed.comm.addressing import get_address_host

from pipeline.cluster import memory, tasks
from pipeline.cluster.link import Link, WorkersDied
from pipeline.cluster.saving import PassSaver, settled
from pipeline.cluster.step_runner import Saving
from pipeline.cluster.tasks import PassGraph, RemoteValue
from pipeline.errors import JobError
from pipeline.store.progress import Span
from pipeline.system import console
from pipeline.system.passes import BlockSource, Handle, fold, timed

# In blocks. It bounds the wait for progress, and the work that is lost with a worker.
_LONGEST_BRANCH = 128
_LONGEST_TASK_SECONDS = 1.0  # for a branch on a CPU, unless the scheduler could not keep up
# Of a pass's time, for each of its branches. The scheduler needs about a fifth of it.
_SCHEDULING_SECONDS = 0.01
_MANY_LANES = 16  # fewer cannot outrun the scheduler by much
_MANY_BLOCKS = 16  # for each lane. A trial of one then costs less than quick ones' own tasks would
# Of a tree. Lower nodes are too small a share of the pass to be worth saving.
_SAVED_LEVELS = 9
_SAVED_AT_ONCE = 16  # of a tree's nodes: many workers leave a ragged edge of small ones
# What a graph must give: a task's result, or a span's, which may have been saved.
_Results = list[TaskRef | Span]
_Builder = Callable[[PassGraph], _Results]


class Runner:
    """This carries out the passes of one step on the cluster. `StepRunner` has the contract."""

    def __init__(self, link: Link, step: str, gpu: bool, saving: Saving | None = None) -> None:
        self._link, self._step, self.gpu = link, step, gpu
        self._saving, self._numbers = saving or Saving(), itertools.count()
        self.seconds: dict[str, float] = {}
        self._latest: dict[tuple[str, int], float] = {}  # seconds, by a pass's name and blocks
        self._trials: dict[str, float] = {}  # a block's seconds by a pass's name, or 0 if slow

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> RemoteValue:
        """Run one task, and leave its result on the worker."""
        with timed(self.seconds, name):
            value = self.begin(name, function, *arguments)
            settled(self._link, [value.future])
        return value

    def begin(self, name: str, function: Callable[..., Any], *arguments: Any) -> RemoteValue:
        return RemoteValue(self._begun(name, function, [arguments], False)[0], self._link)

    def map(
        self, name: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any
    ) -> list[Any]:
        """Return function(*shared, item) for each item, computed side by side."""
        calls = [(*shared, item) for item in items]
        with timed(self.seconds, name):
            return self._link.gather(self._begun(name, function, calls, True))

    def spread(
        self, name: str, function: Callable[..., Any], calls: Sequence[Sequence[Any]]
    ) -> list[Handle]:
        """Begin a task for each list of arguments, and leave the results on the workers.

        Where each task has a first handle of its own, it goes there, and else to any free worker.
        """
        firsts = {next((id(v) for v in call if isinstance(v, RemoteValue)), 0) for call in calls}
        begun = self._begun(name, function, calls, len(firsts) < len(calls))
        return [RemoteValue(future, self._link) for future in begun]

    def reduce(
        self,
        name: str,
        blocks: Mapping[range, int],
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        source: BlockSource | Handle,
        *shared: Any,
    ) -> RemoteValue:
        """Summarise each block of rows, and merge the summaries in a binary tree.

        The tree has the shape of `passes.tree`. A CPU task takes one block, or a branch if the pass
        has proved quick, before or on its first block. A GPU is done with a block in about the time
        that the scheduler needs for a task, so it always takes a whole branch. That is the same
        branch in every pass, as the GPU keeps its blocks.

        On several hosts, each CPU worker is offered one stretch of the table, in a few branches.
        So it reads the same rows in every pass, and few summaries cross the network.
        """
        listed = list(blocks)
        before = self._latest.get((name, len(listed)))
        if not self.gpu:
            before = self._foreseen(name, listed, summarise, merge, source, *shared) or before
        started = time.perf_counter()

        def build(graph: PassGraph) -> _Results:
            threads = self._link.threads()
            workers, seats = sorted(threads), [] if self.gpu else _seats(threads)
            arguments, turns = graph.shared([source, *shared]), itertools.cycle(workers)
            most = _branch_size(len(listed), len(workers)) if self.gpu else 1
            if before and not self.gpu:
                most = _quick_branch_size(len(listed), self.lanes(), before)
            # All seats go at one pace, so each must have several nodes that can be saved.
            levels = max(_SAVED_LEVELS, (4 * len(seats)).bit_length())
            if seats:
                most = max(most, min(len(listed) // (8 * len(seats)), _LONGEST_BRANCH))

            def node(start: int, stop: int, level: int) -> TaskRef:
                span, half = Span(0, start, stop), start + (stop - start) // 2
                if span in graph.saved:
                    return graph.restored(span)
                if stop - start > most or (level < levels and _has_saved(graph, span)):
                    halves = node(start, half, level + 1), node(half, stop, level + 1)
                    task = graph.add("-merge", merge, *halves)
                else:
                    branch = listed[start:stop]
                    work = partial(fold, branch, summarise, merge)
                    task = graph.counted(sum(map(blocks.__getitem__, branch)), work, *arguments)
                    if self.gpu:
                        graph.places[task.key] = next(turns)
                if seats:
                    graph.places[task.key] = seats[half * len(seats) // len(listed)]
                return graph.marked(span, task) if level < levels else task

            return [node(0, len(listed), 0)]

        with timed(self.seconds, name):
            saver = self._saver(name, [listed, source, *shared], _SAVED_AT_ONCE)
            resumed = bool(saver.parts)
            root, marks = self._followed(name, saver, build, sum(blocks.values()), "rows")
            whole = Span(0, 0, len(listed))
            if whole in marks and saver.close({whole: marks[whole]}) and whole in saver.parts:
                # From the copy, so that losing it in a later pass does not repeat this one.
                graph = PassGraph(self._step, name, self.gpu, saver.parts)
                root = graph.submitted(self._link, [graph.restored(whole)])
                settled(self._link, root)
        self._latest[name, len(listed)] = 0 if resumed else time.perf_counter() - started
        assert isinstance(root[0], Future)
        return RemoteValue(root[0], self._link)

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
        def chain(graph: PassGraph, arguments: list[TaskRef], lane: int, start: Any) -> _Results:
            kept = [Span(-1 - lane, i, i + 1) for i in range(len(partitions))] if keep else []
            done = max((span.stop for span in graph.saved if span.lane == lane), default=0)
            done *= all(span in graph.saved for span in kept[: max(0, done - 1)])
            graph.used.update(span for span in kept[:done] if span in graph.saved)
            state = graph.restored(Span(lane, 0, done)) if done else graph.shared([start])[0]
            for place in range(done, len(partitions) + 1):
                # The next link waits for this, so no state is ever saved ahead of what is kept.
                taken = None
                if keep and place and kept[place - 1] not in graph.used:
                    taken = graph.marked(kept[place - 1], graph.add("-keep", keep, state))
                for rows in partitions[place : place + 1]:
                    link = graph.counted(
                        len(rows),
                        advance,
                        *arguments,
                        state,
                        rows,
                        after=taken,
                        spread=place == done,
                    )
                    state = graph.marked(Span(lane, 0, place + 1), link)
            return [graph.add("-finish", finish, state) if finish else state, *kept]

        def build(graph: PassGraph) -> _Results:
            arguments = graph.shared(shared)
            return [each for pair in enumerate(starts) for each in chain(graph, arguments, *pair)]

        # A state has its own layer, so it depends on nothing else that an attempt has made.
        total = len(starts) * sum(map(len, partitions))
        inputs = [len(starts), *map(len, partitions)]
        results = self._results(name, inputs, build, total, "rows")
        size = len(results) // len(starts)
        return [results[first : first + size] for first in range(0, len(results), size)]

    def each(
        self, name: str, groups: Sequence[Sequence[Any]], function: Callable[..., Any], *shared: Any
    ) -> list[Any]:
        """Return function(*shared, group) for every group, and save each as it is done.

        Progress counts the members of the groups, and calls them `name`.
        """

        def build(graph: PassGraph) -> _Results:
            arguments, spans = graph.shared(shared), [Span(0, i, i + 1) for i in range(len(groups))]
            for span, group in zip(spans, groups, strict=True):
                if span in graph.saved:
                    graph.used.add(span)
                else:
                    graph.marked(span, graph.counted(len(group), function, *arguments, group))
            return list(spans)

        return self._results(name, [len(groups)], build, sum(map(len, groups)), name)

    def ordered(
        self, name: str, function: Callable[..., Any], items: Iterable[Any], *shared: Any
    ) -> Iterator[Any]:
        """Yield function(*shared, item) for each item, in order, with few results waiting."""
        held = [self.call(f"{name}-input", _same, value) for value in shared]
        waiting: deque[Future[Any]] = deque()
        lanes = 1
        try:
            for number, item in enumerate(items):
                if number % lanes == 0:  # the answer is as long as the list of workers
                    lanes = self.lanes()
                waiting += self._begun(name, function, [(*held, item)], True)
                if len(waiting) > 2 * lanes:
                    yield self._link.gather([waiting.popleft()])[0]
            while waiting:
                yield self._link.gather([waiting.popleft()])[0]
        except JobError:
            raise
        except Exception:
            for future in waiting:  # they may be writing where the caller is about to clear up
                while not future.done():
                    self._link.wait(future, 1)
            raise

    def lanes(self) -> int:
        """Count the tasks that can compute at once."""
        threads = self._link.threads()
        return len(threads) if self.gpu else sum(threads.values())

    def worker_memory(self) -> float:
        """Give the bytes that the smallest worker may use."""
        return float(min(self._link.everywhere(memory.limit).values(), default=math.inf))

    def _begun(
        self, name: str, function: Callable[..., Any], calls: Sequence[Sequence[Any]], spread: bool
    ) -> list[Future[Any]]:
        graph = PassGraph(self._step, name, self.gpu)
        wanted = [graph.add("", function, *graph.shared(call), spread=spread) for call in calls]
        return graph.submitted(self._link, wanted)

    def _foreseen(self, name: str, blocks: Sequence[range], *folding: Any) -> float:
        """Estimate the seconds of a long pass, or one on a large cluster, from its first block.

        It does not wait for a block that is slow enough to deserve a task of its own. An earlier
        pass's time would include the scheduler's, and ask for more tasks the more it lagged.
        """
        if len(blocks) <= _MANY_LANES:
            return 0
        lanes = self.lanes()
        if not (_MANY_LANES <= lanes < len(blocks) or len(blocks) >= _MANY_BLOCKS * lanes):
            return 0
        if name not in self._trials:
            with timed(self.seconds, name):
                trial = self.begin(name, _seconds, blocks[:1], *folding)
                self._link.wait(trial.future, _LONGEST_TASK_SECONDS + lanes * _SCHEDULING_SECONDS)
                self._trials[name] = trial.result() if trial.future.done() else 0
        return self._trials[name] * len(blocks) / lanes

    def _saver(self, name: str, inputs: Sequence[Any], most: int | None = None) -> PassSaver:
        return PassSaver(self._link, self._saving, f"{next(self._numbers)}-{name}", inputs, most)

    def _results(
        self, name: str, inputs: list[int], build: _Builder, total: int, unit: str
    ) -> list[Any]:
        with timed(self.seconds, name):
            found, _ = self._followed(name, self._saver(name, inputs), build, total, unit)
            fetched = iter(self._link.gather([f for f in found if isinstance(f, Future)]))
            return [next(fetched) if isinstance(f, Future) else tasks.unpacked(f) for f in found]

    def _followed(
        self, name: str, saver: PassSaver, build: _Builder, total: int, unit: str
    ) -> tuple[list[Any], dict[Span, Future[Any]]]:
        """Run a graph to its end, and build it again on saved parts if a worker is lost.

        Returns the future or the saved bytes of each wanted result, and the futures of the spans
        that are still on the workers.
        """
        label, excused = f"{self._step}: {name}", False
        while True:
            graph = PassGraph(self._step, name, self.gpu, saver.parts)
            listed = build(graph)
            saver.parts = {span: saver.parts[span] for span in graph.used}
            names: list[Any] = [each if isinstance(each, Span) else each.key for each in listed]
            asked = {each.key: each for each in listed if not isinstance(each, Span)} | graph.marks
            with (
                console.progress(label, total, unit, total - graph.total) as advance,
                # Workers report through events, since most blocks have no future.
                self._link.listening(graph.token, advance),
            ):
                made = dict(zip(asked, graph.submitted(self._link, [*asked.values()]), strict=True))
                marks = {span: made[span] for span in graph.marks}
                wanted = {each: made[each] for each in names if each in made}
                del made
                try:
                    if saver.follow(marks, wanted):
                        return [wanted.get(each) or saver.parts[each] for each in names], marks
                except WorkersDied:
                    # When a host dies, Dask blames the tasks that it hands from one of that host's
                    # workers to the next.
                    if excused or not graph.places:
                        raise
                    excused = True


def _seats(threads: Mapping[str, int]) -> list[str]:
    """List the workers host by host, each once for each thread. On a single host, list none."""
    if len(set(map(get_address_host, threads))) == 1:
        return []
    return [address for address in sorted(threads) for _ in range(threads[address])]


def _branch_size(blocks: int, workers: int) -> int:
    """Choose the most blocks that a task may take, if the workers are to have equal shares.

    Branches come in powers of two. Where the workers do not, smaller ones share out better.
    """
    branches = workers if workers.bit_count() == 1 else 4 * 2 ** workers.bit_length()
    return min(-(-blocks // branches), _LONGEST_BRANCH)


def _quick_branch_size(blocks: int, lanes: int, seconds: float) -> int:
    """Choose how many blocks a CPU task takes, in a pass that last took so many `seconds`."""
    share = _branch_size(blocks, lanes)
    affordable = int(_LONGEST_TASK_SECONDS * blocks / (seconds * lanes))
    # Short of a whole share, tasks must be many, or one lane would idle during another's last.
    most = share if share <= affordable else max(1, min(affordable, blocks // (16 * lanes)))
    bearable = round(_SCHEDULING_SECONDS * blocks / seconds)
    return max(most, min(bearable, -(-blocks // lanes), _LONGEST_BRANCH))


def _has_saved(graph: PassGraph, span: Span) -> bool:
    """Tell whether part of a tree's node was saved, so that one task for it would repeat work."""
    return any(span.start <= s.start < s.stop <= span.stop for s in graph.saved)


def _seconds(*folding: Any) -> float:
    started = time.perf_counter()
    fold(*folding)
    return time.perf_counter() - started


def _same(value: Any) -> Any:
    return value
