"""Lock with nothing but files, which works on a network file system and an object store.

A contender writes a claim under a name of its own, and holds the lock if it then finds no other.
The holder rewrites its claim as a heartbeat. A claim is dead when its process is gone from this
machine, or when an observer has seen it unchanged for long enough. No two clocks are compared.
"""

import itertools
import json
import os
import random
import secrets
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import psutil

from pipeline.errors import InputError, JobError
from pipeline.system import console, storage
from pipeline.system.storage import Place

BEAT_SECONDS = 2.0
DEAD_SECONDS = 30.0
_SHARED = "-shared"


class Lease:
    """A lease is a lock that ends if its holder dies. Hold it in a `with` block.

    The claims are files named `stem`.TOKEN. Shared leases keep out only those that are not shared.
    If another process holds the lock, this one waits, or raises a JobError with the text of
    `refusal`, in which WHO stands for the holder.
    """

    def __init__(self, stem: Place, refusal: str | None = None, shared: bool = False) -> None:
        self._stem, self._refusal, self._shared = stem, refusal, shared
        self._seen: dict[str, tuple[bytes, float]] = {}
        self._claim, self._beats = stem, itertools.count()
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Self:
        started, told = time.monotonic(), False
        while (rival := self._rival()) or not self._claimed():
            if rival and not told and time.monotonic() - started > 2 * BEAT_SECONDS:
                console.say(f"Waiting for {rival}, which holds or left the lock {self._stem}")
                told = True
            time.sleep(random.uniform(0.02, 0.3))  # so that two contenders do not keep colliding
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        with suppress(JobError, InputError):  # the next run finds it dead
            storage.remove(self._claim)

    def check(self) -> None:
        """Raise a JobError if the lock was lost. Call this before each write that it guards."""
        if not storage.exists(self._claim):
            raise JobError(
                f"This run lost the lock {self._stem}. It stood still for {DEAD_SECONDS:g} s and "
                "another took over, or the lock was deleted."
            )

    def _claimed(self) -> bool:
        name = f"{self._stem.name}.{secrets.token_hex(8)}{_SHARED * self._shared}"
        self._claim, alone = self._stem.with_name(name), False
        try:
            self._beat()
            alone = not self._rival()
        finally:
            if not alone:
                storage.remove(self._claim)
        return alone

    def _rival(self) -> str | None:
        """Name the owner of a conflicting claim that may be alive, and remove dead claims."""
        rivals = []
        for name in storage.names(self._stem.parent):
            claim = self._stem.with_name(name)
            if name.rpartition(".")[0] != self._stem.name or name == self._claim.name:
                continue
            if (content := storage.read(claim)) is None:
                continue
            owner, now = _owner(content), time.monotonic()
            first, since = self._seen.setdefault(name, (content, now))
            if _is_gone(owner) or (content == first and now - since > DEAD_SECONDS):
                storage.remove(claim)
            elif not (self._shared and name.endswith(_SHARED)):
                rivals.append(f"process {owner.get('process')} on {owner.get('host')}")
                if content != first:
                    self._seen[name] = content, now
                    if self._refusal:
                        raise JobError(self._refusal.replace("WHO", rivals[-1], 1))
        return rivals[0] if rivals else None

    def _beat(self) -> None:
        owner = {"host": socket.gethostname(), "process": os.getpid(), "system": _system()}
        content = json.dumps(owner | {"beat": next(self._beats)})
        storage.write(self._claim, content.encode(), durable=False)

    def _keep_beating(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(JobError, InputError):  # `check` tells the holder
                self.check()
                self._beat()


def _owner(content: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):  # a loss of power can leave it empty
        return {}


def _is_gone(owner: dict[str, Any]) -> bool:
    """Tell whether a claim's owner ran on this system and has certainly ended."""
    process = owner.get("process")
    if owner.get("system") != _system() or not isinstance(process, int):
        return False
    try:
        # The null signal finds another user's process even where hidepid keeps it out of /proc.
        os.kill(process, 0)
        return bool(psutil.Process(process).status() == psutil.STATUS_ZOMBIE)
    except ProcessLookupError:
        return True
    except (PermissionError, psutil.Error):
        return False


@cache
def _system() -> str:
    """Name the system within which a process number has one meaning.

    The host's name is not enough, since containers may share it.
    """
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return socket.gethostname()
