"""Keep the credentials in an address out of logs and stores."""

import re

# A password may hold a slash, as AWS keys do. A port followed by a path is no password.
_USER = re.compile(r"://(?:[^/\s:]*:(?!\d+/|:\w+://)\S*|[^/\s]*)@")
# Outside the web, a question mark may belong to a glob.
_QUERY = re.compile(r"(https?://[^\s?]*|://[^\s?]*(?=\?[^\s=]*=))\?[^\s'\"]*")


def shown(text: str) -> str:
    """Without the user, password and query of any URL in it."""
    return _USER.sub("://", _QUERY.sub(r"\1", text))
