"""Follow a pass to its end, and now and then copy what it has finished from the workers.

The copies serve a later run, and this one too. Dask would make a lost result again from the first
row, so after such a loss the graph is built afresh on the copies.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Future

from pipeline.cluster import tasks
from pipeline.cluster.link import Link
from pipeline.cluster.tasks import Held, Pickled
from pipeline.settings import SAVE_SECONDS
from pipeline.store import packing
from pipeline.store.progress import SavedStep, Span

# However large the summaries, saving then takes about this share of the time at most.
_SHARE = 0.05
_TICK_SECONDS = 0.2


@dataclass
class Saving:
    """For one step. With nowhere to write, the copies still cover the loss of a worker."""

    disk: SavedStep | None = None
    every: float = SAVE_SECONDS
    earlier_seconds: float = 0.0
    started: float = field(default_factory=time.perf_counter)

    def seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self.started


class Follower:
    """For one pass. `inputs` are all that its parts depend on, beyond the run's own identity."""

    def __init__(self, link: Link, saving: Saving, name: str, inputs: Sequence[Any]) -> None:
        self._link, self._saving, self._name, self._inputs = link, saving, name, inputs
        self._digest: str | None = None
        self._due = time.monotonic() + saving.every
        self.parts: dict[Span, bytes] = {}
        if saving.disk and saving.disk.has(name):
            while not (digest := self._inputs_digest()):
                settled(link, [value.future for value in inputs if isinstance(value, Held)])
            self.parts = saving.disk.parts(name, digest)

    def follow(self, marks: dict[Span, Future[Any]], wanted: dict[Any, Future[Any]]) -> bool:
        """False if the graph must be built again. Saved spans leave `wanted`, and need no worker.

        Both are emptied as it goes, since a future keeps its result in the worker's memory.
        """
        before = set(self.parts)

        def tick() -> bool:
            for span in _inside(marks, _finished(marks)):
                del marks[span]
            lost = [span for span, future in marks.items() if future.status == "lost"]
            again = _overlap(lost, set(self.parts) - before)
            if again or time.monotonic() >= self._due:
                self._save(marks, wanted)
            return not again

        try:
            if not settled(self._link, wanted.values(), tick):
                return False
        except KeyboardInterrupt:
            self._link.hurry()
            with suppress(Exception):
                self._save(marks, wanted)
            raise
        return True

    def close(self, marks: dict[Span, Future[Any]]) -> bool:
        """Save the result of a pass that was long enough. Returns whether it did."""
        long = bool(marks) and (bool(self.parts) or time.monotonic() >= self._due)
        if long:
            self._save(marks, {})
        return long

    def _save(self, marks: dict[Span, Future[Any]], wanted: dict[Any, Future[Any]]) -> None:
        started, disk = time.monotonic(), self._saving.disk
        finished = _finished(marks)
        fresh = sorted(set(finished) - _inside(finished, [*finished, *self.parts]) - {*self.parts})
        if not fresh:
            return
        found = tasks.copies(self._link, [marks[span] for span in fresh])
        new = {span: found[marks[span].key] for span in fresh if marks[span].key in found}
        replaced = _inside(self.parts, new)
        plain = {span: content for span, content in new.items() if not isinstance(content, Pickled)}
        if disk and plain and (digest := self._inputs_digest()):
            disk.save(self._name, digest, plain, list(replaced), self._saving.seconds())
        self.parts = {s: c for s, c in self.parts.items() if s not in replaced} | new
        for span in new.keys() & wanted.keys():
            del wanted[span], marks[span]
        cost = time.monotonic() - started
        self._due = time.monotonic() + max(self._saving.every, cost / _SHARE)

    def _inputs_digest(self) -> str | None:
        """None while one of them is lost."""
        if self._digest is None:
            held = [value.future for value in self._inputs if isinstance(value, Held)]
            found = tasks.digests(self._link, held)
            if len(found) == len(held):
                listed = [found[v.future.key] if isinstance(v, Held) else v for v in self._inputs]
                self._digest = packing.digest(listed)
        return self._digest


def settled(
    link: Link, futures: Iterable[Future[Any]], tick: Callable[[], bool] = lambda: True
) -> bool:
    """Wait for all, or until `tick` is false. A task's error is raised without the others."""
    while waiting := [future for future in futures if future.status != "finished"]:
        if failed := [future for future in waiting if future.status in ("error", "cancelled")]:
            link.gather(failed[:1])
        if not tick():
            return False
        link.wait(waiting[-1], _TICK_SECONDS)
    return True


def _finished(marks: dict[Span, Future[Any]]) -> list[Span]:
    return [span for span, future in marks.items() if future.status == "finished"]


def _inside(spans: Iterable[Span], others: Iterable[Span]) -> set[Span]:
    """Those that lie in a larger one of the others. Spans nest or are apart."""
    spans, others, found, outer = set(spans), set(others), set(), None
    for span in sorted(spans | others, key=lambda s: (s.lane, s.start, -s.stop)):
        if outer and outer.lane == span.lane and span.stop <= outer.stop:
            found.add(span)
        elif span in others:
            outer = span
    return found & spans


def _overlap(spans: Sequence[Span], others: set[Span]) -> bool:
    return bool(spans and others and (others & set(spans) or _inside(others, spans)))
