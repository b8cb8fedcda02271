"""Tell the user of the one long wait after installing, while Numba compiles."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from numba.core import event

from pipeline.system import console

_T = TypeVar("_T")


def during(function: Callable[..., _T], *arguments: Any) -> _T:
    """Call a function. If it starts the compiler, say so, but only once in a process."""
    with event.install_listener("numba:compile", _Listener()):
        return function(*arguments)


class _Listener(event.Listener):
    """Numba calls this around each function that it compiles."""

    def on_start(self, _: event.Event) -> None:
        _say()

    def on_end(self, _: event.Event) -> None:
        return


@cache
def _say() -> None:
    console.say("Compiling loops for this processor, which can take a minute. They are then kept.")
