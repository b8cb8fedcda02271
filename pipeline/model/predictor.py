"""A stored model, with what is needed to read new rows for it and to label its answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
import xarray as xr

from pipeline.objectives.calibration import Calibration
from pipeline.data import unseen, words
from pipeline.data.column import Form
from pipeline.data.features import MOST_CATEGORIES
from pipeline.data.parsing.few_rows import FewRows
from pipeline.data.parsing.matching import Expected
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.model import routed
from pipeline.model.model import Model
from pipeline.terms.dense.term import Dense
from pipeline.terms.grids.term import Blend
from pipeline.model.intervals import Intervals
from pipeline.model.links import Link
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.store import models
from pipeline.system.storage import Place

_NAMING = ("feature_column", "grid_source_column", "time_column")


@dataclass(frozen=True)
class Predictor:
    """It works in float64, on blocks of the table whose columns are `expected`."""

    expected: Expected
    missing: Sequence[str] | None
    model: Model
    outputs: HostArray  # the classes, or the targets' names
    # Where each expected column stands in the blocks, if they have another order.
    places: tuple[int, ...] | None = None
    intervals: Intervals | None = None
    fallback_intervals: Intervals | None = None  # for rows with a new id, if they are routed

    @classmethod
    def stored(cls, path: Place, step: str | None) -> tuple[str, "Predictor"]:
        """Open that step's model, or else the first in the store. Returns the step's name too."""
        name, record = models.read(path, step)
        return name, cls.of(*record)

    @classmethod
    def of(
        cls,
        step: xr.Dataset,
        forms: Sequence[Form],
        targets: Sequence[str],
        missing: Sequence[str] | None,
    ) -> "Predictor":
        used = {name for v in _NAMING if v in step for name in step[v].values.tolist()}
        fallback = None
        if "fallback" in step.attrs:
            fallback = cls.of(routed.stored_fallback(step), forms, targets, missing)
            used |= {*fallback.inputs, step.attrs["fallback"]["column"]}
        if lacking := used - {form.name for form in forms}:
            raise InputError(
                f"The model takes {min(lacking)!r}, which no table has. Fit without noise_inputs."
            )
        needed = tuple(f if f.name in used else replace(f, kind="ignored") for f in forms)
        dense, link, calibration = Dense.stored(step, needed), None, None
        if "calibration_slope" in step:
            calibration = Calibration(
                step["calibration_slope"].values, step["calibration_bias"].values
            )
        if name := step.attrs.get("link"):
            weights = step["class_weight"].values if "class_weight" in step else None
            link = Link(name, calibration, weights)
        features = dense.preprocessing.features
        known = unseen.known_categories(features, dense.preprocessing.means)
        with_gaps = tuple(features.sources[features.parts == "missing"])
        expected = Expected(
            needed, "the model", tuple(targets), others_allowed=True, with_gaps=with_gaps
        )
        model = Model((dense,), link, known)
        if "grid_beta" in step:
            model = Blend.stored(step, needed).joined_to(model)
        if "leaves" in step.attrs:
            from pipeline.model.served import ServedLearner  # only a replay needs its loops

            model = ServedLearner.stored(step, needed).model()
        intervals = Intervals.stored(step, features) if "interval_scores" in step else None
        if fallback:
            model = routed.stored(step, needed, model, fallback.model).model()
        beside = fallback.intervals if fallback else None
        return cls(expected, missing, model, step["output"].values, None, intervals, beside)

    @property
    def _route(self) -> routed.Routed | None:
        return term if isinstance(term := self.model.terms[0], routed.Routed) else None

    @cached_property
    def few_rows(self) -> FewRows:
        return FewRows(self.expected, self.missing, self.model.codes)

    @property
    def link(self) -> str | None:
        """The name of what turns scores into probabilities, or None for regression."""
        return self.model.link.name if self.model.link else None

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

    def unseen(self, table: Table) -> list[str]:
        """Give a note if the table has categories that the model does not tell apart."""
        codes, table, ids = dict(self.model.codes), self._arranged(table), []
        if self._route and self._route.position in codes:
            ids = unseen.names({self._route.position: codes.pop(self._route.position)}, table)
        new = {"as the average category": unseen.names(codes, table), "without their id": ids}
        told = "New to the model, and predicted {}: {}"
        return [told.format(how, words.listed(names)) for how, names in new.items() if names]

    def gaps(self, table: Table) -> list[str]:
        """Give a note if the table lacks values that the model reads."""
        used = map(self._arranged(table).columns.__getitem__, sorted(self.model.positions))
        gaps = [f"{column.name} ({column.gaps:,})" for column in used if column.gaps]
        note = f"Missing, and taken for the mean or the average category: {words.listed(gaps)}"
        return [note] * bool(gaps)

    def scores(self, block: Array) -> HostArray:
        """Map a block of rows to rows × outputs, before the link."""
        model = self.model.on(namespace(block)) if on_gpu(block) else self.model
        return to_host(model.scores(self._in_order(block)))

    def check_interval(self, level: float) -> Intervals:
        """Give the model's intervals, or else say why it has none at this level."""
        if self.link:
            raise InputError(
                "This model predicts classes, and intervals are for values. Use its probabilities."
            )
        if not self.intervals:
            raise InputError(
                "This store lacks the held-back errors that intervals need. A replay keeps none, "
                "nor does a fit that passes through its training rows, has very few, or is from an "
                "earlier release. Run a fit of this release, with --overwrite or a new --out."
            )
        self.intervals.quantile(level)
        return self.intervals

    def bounds(self, block: Array, scores: HostArray, level: float) -> tuple[HostArray, HostArray]:
        """Give the lower and upper ends of the intervals round a block's `scores`."""
        rows = to_host(self._in_order(block))
        radii = self.check_interval(level).radii(rows, scores, level)
        if self._route and self.fallback_intervals and (new := ~self._route.knows(rows)).any():
            radii[new] = self.fallback_intervals.radii(rows[new], scores[new], level)
        return scores - radii, scores + radii

    def decided(self, scores: HostArray) -> HostArray:
        """Find the position in `outputs` of the class that is predicted for each row."""
        assert self.model.link
        return np.asarray(self.model.link.votes(scores).argmax(axis=1))

    def predictions(self, scores: HostArray) -> HostArray:
        """Give each row's label, or a column for each target."""
        return self.labels[self.decided(scores)] if self.link else scores

    def probabilities(self, scores: HostArray) -> HostArray:
        assert self.model.link
        return np.asarray(scipy.special.softmax(self.model.link.logits(scores), axis=1))

    def _in_order(self, block: Array) -> Array:
        return block.take(namespace(block).asarray(self.places), axis=1) if self.places else block

    def _arranged(self, table: Table) -> Table:
        return Table(tuple(table.columns[place] for place in self.places)) if self.places else table
