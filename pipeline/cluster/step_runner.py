"""A step asks these things of whatever runs its tasks: a cluster, or this process."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pipeline.settings import SAVE_SECONDS
from pipeline.store.progress import SavedStep
from pipeline.system.passes import Passes


class StepRunner(Passes, Protocol):
    """`Runner` does this on a cluster and `InProcess` in this process, with the same results."""

    gpu: bool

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
        """Pass each start through advance(*shared, state, partition), in order.

        Returns for each its last state, or `finish` of that, then what `keep` took from each state.
        """

    def each(
        self, name: str, groups: Sequence[Sequence[Any]], function: Callable[..., Any], *shared: Any
    ) -> list[Any]:
        """Return function(*shared, group) for every group.

        Progress counts the members of the groups, and calls them `name`.
        """

    def ordered(
        self, name: str, function: Callable[..., Any], items: Iterable[Any], *shared: Any
    ) -> Iterator[Any]:
        """Yield function(*shared, item) for each item, in order, with few results waiting."""


@dataclass
class Saving:
    """A step saves its progress to `disk` every so many seconds, and keeps its total time here.

    With no disk, copies in the runner's memory still cover the loss of a worker.
    """

    disk: SavedStep | None = None
    every: float = SAVE_SECONDS
    earlier_seconds: float = 0.0
    started: float = field(default_factory=time.perf_counter)

    def seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self.started
