"""Keep a library from importing what it does not need."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


def put_off(package: ModuleType, name: str) -> None:
    """Give a package a submodule whose code runs only when it is first used."""
    whole = f"{package.__name__}.{name}"
    if whole not in sys.modules and (spec := importlib.util.find_spec(whole)) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules[whole] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(package, name, module)


@contextmanager
def hidden(*packages: str) -> Iterator[None]:
    """Make these packages seem absent, unless they have been imported."""
    absent: dict[str, Any] = {name: None for name in packages if name not in sys.modules}
    sys.modules.update(absent)
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
