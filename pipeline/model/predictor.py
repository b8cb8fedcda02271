"""A stored model, with what is needed to read new rows for it and to label its answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.data import profile, unseen, words
from pipeline.data.column import Column
from pipeline.data.features import MOST_CATEGORIES
from pipeline.data.history.lags import ROLE
from pipeline.data.parsing import frames
from pipeline.data.parsing.few_rows import FewRows
from pipeline.data.parsing.matching import Expected
from pipeline.data.table import Table
from pipeline.data.text.sampling import length_name
from pipeline.errors import InputError
from pipeline.model import groups
from pipeline.model.intervals import Intervals
from pipeline.model.model import Model
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.settings import Reading
from pipeline.store.model_groups import HISTORY
from pipeline.store.models import ModelRecord
from pipeline.system.redaction import warn
from pipeline.terms.offset import Offset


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
        optional = targets if HISTORY in record.model else ()
        read = used.union(optional) - {form.name for form in record.forms if form.role == ROLE}
        model = groups.read(record.model, record.forms)
        profiled = profile.column_names(record.dataset)
        # Drift compares the words of free text, even if only its repeats were learned.
        worded = {p for p, f in enumerate(record.forms) if length_name(f.name) in profiled}
        worded |= set(model.texts)
        forms = tuple(
            replace(form, kind=form.kind if form.name in read else "ignored", worded=p in worded)
            for p, form in enumerate(record.forms)
        )
        expected = Expected(forms, "the model", targets, True, with_gaps, optional)
        return cls(expected, record.missing, model, root["outputs"].values)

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
        read = [
            f.name for f in forms if f.kind != "ignored" and f.name not in self.expected.optional
        ]
        return [name for name in dict.fromkeys([*names, *read]) if name in read]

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

    @property
    def output_names(self) -> list[str]:
        """The classes or the targets, as they end the names of columns."""
        return [str(o).lower() if isinstance(o, bool) else str(o) for o in self.outputs.tolist()]

    def read(self, given: Any, stacklevel: int) -> tuple["Predictor", HostArray]:
        """Make a block of a frame or a matrix, with its predictor, and warn of what is new."""
        given = frames.as_pandas(given)
        if not self.model.history and (block := self.few_rows.read(given)) is not None:
            return self, block
        table = self.with_lags(frames.table(given, Reading(missing=self.missing), self.expected))
        warn(*self.unseen(table), *self._lacking_history(table), stacklevel=stacklevel + 1)
        return self.reading(table.columns), np.asarray(table.held)

    def reading(self, columns: Sequence[Column]) -> "Predictor":
        """Give the same predictor for the rows of a table, in whose lexicons their words are."""
        return replace(self, model=self.model.reading(columns)) if self.model.texts else self

    def with_lags(self, table: Table) -> Table:
        """Fill in the lags of new rows, if the model takes any."""
        return self.model.history.filled(table) if self.model.history else table

    def unseen(self, table: Table) -> list[str]:
        """Give a note if the table has categories that the model does not tell apart."""
        levels = {p: own for p, own in self.model.levels.items() if p not in self.model.texts}
        ids = []
        if (fallback := self.model.fallback) and fallback.position in levels:
            ids = unseen.names({fallback.position: levels.pop(fallback.position)}, table)
        new = {"as the average category": unseen.names(levels, table), "without their id": ids}
        told = "New to the model, and predicted {}: {}"
        return [told.format(how, words.listed(names)) for how, names in new.items() if names]

    def gaps(self, table: Table) -> list[str]:
        """Give a note if the table lacks values that the model reads."""
        read = set(self.model.positions) - set(Offset.among(self.model.terms).positions)
        used = map(table.columns.__getitem__, sorted(read))
        gaps = [
            f"{column.name} ({column.gaps:,})"
            for column in used
            if column.gaps and column.role != ROLE
        ]
        note = f"Missing, and taken for the mean or the average category: {words.listed(gaps)}"
        return [note] * bool(gaps) + self._lacking_history(table)

    def _lacking_history(self, table: Table) -> list[str]:
        history = self.model.history
        if not (history and (rows := table.columns[history.lags.inputs.stop].gaps)):
            return []
        return [
            f"Rows predicted without lags, and so less well: {rows:,}. They lie more than "
            f"{history.lags.horizon} ahead of their series' known targets, or have too few before "
            "them. Add the earlier rows with their targets, or fit with a longer horizon."
        ]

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
        if len(getattr(self.model.objective, "levels", ())) > 1:
            raise InputError(
                "This model predicts several quantiles. Take two of them as an interval's ends."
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
        ends = self.model.bounds(block, values, level)
        return ends[:, 0], ends[:, 1]

    def decided(self, scores: HostArray) -> HostArray:
        """Find the position in `outputs` of the class that is predicted for each row."""
        assert self.model.classifier
        return np.asarray(self.model.classifier.votes(scores).argmax(axis=1))
