"""Load the large libraries without the parts that no command uses.

That changes them for the whole process, so it is for a process that a command has to itself.
"""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


def load() -> None:
    import numpy as np

    # SciPy copies all of NumPy's names, and so would import these.
    for name in "f2py", "testing":
        _put_off(np, name)
    # Both would import any other kind of array that is installed, and remember if there was none.
    with _hidden("cupy", "dask"):
        import xarray as xr
        import zarr  # noqa: F401

        xr.DataArray(np.zeros(1), {"x": [0]}).load().to_numpy()

    from pipeline.numerics import late

    late.put_off_compiler()


def _put_off(package: ModuleType, name: str) -> None:
    """Give a package a submodule whose code runs only when it is first used."""
    whole = f"{package.__name__}.{name}"
    if whole not in sys.modules and (spec := importlib.util.find_spec(whole)) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules[whole] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(package, name, module)


@contextmanager
def _hidden(*packages: str) -> Iterator[None]:
    """Make these packages seem absent, unless they have been imported."""
    absent: dict[str, Any] = {name: None for name in packages if name not in sys.modules}
    sys.modules.update(absent)
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
