"""Predict a row whose category the model never saw as the average over those that it did see.

Such a row has 0 in all of its column's features. No training row lay there, so a nonlinear model
may give anything, and it may at the features' means too. Only the known categories are safe.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.data.features import MOST_CATEGORIES, Features
from pipeline.data.table import Table
from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace, to_host
from pipeline.numerics.seeds import generator

# Where several columns together have more combinations than this, so many are sampled.
MOST_COMBINATIONS = 256
_STANDING_IN = 0.05  # of the rows
_BATCH_CELLS = 2**21
_FEW_ROWS = 32  # for these, a set is quicker than NumPy


@dataclass(frozen=True)
class KnownCategories:
    """These are one column's categories that have a feature, and their shares of the rows."""

    position: int  # in the table
    codes: HostArray
    shares: HostArray
    knows_gaps: bool

    def lacks(self, block: Array) -> Array:
        """Whether each row has a value that no training row had."""
        xp, values = namespace(block), block[:, self.position]
        if xp is np and len(values) <= _FEW_ROWS:
            known, gaps = self._code_set, self.knows_gaps
            return np.array([not (v in known or (gaps and v != v)) for v in values.tolist()], bool)
        return ~(xp.isin(values, kept_on(xp, self.codes)) | (xp.isnan(values) & self.knows_gaps))

    @cached_property
    def _code_set(self) -> frozenset[float]:
        return frozenset(self.codes.tolist())

    def evenly(self) -> HostArray:
        """Draw `MOST_COMBINATIONS` codes, each about as often as its share says."""
        levels = (np.arange(MOST_COMBINATIONS) + 0.5) / MOST_COMBINATIONS
        return np.asarray(self.codes[np.searchsorted(self.shares.cumsum(), levels)])


def known_categories(features: Features, means: HostArray) -> list[KnownCategories]:
    """List the text columns in which a category can be new to a model with these features.

    `means` are the features' training means. Where a replay kept none, categories count alike.
    """
    found, is_category = [], features.parts == "category"
    for position in np.unique(features.column[is_category]).tolist():
        own = features.column == position
        shares = np.maximum(means[own & is_category], 1e-12)
        # Categories too rare for a feature also have all 0s, and then stand in for the new ones.
        rare = 1 - means[own].sum()
        if rare > 1e-6 if 2 * len(shares) > MOST_CATEGORIES else _STANDING_IN < rare < 1:
            continue
        codes, gaps = features.code[own & is_category], bool((own & ~is_category).any())
        found.append(KnownCategories(position, codes, shares / shares.sum(), gaps))
    return found


def names(levels: Mapping[int, Mapping[str, float]], table: Table) -> list[str]:
    """List, as column=category, the table's categories that are not among these levels."""
    found = []
    for position in sorted(levels):
        column, known = table.columns[position], set(levels[position].values())
        new = {word: n for word, n in column.categories().items() if column.code(word) not in known}
        found += [f"{column.name}={word}" for word, rows in new.items() if rows >= column.fewest]
        if rare := sum(rows < column.fewest for rows in new.values()):
            found.append(f"{column.name} ({rare:,} with under {column.fewest} rows)")
    return found


def averaged(
    outputs: Callable[[Array], Array], block: Array, columns: Sequence[KnownCategories]
) -> Array:
    """Compute `outputs(block)`, with each unseen category averaged over the known ones."""
    xp, result = namespace(block), outputs(block)
    if not columns or not (marks := xp.concatenate([c.lacks(block) for c in columns])).any():
        return result
    lacking = to_host(marks).reshape(len(columns), -1).T
    affected = np.flatnonzero(lacking.any(axis=1))
    patterns, which = np.unique(lacking[affected], axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        unseen = list(itertools.compress(columns, pattern))
        codes, shares = map(xp.asarray, _combinations(unseen))
        rows = affected[which.ravel() == number]
        width = block.shape[1] + sum(len(column.codes) for column in columns) + result.shape[1]
        size = max(1, _BATCH_CELLS // (len(shares) * width))
        for start in range(0, len(rows), size):
            some = xp.asarray(rows[start : start + size])
            copies = block[some][:, None] + xp.zeros((len(shares), 1))
            for place, column in enumerate(unseen):
                copies[:, :, column.position] = codes[:, place]
            each = outputs(copies.reshape(-1, block.shape[1])).reshape(len(some), len(shares), -1)
            result[some] = (each * shares[:, None]).sum(axis=1)
    return result


def orders(columns: int) -> HostArray:
    """Give a row for the first, second and later columns that a row lacks: its draws' order."""
    rng = generator(0, "unseen categories")
    return np.array([rng.permutation(MOST_COMBINATIONS) for _ in range(columns)])


def _combinations(columns: Sequence[KnownCategories]) -> tuple[HostArray, HostArray]:
    """Choose codes (combinations × columns) and their weights: all, or a Latin hypercube."""
    if math.prod(len(column.codes) for column in columns) <= MOST_COMBINATIONS:
        codes = np.meshgrid(*(column.codes for column in columns), indexing="ij")
        shares = np.meshgrid(*(column.shares for column in columns), indexing="ij")
        return np.stack(codes, -1).reshape(-1, len(columns)), np.prod(shares, axis=0).ravel()
    drawn = [c.evenly()[order] for c, order in zip(columns, orders(len(columns)), strict=True)]
    return np.column_stack(drawn), np.full(MOST_COMBINATIONS, 1 / MOST_COMBINATIONS)
