"""Bring a replay's stored learner, its group `state`, up to the current format."""

import xarray as xr

from pipeline.store import leaves


def upgraded(state: xr.Dataset, version: int) -> xr.Dataset:
    """Give today's leaves. The digest stays, as later stores name this learner by it."""
    if version > 1:
        return state
    found = leaves.unpacked(state)
    if "learner.scaling.present" in found:  # the inputs' moments, in place of their extent
        from pipeline.stream.input_statistics import InputStatistics  # late, as it needs Numba

        moments = (found[f"learner.scaling.{name}"] for name in ("present", "offset", "squares"))
        extent = InputStatistics.of_moments(*moments)
        found["learner.scaling.extent.columns"] = extent.columns
        found["learner.scaling.extent.early"] = extent.early
    packed = leaves.packed(found)
    # Its last layer was all that predicted.
    return packed.assign_attrs(state.attrs, leaves=packed.attrs["leaves"], predicts=False)
