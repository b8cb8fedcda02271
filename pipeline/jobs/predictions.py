"""Predict new rows, and write them in order. Only a few blocks are held at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.cluster.workers import Workers
from pipeline.data.cache import inventory
from pipeline.data.cache.ingest import Spread
from pipeline.data.parsing.carried import CarriedColumns
from pipeline.data.parsing.formats.reader import Header
from pipeline.data.parsing.matching import matched
from pipeline.data.sources import source
from pipeline.data.sources.source import Origin
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.jobs import work
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray, library
from pipeline.store import writers, zarr_tree
from pipeline.system import console, storage
from pipeline.system.storage import Place

_BLOCK_CELLS = 2**22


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


@dataclass(frozen=True)
class Predictions:
    """A stored model is paired here with ingested new rows, and the columns to carry along."""

    predictor: Predictor
    table: Table
    carried: CarriedColumns | None

    @classmethod
    @contextmanager
    def planned(
        cls, predictor: Predictor, origin: Origin, keep: Sequence[str], cache: Place, spread: Spread
    ) -> Iterator["Predictions"]:
        """Ingest the new rows into a scratch folder, and remark on any that are unusual.

        New rows are seldom read twice, so they do not stay in the cache.
        """
        if origin.reading.missing is None:
            origin = replace(origin, reading=replace(origin.reading, missing=predictor.missing))
        carried = CarriedColumns(origin, predictor.expected, keep) if keep else None
        with inventory.in_use(cache), inventory.scratch(cache) as scratch:
            read = source.ingested(origin, scratch, spread, predictor.expected)
            table = read.table
            if origin.synthetic:
                places = matched(Header(tuple(table.names)), predictor.expected)
                predictor = replace(predictor, places=tuple(place or 0 for place in places))
            for note in [*read.notes, *predictor.unseen(table), *predictor.gaps(table)]:
                console.say(note)
            if (classifier := predictor.model.classifier) and not classifier.is_calibrated:
                console.say(
                    "These probabilities are not calibrated. Those of a fit are, if it may get "
                    "grids or has probabilities=true."
                )
            yield cls(predictor, table, carried)

    def write(self, workers: Workers, out: Place, level: float | None = None) -> None:
        """Predict every row on the workers, and publish the file at `out` once it is whole.

        With a `level`, each prediction gets an interval.
        """
        for note in self.predictor.check_interval(level).notes(level) if level else ():
            console.say(note)
        none = np.zeros((0, self.predictor.model.objective.width))
        empty = _columns(self.predictor, none, *(none, none) if level else ())
        fields = [pa.field(name, array.type, nullable=False) for name, array in empty.items()]
        kept = list(self.carried.schema) if self.carried else []
        if taken := [field.name for field in kept if field.name in empty]:
            raise InputError(f"The output has its own {taken[0]!r}. Leave it out of --keep.")
        schema = pa.schema(kept + fields)
        with storage.draft_of(out) as draft:
            tables = self._tables(workers, schema, level) if self.table.rows else ()
            writers.writer(draft)(draft, schema, tables)
            storage.publish(draft, out)

    def _tables(
        self, workers: Workers, schema: pa.Schema, level: float | None
    ) -> Iterator[pa.Table]:
        workers.expect(work.of_predicting(self.predictor, self.table), self.table)
        gpu, rows = workers.gpu, range(self.table.rows)
        cells = self.predictor.row_cells
        size = min(self.table.chunk_rows, max(1, _BLOCK_CELLS // cells))
        blocks = (rows[start : start + size] for start in rows[::size])
        shared = self.predictor, Table((), self.table.segments), gpu, level
        with console.progress("predict", len(rows)) as advance:
            for scores, *ends in workers.runner("predict").ordered(
                "rows", _answers, blocks, *shared
            ):
                kept = self.carried.take(len(scores)).columns if self.carried else []
                own = _columns(self.predictor, scores, *ends)
                yield pa.table([*kept, *own.values()], schema=schema)
                advance(len(scores))


def _answers(
    predictor: Predictor, table: Table, gpu: bool, level: float | None, block: range
) -> list[HostArray]:
    """Give a block's scores and, with a level, the lower and upper ends of their intervals."""
    rows = table.read(block)
    scores = predictor.scores(library(gpu).asarray(rows))
    return [scores, *(predictor.bounds(rows, scores, level) if level else ())]


def _columns(predictor: Predictor, scores: HostArray, *ends: HostArray) -> dict[str, pa.Array]:
    """Make the output's columns from scores, and any intervals' ends, of shape (rows, outputs)."""
    outputs, columns = predictor.outputs.tolist(), (predictor.linked(scores), *ends)
    if not predictor.model.classifier:
        return {
            f"{kind}_{name}" if outputs[1:] else kind: pa.array(values[:, place])
            for place, name in enumerate(outputs)
            for kind, values in zip(("prediction", "lower", "upper"), columns, strict=False)
        }
    names = [f"probability_{str(o).lower() if isinstance(o, bool) else o}" for o in outputs]
    shares = dict(zip(names, map(pa.array, columns[0].T), strict=True))
    return {"prediction": pa.array(predictor.labels).take(predictor.decided(scores)), **shares}
