"""A fit runs as passes over blocks of rows, on a cluster or inside a single task."""

import operator
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

_T = TypeVar("_T")
_Block = TypeVar("_Block")
_ADDED_AT_ONCE = 8  # by one task


class Handle(Protocol):
    """A handle stands for a value that stays where it was made, and can be a pass's argument."""

    def result(self) -> Any: ...


class BlockSource(Protocol):
    """A source holds the rows that a pass reads."""

    def ahead(self, blocks: Sequence[range]) -> Iterator[range]:
        """Yield each block in turn, and perhaps begin to read the next ones."""


class Passes(Protocol):
    """A fit asks these things of whatever runs its tasks, and times each call by its `name`."""

    seconds: dict[str, float]  # of wall time so far, by name

    def lanes(self) -> int:
        """Count the tasks that can compute at once."""

    def worker_memory(self) -> float:
        """Give the bytes that the smallest worker may use."""

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Handle: ...

    def begin(self, name: str, function: Callable[..., Any], *arguments: Any) -> Handle:
        """Call a brief function without waiting, which spares a round trip to a cluster.

        Its time, and any error, may go to whatever uses its result.
        """

    def map(
        self, name: str, function: Callable[..., _T], items: Sequence[Any], *shared: Any
    ) -> list[_T]:
        """Call function(*shared, item) for each item, side by side."""

    def spread(
        self, name: str, function: Callable[..., Any], calls: Sequence[Sequence[Any]]
    ) -> list[Handle]:
        """Begin a call for each list of arguments, side by side, each near its handles."""

    def reduce(
        self,
        name: str,
        blocks: Mapping[range, int],
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        source: BlockSource | Handle,
        *shared: Any,
    ) -> Handle:
        """Merge every summarise(source, *shared, block). `blocks` also gives each one's rows."""


def tree(
    blocks: Sequence[_Block],
    leaf: Callable[[Sequence[_Block]], _T],
    merge: Callable[[_T, _T], _T],
    most: int = 1,
) -> _T:
    """Merge blocks in a binary tree whose shape, and so whose rounding, their count decides.

    A leaf is a branch of at most `most` blocks. Leaves are made in order.
    """
    if len(blocks) <= most:
        return leaf(blocks)
    half = len(blocks) // 2
    return merge(tree(blocks[:half], leaf, merge, most), tree(blocks[half:], leaf, merge, most))


def added(passes: Passes, name: str, parts: Sequence[Handle]) -> Handle:
    """Add up values where they lie, in a tree."""

    def adding(*values: Handle) -> Handle:
        return passes.begin(name, _sum, *values)

    return tree(parts, lambda branch: adding(*branch), adding, _ADDED_AT_ONCE)


def _sum(*parts: Any) -> Any:
    return tree(parts, operator.itemgetter(0), operator.add)


def fold(
    blocks: Sequence[range],
    summarise: Callable[..., _T],
    merge: Callable[[_T, _T], _T],
    source: BlockSource,
    *shared: Any,
) -> _T:
    """Summarise and merge in this task, one block after another, so memory stays bounded."""
    ready = source.ahead(blocks)
    return tree(blocks, lambda _: summarise(source, *shared, next(ready)), merge)


@contextmanager
def timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[name] = seconds.get(name, 0) + time.perf_counter() - started


@contextmanager
def timed_as(name: str, seconds: dict[str, float]) -> Iterator[None]:
    """Count the time of all passes within under this one name."""
    before = dict(seconds)
    seconds.clear()
    try:
        yield
    finally:
        before[name] = before.get(name, 0) + sum(seconds.values())
        seconds.clear()
        seconds.update(before)


@dataclass(frozen=True)
class Ready:
    """This is a handle to a value in this process."""

    value: Any

    def result(self) -> Any:
        return self.value


def values(arguments: Sequence[Any]) -> list[Any]:
    """Replace each handle among a task's arguments with its value."""
    return [each.value if isinstance(each, Ready) else each for each in arguments]
