"""Keep one broken TLS connection from breaking the others of its process.

With recent builds of Python and OpenSSL, a failed write leaves its error in the thread's queue.
The next socket that has to wait then raises that error as its own (CPython issue 148594). So the
loss of one worker would cut the scheduler off from all. Dask loads this module with `--preload`.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _tried_twice(method: Callable[..., Any], *arguments: Any) -> Any:
    """Only an error that comes again, once the queue is empty, is the socket's own."""
    try:
        return method(*arguments)
    except (ConnectionError, TimeoutError) as error:
        if error.errno is None:  # the socket's own timeout has passed
            raise
        with suppress(ssl.SSLError):  # Python offers no other way to empty the queue
            _SPARE.set_ciphers("none such")
    return method(*arguments)


class SeparateSocket(ssl.SSLSocket):
    """This TLS socket raises no other socket's error."""

    def read(self, len: int = 1024, buffer: Any = None) -> Any:
        return _tried_twice(super().read, len, buffer)

    def send(self, data: Any, flags: int = 0) -> Any:
        return _tried_twice(super().send, data, flags)


def dask_setup(_server: object = None) -> None:
    """Give this process such sockets from now on."""
    ssl.SSLContext.sslsocket_class = SeparateSocket
