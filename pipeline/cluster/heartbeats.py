"""Drop workers that are frozen, long before Dask would, and never one that is only busy.

A worker that holds the GIL is as silent as a frozen one. Its nanny, a process beside it, can tell
them apart by the processor time that it uses.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any, NamedTuple

import psutil
from distributed import Client

LOOK_SECONDS = 5.0  # between two looks at the workers, and for which a nanny watches one
SILENT_SECONDS = 15.0  # before a worker is suspected, and then before its nanny is


class _Beat(NamedTuple):
    """This is the latest heartbeat of a worker."""

    worker: str
    heard: float  # by the scheduler's clock


class HeartbeatMonitor:
    """A monitor notes when each worker's heartbeat last changed, by this machine's clock."""

    def __init__(self, client: Client) -> None:
        self._client: Any = client
        self._since: dict[_Beat, float] = {}

    async def look(self) -> list[str]:
        """Wait until a look is due, then drop the frozen workers and give their addresses."""
        await asyncio.sleep(LOOK_SECONDS)
        beats, now = await self._latest_beats(), time.monotonic()
        self._since = {beat: self._since.get(beat, now) for beat in beats}
        silent = [beat for beat, since in self._since.items() if now - since >= SILENT_SECONDS]
        dropped = await asyncio.gather(*map(self._dropped, silent))
        return [beat.worker for beat, gone in zip(silent, dropped, strict=True) if gone]

    async def _latest_beats(self) -> list[_Beat]:
        workers = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        return [_Beat(name, each["last_seen"]) for name, each in workers.items() if each["nanny"]]

    async def _dropped(self, beat: _Beat) -> bool:
        asked = self._client.run(
            _killed_if_still, LOOK_SECONDS, workers=[beat.worker], nanny=True, on_error="return"
        )
        with suppress(TimeoutError):
            answer = (await asyncio.wait_for(asked, SILENT_SECONDS)).get(beat.worker)
            if not isinstance(answer, OSError):
                return answer is True
        # Its whole host is frozen or cut off, unless it was the scheduler that stood still.
        if gone := beat in await self._latest_beats():
            # As "expected", the loss is not held against the worker's tasks.
            await self._client.scheduler.unregister(
                address=beat.worker, stimulus_id=f"frozen-{beat.worker}", expected=True
            )
        return gone


async def _killed_if_still(seconds: float, dask_worker: Any) -> bool:
    """Kill this nanny's worker if it uses no processor time. The nanny then starts another."""
    process = psutil.Process(dask_worker.process.pid)
    before = process.cpu_times()[:2]
    await asyncio.sleep(seconds)
    if still := process.cpu_times()[:2] == before:
        process.kill()
    return bool(still)
