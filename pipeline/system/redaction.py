"""Keep credentials out of logs and stores, and control characters off the terminal."""

import re
import warnings

# A password may hold a slash, as AWS keys do. A port followed by a path is no password.
_USER = re.compile(r"://(?:[^/\s:]*:(?!\d+/|:\w+://)\S*|[^/\s]*)@")
# A ? or # in a password starts no query or fragment.
_PASSWORD = r"(?:[^/\s:?#\[]*:(?!\d+[/?#]|:\w+://)[^\s@]*@)?+"
# Outside the web, a ? may belong to a glob and a # to a name, unless KEY= follows.
_QUERY = re.compile(
    rf"(https?://{_PASSWORD}[^\s?#]*(?=[?#])|://{_PASSWORD}\S*?(?=[?#][^\s=/]*=))[^\s'\"]*"
)
# C0 and C1, the marks that turn the direction of writing, and a file name's undecodable bytes.
_CONTROL = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """Write each control character as Python would escape it, so that no terminal obeys it."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def shown(text: str) -> str:
    """Remove the user, password, query and fragment from every URL in a text."""
    return _USER.sub("://", _QUERY.sub(r"\1", text))


def safe(text: str) -> str:
    """Make a text that quotes users' names and values fit to be shown."""
    return printable(shown(text))


def warn(*notes: str, stacklevel: int) -> None:
    """Give a warning for each note. `stacklevel` counts from the caller, as `warnings` does."""
    for note in notes:
        warnings.warn(printable(note), stacklevel=stacklevel + 1)
