"""A stored model, with what is needed to read new rows for it and to label its answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.data import unseen, words
from pipeline.data.features import MOST_CATEGORIES
from pipeline.data.parsing import frames
from pipeline.data.parsing.few_rows import FewRows
from pipeline.data.parsing.matching import Expected
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.model import groups
from pipeline.model.intervals import Intervals
from pipeline.model.model import Model
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.settings import Reading
from pipeline.store.models import ModelRecord
from pipeline.system.redaction import warn


@dataclass(frozen=True)
class Predictor:
    """A predictor works in float64, on blocks of the table whose columns are `expected`."""

    expected: Expected
    missing: Sequence[str] | None
    model: Model
    outputs: HostArray  # the classes, or the targets' names

    @classmethod
    def of(cls, record: ModelRecord) -> "Predictor":
        root, targets = record.model[""], tuple(record.targets)
        used, with_gaps = set(root.attrs["inputs"]), tuple(root.attrs["inputs_with_gaps"])
        forms = tuple(f if f.name in used else replace(f, kind="ignored") for f in record.forms)
        expected = Expected(forms, "the model", targets, others_allowed=True, with_gaps=with_gaps)
        return cls(
            expected, record.missing, groups.read(record.model, forms), root["outputs"].values
        )

    @cached_property
    def few_rows(self) -> FewRows:
        return FewRows(self.expected, self.missing, self.model.levels)

    @property
    def row_cells(self) -> int:
        """A bound on the values that one row becomes before the layer, and on its outputs."""
        categories = sum(min(len(codes), MOST_CATEGORIES) for codes in self.model.codes.values())
        return 2 * len(self.model.positions) + categories + len(self.outputs)

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that it needs. Some may serve only its intervals."""
        forms = self.expected.forms
        names = [forms[position].name for position in self.model.positions]
        return list(dict.fromkeys([*names, *(f.name for f in forms if f.kind != "ignored")]))

    @cached_property
    def labels(self) -> HostArray:
        """The classes in the type that their source gave them, if that type holds them all."""
        for form in self.expected.forms:
            if form.name in self.expected.targets and form.dtype:
                with suppress(ValueError, OverflowError):
                    typed = self.outputs.astype(form.dtype)
                    if self.outputs.dtype == object or typed.tolist() == self.outputs.tolist():
                        return typed
        # scikit-learn's metrics refuse the type in which Zarr gives text.
        return self.outputs.astype(object) if self.outputs.dtype.kind == "T" else self.outputs

    def read(self, given: Any, stacklevel: int) -> HostArray:
        """Make a block of a frame or a matrix, and warn of the categories that are new."""
        if (block := self.few_rows.read(given)) is not None:
            return block
        table = frames.table(given, Reading(missing=self.missing), self.expected)
        warn(*self.unseen(table), stacklevel=stacklevel + 1)
        return np.asarray(table.held)

    def unseen(self, table: Table) -> list[str]:
        """Give a note if the table has categories that the model does not tell apart."""
        levels, ids = dict(self.model.levels), []
        if (fallback := self.model.fallback) and fallback.position in levels:
            ids = unseen.names({fallback.position: levels.pop(fallback.position)}, table)
        new = {"as the average category": unseen.names(levels, table), "without their id": ids}
        told = "New to the model, and predicted {}: {}"
        return [told.format(how, words.listed(names)) for how, names in new.items() if names]

    def gaps(self, table: Table) -> list[str]:
        """Give a note if the table lacks values that the model reads."""
        used = map(table.columns.__getitem__, sorted(self.model.positions))
        gaps = [f"{column.name} ({column.gaps:,})" for column in used if column.gaps]
        note = f"Missing, and taken for the mean or the average category: {words.listed(gaps)}"
        return [note] * bool(gaps)

    def scores(self, block: Array) -> HostArray:
        """Map a block of rows to scores, before the link."""
        model = self.model.on(namespace(block)) if on_gpu(block) else self.model
        return to_host(model.scores(block))

    def linked(self, block: Array) -> HostArray:
        """Give rows × outputs: the values, or the probabilities."""
        return np.asarray(self.model.objective.linked(self.scores(block)))

    def predictions(self, block: Array) -> HostArray:
        """Give each row's label, or a column for each target."""
        if self.model.classifier:
            return np.asarray(self.labels[self.decided(self.scores(block))])
        return self.linked(block)

    def check_interval(self, level: float) -> Intervals:
        """Give the model's intervals, or else say why it has none at this level."""
        if self.model.classifier:
            raise InputError(
                "This model predicts classes, and intervals are for values. Use its probabilities."
            )
        if not (intervals := self.model.intervals):
            raise InputError(
                "This store lacks the held-back errors that intervals need. A replay keeps none, "
                "nor does a fit that passes through its training rows, has very few, or is from an "
                "earlier release. Run a fit of this release, with --overwrite or a new --out."
            )
        intervals.quantile(level)
        return intervals

    def bounds(
        self, block: HostArray, values: HostArray, level: float
    ) -> tuple[HostArray, HostArray]:
        """Give the lower and upper ends of the intervals round a block's predicted `values`."""
        self.check_interval(level)
        radii = self.model.radii(block, values, level)
        return values - radii, values + radii

    def decided(self, scores: HostArray) -> HostArray:
        """Find the position in `outputs` of the class that is predicted for each row."""
        assert self.model.classifier
        return np.asarray(self.model.classifier.votes(scores).argmax(axis=1))
