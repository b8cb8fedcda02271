"""Lay out a model's history as a group of the store, and read it back."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from pipeline.data.history.known import at
from pipeline.data.history.lagging import History
from pipeline.data.history.lags import Lag, Lags, SourceColumns
from pipeline.settings.distances import Distance

_DISTANCES = ("back", "window", "cycle")


def variables(history: History, names: Sequence[str]) -> xr.Dataset:
    """Lay out the history of a table whose columns have these names."""
    lags, source = history.lags, history.lags.source
    arrays = {
        "series": ("past", history.points.real),
        "time": ("past", history.points.imag),
        "value": (("past", "target"), history.values),
        "bounds": (("target", "bound"), np.array(source.bounds)),
    }
    attributes = {
        "time": names[source.time],
        "series": [names[position] for position in source.series],
        "targets": [names[position] for position in source.targets],
        "columns": [form.name for form in lags.forms(names)],
        "lags": [
            {name: str(own) for name in _DISTANCES if (own := getattr(lag, name))}
            | {"cycles": lag.cycles}
            for lag in lags.each
        ],
        "horizon": str(lags.horizon),
        "gap": lags.gap,
        "reach": [[rows, time] for rows, time in lags.reach.items()],
    }
    return xr.Dataset(arrays, attrs=attributes)


def stored(group: xr.Dataset, names: Sequence[str]) -> History:
    """Make the history again, for a table whose columns have these names."""
    own = group.attrs
    series, targets = (tuple(map(names.index, own[key])) for key in ("series", "targets"))
    bounds = tuple((low, high) for low, high in group["bounds"].values.tolist())
    each = []
    for lag in own["lags"]:
        distances = {name: Distance.of(lag[name], "lags") for name in _DISTANCES if name in lag}
        each.append(Lag(cycles=lag["cycles"], **distances))
    lags = Lags(
        SourceColumns(names.index(own["time"]), series, targets, bounds),
        names.index(own["columns"][0]),
        tuple(each),
        Distance.of(own["horizon"], "horizon"),
        own["gap"],
        dict(own["reach"]),
    )
    return History(lags, at(group["series"].values, group["time"].values), group["value"].values)
