"""Measure the importance and the curves side by side, and lay them out for the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.data.column import Column
from pipeline.fitting.explaining import dependence, importance
from pipeline.fitting.explaining.dependence import POINTS, Curve
from pipeline.fitting.explaining.probe import Group, Probe
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.grids.algebra import bins
from pipeline.model import datasets
from pipeline.model.model import Model
from pipeline.terms.grids.term import Blend
from pipeline.numerics.arrays import HostArray

_FEWEST_ROWS = 32
_TASKS = 8
_CURVES, _CURVE_ROWS, _FEWEST_CURVE_ROWS = 6, 128, 8
_SHUFFLING_SHARE = 0.8  # of the predictions. The curves have the rest


@dataclass(frozen=True)
class Explanation:
    """What the columns that a model reads do for it on a sample of the test rows."""

    rises: Mapping[Group, HostArray]  # the mean and its standard error, or NaN if not measured
    curves: Mapping[Group, Curve]
    rows: int
    loss: str
    quantity: str

    def variables(self, columns: Sequence[Column], listed: Sequence[str]) -> xr.Dataset:
        """Lay it out along the `listed` columns, and then any others that the model reads."""
        groups = {columns[position].name: group for group in self.rises for position in group}
        names = list(dict.fromkeys([*listed, *groups]))
        found = np.array([self.rises[groups[n]] if n in groups else (0.0, 0.0) for n in names])
        together = [_name(groups[n], columns) if n in groups else n for n in names]
        stored = xr.Dataset(
            {
                "importance": ("column", found[:, 0]),
                "importance_error": ("column", found[:, 1]),
                "importance_group": ("column", datasets.labels(together)),
                "importance_rows": self.rows,
            },
            {"column": datasets.labels(names)},
            {"importance_loss": self.loss},
        )
        if self.curves:
            stored.update(_padded(list(self.curves.values())))
            stored["curve"] = datasets.labels([_name(group, columns) for group in self.curves])
            stored.attrs["dependence_of"] = self.quantity
        return stored


def groups_of(model: Model, blend: Blend | None, relevance: HostArray) -> list[Group]:
    """List what to shuffle, the most promising first. `relevance` has a value for each column."""
    promise, joined = relevance / (relevance.sum() or 1), dict[int, Group]()
    if blend:
        promise, cuts = promise * blend.dense_share.mean(), blend.gridded.cells.cuts[:, 0]
        for each, count in zip(blend.gridded.inputs, np.bincount(cuts), strict=False):
            group = bins.positions(each)
            promise[list(group)] += count / len(cuts)
            joined |= dict.fromkeys(group, group)
    ordered = sorted(model.positions, key=lambda position: -promise[position])
    return list(dict.fromkeys(joined.get(position, (position,)) for position in ordered))


def explain(
    passes: Passes,
    blocks: ScaledBlocks,
    model: Handle,
    sample: HostArray,
    groups: Sequence[Group],
    predictions: int,
) -> Explanation:
    """Predict about so many rows in all. If that is too few, the last groups are not measured."""
    shuffling = int(_SHUFFLING_SHARE * predictions)
    count = min(len(sample), max(_FEWEST_ROWS, shuffling // (len(groups) + 1)))
    measured = groups[: max(_CURVES, shuffling // count)]
    probe = passes.begin("importance", _probe, blocks, model, sample[:count])
    before, *words = passes.call("importance", _start, probe).result()
    size = -(-len(measured) // _TASKS)
    shares = [measured[first : first + size] for first in range(0, len(measured), size)]
    found = np.concatenate(passes.map("importance", importance.rises, shares, probe, before))
    rises = dict.fromkeys(groups, np.full(2, np.nan)) | dict(zip(measured, found, strict=True))
    clear = [group for group in measured if rises[group][0] > 2 * rises[group][1]]
    curves = {}
    if main := sorted(clear, key=lambda group: -rises[group][0])[:_CURVES]:
        few = (predictions - count * len(measured)) // (len(main) * POINTS)
        few = min(_CURVE_ROWS, max(_FEWEST_CURVE_ROWS, few))
        traced = passes.map("importance", dependence.curve, main, probe, few)
        curves = {group: curve for group, curve in zip(main, traced, strict=True) if curve}
    return Explanation(rises, curves, count, *words)


def _probe(blocks: ScaledBlocks, model: Model, rows: HostArray) -> Probe:
    return Probe(blocks.raw, model, rows, blocks.targets.mean, blocks.target_scale)


def _start(probe: Probe) -> tuple[HostArray, str, str]:
    return importance.unshuffled(probe), importance.loss_name(probe), dependence.quantity(probe)


def _name(group: Group, columns: Sequence[Column]) -> str:
    return " … ".join(columns[position].name for position in dict.fromkeys([group[0], group[-1]]))


def _padded(curves: Sequence[Curve]) -> xr.Dataset:
    at = np.full((len(curves), POINTS), np.nan)
    means = np.full((*at.shape, curves[0].means.shape[1]), np.nan)
    labels = np.full(at.shape, "", object)
    for place, curve in enumerate(curves):
        at[place, : len(curve.at)], means[place, : len(curve.at)] = curve.at, curve.means
        labels[place, : len(curve.labels)] = curve.labels
    return xr.Dataset(
        {
            "dependence": (("curve", "point", "output"), means),
            "dependence_at": (("curve", "point"), at),
            "dependence_label": (("curve", "point"), labels),
            "dependence_kind": ("curve", datasets.labels([curve.kind for curve in curves])),
        }
    )
