"""A private network of hosts, each a Linux network namespace. It needs root, iproute2 and nftables.

The bridge lies in a namespace of its own, each host filters what it receives, and no route leads
out. So the machine's own network is neither changed nor reached.
"""

import json
import os
import secrets
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_SWITCH = "switch"
_RULES = """
add table ip rig
add counter ip rig dropped
add chain ip rig faults { type filter hook input priority 0; }
add chain ip rig traffic { type filter hook input priority 1; }
"""
# It waits for its input to close, which happens even if this process is killed outright.
_JANITOR = """
read -r -t "$1"; shift
for space; do
    while pids=$(ip netns pids "$space") && [ -n "$pids" ]; do kill -KILL $pids; sleep 0.05; done
    ip netns delete "$space"
done
"""


class Network:
    """These hosts share one bridge. Their traffic is counted, and can be dropped."""

    def __init__(self, hosts: Sequence[str]) -> None:
        self.addresses = {host: f"10.77.0.{number}" for number, host in enumerate(hosts, 1)}
        self._prefix = f"pipeline-{secrets.token_hex(4)}"

    @contextmanager
    def built(self, seconds: float, leftovers: Sequence[Path] = ()) -> Iterator[None]:
        """Make the hosts. On exit, or after `seconds`, they go with all their processes.

        So do the files and folders in `leftovers`.
        """
        spaces = [self._space(host) for host in (*self.addresses, _SWITCH)]
        script = f"{_JANITOR}{shlex.join(['rm', '-rf', '--', *map(str, leftovers)])}"
        with subprocess.Popen(
            ["bash", "-c", script, "janitor", f"{seconds:f}", *spaces],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ):
            for space in spaces:
                _run("ip", "netns", "add", space)
            self._ip(_SWITCH, "link add bridge up type bridge")
            counters = [
                f"add counter ip rig {host}\n"
                f"add rule ip rig traffic ip saddr {address} counter name {host}"
                for host, address in self.addresses.items()
            ]
            for host, address in self.addresses.items():
                self._ip(
                    _SWITCH,
                    f"link add to-{host} type veth peer name eth0 netns {self._space(host)}",
                    f"link set to-{host} master bridge up",
                )
                self._ip(
                    host, f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"
                )
                self._nft(host, _RULES, *counters)
            yield

    def on(self, host: str, *command: Any) -> list[str]:
        """Give the command line that runs a command on a host, under that host's name."""
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host]
        return ["ip", "netns", "exec", self._space(host), *named, *map(str, command)]

    def processes(self, host: str) -> list[int]:
        return list(map(int, _run("ip", "netns", "pids", self._space(host)).split()))

    def signal(self, host: str, number: int) -> None:
        """Send a signal to every process of a host, also to those that are started meanwhile."""
        told: set[int] = set()
        while fresh := set(self.processes(host)) - told:
            for process in sorted(fresh):
                with suppress(ProcessLookupError):
                    os.kill(process, number)
            told |= fresh

    def drop(self, host: str, percent: int = 100) -> None:
        """Silently lose a share of the packets between a host and the others, both ways."""
        lose = f"numgen random mod 100 <= {percent - 1} counter name dropped drop"
        for each in self.addresses:
            which = "iifname eth0" if each == host else f"ip saddr {self.addresses[host]}"
            self._nft(each, f"add rule ip rig faults {which} {lose}")

    def heal(self) -> None:
        for host in self.addresses:
            self._nft(host, "flush chain ip rig faults")

    def dropped(self) -> int:
        """Count the packets that `drop` has lost so far."""
        return sum(self._counters(host)["dropped"]["packets"] for host in self.addresses)

    def traffic(self) -> Counter[tuple[str, str]]:
        """Count the bytes delivered so far between hosts, headers included, by (from, to)."""
        return Counter(
            {
                (source, target): counter["bytes"]
                for target in self.addresses
                for source, counter in self._counters(target).items()
                if source not in ("dropped", target)
            }
        )

    def _space(self, host: str) -> str:
        return f"{self._prefix}-{host}"

    def _ip(self, host: str, *lines: str) -> None:
        _run("ip", "-netns", self._space(host), "-batch", "-", given="\n".join(lines))

    def _nft(self, host: str, *lines: str) -> None:
        _run(*self.on(host, "nft", "--file", "-"), given="\n".join(lines))

    def _counters(self, host: str) -> dict[str, dict[str, int]]:
        listed = json.loads(_run(*self.on(host, "nft", "--json", "list", "counters")))["nftables"]
        return {each["counter"]["name"]: each["counter"] for each in listed if "counter" in each}


def _run(*command: str, given: str = "") -> str:
    done = subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True, timeout=60
    )
    return done.stdout
