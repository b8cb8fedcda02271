"""Hold a job in the middle of a pass, so that a fault can strike at a known moment."""

import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from dask.utils import key_split
from distributed import WorkerPlugin

# Of a group. Those before it leave results that can be lost.
_HELD_TASK = 4


class Trap(WorkerPlugin):
    """This notes where tasks start, and holds one task of each of `groups` until it is released.

    Its files in `folder` are how the observer and the hosts tell each other, whatever the network.
    """

    name = "trap"

    def __init__(self, folder: Path, groups: list[str]) -> None:
        self._folder, self._groups = folder, groups

    def setup(self, worker: Any) -> None:
        self._thread = worker.executor  # the only one, so a task waits for what is put before it

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if finish != "executing":
            return
        group = key_split(key)
        with (self._folder / f"{group}.starts").open("a") as starts:
            starts.write(f"{socket.gethostname()}\n")
        if group in self._groups and len(self.starts(group)) >= _HELD_TASK:
            with suppress(FileExistsError):
                (self._folder / f"{group}.caught").symlink_to(socket.gethostname())
                self._thread.submit(self._hold, group)

    def starts(self, group: str = "*") -> list[str]:
        """Name the host of each task that has started."""
        files = self._folder.glob(f"{group}.starts")
        return [host for file in files for host in file.read_text().split()]

    def caught(self, group: str) -> str | None:
        """Name the host on which the group's task is held, once there is one."""
        link = self._folder / f"{group}.caught"
        return str(link.readlink()) if link.is_symlink() else None

    def release(self, group: str) -> None:
        (self._folder / f"{group}.released").touch()

    def _hold(self, group: str) -> None:
        while self._folder.exists() and not (self._folder / f"{group}.released").exists():
            time.sleep(0.02)
