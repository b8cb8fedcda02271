"""Predict new rows, and write them in order. Only a few blocks are held at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cluster.workers import Workers
from pipeline.data.cache import inventory
from pipeline.data.parsing.carried import CarriedColumns
from pipeline.data.sources.source import Origin
from pipeline.data.table import Table, cut
from pipeline.errors import InputError
from pipeline.evaluating import drift
from pipeline.evaluating.new_rows import NewRows
from pipeline.jobs.stored_step import StoredStep, ingested
from pipeline.model.explainer import Explainer
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray, library
from pipeline.store import writers, zarr_tree
from pipeline.system import console, storage
from pipeline.system.storage import Place

_BLOCK_CELLS = 2**22
_EXPLAINING = 30  # takes about so many times the work of predicting


def check_free(out: Place, origin: Origin, overwrite: bool) -> None:
    """Refuse an output path of an unknown format, or one whose contents would be lost."""
    writers.writer(Path(out.name))
    zarr_tree.check_outside_stores(out)
    own = storage.system(out)[1]
    if any(own in (file.path, Path(file.path).resolve().as_posix()) for file in origin.files):
        raise InputError(f"{out} is one of the input's files. Choose another --out.")
    if storage.is_folder(out) and not zarr_tree.is_marked(out, writers.ZARR_MARK):
        raise InputError(f"{out} is a folder of something else. Choose another --out.")
    if storage.exists(out) and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")


def predicted(
    step: StoredStep,
    origin: Origin,
    keep: Sequence[str],
    level: float | None,
    explainer: Explainer | None,
    workers: Workers,
    cache: Place,
    out: Place,
) -> dict[str, Any]:
    """Write the predictions beside the columns to `keep`, and give what --json prints.

    With a `level`, each prediction gets an interval, and with an `explainer` its contributions.
    """
    predictor, origin = step.predictor, step.reading(origin)
    console.say(f"Predicting {origin.name} with the model of step {step.step!r}")
    carried = CarriedColumns(origin, predictor.expected, keep) if keep else None
    with inventory.in_use(cache), inventory.scratch(cache) as scratch:
        rows, notes = ingested(origin, predictor, predictor.expected, scratch, workers)
        for note in [*notes, *_doubts(predictor, Table(tuple(rows.columns)), level)]:
            console.say(note)
        schema, count = _schema(predictor, carried, level, explainer), rows.table.rows
        with storage.draft_of(out) as draft:
            tables = (
                _tables(step, rows, carried, level, explainer, workers, schema) if count else ()
            )
            writers.writer(draft)(draft, schema, tables)
            storage.publish(draft, out)
        moved = drift.measured(workers.runner("predict"), step.record, rows) if count else {}
    for note in drift.notes(moved):
        console.say(note)
    summary = {"out": str(out), "rows": count, "step": step.step, "synthetic": origin.synthetic}
    return summary | {"drift": moved}


def _doubts(predictor: Predictor, table: Table, level: float | None) -> Iterator[str]:
    yield from (*predictor.unseen(table), *predictor.gaps(table))
    if (classifier := predictor.model.classifier) and not classifier.is_calibrated:
        yield (
            "These probabilities are not calibrated. Those of a fit are, if it may get "
            "grids or has probabilities=true."
        )
    if level:
        yield from predictor.check_interval(level).notes(level)


def _schema(
    predictor: Predictor,
    carried: CarriedColumns | None,
    level: float | None,
    explainer: Explainer | None,
) -> pa.Schema:
    none = np.zeros((0, predictor.model.objective.width))
    empty = _columns(predictor, none, *(none, none) if level else ())
    empty |= dict.fromkeys(explainer.names if explainer else (), pa.array([], pa.float64()))
    empty |= dict.fromkeys(explainer.word_names if explainer else (), pa.array([], pa.string()))
    kept = list(carried.schema) if carried else []
    if taken := [field.name for field in kept if field.name in empty]:
        raise InputError(f"The output has its own {taken[0]!r}. Leave it out of --keep.")
    own = [pa.field(name, array.type, nullable=False) for name, array in empty.items()]
    return pa.schema(kept + own)


def _tables(
    step: StoredStep,
    rows: NewRows,
    carried: CarriedColumns | None,
    level: float | None,
    explainer: Explainer | None,
    workers: Workers,
    schema: pa.Schema,
) -> Iterator[pa.Table]:
    predictor, table = step.predictor.reading(rows.columns), rows.table
    workers.expect(step.work(table.rows) * (_EXPLAINING if explainer else 1), table)
    cells = predictor.row_cells + (len(explainer.names) if explainer else 0)
    size = min(table.chunk_rows, max(1, _BLOCK_CELLS // cells))
    blocks = cut(range(table.rows), size)
    shared = predictor, rows.bare(), workers.gpu, level, bool(explainer)
    with console.progress("predict", table.rows) as advance:
        answers = workers.runner("predict").ordered("rows", _answers, blocks, *shared)
        for scores, parts, named, *ends in answers:
            kept = carried.take(len(scores)).columns if carried else []
            own = _columns(predictor, scores, *ends).values()
            yield pa.table([*kept, *own, *map(pa.array, [*parts.T, *named.T])], schema=schema)
            advance(len(scores))


def _answers(
    predictor: Predictor, rows: NewRows, gpu: bool, level: float | None, explain: bool, span: range
) -> list[HostArray]:
    """Give a block's scores, its contributions, its words, and the ends of any intervals."""
    block = rows.read(span)
    scores = predictor.scores(library(gpu).asarray(block))
    parts = [scores[:, :0]] * 2
    if explain:
        parts = [Explainer(predictor).values(block), Explainer(predictor).words(block)]
    if not level:
        return [scores, *parts]
    values = predictor.model.objective.linked(scores)
    return [scores, *parts, *predictor.bounds(block, values, level)]


def _columns(predictor: Predictor, scores: HostArray, *ends: HostArray) -> dict[str, pa.Array]:
    """Make the output's columns from scores, and any intervals' ends, of shape (rows, outputs)."""
    outputs, columns = predictor.outputs.tolist(), (predictor.model.objective.linked(scores), *ends)
    if not predictor.model.classifier:
        return {
            f"{kind}_{name}" if outputs[1:] else kind: pa.array(values[:, place])
            for place, name in enumerate(outputs)
            for kind, values in zip(("prediction", "lower", "upper"), columns, strict=False)
        }
    names = [f"probability_{name}" for name in predictor.output_names]
    shares = dict(zip(names, map(pa.array, columns[0].T), strict=True))
    return {"prediction": pa.array(predictor.labels).take(predictor.decided(scores)), **shares}
