"""Store a list of features by their columns' names, so that it fits any table that has those."""

import xarray as xr

from pipeline.data.features import Feature, Features
from pipeline.numerics.arrays import HostArray

_PARTS = "feature_column", "feature_part", "feature_category"


def coordinates(features: Features) -> dict[str, tuple[str, HostArray]]:
    """Describe the features along the dimension `feature`."""
    texts = features.names, features.sources, features.parts, features.levels
    return {name: ("feature", each) for name, each in zip(("feature", *_PARTS), texts, strict=True)}


def stored(group: xr.Dataset) -> list[Feature]:
    """Read the list from a group that has those coordinates."""
    return list(zip(*(group[name].values.tolist() for name in _PARTS), strict=True))
