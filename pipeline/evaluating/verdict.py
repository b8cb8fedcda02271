"""Evaluate stored models on the same labelled rows, and gather all that was found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from pipeline.data import words
from pipeline.errors import InputError
from pipeline.evaluating import drift, figures, paired
from pipeline.evaluating.figures import TargetStatistics
from pipeline.evaluating.labelled import LabelledRows
from pipeline.evaluating.score_pass import PartScores, ScorePass
from pipeline.evaluating.slices import Slices
from pipeline.scoring import two_classes
from pipeline.scoring.scores import Score
from pipeline.store.models import ModelRecord
from pipeline.system.passes import Passes

_OWN_BASELINE = (
    "The baseline is the mean or the commonest class of these rows, as the store lacks those of "
    "its training rows."
)
_OTHER_POSITIVES = (
    "The models' positive classes differ ({}), so their average precisions and working points "
    "cannot be compared. To compare those, fit them with the same positive."
)


@dataclass(frozen=True)
class ModelVerdict:
    """This is all that was found about one model."""

    scores: PartScores
    whole: Score
    statistics: TargetStatistics
    arrays: xr.Dataset
    notes: Sequence[str]

    @classmethod
    def of(cls, record: ModelRecord, labelled: LabelledRows, scores: PartScores) -> "ModelVerdict":
        model, (whole,) = record.dataset, scores.whole
        if whole is None:
            raise InputError("No row has all of its targets and its weight. Give labelled rows.")
        notes = [*labelled.notes(record.provenance)]
        notes += [_OWN_BASELINE] * (figures.training(model, "mean") is None)
        arrays = figures.arrays(model, whole, labelled.margins)
        return cls(scores, whole, TargetStatistics.of(model, whole), arrays, notes)

    def figures(self) -> dict[str, float]:
        return self.statistics.figures(self.whole)

    @property
    def positive(self) -> Any:
        return two_classes.positive_label(self.arrays)

    def summary(self, slices: Slices | None) -> dict[str, Any]:
        """Give the model's entry in --json."""
        found = figures.plain(self.figures())
        if points := two_classes.working_points(self.arrays):
            found |= {"positive": self.positive, **points}
        if slices:
            found["by"] = [
                {"value": value, "rows": score.main.rows}
                | figures.plain(self.statistics.figures(score))
                for value, score in zip(slices.values, self.scores.slices, strict=True)
                if score
            ]
        return found

    def minus(self, first: "ModelVerdict") -> dict[str, dict[str, float | None]]:
        """Give the `difference` in each metric from another model, between `low` and `high`."""
        own, other = self.figures(), first.figures()
        names = [name for name in own if name in other and name not in figures.UNCOMPARED]
        if "auc" in names and self.positive != first.positive:
            names = [name for name in names if not name.endswith("average_precision")]
        pairs = list(zip(self._without_each_lot(), first._without_each_lot(), strict=True))

        def interval(name: str) -> dict[str, float]:
            middle = own[name] - other[name]
            half = paired.half_width([ours[name] - theirs[name] for ours, theirs in pairs])
            return {"difference": middle, "low": middle - half, "high": middle + half}

        return {name: figures.plain(interval(name)) for name in names}

    def _without_each_lot(self) -> Iterator[dict[str, float]]:
        return map(self.statistics.figures, paired.leaving_out_each(self.scores.lots))


@dataclass(frozen=True)
class Verdict:
    """A verdict has each model's results, and the drift from the first one's training rows."""

    models: Sequence[ModelVerdict]
    slices: Slices | None
    unusable_rows: int
    drift: dict[str, dict[str, Any]]
    notes: Sequence[str]

    @classmethod
    def reached(
        cls,
        passes: Passes,
        records: Sequence[ModelRecord],
        models: Sequence[LabelledRows],
        gpu: bool = False,
    ) -> "Verdict":
        first, slices = models[0], None
        if (by := first.wanted.by) is not None:
            classes = max(len(m.codes) if m.codes is not None else 0 for m in models)
            slices = Slices.of(first.rows.columns[by], by, classes)
        means = [figures.training(record.dataset, "mean") for record in records]
        scores = ScorePass(models, means, slices, gpu).run(passes)
        found = [ModelVerdict.of(*each) for each in zip(records, models, scores, strict=True)]
        moved = drift.measured(passes, records[0], first.rows)
        unusable = first.rows.table.rows - found[0].whole.main.rows
        notes = [f"Rows left out, as they have no target or weight: {unusable:,}."] * bool(unusable)
        if all("auc" in each.figures() for each in found) and len({m.positive for m in found}) > 1:
            notes.append(_OTHER_POSITIVES.format(words.listed([repr(m.positive) for m in found])))
        notes += drift.caveat(records[0].dataset, moved)
        return cls(found, slices, unusable, moved, notes)

    @property
    def rows(self) -> int:
        """The number of rows that were scored."""
        return int(self.models[0].whole.main.rows)
