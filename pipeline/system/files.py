"""Find the files that come with the package, and tell one release from another."""

import hashlib
import os
import platform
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
    return f"{version('random-feature-pipeline')}+{digest()}"


@cache
def digest(subpackage: str = "") -> str:
    """Give a short hash of the package's code, or of a subpackage's."""
    code = hashlib.sha256()
    for folder, inner, names in os.walk(_PACKAGE / subpackage):
        inner[:] = sorted({*inner} - {"__pycache__", "workflows"})
        for name in sorted(names):
            if name.endswith((".py", ".cu")):
                code.update(Path(folder, name).read_text("utf-8").encode())
    return code.hexdigest()[:12]


def versions(*libraries: str) -> dict[str, str]:
    """Give the versions of Python, of this package and of these libraries, for a store."""
    names = "random-feature-pipeline", *libraries
    return {"python": platform.python_version()} | {name: version(name) for name in names}
