"""Follow a pass to its end, and now and then copy what it has finished from the workers.

The copies serve a later run, and this one too. Dask would make a lost result again from the first
row, so after such a loss the graph is built afresh on the copies.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from distributed import Future

from pipeline.cluster import tasks
from pipeline.cluster.link import Link
from pipeline.cluster.step_runner import Saving
from pipeline.cluster.tasks import PickledBytes, RemoteValue
from pipeline.store import packing
from pipeline.store.progress import Span

# However large the summaries, saving then takes about this share of the time at most.
_SHARE = 0.05
_TICK_SECONDS = 0.2
_LAST_SAVE_SECONDS = 15


class PassSaver:
    """A saver waits for one pass, and keeps copies of its finished spans in `parts`.

    `inputs` are all that those depend on, beyond the run's own identity. Spans that an earlier
    attempt saved are taken up only if their inputs were the same. One save takes the `most`
    largest spans, or all.
    """

    def __init__(
        self, link: Link, saving: Saving, name: str, inputs: Sequence[Any], most: int | None = None
    ) -> None:
        self._link, self._saving, self._name, self._inputs = link, saving, name, inputs
        self._most = most
        self._digest: str | None = None
        self._due = time.monotonic() + saving.every
        self.parts: dict[Span, bytes] = {}
        if saving.disk and saving.disk.has(name):
            while not (digest := self._inputs_digest()):
                settled(link, [value.future for value in inputs if isinstance(value, RemoteValue)])
            self.parts = saving.disk.parts(name, digest)

    def follow(self, marks: dict[Span, Future[Any]], wanted: dict[Any, Future[Any]]) -> bool:
        """Wait for the `wanted` results, and save the finished ones among `marks` now and then.

        Returns False if work was lost and the graph must be built again on the copies. Both
        dictionaries are emptied as it goes, since a future keeps its result in the worker's memory.
        A saved span leaves `wanted`, as it needs no worker.
        """
        before = set(self.parts)

        def tick() -> bool:
            # Most of a long chain is still to come, and is not worth sorting.
            begun = {span: future for span, future in marks.items() if future.status != "pending"}
            for span in _inside(begun, _finished(begun)):
                del marks[span], begun[span]
            lost = [span for span, future in begun.items() if future.status == "lost"]
            again = bool(lost) and _overlap(lost, set(self.parts) - before)
            if again or time.monotonic() >= self._due:
                self._save(marks, wanted)
            return not again

        try:
            if not settled(self._link, wanted.values(), tick):
                return False
        except KeyboardInterrupt:
            self._link.hurry()
            deadline = time.monotonic() + _LAST_SAVE_SECONDS
            done = {span: marks[span] for span in _finished(marks)}
            with suppress(Exception):
                while self._save(done, {}) and time.monotonic() < deadline:
                    pass
            raise
        return True

    def close(self, marks: dict[Span, Future[Any]]) -> bool:
        """Save the result of a pass that was long enough, and tell whether it was."""
        long = bool(marks) and (bool(self.parts) or time.monotonic() >= self._due)
        if long:
            self._save(marks, {})
        return long

    def _save(self, marks: dict[Span, Future[Any]], wanted: dict[Any, Future[Any]]) -> bool:
        """Copy the largest finished spans that are not saved, and tell whether there were any."""
        started, disk = time.monotonic(), self._saving.disk
        finished = _finished(marks)
        unsaved = set(finished) - _inside(finished, [*finished, *self.parts]) - {*self.parts}
        fresh = sorted(sorted(unsaved, key=lambda s: (s.start - s.stop, s))[: self._most])
        if not fresh:
            return False
        found = tasks.copies(self._link, [marks[span] for span in fresh])
        new = {span: found[marks[span].key] for span in fresh if marks[span].key in found}
        replaced = _inside(self.parts, new)
        plain = {
            span: content for span, content in new.items() if not isinstance(content, PickledBytes)
        }
        if disk and plain and (digest := self._inputs_digest()):
            disk.save(self._name, digest, plain, list(replaced), self._saving.seconds())
        self.parts = {s: c for s, c in self.parts.items() if s not in replaced} | new
        for span in new.keys() & wanted.keys():
            del wanted[span], marks[span]
        cost = time.monotonic() - started
        self._due = time.monotonic() + max(self._saving.every, cost / _SHARE)
        return bool(new)

    def _inputs_digest(self) -> str | None:
        """Hash the pass's inputs, or return None while one of them is lost with its worker."""
        if self._digest is None:
            held = [value.future for value in self._inputs if isinstance(value, RemoteValue)]
            found = tasks.digests(self._link, held)
            if len(found) == len(held):
                listed = [
                    found[v.future.key] if isinstance(v, RemoteValue) else v for v in self._inputs
                ]
                self._digest = packing.digest(listed)
        return self._digest


def settled(
    link: Link, futures: Iterable[Future[Any]], tick: Callable[[], bool] = lambda: True
) -> bool:
    """Wait for all the futures, and return False early if `tick` does.

    A task's error is raised at once, without waiting for the others. Many futures are looked at
    less often, or the time spent on them would grow with the square of a pass's length.
    """
    while waiting := [future for future in futures if future.status != "finished"]:
        started = time.thread_time()
        if failed := [future for future in waiting if future.status in ("error", "cancelled")]:
            link.gather(failed[:1])
        if not tick():
            return False
        link.wait(waiting[-1], max(_TICK_SECONDS, (time.thread_time() - started) / _SHARE))
    return True


def _finished(marks: dict[Span, Future[Any]]) -> list[Span]:
    return [span for span, future in marks.items() if future.status == "finished"]


def _inside(spans: Iterable[Span], others: Iterable[Span]) -> set[Span]:
    """Find the spans that lie in a larger one of `others`. Spans either nest or are apart."""
    spans, others, found, outer = set(spans), set(others), set(), None
    for span in sorted(spans | others, key=lambda s: (s.lane, s.start, -s.stop)):
        if outer and outer.lane == span.lane and span.stop <= outer.stop:
            found.add(span)
        elif span in others:
            outer = span
    return found & spans


def _overlap(spans: Sequence[Span], others: set[Span]) -> bool:
    return bool(spans and others and (others & set(spans) or _inside(others, spans)))
