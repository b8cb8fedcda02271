"""Profile the training rows of a model that kept no sample of them, by how it scales its inputs.

Such a profile has the shares of gaps and of categories. Of a number it has two marks between which
its values lie, and beside them their mean and standard deviation.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from pipeline.data import profile
from pipeline.data.column import Form
from pipeline.data.profile import Profile

# The categories with fewer rows are left out, as their counts are too much a matter of luck.
_FEWEST_ROWS = 10
# By Chebyshev's inequality, too few rows lie beyond so many standard deviations to raise a flag.
_REACH = 12


def of_scaling(dense: xr.Dataset, forms: Sequence[Form], rows: int, extremes: bool) -> xr.Dataset:
    """Give the profiles' variables. `extremes` says whether the bounds are those of all rows."""
    sources, parts, levels = (dense[f"feature_{n}"].values for n in ("column", "part", "category"))
    low, high, mean, scale = (dense[f"input_{n}"].values for n in ("min", "max", "mean", "scale"))
    counts, varies, made, moments = np.rint(mean * rows).astype(int), high > low, {}, {}
    if not extremes:
        low, high = mean - _REACH * scale, mean + _REACH * scale
    for form in forms:
        if (
            not (own := sources == form.name).any()
            or not varies[own].all()
            or "words" in parts[own]
        ):
            continue
        gaps = counts[own & (parts == "missing")].sum()
        common = own & (parts == "category") & (counts >= _FEWEST_ROWS)
        names, at = levels[common].tolist(), counts[common].tolist()
        marks, below = list(map(form.code, names)), [0] * len(names)
        for value in np.flatnonzero(own & (parts == "value") & (form.kind != "date")):
            marks, names, below, at = [low[value], high[value]], ["", ""], [0, rows - gaps], [0, 0]
            moments[form.name] = mean[value], scale[value]
        ends = [*marks, np.nan], [*names, ""], [*below, rows - gaps], [*at, gaps]
        made[form.name] = Profile(*map(np.array, ends, (float, object, int, int)))
    if not made:
        return xr.Dataset()
    by_column = np.array([moments.get(name, (np.nan, np.nan)) for name in made])
    return profile.laid_out(made).assign(profile_moments=(("profile", "moment"), by_column))
