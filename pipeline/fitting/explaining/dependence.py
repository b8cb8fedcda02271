"""Trace the shape of a column's effect: the mean prediction with it set to each of some values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pipeline.data.features import PERIODS
from pipeline.fitting.explaining.probe import Group, Probe
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import SEVERAL, quantiles

POINTS = 16
_CATEGORIES = 12
_HOUR, _DAY, _WEEK = 3600, PERIODS["day"], PERIODS["week"]
_WEEKDAYS = "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"
_FIRST_MONDAY = 4 * _DAY  # of 1970


@dataclass(frozen=True)
class Curve:
    """The partial dependence of every output on one group of columns."""

    kind: str  # number, category, date, weekday or hour
    at: HostArray  # each point's value, which for a category is its place
    labels: Sequence[str]  # of the categories or weekdays
    means: HostArray  # points × outputs


# A curve's kind, points and labels, and the group's values at each point.
_Path = tuple[str, HostArray, Sequence[str], Sequence[HostArray]]


def quantity(probe: Probe) -> str:
    """Say what the curves' means are of."""
    if probe.model.classifier:
        return "probability"
    return "prediction" if len(probe.scale) == 1 else "standardised prediction"


def curve(probe: Probe, count: int, group: Group) -> Curve | None:
    """Average over `count` rows. A date has up to three curves, and the widest is kept."""
    few = replace(probe, rows=probe.rows[:count])
    curves = [
        Curve(kind, at, labels, _means(few, group, values))
        for kind, at, labels, values in _paths(probe, few.rows, group)
        if len(at) > 1
    ]
    return max(curves, key=lambda each: each.means.var(axis=0).sum(), default=None)


def _means(probe: Probe, group: Group, values: Sequence[HostArray]) -> HostArray:
    answers = probe.predictions([(group, each) for each in values])
    if len(probe.scale) > 1:
        answers = (answers - probe.mean) / probe.scale
    return np.asarray(probe.shares @ answers)


def _paths(probe: Probe, rows: HostArray, group: Group) -> Iterator[_Path]:
    columns, sample = probe.raw.columns, probe.rows[:, list(group)]
    column, present = columns[group[0]], sample[~np.isnan(sample)]
    if len(group) > 1:
        common = np.argsort(-(sample > 0.5).sum(axis=0), kind="stable")[:_CATEGORIES]
        names = [columns[group[place]].name for place in common]
        yield "category", np.arange(len(names)), names, list(np.eye(len(group))[common])
    elif column.text:
        known = set(probe.model.levels.get(group[0], {}).values())
        ordered = (name for name, _ in Counter(column.categories()).most_common())
        names = list(islice((n for n in ordered if column.code(n) in known), _CATEGORIES))
        yield "category", np.arange(len(names)), names, [np.array(column.code(n)) for n in names]
    elif len(present) and column.kind == "date":
        yield from _date_paths(present, rows[:, list(group)])
    elif len(present):
        yield "number", (at := _quantiles(present)), (), list(at)


def _date_paths(present: HostArray, own: HostArray) -> Iterator[_Path]:
    """Move the date, the weekday and the hour apart, or each would show as noise in the others."""
    own, at = np.where(np.isnan(own), present[0], own), _quantiles(present)
    span = np.ptp(present)
    if cycle := next((period for period in (_WEEK, _DAY) if span > 8 * period), None):
        yield "date", at, (), [own + np.round((each - own) / cycle) * cycle for each in at]
        days = np.unique((present - _FIRST_MONDAY) % _WEEK // _DAY)
        monday = own - (own - _FIRST_MONDAY) % _WEEK + own % _DAY
        names = [_WEEKDAYS[int(day)] for day in days]
        yield "weekday", days, names, [monday + day * _DAY for day in days]
        hours = _quantiles(present % _DAY // _HOUR)
        yield "hour", hours, (), [own - own % _DAY + own % _HOUR + hour * _HOUR for hour in hours]
    else:
        yield "date", at, (), list(at)


def _quantiles(values: HostArray) -> HostArray:
    """Choose the values that several rows share, if the values are few, and else quantiles."""
    distinct, rows = np.unique(values, return_counts=True)
    if len(distinct) <= POINTS:
        return np.asarray(distinct[rows >= SEVERAL])
    return np.unique(quantiles(values, np.linspace(0.02, 0.98, POINTS)))
