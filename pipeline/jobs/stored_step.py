"""Open the model of a stored step, and ingest new rows as that model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.cluster.workers import Workers
from pipeline.data.parsing.formats.reader import Header
from pipeline.data.parsing.matching import Expected, matched
from pipeline.data.sources import source
from pipeline.data.sources.source import Origin
from pipeline.errors import InputError
from pipeline.evaluating.new_rows import NewRows
from pipeline.model.predictor import Predictor
from pipeline.store import models
from pipeline.store.models import ModelRecord
from pipeline.system import storage
from pipeline.system.redaction import shown
from pipeline.system.storage import Place
from pipeline.terms.dense.algebra.costs import Shape


@dataclass(frozen=True)
class StoredStep:
    """This is a model, with the store and the step that it came from."""

    store: str
    step: str
    record: ModelRecord
    predictor: Predictor

    @classmethod
    def opened(cls, store: str, step: str | None) -> "StoredStep":
        name, record = models.read(place := storage.place(store), step)
        return cls(shown(str(place)), name, record, Predictor.of(record))

    def __str__(self) -> str:
        return f"step {self.step!r} of {self.store}"

    @property
    def names(self) -> dict[str, str]:
        return {"store": self.store, "step": self.step}

    def reading(self, origin: Origin) -> Origin:
        """Take the model's words for a missing value, unless the user has given others."""
        if origin.reading.missing is not None:
            return origin
        return replace(origin, reading=replace(origin.reading, missing=self.predictor.missing))

    def work(self, rows: int) -> float:
        """Estimate the operations of predicting so many rows, in float64."""
        predictor = self.predictor
        shape = Shape(rows, predictor.row_cells, len(predictor.outputs), 0)
        return shape.reading(rows) + 2 * rows * predictor.model.row_work


def ingested(
    origin: Origin, predictor: Predictor, expected: Expected, scratch: Place, workers: Workers
) -> tuple[NewRows, Sequence[str]]:
    """Give the expected columns of new rows, with any lags, and the notes on reading them.

    New rows are seldom read twice, so they go to a `scratch` folder and not into the cache.
    """
    read, places = source.ingested(origin, scratch, workers.spread, expected), None
    if origin.synthetic:  # it is generated with its own columns, whatever is expected
        if predictor.model.history:
            raise InputError("A model with lags cannot take generated rows. Give it a file.")
        places = tuple(place or 0 for place in matched(Header(tuple(read.table.names)), expected))
    return NewRows(predictor.with_lags(read.table), places), read.notes
