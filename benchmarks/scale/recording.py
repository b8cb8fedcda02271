"""Run a step on a small table, and turn what it asked for into a script for a large one.

The large table repeats the small one's file. So its blocks can be read, and a few of them give each
pass's cost. The order and the number of the passes are those of the small table. A task on a shard
of binned rows is copied for the large table's further shards, and its cost follows their rows.
"""

import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from benchmarks.scale.mock_workers import Cost
from pipeline.data.blocks import Blocks
from pipeline.data.splitting.held_back import HeldBack
from pipeline.data.table import Table
from pipeline.jobs.plan import FitPlan
from pipeline.jobs.replay_plan import ReplayPlan
from pipeline.replaying import chains
from pipeline.system.in_process import InProcess
from pipeline.system.passes import Handle, Ready, fold, values
from pipeline.terms.grids.algebra.steps import BinnedRows, CellTable
from pipeline.terms.grids.sizes import GridSizes
from pipeline.terms.targets import ScaledTargets

_TIMED_BLOCKS = 3
_Calls = Callable[[Any], Sequence[Sequence[Any]]]  # a request's, for a large plan


@dataclass(frozen=True)
class Earlier:
    """This stands for the result of the request at this place in a script."""

    place: int
    call: int


@dataclass
class Request:
    """A request is one use of a runner's method, with costs in the place of its functions."""

    method: str
    name: str
    calls: Sequence[Sequence[Any]] = ()  # their arguments. Only tasks on shards have several
    by_shard: bool = False
    copies: int = 1  # of each call
    fetched: bool = False


@dataclass(frozen=True)
class _Recorded(Ready):
    earlier: Earlier
    request: Request

    def result(self) -> Any:
        self.request.fetched = True
        return self.value


@dataclass
class Recorder(InProcess):
    """A recorder runs a step in this process, and writes a script for each of the `large` plans."""

    small: FitPlan | ReplayPlan
    large: Sequence[Any]
    _calls: list[tuple[Request, _Calls]] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__init__()

    def scripts(self) -> list[list[Request]]:
        self.small.run(self)
        return [
            [
                replace(
                    request,
                    calls=[[_sent(each, plan) for each in call] for call in calls(plan)],
                    copies=self._copies(plan) if request.by_shard else 1,
                )
                for request, calls in self._calls
            ]
            for plan in self.large
        ]

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> _Recorded:
        value, cost = _measured(function, *arguments)
        return self._noted(Request("call", name), [value], lambda _: [[cost, *arguments]])[0]

    def begin(self, name: str, function: Callable[..., Any], *arguments: Any) -> _Recorded:
        recorded = self.call(name, function, *arguments)
        recorded.request.method, recorded.request.by_shard = "begin", _by_shard(arguments)
        return recorded

    def map(
        self, name: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any
    ) -> list[Any]:
        found = [_measured(function, *shared, item) for item in items]
        costs = [cost for _, cost in found]
        if _by_shard(items):
            calls = list(zip(costs, items, strict=True))
            self._noted(Request("map", name, by_shard=True), [], lambda _: calls)
        else:
            self._noted(Request("map", name), [], lambda _: [[paid, costs, *shared]])
        return [value for value, _ in found]

    def spread(
        self, name: str, function: Callable[..., Any], calls: Sequence[Sequence[Any]]
    ) -> list[Handle]:
        made, costs = zip(*(_measured(function, *call) for call in calls), strict=True)
        first = made[0][0] if isinstance(made[0], tuple) else made[0]
        by_shard = any(isinstance(each, BinnedRows) for each in (first, *values(calls[0])))

        def scaled(plan: FitPlan, cost: Cost) -> Cost:
            if not by_shard:
                return cost
            small, large = _sizes(self.small), _sizes(plan)
            if name == "screen":  # the shards share out the grids of a round
                more = large.pilot_rows / small.pilot_rows
                return Cost(cost.seconds * more / self._copies(plan), cost.size)
            more = large.rows / small.rows / self._copies(plan)
            size = cost.size if isinstance(first, CellTable) else round(cost.size * more)
            return Cost(cost.seconds * more, size)

        def large_calls(plan: FitPlan) -> Sequence[Sequence[Any]]:
            return [[*call, scaled(plan, cost)] for call, cost in zip(calls, costs, strict=True)]

        return [*self._noted(Request("spread", name, by_shard=by_shard), made, large_calls)]

    def reduce(
        self,
        name: str,
        blocks: Mapping[range, int],
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        *shared: Any,
    ) -> _Recorded:
        value, whole = _measured(fold, list(blocks), summarise, merge, *shared)

        def calls(plan: FitPlan) -> Sequence[Sequence[Any]]:
            given = [_grown(each, plan) for each in values(shared)]
            many = plan.blocks.holding(test=name == "test")
            middle = list(many)[len(many) // 4 :][:_TIMED_BLOCKS]
            parts, costs = zip(*(_measured(summarise, *given, b) for b in middle), strict=True)
            leaf = Cost(median(cost.seconds for cost in costs), costs[0].size)
            joining = _measured(merge, parts[0], parts[-1])[1]
            return [[many, leaf, Cost(joining.seconds, max(leaf.size, whole.size), True), *shared]]

        return self._noted(Request("reduce", name), [value], calls)[0]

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

        def calls(plan: ReplayPlan) -> Sequence[Sequence[Any]]:
            many, given = chains._partitions([[plan.setup]], plan.problem, False), shared[1:]
            link = _measured(advance, plan.problem, *given, state, many[len(many) // 2])[1]
            return [[many, starts, link, plan.problem, *given]]

        self._noted(Request("chains", name), [], calls)
        return [[state]]

    def _noted(self, request: Request, made: Sequence[Any], calls: _Calls) -> list[_Recorded]:
        self._calls.append((request, calls))
        place = len(self._calls) - 1
        return [_Recorded(value, Earlier(place, i), request) for i, value in enumerate(made)]

    def _copies(self, plan: FitPlan) -> int:
        """Count the large table's shards for each of the small one's."""
        return max(1, _sizes(plan).shards // _sizes(self.small).shards)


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
    return value


def _sizes(plan: Any) -> GridSizes:
    sizes = GridSizes.of(plan.step, plan.blocks)
    assert sizes
    return sizes


def _by_shard(arguments: Sequence[Any]) -> bool:
    return any(isinstance(each, _Recorded) and each.request.by_shard for each in arguments)


def _sent(value: Any, plan: FitPlan) -> Any:
    return value.earlier if isinstance(value, _Recorded) else _grown(value, plan)


def _measured(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Cost]:
    started = time.process_time()
    value = function(*values(arguments))
    return value, Cost(time.process_time() - started, len(pickle.dumps(value)))


def paid(*arguments: Any) -> Any:
    """Stand for a task whose cost is its last argument."""
    return arguments[-1]()
