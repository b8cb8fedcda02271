"""Tell which faults of a disk or a network may pass, and try again after them."""

import errno
import time
from collections.abc import Callable
from typing import TypeVar

from pipeline.errors import InputError, JobError
from pipeline.system import console

_T = TypeVar("_T")
PAUSES = (0.5, 2.0, 8.0)  # seconds before each further try
_PASSING = {
    *("EIO", "EREMOTEIO", "ESTALE", "EAGAIN", "EBUSY", "EINTR"),
    *("ENETDOWN", "ENETUNREACH", "EHOSTDOWN", "EHOSTUNREACH"),
}
_FULL = {"ENOSPC", "EDQUOT", "EFBIG"}
# By name, since the clients of object stores are optional and have classes of their own.
_NETWORK = {
    *("ConnectionError", "TimeoutError", "FSTimeoutError"),
    *("HTTPClientError", "ClientConnectionError", "ClientPayloadError", "IncompleteReadError"),
}


class PassingFault(OSError):
    """A service failed for now, and asked to be left alone for `seconds`."""

    def __init__(self, cause: str, seconds: float = 0.0) -> None:
        super().__init__(errno.EAGAIN, cause)
        self.seconds = seconds


def is_passing(error: BaseException) -> bool:
    return _code(error) in _PASSING or any(c.__name__ in _NETWORK for c in type(error).__mro__)


def is_full(error: BaseException) -> bool:
    return _code(error) in _FULL


def retried(what: object, action: Callable[[], _T]) -> _T:
    """Call `action`, and again after each passing fault, so it must be safe to repeat.

    `what` names the file, for messages.
    """
    pauses = iter(PAUSES)
    while True:
        try:
            return action()
        except Exception as error:
            if not is_passing(error):
                raise
            if (pause := next(pauses, None)) is None:
                raise JobError(
                    f"{what} failed {len(PAUSES) + 1} times: {_cause(error)}. "
                    "Check that disk or service."
                ) from None
            pause = max(pause, error.seconds if isinstance(error, PassingFault) else 0)
            console.say(f"{what}: {_cause(error)}. Trying again in {pause:g} s.")
            time.sleep(pause)


def refusal(what: object, error: Exception) -> Exception:
    """Make the error to raise for a fault that will not pass by itself."""
    if is_full(error):
        return JobError(f"The disk of {what} is full: {_cause(error)}. Make room on it.")
    return InputError(
        f"Cannot use {what}: {_cause(error)}. Check your access to it, or choose another place."
    )


def _code(error: BaseException) -> str | None:
    return errno.errorcode.get(error.errno or 0) if isinstance(error, OSError) else None


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
