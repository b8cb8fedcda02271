"""Choose the trend's curves for a sample of rows, and lay them out as one linear model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from pipeline.data.features import PERIODS
from pipeline.numerics import pooling
from pipeline.numerics.arrays import HostArray
from pipeline.terms.trend.curves import TrendCurve
from pipeline.terms.trend.roles import Roles
from pipeline.terms.trend.time_scale import TimeScale

_YEAR_KNOTS, _YEAR_WAVES = 72, 8
_QUANTILES = np.array([0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995])
# An input's effect goes on beyond its range for this share of the range, and then stops.
_BEYOND = 0.5
_MOST_NUMBERS, _MOST_BENT, _MOST_CATEGORIES = 64, 32, 128


@dataclass(frozen=True)
class Effect:
    """An effect is a curve whose heights are `basis` @ coefficients, which share a variance."""

    curve: TrendCurve
    basis: HostArray | None = None  # None: the coefficients are the heights
    is_input: bool = False

    @property
    def size(self) -> int:
        return self.curve.size if self.basis is None else self.basis.shape[1]


@dataclass(frozen=True)
class CurveDesign:
    """The design's columns are those of the level, of its effects in turn, and a constant."""

    effects: Sequence[Effect]  # the level first
    sparse: scipy.sparse.csr_array
    dense: HostArray

    @classmethod
    def of(cls, rows: HostArray, y: HostArray, roles: Roles, scale: TimeScale) -> Self:
        effects = [
            Effect(scale.curve(roles.time, scale.knots)),
            *_categories(roles),
            *_cycles(roles, scale),
            *_numbers(rows, y, roles),
        ]
        effects.sort(key=lambda effect: effect.basis is not None)
        sparse = [each.curve.hats(rows) for each in effects if each.basis is None]
        dense = [each.curve.hats(rows) @ each.basis for each in effects if each.basis is not None]
        joined = scipy.sparse.hstack(sparse, "csr")
        joined.eliminate_zeros()
        return cls(effects, joined, np.column_stack([*dense, np.ones(len(rows))]))

    @property
    def owners(self) -> HostArray:
        """The number of each column's effect. The constant comes after the last."""
        return np.repeat(np.arange(len(self.effects) + 1), [*(e.size for e in self.effects), 1])

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, sparse=self.sparse[rows], dense=self.dense[rows])

    def __matmul__(self, coefficients: HostArray) -> HostArray:
        first, second = np.split(coefficients, [self.sparse.shape[1]])
        return np.asarray(self.sparse @ first + self.dense @ second)

    def gram(self, z: HostArray, weight: HostArray) -> HostArray:
        """Give [X z]ᵀ W [X z]."""
        root = weight[:, None] ** 0.5
        dense, sparse = np.c_[self.dense, z] * root, self.sparse.copy()
        sparse.data *= np.repeat(root, np.diff(sparse.indptr))
        cross = sparse.T @ dense
        return np.block([[(sparse.T @ sparse).toarray(), cross], [cross.T, dense.T @ dense]])

    def curves(self, coefficients: HostArray) -> list[TrendCurve]:
        """Give the curves their heights, from columns × scores. The level takes the constant."""
        owners, found = self.owners, []
        for number, effect in enumerate(self.effects):
            own, curve = coefficients[owners == number], effect.curve
            heights = own if effect.basis is None else effect.basis @ own
            heights = heights + coefficients[-1] * (number == 0)
            found.append(
                replace(curve, heights=heights.reshape(len(curve.codes), -1, own.shape[1]))
            )
        return found


def _cycles(roles: Roles, scale: TimeScale) -> Iterator[Effect]:
    held = roles.cycles

    def cycle(name: str, parts: int) -> TrendCurve:
        period = PERIODS[name]
        return TrendCurve(roles.time, np.linspace(0, period, parts + 1), scale.knots[-1], period)

    if "day" in held:
        yield Effect(cycle("day", 24))
    if "week" in held:
        yield Effect(cycle("week", 7 * 24 if "day" in held else 7))
    if "year" in held:
        numbers = np.arange(1, _YEAR_WAVES + 1)
        angles = np.linspace(0, 2 * np.pi, _YEAR_KNOTS + 1)[:, None] * numbers
        basis = np.c_[np.sin(angles) / numbers, np.cos(angles) / numbers]
        yield Effect(cycle("year", _YEAR_KNOTS), basis)


def _categories(roles: Roles) -> Iterator[Effect]:
    """Give an effect to the commonest categories, sharing the room among their columns."""
    room, columns = _MOST_CATEGORIES, sorted(roles.categories.items(), key=lambda c: len(c[1]))
    for done, (position, codes) in enumerate(columns):
        if len(kept := np.sort(codes[: room // (len(columns) - done)])):
            room -= len(kept)
            yield Effect(TrendCurve(roles.time, np.zeros(1), 0.0, by=position, codes=kept))


def _numbers(rows: HostArray, y: HostArray, roles: Roles) -> Iterator[Effect]:
    """Give each number a line and, if there are few, a line and a parabola in its rank."""
    positions, some = list(roles.numbers), slice(None, None, -(-len(rows) // 4096))
    if len(positions) > _MOST_NUMBERS:
        ranks = scipy.stats.rankdata(np.nan_to_num(rows[some][:, positions]), axis=0)
        ties = abs((ranks - ranks.mean(axis=0)).T @ y[some]).max(axis=1)
        positions = [positions[i] for i in np.sort(np.argsort(-ties)[:_MOST_NUMBERS])]
    for position in positions:
        if not len(values := (x := rows[some, position])[np.isfinite(x)]):
            continue
        marks = pooling.quantiles(values, _QUANTILES)
        if len(knots := np.unique(marks)) < 2:
            continue
        ranks = np.array([_QUANTILES[marks == knot].mean() for knot in knots]) - 0.5
        reach = _BEYOND * np.ptp(knots)
        knots, ranks = np.r_[knots[0] - reach, knots, knots[-1] + reach], np.pad(ranks, 1, "edge")
        basis = np.c_[(knots - knots[1]) / reach, ranks, ranks**2]
        basis = basis[:, : min(3, len(knots) - 3) if len(positions) <= _MOST_BENT else 1]
        curve = TrendCurve(position, knots, marks[len(marks) // 2])
        seen = curve.hats(rows[some]) @ basis
        yield Effect(curve, (basis - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-12), True)
