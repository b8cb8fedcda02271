"""Evaluate one model on a table that is held in memory, in this process."""

from typing import Any

from pipeline.data.parsing import frames
from pipeline.evaluating.labelled import LabelledColumns, LabelledRows
from pipeline.evaluating.new_rows import NewRows
from pipeline.evaluating.verdict import Verdict
from pipeline.model.predictor import Predictor
from pipeline.settings import Reading
from pipeline.store.models import ModelRecord
from pipeline.system.in_process import InProcess


def evaluated(
    record: ModelRecord, predictor: Predictor, table: Any, by: str | int | None
) -> dict[str, Any]:
    """Give the model's entry in the command's --json, with `rows`, `drift` and `notes`."""
    wanted = LabelledColumns.of(record, predictor.expected, frames.header(table), by)
    read = frames.table(table, Reading(missing=predictor.missing), wanted.expected)
    rows = NewRows(predictor.with_lags(read))
    verdict = Verdict.reached(
        InProcess(), [record], [LabelledRows.of(record, predictor, wanted, rows)]
    )
    (model,) = verdict.models
    return {
        "rows": verdict.rows,
        "unusable_rows": verdict.unusable_rows,
        **model.summary(verdict.slices),
        "drift": verdict.drift,
        "notes": [*verdict.notes, *model.notes],
    }
