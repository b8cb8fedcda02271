"""Bind a stored model to new rows that have its target, and read their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.data import words
from pipeline.data.column import Column, Form
from pipeline.data.parsing import integers
from pipeline.data.parsing.formats.reader import Header
from pipeline.data.parsing.matching import Expected, names_in
from pipeline.data.problem import weights_in
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.evaluating.new_rows import NewRows
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray, library
from pipeline.scoring import two_classes
from pipeline.scoring.two_classes import Margins
from pipeline.store.models import ModelRecord, Provenance
from pipeline.terms import choosing
from pipeline.terms.offset import Offset

# A replay scores a class that it never met at -inf, which no sum of losses could hold. This
# stands in for it: the logarithm of the least probability that scikit-learn's log loss allows.
_NEVER = float(np.log(np.finfo(float).eps))


@dataclass(frozen=True)
class LabelledColumns:
    """These are the columns to read for a model: its inputs, and these places among its forms."""

    expected: Expected
    targets: tuple[int, ...]
    weight: int | None
    groups: int | None
    by: int | None

    @classmethod
    def of(
        cls, record: ModelRecord, inputs: Expected, header: Header, by: str | int | None = None
    ) -> "LabelledColumns":
        """Add to the inputs the targets, the column `by`, and the weights and groups if given."""
        names, forms = names_in(header, inputs), list(inputs.forms)
        known = [form.name for form in forms]
        places = words.found(names, known)

        def read(name: str | None) -> int | None:
            if name is None or places[position := known.index(name)] is None:
                return None
            stored = record.forms[position]
            forms[position] = replace(stored, kind="empty") if stored.kind == "ignored" else stored
            return position

        if lacking := [name for name in record.targets if read(name) is None]:
            raise InputError(
                f"The data lacks the model's target {lacking[0]!r}. Its columns are "
                f"{words.listed(names, 40)}. Add or rename it, or use predict."
            )
        position = None
        if by is not None and (place := words.position(names, by, "--by", header.added)) in places:
            position = read(known[places.index(place)])
        elif by is not None:
            position = len(forms)
            forms.append(Form(names[place], "empty"))
        trained = record.provenance
        beside = read(trained.weight), read(trained.groups), position
        targets = [known.index(name) for name in _target_names(record)]
        return cls(replace(inputs, forms=tuple(forms)), tuple(targets), *beside)


@dataclass(frozen=True)
class ScoredRows:
    """These are a model's scores for some rows, before its link, with what the rows say is true."""

    scores: HostArray  # rows × outputs
    offsets: HostArray  # rows × 1: the part of the scores that the rows gave
    y: HostArray  # rows × outputs, where a class is 0s with one 1. NaN if the row has no target
    weights: HostArray | None

    def __getitem__(self, rows: HostArray) -> "ScoredRows":
        weights = None if self.weights is None else self.weights[rows]
        return ScoredRows(self.scores[rows], self.offsets[rows], self.y[rows], weights)

    @property
    def usable(self) -> HostArray:
        lacking = np.isnan(self.y).any(axis=1)
        return np.asarray(~(lacking if self.weights is None else lacking | ~(self.weights > 0)))


@dataclass(frozen=True)
class LabelledRows:
    """These are labelled rows, with the model for which they were read."""

    predictor: Predictor
    rows: NewRows
    wanted: LabelledColumns
    codes: HostArray | None  # of the classes, in the order of the model's outputs
    margins: Margins | None
    long: tuple[int, ...]  # the columns whose whole numbers are told apart only by their codes

    @classmethod
    def of(
        cls, record: ModelRecord, predictor: Predictor, wanted: LabelledColumns, rows: NewRows
    ) -> "LabelledRows":
        """Refuse rows that have no labels, or a class that the model does not know."""
        columns, codes, margins = rows.columns, None, None
        for target in (columns[position] for position in wanted.targets):
            if target.gaps == rows.table.rows:
                raise InputError(
                    f"No row has a value of the target {target.name!r}. Give labelled rows."
                )
        if classifier := predictor.model.classifier:
            codes, shares = _classes(columns[wanted.targets[0]], predictor.outputs.tolist())
            positive = two_classes.positive_of(record.dataset)
            prior = (
                record.dataset["target_mean"].values if "target_mean" in record.dataset else shares
            )
            margins = Margins(classifier, positive, float(prior[positive]))
        long = tuple(position for position, column in enumerate(columns) if column.long)
        return cls(predictor.reading(columns), rows, wanted, codes, margins, long)

    def notes(self, trained: Provenance) -> Iterator[str]:
        table = Table(tuple(column.discreet(self.rows.table.rows) for column in self.rows.columns))
        yield from (*self.predictor.unseen(table), *self.predictor.gaps(table))
        if trained.weight and self.wanted.weight is None:
            yield f"No figure is weighted, as the data lacks the weights {trained.weight!r}."

    def read(self, block: range, gpu: bool) -> tuple[ScoredRows, HostArray]:
        """Predict a block. Also give its rows, with a code for each long whole number."""
        rows = exact = self.rows.read(block)
        if self.long:
            exact = self.rows.table.coded(self.long).read(block)
        model, targets = self.predictor.model, self.wanted.targets
        forms, weight = self.wanted.expected.forms, self.wanted.weight
        weights = None if weight is None else weights_in(rows, forms, weight)
        given, y = Offset.among(model.terms), (rows if self.codes is None else exact)[:, targets]
        if self.codes is not None:
            y = np.where(np.isnan(y), y, y == self.codes)
        # As in a fit, a row without its exposure or its offset is left out.
        unused = np.asarray(np.isnan(rows[:, given.positions]).any(axis=1))
        unused |= False if weights is None else ~(weights > 0)
        allowed = choosing.domain(model.objective, targets, given.exposure)
        allowed.check(rows, ~unused, forms, lambda row: str(row + 1), block.start)
        y = np.where(unused[:, None], np.nan, y) + np.zeros(model.objective.outputs)
        rows = given.ignored_in(rows, unused)
        scores = self.predictor.scores(library(gpu).asarray(rows))
        scores = np.where(np.isneginf(scores), _NEVER, scores)
        return ScoredRows(scores, model.offsets(rows), y, weights), exact


def _target_names(record: ModelRecord) -> Sequence[str]:
    """List the targets in the order of the model's outputs, which need not be the table's."""
    return record.targets if len(record.targets) == 1 else record.dataset["output"].values.tolist()


def _classes(target: Column, labels: Sequence[Any]) -> tuple[HostArray, HostArray]:
    """Give the code of each of the model's classes, and about its share of the new rows."""
    counts = dict.fromkeys(map(target.held_as, labels), 0)
    known = f"The model's classes are {words.listed(labels, 20)}."
    if (found := target.counts()) is None:
        raise InputError(f"The target {target.name!r} has too many values for classes. {known}")
    for value, count in found.items():
        if not (target.text or target.long) and abs(value) >= integers.EXACT:
            raise InputError(
                f"The classes in {target.name!r} have too many digits to be told apart here. "
                "Save the rows, and use pipeline.evaluate."
            )
        if (code := target.held_as(value)) not in counts:
            word = value if target.text else str(value).removesuffix(".0")
            raise InputError(
                f"The target {target.name!r} has the unknown class {word!r}, in {count:,} of its "
                f"rows. {known} Correct or remove those rows, or fit again with that class."
            )
        counts[code] += count
    sizes = np.array(list(counts.values())) + 1  # generated data lists its classes without counts
    return np.array(list(counts)), sizes / sizes.sum()
