"""What two runs of one workflow must agree on, to the last bit."""

from typing import Any

import xarray as xr

_MEASURED = ("created", "hardware", "checksum", "peak_memory", "workers")


def results(tree: xr.DataTree) -> xr.DataTree:
    """Without the times, the memory and the machines."""

    def unmeasured(group: xr.Dataset) -> xr.Dataset:
        timed = [name for name in group.variables if str(name).endswith(("seconds", "stage"))]
        kept = group.drop_vars(timed)
        if "figure" in kept.dims:
            kept = kept.sel(figure=[not name.endswith("seconds") for name in kept["figure"].values])
        kept.attrs = {key: value for key, value in group.attrs.items() if key not in _MEASURED}
        return kept

    return xr.DataTree.from_dict(
        {node.path: unmeasured(node.to_dataset(inherit=False)) for node in tree.subtree}
    )


def opened(store: Any, **options: Any) -> xr.DataTree:
    """As a user would open it."""
    return results(xr.open_datatree(store, engine="zarr", **options).load())
