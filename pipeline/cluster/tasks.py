"""Collect the tasks of one pass into a Dask graph, and fetch copies of their results."""

import pickle
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
from dask.base import annotate
from dask.task_spec import DataNode, Task, TaskRef
from dask.tokenize import normalize_token
from distributed import Future, get_worker

from pipeline.cluster.link import Link
from pipeline.errors import JobError
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, library
from pipeline.store import packing
from pipeline.store.progress import Span
from pipeline.system.files import release

_Key = tuple[str, int]
# So many tasks may each carry their own copy of an input of so many bytes.
_FEW_TASKS, _SMALL_BYTES = 8, 2**18
RELEASE = release()  # now, since the files may be replaced under a worker that stays up


class PickledBytes(bytes):
    """These bytes are a pickle of a state with a user's learner. They never go to disk."""


@dataclass(frozen=True)
class RemoteValue:
    """This stands for a value that stays on a worker until `result` fetches it."""

    future: Future[Any]
    link: Link

    def result(self) -> Any:
        return self.link.gather([self.future])[0]


class _Tasks(dict[_Key, Task | DataNode]):
    """Dask hashes this graph by its first key, which is unique, and not by pickling all of it."""


normalize_token.register(_Tasks, lambda tasks: next(iter(tasks)))


class PassGraph:
    """A graph holds the tasks of one pass, and knows which of their results can be saved.

    The dashboard groups tasks by the words before the token, as in exact-gram-merge.
    """

    def __init__(
        self, step: str, name: str, gpu: bool, saved: Mapping[Span, bytes] | None = None
    ) -> None:
        self._prefix, self._gpu, self._tasks = f"{step}-{name}", gpu, _Tasks()
        self.token, self.saved = uuid.uuid4().hex, saved or {}
        self._inputs: dict[int, _Key] = {}  # by the id of a value, which its task keeps alive
        self.places: dict[Any, str] = {}
        self.marks: dict[Span, TaskRef] = {}  # the results that are worth saving
        self.used: set[Span] = set()  # of those that were saved
        self.total = 0

    def add(
        self, suffix: str, function: Callable[..., Any], *arguments: Any, spread: bool = False
    ) -> TaskRef:
        """Add a task. With `spread`, it goes to whichever worker is free.

        Dask would otherwise give tasks that share their inputs to the one worker that has those,
        and think again only once a second.
        """
        key, given = self._key(suffix), (RELEASE, self._gpu, function, *arguments)
        self._tasks[key] = Task(key, _perform, *given, _data_producer=spread)
        return TaskRef(key)

    def counted(
        self,
        amount: int,
        function: Callable[..., Any],
        *arguments: Any,
        after: Any = None,
        spread: bool = True,
    ) -> TaskRef:
        """Add a task that reports `amount` of progress when it ends."""
        self.total += amount
        return self.add("", _report, self.token, amount, after, function, *arguments, spread=spread)

    def marked(self, span: Span, task: TaskRef) -> TaskRef:
        """Record that this task's result is the finished work of `span`, and is worth saving."""
        self.marks[span] = task
        return task

    def restored(self, span: Span) -> TaskRef:
        """Add a task that unpacks the saved copy of a span."""
        self.used.add(span)
        content = self.saved[span]
        return self.add("-restore", _unpacker(content), *self.shared([bytes(content)]))

    def shared(self, values: Sequence[Any]) -> list[TaskRef]:
        """Refer to values so that each travels to a worker once, if many tasks use it."""
        references = []
        for value in values:
            if isinstance(value, RemoteValue):
                references.append(TaskRef(value.future.key))
            else:
                key = self._inputs.setdefault(id(value), self._key("-input"))
                self._tasks[key] = DataNode(key, value)
                references.append(TaskRef(key))
        return references

    def submitted(self, link: Link, wanted: Sequence[TaskRef]) -> list[Future[Any]]:
        # Annotations that prefer a task's place, and still survive the loss of that worker.
        workers = {key: [self.places[key]] if key in self.places else [] for key in self._tasks}
        placing = {"workers": workers.get, "allow_other_workers": True} if self.places else {}
        with annotate(**placing), warnings.catch_warnings():
            # Saved parts go through the scheduler, so that it can hand them out again.
            warnings.filterwarnings("ignore", "Sending large graph")
            keys = [task.key for task in wanted]
            return link.submit(self._compact(keys), keys) if keys else []

    def _compact(self, wanted: Sequence[Any]) -> _Tasks:
        """Put small inputs inside their few tasks, as each node costs Dask several milliseconds."""
        nodes = self._tasks
        uses = Counter(key for node in nodes.values() for key in node.dependencies)
        inputs = {*self._inputs.values()} - {*wanted}
        inside: dict[Any, Any] = {
            key: nodes[key] for key in inputs if uses[key] <= _FEW_TASKS and _is_small(nodes[key])
        }
        return _Tasks({k: node.substitute(inside) for k, node in nodes.items() if k not in inside})

    def _key(self, suffix: str) -> _Key:
        return f"{self._prefix}{suffix}-{self.token}", len(self._tasks)


class _Room:
    """This file keeps nothing, and is full after `_SMALL_BYTES`."""

    left = _SMALL_BYTES

    def write(self, content: Any) -> None:
        self.left -= memoryview(content).nbytes
        if self.left < 0:
            raise OverflowError


def _is_small(value: Any) -> bool:
    try:
        pickle.dump(value, _Room(), pickle.HIGHEST_PROTOCOL)
    except Exception:  # it is large, or left to Dask's other ways of pickling
        return False
    return True


def unpacked(content: bytes) -> Any:
    """Rebuild a value from the bytes that `copies` gave."""
    return _unpacker(content)(content)


def copies(link: Link, futures: Sequence[Future[Any]]) -> dict[Any, bytes]:
    """Fetch as bytes, by key, the results that workers still hold.

    This does not wait for a worker's current task.
    """
    found = _on_workers(link, _pack, futures)
    return {
        key: content if plain else PickledBytes(content) for key, (plain, content) in found.items()
    }


def digests(link: Link, futures: Sequence[Future[Any]]) -> dict[Any, str]:
    """Hash, by key, the results that workers still hold, without fetching them."""
    return _on_workers(link, packing.digest, futures)


def _on_workers(
    link: Link, function: Callable[[Any], Any], futures: Sequence[Future[Any]]
) -> dict[Any, Any]:
    answers = link.everywhere(_of_held, function, [f.key for f in futures]) if futures else {}
    return {key: value for answer in answers.values() for key, value in answer.items()}


def _of_held(function: Callable[[Any], Any], keys: list[_Key], dask_worker: Any) -> dict[_Key, Any]:
    data = dask_worker.data
    return {key: function(_unboxed(data[key])) for key in keys if key in data}


def _pack(value: Any) -> tuple[bool, bytes]:
    try:
        return True, packing.packed(value)
    except packing.Unpackable:
        return False, cloudpickle.dumps(value)


def _unpacker(content: bytes) -> Callable[[bytes], Any]:
    return pickle.loads if isinstance(content, PickledBytes) else packing.unpacked


@dataclass(frozen=True)
class _Boxed:
    """A box hides a CuPy array, which Dask would rebuild outside CuPy's memory pool."""

    array: Array


def _unboxed(value: Any) -> Any:
    return value.array if isinstance(value, _Boxed) else value


def _perform(runner: str, on_gpu: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run a task on a worker, unless that has another release than the runner."""
    if runner != RELEASE:  # it joined after the check at the start
        raise JobError(
            f"The worker {get_worker().address} runs {RELEASE} of this package, and the job "
            f"{runner}. Install the same one there."
        )
    try:
        result = function(*map(_unboxed, arguments))
        if not on_gpu:
            return result
        gpu.wait()
        return _Boxed(result) if isinstance(result, library(True).ndarray) else result
    except MemoryError as error:
        message = str(error)
    # Raised out here, or Dask would send CuPy's error along, to a runner that may lack CuPy.
    raise MemoryError(message)


def _report(topic: str, amount: int, _: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    result = function(*arguments)
    get_worker().log_event(topic, amount)
    return result
