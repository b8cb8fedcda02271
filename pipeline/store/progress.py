"""The folder beside a store in which its run keeps a lock and all that it has finished.

docs/store.md gives the layout. Every file is a zip with checksums, and one that fails them counts
as work not done.
"""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from pipeline.errors import InputError, JobError
from pipeline.store import identity, packing, zarr_tree
from pipeline.store.schema import FORMAT
from pipeline.store.zarr_tree import Files
from pipeline.system import storage
from pipeline.system.files import release
from pipeline.system.lease import Lease
from pipeline.system.storage import Place

_RUN, _STEPS, _PASSES, _FINISHED = "run.json", "steps", "passes", "finished.zip"
_SPENT = "seconds"


class Span(NamedTuple):
    """A span is finished work, such as blocks `start` to `stop` merged. It replaces those in it."""

    lane: int
    start: int
    stop: int


class Progress(ExitStack):
    """This is the progress folder of the store `out`. Leaving the context gives up its lock."""

    def __init__(self, out: Place) -> None:
        super().__init__()
        self.out, self.folder = out, zarr_tree.progress_folder(out)
        self._lease = Lease(
            self.folder / "lock",
            f"Another run (WHO) is writing {out}. Wait for it, or choose another --out.",
        )

    def hold(self) -> bool:
        """Take the lock. Returns whether it found a finished run, and has put that in place."""
        if not storage.exists(self.out.parent):
            self.callback(storage.prune, self.out.parent)
        self.callback(storage.prune, self.folder)
        self.enter_context(self._lease)
        self.callback(self._tidy)
        for name in storage.names(self.folder):
            if name.startswith(storage.UNFINISHED):
                storage.remove(self.folder / name)
        if files := packing.unzipped(storage.read(self.folder / _FINISHED)):
            self._publish(files)
        zarr_tree.check_replaceable(self.out)
        return bool(files)

    def is_worth_continuing(self) -> bool:
        with suppress(InputError, JobError):  # the fault that ended the run is the one to tell
            return self.has_work()
        return False

    def has_work(self) -> bool:
        return any(storage.sizes(self.folder / part) for part in (_STEPS, _PASSES, _FINISHED))

    def continues(self, run: Mapping[str, Any], overwrite: bool) -> bool:
        """Whether what was saved belongs to this run. Another's is refused, or left to `begin`."""
        if not self.has_work():
            return False
        try:
            before = json.loads(storage.read(self.folder / _RUN) or b"")
            found = identity.differences(before, {**run, "release": release()})
        except (ValueError, KeyError, TypeError):
            found = ["its description is damaged"]
        if found and not overwrite:
            raise identity.refusal(f"{self.folder} holds an interrupted run", found)
        return not found

    def begin(self, run: Mapping[str, Any]) -> None:
        self._discard()
        self.write(self.folder / _RUN, json.dumps({**run, "release": release()}).encode())

    def step(self, name: str) -> "SavedStep":
        return SavedStep(self, name)

    def finish(self, files: Files) -> None:
        """Once this copy is whole, whoever next holds the lock can put it in place."""
        zarr_tree.check_replaceable(self.out)
        self.write(self.folder / _FINISHED, packing.zipped(files))
        self._publish(files)

    def write(self, path: Place, content: bytes) -> None:
        self._lease.check()
        storage.write(path, content)

    def _publish(self, files: Files) -> None:
        # On an object store, a publishing that was cut short has left files without their mark.
        if storage.is_local(self.out):
            zarr_tree.check_replaceable(self.out)
        with storage.draft_of(self.folder / "store") as draft:
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)
            self._lease.check()
            storage.publish(draft, self.out)
        self._discard()

    def _discard(self) -> None:
        for part in (_PASSES, _STEPS, _RUN, _FINISHED):
            storage.remove(self.folder / part)

    def _tidy(self) -> None:
        with suppress(InputError, JobError):
            self._lease.check()
            if not self.has_work():
                self._discard()


def save_store(out: Place, files: Files, overwrite: bool) -> None:
    """Write a store that a program has made. Only with `overwrite` does it replace another."""
    with Progress(out) as progress:
        zarr_tree.check_replaceable(out)
        begun = zarr_tree.is_marked(out, FORMAT) or storage.exists(progress.folder)
        if not begun or overwrite:
            progress.hold()
        # Another program may have finished a store there before this one had the lock.
        if (begun or zarr_tree.is_marked(out, FORMAT)) and not overwrite:
            raise InputError(f"{out} exists. Choose another path, or set overwrite=True.")
        progress.finish(files)


class SavedStep:
    """This is what a progress folder keeps of one step: all of it, or parts of its passes."""

    def __init__(self, progress: Progress, name: str) -> None:
        self._progress = progress
        self._whole, self._folder = (progress.folder / part / name for part in (_STEPS, _PASSES))
        self._found = storage.names(self._folder)

    def finished(self) -> Files | None:
        return packing.unzipped(storage.read(self._whole))

    def finish(self, files: Files) -> None:
        self._progress.write(self._whole, packing.zipped(files))
        storage.remove(self._folder)

    def earlier_seconds(self) -> float:
        """That other attempts spent on it, up to the last time they saved."""
        content = storage.read(self._folder / _SPENT)
        try:
            return float(content or 0)
        except ValueError:
            return 0.0

    def has(self, pass_name: str) -> bool:
        return any(name.startswith(f"{pass_name}.") for name in self._found)

    def parts(self, pass_name: str, inputs: str) -> dict[Span, bytes]:
        """`inputs` is a digest, so that parts made from another layer are never mixed in."""
        found = storage.read_all(self._folder / f"{pass_name}.{inputs}").items()
        whole = {n: c for n, c in found if not n.startswith(".") and packing.unzipped(c)}
        return {Span(*map(int, name.split("_"))): content for name, content in whole.items()}

    def save(
        self,
        pass_name: str,
        inputs: str,
        parts: Mapping[Span, bytes],
        replaced: list[Span],
        seconds: float,
    ) -> None:
        def path(span: Span) -> Place:
            return self._folder / f"{pass_name}.{inputs}" / "_".join(map(str, span))

        for span, content in parts.items():
            self._progress.write(path(span), content)
        self._progress.write(self._folder / _SPENT, str(seconds).encode())
        for span in replaced:
            storage.remove(path(span))
