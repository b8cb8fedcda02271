"""Open the fit that `start_from` names, and complete a workflow's settings from it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from pipeline.data import words
from pipeline.data.parsing.matching import Expected
from pipeline.errors import InputError
from pipeline.model.predictor import Predictor
from pipeline.numerics.moments import Moments
from pipeline.settings import Data, Fit, Workflow, described, is_given
from pipeline.store import models, schema, zarr_tree
from pipeline.store.models import ModelRecord
from pipeline.system import storage
from pipeline.system.redaction import shown
from pipeline.system.storage import Place

# These may differ from night to night. A fit that goes on has no use for the last three.
_FREE = ("start_from", "test_fraction", "test_rows", "test_after", "refit", "keep_wild", "folds")
_UNUSED = ("seed", "effort", "time_budget")
_BESIDE = ("weight", "groups", "exposure", "offset")
_USUAL_RANGE = 4  # in deviations to either side of the mean


@dataclass(frozen=True)
class StoredFit:
    """This is a stored fit, with all that a later run needs to go on from it."""

    path: Place
    root: Mapping[Any, Any]  # the store's attributes
    settings: Mapping[str, Any]  # of its step
    step: xr.Dataset
    record: ModelRecord

    @classmethod
    def of(cls, workflow: Workflow) -> Self | None:
        """Open the fit with the name of the step that goes on, or else the store's only one."""
        [(own, step), *_] = workflow.steps.items()
        if not (isinstance(step, Fit) and step.start_from):
            return None
        tree = zarr_tree.read(path := storage.place(str(step.start_from)), "start_from")
        steps = tree.attrs["settings"]["steps"]
        fits = [name for name in steps if tree.children[name].attrs["method"] == "fit"]
        if own not in fits and len(fits) != 1:
            found = f"the fits {', '.join(fits)}" if fits else "no fit"
            raise InputError(
                f"{path} holds {found}. Give start_from a store with one fit, or with a fit named "
                f"{own!r}. To go on from a replay, run a replay."
            )
        name, record = models.found_in(tree, path, own if own in fits else fits[0])
        return cls(path, tree.attrs, steps[name], tree.children[name].to_dataset(), record)

    def __str__(self) -> str:
        return shown(str(self.path))

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.of(self.record)

    @property
    def rows(self) -> int:
        """The number of rows that its model has learned."""
        counts = (self.step.get(name) for name in ("learned_rows", "train_rows"))
        return next(
            (int(count) for count in counts if count is not None), self.root["data"]["rows"]
        )

    @property
    def classes(self) -> tuple[Any, ...] | None:
        return tuple(self.predictor.outputs.tolist()) if self.predictor.model.classifier else None

    def targets(self, further: Moments) -> Moments:
        """Describe the targets that it has learned. What it has not kept is as in further rows."""
        mean, scale = (
            self.step[name].values if name in self.step else own
            for name, own in (("target_mean", further.mean), ("target_scale", further.scale))
        )
        low, high, count = mean - _USUAL_RANGE * scale, mean + _USUAL_RANGE * scale, self.rows
        return Moments(count, mean, count * scale**2, low, high, np.full(len(mean), count))

    def completed(self, workflow: Workflow) -> Workflow:
        """Give the workflow this fit's settings, and refuse one that names others."""
        [(name, step)] = workflow.steps.items()
        assert isinstance(step, Fit)
        asked, usual = described(step), described(Fit())
        own = schema.picked(schema.SETTINGS["Fit"], self.settings)
        for key in own.keys() - {*_FREE, *_UNUSED}:
            if is_given(getattr(step, key)) and asked[key] not in (usual[key], own[key]):
                raise self._conflict(key, own[key], asked[key])
        kept = {key: value for key, value in own.items() if value != usual[key]}
        kept |= {key: getattr(step, key) for key in _FREE} | {"effort": None, "time_budget": None}
        kept["keep_wild"] |= own["keep_wild"]
        return Workflow(self._data(workflow.data), {name: Fit(**kept)})

    def expected(self, data: Data) -> Expected:
        """Give the columns that further rows need: the model's, and those that `data` names."""
        named = [getattr(data, use) for use in (*_BESIDE, "time")]
        needed = {*self.record.targets, *named, *(data.series or ())}  # type: ignore[misc]
        pairs = zip(self.record.forms, self.predictor.expected.forms, strict=True)
        forms = tuple(
            replace(read, kind=own.kind) if own.name in needed else read for own, read in pairs
        )
        return replace(self.predictor.expected, forms=forms, optional=(), owner=str(self))

    def _data(self, data: Data) -> Data:
        uses = {column["use"]: column["name"] for column in self.root["columns"]}
        given = self.root["settings"]["data"]
        several = len(self.record.targets) > 1
        own: dict[str, Any] = {use: uses.get(use) for use in _BESIDE} | {
            "target": self.step["output"].values.tolist() if several else self.record.targets[0],
            "time": self.step.attrs.get("time"),
            "series": self._named(given["series"], "series") or None,
            "task": self.root["data"]["task"],
            "positive": given["positive"],
        }
        usual = {each.name: each.default for each in fields(Data)}
        for key, value in own.items():
            if (asked := getattr(data, key)) == usual[key]:
                continue
            if key == "positive":
                same = str(asked) == str(self.step.attrs.get("positive"))
            elif key == "task":
                same = asked == value
            else:
                same = {*self._named(asked, key)} == {*self._named(value, key)}
            if not same:
                raise self._conflict(key, value, asked)
        missing = self.record.missing if data.reading.missing is None else data.reading.missing
        return replace(data, **own, reading=replace(data.reading, missing=missing))

    def _named(self, wanted: Any, setting: str) -> list[str]:
        """Give the names of the stored columns that a setting lists."""
        names = [column["name"] for column in self.root["columns"]]
        if isinstance(wanted, str) and words.find(names, wanted) is None:
            wanted = wanted.split(",")
        listed = [wanted] if isinstance(wanted, str | int) else wanted or ()
        return [names[words.position(names, each, setting)] for each in listed]

    def _conflict(self, setting: str, stored: Any, asked: Any) -> InputError:
        how = f"without {setting}" if stored is None else f"with {setting}={stored}"
        return InputError(
            f"{self} was fitted {how}, and its model cannot go on with {setting}={asked}. Leave "
            f"{setting} out, or fit all rows again without start_from."
        )
