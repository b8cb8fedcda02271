"""Run a step on a small table, and turn what it asked for into a script for a large one.

The large table repeats the small one's file. So its blocks can be read, and a few of them give each
pass's cost. The order and the number of the passes are those of the small table.
"""

import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, cast

from benchmarks.scale.mock_workers import Cost
from pipeline.data.blocks import Blocks
from pipeline.data.splitting.held_back import HeldBack
from pipeline.data.table import Table
from pipeline.jobs.plan import FitPlan
from pipeline.jobs.replay_plan import ReplayPlan
from pipeline.replaying import chains
from pipeline.system.in_process import InProcess
from pipeline.system.passes import Ready, fold, values
from pipeline.terms.grids.rows import BinnedBlocks
from pipeline.terms.grids.sizes import GridSizes
from pipeline.terms.targets import ScaledTargets

_TIMED_BLOCKS = 3


@dataclass(frozen=True)
class Earlier:
    """This stands for the result of the request at this place in a script."""

    place: int


@dataclass
class Request:
    """A request is one call of a runner's method, with costs in the place of its functions."""

    method: str
    name: str
    arguments: Sequence[Any]
    fetched: bool = False


@dataclass(frozen=True)
class _Recorded(Ready):
    place: int
    request: Request

    def result(self) -> Any:
        self.request.fetched = True
        return self.value


@dataclass
class Recorder(InProcess):
    """A recorder runs a step in this process, and writes a script for each of the `large` plans."""

    small: FitPlan | ReplayPlan
    large: Sequence[Any]
    _calls: list[tuple[Request, Callable[[Any], Sequence[Any]]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__init__()

    def scripts(self) -> list[list[Request]]:
        self.small.run(self)
        return [
            [
                replace(request, arguments=[_sent(each, plan) for each in arguments(plan)])
                for request, arguments in self._calls
            ]
            for plan in self.large
        ]

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> _Recorded:
        value, cost = _measured(function, *arguments)
        return self._noted("call", name, value, lambda _: [cost, *arguments])

    def begin(self, name: str, function: Callable[..., Any], *arguments: Any) -> _Recorded:
        recorded = self.call(name, function, *arguments)
        recorded.request.method = "begin"
        return recorded

    def map(
        self, name: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any
    ) -> list[Any]:
        found = [_measured(function, *shared, item) for item in items]
        costs = [cost for _, cost in found]
        self._noted("map", name, None, lambda _: [_paid, costs, *shared])
        return [value for value, _ in found]

    def reduce(
        self,
        name: str,
        blocks: Mapping[range, int],
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        *shared: Any,
    ) -> _Recorded:
        value, whole = _measured(fold, list(blocks), summarise, merge, *shared)

        def arguments(plan: FitPlan) -> Sequence[Any]:
            given = [_grown(each, plan) for each in values(shared)]
            if name == "cells":
                sizes = cast(GridSizes, GridSizes.of(plan.step, plan.blocks))
                many = given[0].runs(sizes.pass_rows)
            else:
                many = plan.blocks.holding(test=name == "test")
            middle = list(many)[len(many) // 4 :][:_TIMED_BLOCKS]
            parts, costs = zip(*(_measured(summarise, *given, b) for b in middle), strict=True)
            leaf = Cost(median(cost.seconds for cost in costs), costs[0].size)
            joining = _measured(merge, parts[0], parts[-1])[1]
            return [many, leaf, Cost(joining.seconds, max(leaf.size, whole.size), True), *shared]

        return self._noted("reduce", name, value, arguments)

    def chains(
        self,
        name: str,
        partitions: Sequence[range],
        starts: Sequence[Any],
        advance: Callable[..., Any],
        *shared: Any,
        **_: Any,
    ) -> list[list[Any]]:
        (state,) = starts
        for rows in partitions:
            state = advance(*shared, state, rows)

        def arguments(plan: ReplayPlan) -> Sequence[Any]:
            many, given = chains._partitions([[plan.setup]], plan.problem, False), shared[1:]
            link = _measured(advance, plan.problem, *given, state, many[len(many) // 2])[1]
            return [many, starts, link, plan.problem, *given]

        self._noted("chains", name, None, arguments)
        return [[state]]

    def _noted(
        self, method: str, name: str, value: Any, arguments: Callable[[Any], Sequence[Any]]
    ) -> _Recorded:
        self._calls.append((request := Request(method, name, ()), arguments))
        return _Recorded(value, len(self._calls) - 1, request)


def repeated(table: Table, rows: int) -> Table:
    """Give a table of so many rows. Each repetition has its own description, as a file would."""
    (segment,) = table.segments
    copies = (deepcopy(segment) for _ in range(-(-rows // segment.rows)))
    return replace(table, segments=tuple(copies)).head(rows)


def _grown(value: Any, plan: FitPlan) -> Any:
    """Put the large table in the place of the small one."""
    match value:
        case Blocks():
            return replace(value, problem=plan.blocks.problem, split=plan.blocks.split)
        case ScaledTargets():
            return replace(value, raw=_grown(value.raw, plan))
        case HeldBack():  # no fit holds back more rows than this
            return replace(value, share=min(value.share, 2**14 / plan.blocks.split.train_rows))
        case BinnedBlocks():
            targets, held_back = (_grown(each, plan) for each in (value.targets, value.held_back))
            return BinnedBlocks(targets, value.inputs, held_back)
    return value


def _sent(value: Any, plan: FitPlan) -> Any:
    return Earlier(value.place) if isinstance(value, _Recorded) else _grown(value, plan)


def _measured(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Cost]:
    started = time.process_time()
    value = function(*values(arguments))
    return value, Cost(time.process_time() - started, len(pickle.dumps(value)))


def _paid(*arguments: Any) -> Any:
    return arguments[-1]()
