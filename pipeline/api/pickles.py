"""Turn models into the plain values and arrays that their pickles hold, and back.

A pickle names no internal class, so it outlives changes to the code. The schema lists its fields.
"""

from dataclasses import asdict
from functools import cached_property

import xarray as xr

from pipeline.data.column import Column
from pipeline.data.text.lexicon import Lexicon
from pipeline.model.predictor import Predictor
from pipeline.store import model_groups, schema
from pipeline.store.migrations import old_pickles
from pipeline.store.model_groups import Groups
from pipeline.store.models import ModelRecord, Provenance
from pipeline.store.schema import Plain


class RecordHolder:
    """A subclass predicts by the model in its `_record`, which is pickled as plain values."""

    _record: ModelRecord

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor.of(self._record)

    def __getstate__(self) -> Plain:
        state = {n: value for n, value in vars(self).items() if n not in ("_predictor", "_tree")}
        if record := state.get("_record"):
            state["_record"] = vars(record) | {
                "version": schema.VERSION,
                "model": of_model(record.model),
                "forms": [schema.taken(schema.FORM, form) for form in record.forms],
                "dataset": record.dataset.to_dict("array"),
                "provenance": asdict(record.provenance),
            }
        return state

    def __setstate__(self, state: Plain) -> None:
        vars(self).update(state := old_pickles.record_holder(state))
        if plain := state.get("_record"):
            self._record = ModelRecord(
                model(plain["model"]),
                forms=model_groups.forms(plain["forms"]),
                targets=plain["targets"],
                missing=plain["missing"],
                dataset=xr.Dataset.from_dict(plain["dataset"]),
                provenance=Provenance(**plain["provenance"]),
            )


def of_model(groups: Groups) -> Plain:
    return {path: group.to_dict("array") for path, group in groups.items()}


def model(plain: Plain) -> Groups:
    return {path: xr.Dataset.from_dict(group) for path, group in plain.items()}


def of_column(own: Column) -> schema.Plain:
    return schema.taken(schema.ESTIMATOR["column"], own) | {
        "lexicon": own.lexicon and own.lexicon.as_dict()
    }


def column(plain: schema.Plain) -> Column:
    own = schema.picked(schema.ESTIMATOR["column"], plain)
    texts = own.pop("lexicon")
    return Column(**own, lexicon=Lexicon.of(texts) if texts else None)
