"""Measure the importance and the curves side by side, and lay them out for the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.data import words
from pipeline.data.column import Column
from pipeline.fitting.explaining import dependence, effort, importance
from pipeline.fitting.explaining.dependence import POINTS, Curve
from pipeline.fitting.explaining.probe import Group, Probe
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray
from pipeline.system.passes import Handle
from pipeline.terms.learner import FitContext
from pipeline.terms.offset import Offset
from pipeline.terms.targets import ScaledTargets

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
                "importance_group": ("column", words.labels(together)),
                "importance_rows": self.rows,
            },
            {"column": words.labels(names)},
            {"importance_loss": self.loss},
        )
        if self.curves:
            stored.update(_padded(list(self.curves.values())))
            stored["curve"] = words.labels([_name(group, columns) for group in self.curves])
            stored.attrs["dependence_of"] = self.quantity
        return stored


def _groups(model: Model, relevance: HostArray) -> list[Group]:
    """List what to shuffle, the most relevant first. An exposure or an offset is no input."""
    together = (group for term in model.terms.values() for group in term.joined_columns())
    joined = {position: group for group in together for position in group}
    inputs = [p for p in model.positions if p not in Offset.among(model.terms).positions]
    ordered = sorted(inputs, key=lambda position: -relevance[position])
    return list(dict.fromkeys(joined.get(position, (position,)) for position in ordered))


def explain(
    fit: FitContext,
    model: Model,
    placed: Handle,
    sample: HostArray,
    relevance: HostArray,
    training_work: float,
    free: float = effort.FREE,
) -> Explanation | None:
    """Explain a model on a sample of test rows. With many columns, the least relevant are skipped.

    `placed` is the model on its device, and `relevance` has a guess for each column of the table.
    It may take `free` operations however little the training did.
    """
    passes, groups = fit.passes, _groups(model, relevance)
    if not groups:
        return None
    predictions = effort.predictions(fit, model, sample, training_work, free)
    shuffling = int(_SHUFFLING_SHARE * predictions)
    count = min(len(sample), max(_FEWEST_ROWS, shuffling // (len(groups) + 1)))
    measured = groups[: max(_CURVES, shuffling // count)]
    probe = passes.begin("importance", _probe, fit.targets, placed, sample[:count])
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


def _probe(targets: ScaledTargets, model: Model, rows: HostArray) -> Probe:
    return Probe(targets.raw, model, rows, targets.targets.mean, targets.target_scale)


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
            "dependence_kind": ("curve", words.labels([curve.kind for curve in curves])),
        }
    )
