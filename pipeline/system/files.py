"""Find the files that come with the package, and tell one release from another."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def bundled(name: str) -> Path:
    """Find a folder that a wheel has inside the package, and a checkout has beside it."""
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.parent / name


@cache
def release() -> str:
    """Give the version with a digest of the code, since checkouts differ under one number."""
    digest = hashlib.sha256()
    for file in sorted(_PACKAGE.rglob("*")):
        if file.suffix in (".py", ".cu") and _PACKAGE / "workflows" not in file.parents:
            digest.update(file.read_text("utf-8").encode())
    return f"{version('random-feature-pipeline')}+{digest.hexdigest()[:12]}"
