"""Lay out a regression's errors for plotting, with no single row's target among them."""

import numpy as np
import xarray as xr

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import SEVERAL, neighbourhoods
from pipeline.numerics.seeds import generator


def arrays(sample: HostArray) -> dict[str, xr.DataArray]:
    """Average a sample's targets and predictions (2, rows, outputs) over groups of near rows."""
    means = sample[:, :0]
    if sample.shape[1] >= SEVERAL:
        means = np.stack([_means(*output) for output in sample.transpose(2, 0, 1)], axis=2)
    return {
        f"sample_{name}": xr.DataArray(values, dims=("sample", "output"))
        for name, values in zip(("target", "prediction"), means, strict=True)
    }


def _means(targets: HostArray, predictions: HostArray) -> HostArray:
    """Rows are near if they are so in the plot of errors against predictions."""
    places = np.column_stack([predictions, targets - predictions]).astype(float)
    spread = places.std(axis=0)
    groups = neighbourhoods(places / np.where(spread > 0, spread, 1), generator(0, "residuals"))
    return np.stack([targets[groups].mean(axis=1), predictions[groups].mean(axis=1)])
