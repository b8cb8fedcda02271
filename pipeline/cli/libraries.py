"""Load the large libraries without the parts that no command uses.

That changes them for the whole process, so it is for a process that a command has to itself.
"""

import sys

from pipeline.system import imports


def load() -> None:
    import numpy as np

    # SciPy copies all of NumPy's names, and so would import these.
    for name in "f2py", "testing":
        imports.put_off(np, name)
    # Both would import any other kind of array that is installed, and remember if there was none.
    # An xarray that is already imported, as under IPython's %run, has seen them and needs them.
    with imports.hidden(*([] if "xarray" in sys.modules else ["cupy", "dask"])):
        import xarray as xr
        import zarr  # noqa: F401

        xr.DataArray(np.zeros(1), {"x": [0]}).load().to_numpy()

    from pipeline.numerics import late

    late.put_off_compiler()
